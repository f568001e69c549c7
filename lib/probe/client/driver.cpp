// Runs the client's state machines on a real socket, device and clock.

#include "probe/flows/driver.hpp"

#include "base/debug.hpp"
#include "probe/client/interface_driver.hpp"
#include "probe/client/session.hpp"
#include "probe/client/traffic.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/verbs/cm.hpp"
#include "probe/verbs/scheduling.hpp"

namespace rdmactl::probe {
namespace {

constexpr int default_receive_depth = 64;
// Loss shows only as a gap inside a message of several packets. Of this many each way, a loss of
// 1% hits at least one 19 times in 20.
constexpr uint64_t packets_to_show_loss = 300;
constexpr Duration stream_time = 1s;

bool has_route(const Address& from, const Address& to) {
    return host::route_interface(from.ip(), to.ip(), from.netdev).has_value();
}

// If the trial's own flow is a lossy one, it must leave time to find out that the others are not.
Duration time_for_own_flow(const TrialSpec& spec) {
    if (!spec.tries_flows || spec.labels.size() < 2) return spec.stop;
    return std::min<Duration>(spec.stop, std::max<Duration>(spec.stop / 4, 1500ms));
}

class TrialDriver {
  public:
    TrialDriver(ControlConnection& control, const TrialSpec& spec, const HostPorts& all,
                const api::ProbeRequest& request)
        : control_(control),
          all_(all),
          request_(request),
          trial_(spec, request, usable_cpus()),
          flows_to_try_(spec.tries_flows ? spec.labels : std::vector<uint32_t>{}),
          silence_(spec.silence),
          stop_(spec.stop),
          own_stop_(time_for_own_flow(spec)),
          deadline_(spec.limit) {}

    TrialResult run() {
        const CounterWatch counters(local_.port);
        const auto queues = QueueWatch::for_rdma_of(local_.port);
        // The kernel's own packets for rdma_cm, and those of other flows, are no evidence about
        // this one.
        std::optional<host::Counters> own_rises;
        while (trial_.is_running()) {
            if (result_.stage == Stage::interfaces) own_rises = counters.changes();
            DebugTimer timer(
                strf("{} to {}: {}", local_.title(), peer_.title(), name_of(result_.stage)));
            const auto request = trial_.request();
            const auto reply =
                request ? control_.ask(*request) : use_device().map([] { return ControlReply{}; });
            if (!reply) timer.set_outcome("failed: " + reply.error().message);
            trial_.on_stage_end(reply, deadline_.passed());
        }
        if (!flows_to_try_.empty() && result_.stage >= Stage::greet && !control_.failure) {
            if (!own_rises && flows_to_try_.size() > 1) own_rises = counters.changes();
            result_.flows = try_flows();
        }
        close();
        result_.local.counters = own_rises ? *own_rises : counters.changes();
        if (result_.stage != Stage::finished)
            investigate(local_.port, local_.address, peer_.address.ip(), result_.local, queues);
        if (result_.stage <= Stage::greet && result_.silent) try_tcp();
        if (shows_loss(result_)) result_.port_was_idle = is_port_idle();
        result_.starved = is_starved();
        return result_;
    }

  private:
    Result<> use_device() {
        switch (result_.stage) {
        case Stage::connect: return cm_ ? connect_by_cm() : connect();
        case Stage::greet: return traffic_->greet(trial_.opened.token);
        case Stage::sizes: return send_sizes();
        case Stage::time: return send_timed();
        case Stage::stream: return stream();
        case Stage::interfaces: return try_interfaces();
        default:
            return create().or_else([this](const Error& error) {
                result_.findings = explain(error, local_.port.device);
            });
        }
    }

    Result<> ping() {
        TRY(control_.ask({.verb = ControlOp::ping}));
        return {};
    }

    EndpointSpec endpoint_spec() const {
        EndpointSpec spec{.device = local_.port.device,
                          .port = local_.port.port,
                          .pkey_index = trial_.pkeys.local,
                          .buffer_size = size_t{2} * work_.largest,
                          .receive_offset = work_.largest,
                          .inline_size = work_.size,
                          .receive_depth = request_.tuning.rx_depth.value_or(default_receive_depth),
                          .tuning = request_.tuning};
        if (request_.bandwidth) {
            spec.relaxed_ordering = true;
            spec.send_depth = 8 * max_sink_batch;
            spec.receive_depth =
                std::max(spec.receive_depth, request_.load ? default_receive_depth : 8);
        }
        return spec;
    }

    Result<> create() {
        link_ = TRY(Link::open(endpoint_spec()));
        link_->watch(control_.socket.get());
        if (local_.port.transport == host::Transport::iwarp)
            cm_.emplace(TRY(CmConnection::bind(local_.port, local_.address)));
        traffic_.emplace(*link_, silence_, deadline_, [this] { return ping(); });
        trial_.on_created(link_->endpoint().address(local_.address.ip()),
                          link_->endpoint().active_mtu(), link_->endpoint().requires_grh());
        return {};
    }

    // Their failures do not fail the trial, whose verbs traffic has passed.
    Result<> try_interfaces() {
        InterfaceDriver driver{control_, trial_.opened.token, path_.tclass, silence_, deadline_};
        for (const auto& plan : plan_interfaces(result_.pairing, all_, request_, has_route)) {
            const auto& tried = path_.interfaces.emplace_back(driver.run(plan));
            if (tried.step == api::InterfaceStep::proved && !path_.rdma_cm_address)
                path_.rdma_cm_address = tried.peer_address;
        }
        return {};
    }

    // Whether anything but RDMA passes between the two addresses.
    void try_tcp() {
        const auto to = peer_.address.ip();
        if (local_.port.transport == host::Transport::infiniband || to == local_.address.ip() ||
            to == peer_address(control_.socket.get()) || result_.local.no_neighbour)
            return;
        const auto& netdev = local_.address.netdev;
        const auto tried =
            knock(local_.address.ip().with_port(0, netdev), to.with_port(control_.port, netdev),
                  netdev, deadline_.within(silence_));
        if (!tried) result_.tcp_failure = errno_text(tried.error().number);
    }

    bool is_port_idle() const {
        constexpr uint64_t stragglers = 20;
        const CounterWatch watch(local_.port);
        deadline_.pause(200ms);
        auto changes = watch.changes();
        return host::packets_sent(changes) + changes["send_err"] < stragglers;
    }

    Result<> connect_by_cm() {
        const auto to = peer_.address.ip().with_port(trial_.opened.cm_port, local_.address.netdev);
        const auto deadline = deadline_.within(2 * silence_);
        TRY(cm_->resolve_address(to, path_.tclass, deadline));
        TRY(cm_->resolve_route(deadline.left(), deadline));
        TRY(cm_->connect(link_->endpoint().qp_number(), trial_.opened.token, deadline));
        auto connected = cm_->established(deadline_.within(silence_));
        if (!connected && connected.error().number == ETIMEDOUT) {
            TRY(ping());
            connected = cm_->established(deadline_.within(silence_));
        }
        TRY(connected);
        path_.rdma_cm_address = peer_.address.text;
        // Soft-iWARP overlooks a message that arrives before its accept has returned. 0.2.0, which
        // lists no interfaces, cannot be asked at that moment.
        return peer_.port.software && peer_.port.interfaces ? ping() : Result<>{};
    }

    // A peer that takes no label chooses its flow by chance, and so may we.
    QpPath qp_path() const {
        return {trial_.opened.responder,
                local_.address,
                path_.mtu,
                path_.sl,
                path_.tclass,
                trial_.opened.has_flows ? trial_.flow_label : 0};
    }

    FlowDriver flow_driver() {
        return {control_,  result_.pairing,     endpoint_spec(),
                qp_path(), trial_.opened.token, request_.trace_flows};
    }

    // A fault may take half of the time that the later rails would have.
    FlowResult try_flows() {
        if (!trial_.opened.has_flows)
            return {{.pinned = false, .untried = "the peer's rdmactl is too old for more"}};
        if (flows_to_try_.size() == 1) return {{.pinned = flow_driver().is_pinned()}};
        // Soft-RoCE repeats at full speed what it cannot send.
        if (result_.stage != Stage::finished) release_device();
        const auto share = stop_.left() + 2 * silence_;
        return flow_driver().examine(
            flows_to_try_, result_.silent, silence_, deadline_.within(stop_.left() + silence_),
            deadline_.most().within(share + (deadline_.left() - share) / 2));
    }

    Result<> connect() {
        // Sending against the firewall would make Soft-RoCE retry at full speed.
        result_.local.firewall_refuses =
            firewall_refuses_roce(local_, peer_.address.ip(), path_.tclass);
        if (result_.local.firewall_refuses) return fail(Code::refused, "");
        auto connected = link_->endpoint().connect(qp_path(), deadline_.within(2 * silence_));
        result_.local.no_neighbour = !connected && connected.error().number == ETIMEDOUT;
        return connected;
    }

    // Upwards, so that a failure shows the largest size that passes.
    Result<> send_sizes() {
        for (int size = 256; size <= path_.mtu; size *= 2) TRY(traffic_->verify(size));
        do {
            result_.packets += 2 * long_message / path_.mtu;
            TRY(traffic_->verify(long_message));
        } while (result_.packets < 2 * packets_to_show_loss && !own_stop_.passed());
        return {};
    }

    Result<> send_timed() {
        link_->set_polling(trial_.polls);
        const Deadline most(stop_.left() / (request_.bandwidth ? 2 : 1));
        const auto stop = request_.tuning.iterations ? most : most.within(own_stop_.left());
        auto timed = traffic_->time(work_.count, true, stop, request_.histogram, path_);
        result_.packets += 2 * path_.iterations * (work_.size / path_.mtu + 1);
        if (timed && request_.tuning.iterations)
            result_.findings = too_few_round_trips(path_.iterations, work_.count);
        return timed;
    }

    Result<> stream() {
        if (auto labels = trial_.stream_labels(); !labels.empty()) {
            Stream stream{work_.stream_size,
                          request_.load ? 0 : std::max(work_.stream_batch / 2, 1U), trial_.polls};
            const auto time = stop_.within(stream_time).left();
            while (stream.sent == 0)
                path_.bandwidth_gbps =
                    TRY(flow_driver().stream(labels, stream, *traffic_, time, deadline_));
            path_.connections = labels.size();
            result_.used_labels = labels;
            result_.packets += stream.sent * (work_.stream_size / path_.mtu + 1);
            return {};
        }
        path_.connections = 1;
        const auto before = link_->sent();
        const auto stop = stop_.within(stream_time);
        path_.bandwidth_gbps =
            TRY(request_.load ? traffic_->load(work_.stream_size, stop)
                              : traffic_->stream(work_.stream_size, work_.stream_batch, stop));
        result_.packets += (link_->sent() - before) * (work_.stream_size / path_.mtu + 1);
        return {};
    }

    void release_device() {
        if (traffic_) {
            result_.last_size = traffic_->last_size();
            result_.largest_passed = traffic_->largest_passed();
            result_.sent = link_->sent();
            result_.local.received = link_->received();
        }
        traffic_.reset();
        cm_.reset();
        link_.reset();
    }

    void close() {
        // Both ends tear down at the same time.
        const auto request = trial_.request();
        if (request) control_.send(*request);
        release_device();
        if (request)
            result_.peer =
                control_.receive().value_or(ControlReply{}).evidence.value_or(Evidence{});
        if (control_.failure) trial_.on_responder_lost(*control_.failure, deadline_.passed());
    }

    ControlConnection& control_;
    const HostPorts& all_;
    const api::ProbeRequest& request_;
    Trial trial_;
    const std::vector<uint32_t> flows_to_try_;
    const Duration silence_;
    const Deadline stop_;
    const Deadline own_stop_;
    const Deadline deadline_;
    const Workload& work_ = trial_.workload;
    TrialResult& result_ = trial_.result;
    api::Path& path_ = result_.path;
    const Side& local_ = result_.pairing.local;
    const Side& peer_ = result_.pairing.peer;

    std::unique_ptr<Link> link_;
    std::optional<CmConnection> cm_;
    std::optional<Traffic> traffic_;
};

}  // namespace

HostResult run_session(Fd socket, const Caller& caller, const api::ProbeRequest& request,
                       Deadline overall, Lane lane) {
    const auto deadline = overall.within(session_limit - 1s);
    enable_keepalive(socket.get());
    ControlConnection control{std::move(socket), caller.responder_port, deadline};
    const auto hello =
        control.ask({.verb = ControlOp::hello, .timeout = to_seconds(deadline.left())});
    if (!hello) return {{*control.failure}};

    const HostPorts all{caller.ports, hello->survey.value_or(PortList{}).ports};
    ClientSession session(request, lane);
    session.on_hello(*hello, caller, has_route, deadline.left(),
                     peer_address(control.socket.get()));
    while (const auto& spec = session.next_trial()) {
        std::optional<NumaBinding> binding;
        if (request.bandwidth) binding.emplace(spec->pairing.local.port.device);
        auto trial = TrialDriver(control, *spec, all, request).run();
        session.on_result(std::move(trial), deadline.left());
    }
    const bool session_ran_out =
        deadline.left() < session_limit / 8 && overall.left() > deadline.left() + 1s;
    if (has_error(session.result().findings) && session_ran_out && is_starved())
        return {at_peer({error_finding(Code::responder_busy,
                                       strf("the responder allows {:g} s for a session, and this "
                                            "host is too overloaded to finish in that time",
                                            to_seconds(session_limit)),
                                       "Run fewer probes at once.")})};
    return session.result();
}

}  // namespace rdmactl::probe
