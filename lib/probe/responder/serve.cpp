#include "probe/responder/serve.hpp"

#include <link.h>
#include <poll.h>

#include "base/build.hpp"
#include "base/child.hpp"
#include "base/debug.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/responder/flow_server.hpp"
#include "probe/stock/stock.hpp"
#include "probe/verbs/cm.hpp"
#include "probe/verbs/scheduling.hpp"

namespace rdmactl::probe {
namespace {

constexpr size_t queue_memory = size_t{128} << 10;  // an adapter pins its queues too
constexpr Duration stock_pause = 50ms;
constexpr Duration stock_silence = 5s;

// We keep the libraries that we were started with, but no new program could start without them. One
// may only have moved, so the loader has the last word.
std::optional<Finding> missing_library() {
    const auto is_gone = [](dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
        return static_cast<int>(library->dlpi_name[0] == '/' &&
                                access(library->dlpi_name, F_OK) < 0);
    };
    if (dl_iterate_phdr(is_gone, nullptr) == 0) return std::nullopt;
    constexpr int cannot_load = 127;
    const auto ran = capture({.argv = {helper_path("rdmactl-probe")}}, Deadline(2s));
    if (!ran || ran->status != cannot_load) return std::nullopt;
    return error_finding(Code::library_missing,
                         strf("RDMA programs can no longer start: {}",
                              trim(ran->err.substr(ran->err.find(' ') + 1))),
                         "Install the package of that library again.");
}

PortList survey() {
    if (auto finding = missing_library()) return {.findings = {std::move(*finding)}};
    return list_ports();
}

EndpointSpec spec_for(const PortAdvert& port, const OpenRequest& open) {
    return {.device = port.device,
            .port = port.port,
            .pkey_index = open.pkey_index,
            .buffer_size = open.size,
            .inline_size = 64,
            .receive_depth = 8 * max_sink_batch,  // twice what a stream has in flight
            .relaxed_ordering = open.bandwidth};
}

// A session's queue pair, from `open` to `close`.
class EchoServer {
  public:
    EchoServer(ResponderSession& session, OpenRequest open, int control)
        : session_(session), side_(session.side()), open_(std::move(open)), control_(control) {}

    ControlReply start(Deadline deadline) {
        OpenReply opened{.token = session_.token(),
                         .has_flows = side_.port.transport != host::Transport::iwarp};
        if (const auto made = create(opened); !made) {
            stop();
            return {.findings = explain(made.error(), side_.port.device)};
        }
        if (cm_) return {.opened = opened};
        open_.mtu = std::min(open_.mtu, opened.mtu);
        const auto connected = link_->endpoint().connect(path(), deadline);
        if (connected) return {.opened = opened};
        evidence_.no_neighbour = connected.error().number == ETIMEDOUT;
        stop(connected.error().message);
        if (connected.error().code != Code::unsupported) return {};
        return {.findings = {to_finding(connected.error())}};
    }

    // Until the control socket is readable or the deadline comes. Fails only if the caller does not
    // know the token or the nonce; other failures become evidence.
    Result<> run(Deadline deadline) {
        if (!link_) return {};
        if (std::exchange(awaits_visit_, false))
            if (const auto served = serve_visit(deadline);
                !served && served.error().number != ETIMEDOUT)
                visit_failure_ = served.error().message;
        auto served = serve(deadline);
        if (served || served.error().code == Code::data_corrupt) return served;
        stop(served.error().message);
        return {};
    }

    // Takes one rdma_cm connection beside the queue pair, in place of any earlier one.
    ControlReply listen(const std::string& wanted) {
        visited_ = session_.rdma_cm_side(wanted);
        if (!link_ || !visited_) return {};
        // The kernel's own packets for rdma_cm are no evidence about the probe's.
        if (!own_rises_) own_rises_ = counters_.changes();
        visit_failure_.clear();
        queues_.emplace();
        const auto port = listen_at(*visited_, visit_);
        if (!port) return {.findings = explain(port.error(), side_.port.device)};
        awaits_visit_ = true;
        return {
            .opened = {{.mtu = link_->endpoint().active_mtu(), .cm_port = *port, .echoes = true}}};
    }

    // What may have kept the caller from the address of the last `listen`.
    Evidence examine(const host::Ip& caller) const {
        Evidence evidence{.failure = visit_failure_};
        if (visited_) investigate(visited_->port, visited_->address, caller, evidence, queues_);
        return evidence;
    }

    // Flows that are not for a stream come after all traffic of this queue pair, and are no
    // evidence about it.
    FlowServer begin_flows(const FlowsRequest& request, bool cpu_is_free) {
        if (!request.is_for_stream) {
            if (!own_rises_) own_rises_ = counters_.changes();
            stop(evidence_.failure);
        }
        return {session_, spec_for(side_.port, open_), path(), request.polls && cpu_is_free};
    }

    std::vector<Trace> trace(TraceRequest request, Deadline deadline) const {
        request.limit_ms = std::min(request.limit_ms, deadline.left().count());
        request.wait_ms = std::min(request.wait_ms, request.limit_ms);
        return trace_flows(side_, open_.caller.ip(), open_.tclass, request);
    }

    size_t memory() const { return open_.size + queue_memory; }
    void poll_for(uint32_t messages) { polls_left_ = messages; }

    Evidence finish(bool failed) {
        stop(evidence_.failure);
        evidence_.counters = own_rises_ ? *own_rises_ : counters_.changes();
        if (!failed) return evidence_;
        const auto caller = open_.caller.ip();
        investigate(side_.port, side_.address, caller, evidence_, queues_);
        // Not even an empty datagram goes to an address that has not sent us RDMA.
        evidence_.firewall_refuses =
            evidence_.received > 0 && firewall_refuses_roce(side_, caller, open_.tclass);
        return evidence_;
    }

  private:
    QpPath path() const {
        return {open_.caller, side_.address, open_.mtu, open_.sl, open_.tclass, open_.flow_label};
    }

    Result<> create(OpenReply& opened) {
        if (open_.bandwidth) binding_.emplace(side_.port.device);
        link_ = TRY(Link::open(spec_for(side_.port, open_)));
        link_->watch(control_);
        if (link_->endpoint().requires_grh() && open_.caller.ip().is_unspecified())
            open_.caller.gid = open_.caller_gid;
        const bool global = !open_.caller.ip().is_unspecified();
        opened.responder = link_->endpoint().address(global ? side_.address.ip() : host::Ip{});
        opened.mtu = link_->endpoint().active_mtu();
        if (side_.port.transport != host::Transport::iwarp) return {};
        opened.cm_port = TRY(listen_at(side_, cm_));
        return {};
    }

    static Result<uint16_t> listen_at(const Side& side, std::optional<CmConnection>& cm) {
        cm.reset();
        return cm.emplace(TRY(CmConnection::bind(side.port, side.address))).listen();
    }

    Result<> serve_visit(Deadline deadline) {
        TRY(visit_->await_request(session_.token(), control_, deadline));
        TRY(visit_->accept(TRY(visit_->create_queue_pair()), control_, deadline));
        TRY(visit_->receive(deadline, control_));
        return visit_->send();
    }

    Result<> serve(Deadline deadline) {
        if (cm_ && !accepted_) {
            auto accepted = cm_->await_request(session_.token(), control_, deadline);
            accepted_ = accepted.has_value();
            if (accepted_)
                accepted = cm_->accept(link_->endpoint().qp_number(), control_, deadline);
            if (!accepted) return accepted.error().number == ETIMEDOUT ? Result<>{} : accepted;
        }
        // The signals that interrupt a sleeping read would disturb busy-polling.
        link_->sleep_in_read(polls_left_ == 0);
        auto served = serve_messages(deadline.left());
        link_->sleep_in_read(false);
        return served;
    }

    // This reads no clock. If the caller never pauses, the process's alarm ends the session.
    Result<> serve_messages(Duration timeout) {
        while (true) {
            link_->set_polling(polls_left_ > 0);
            if (TRY(session_.echoes() ? link_->answer(timeout) : receive_and_reply(timeout)) !=
                Wake::done)
                return {};
            polls_left_ -= polls_left_ > 0 ? 1 : 0;
        }
    }

    // Receives one message, and lets the session decide on the reply.
    Result<Wake> receive_and_reply(Duration timeout) {
        for (const auto wait : {&Link::make_room, &Link::receive})
            if (const Wake wake = TRY((*link_.*wait)(timeout)); wake != Wake::done) return wake;
        const auto message = link_->endpoint().buffer().first(link_->received_size());
        const bool replies = TRY(session_.on_message(message));
        TRY(replies ? link_->send(nonce_size) : link_->post_receives());
        return Wake::done;
    }

    void stop(std::string failure = {}) {
        evidence_.failure = std::move(failure);
        if (link_) evidence_.received = link_->received();
        visit_.reset();
        cm_.reset();
        link_.reset();
    }

    ResponderSession& session_;
    const Side side_;
    OpenRequest open_;
    const int control_;
    const CounterWatch counters_{side_.port};
    std::optional<host::Counters> own_rises_;
    Evidence evidence_;
    std::optional<NumaBinding> binding_;
    std::unique_ptr<Link> link_;
    std::optional<QueueWatch> queues_ = QueueWatch::for_rdma_of(side_.port);
    std::optional<CmConnection> cm_;  // of the queue pair itself, on iWARP
    bool accepted_ = false;
    std::optional<CmConnection> visit_;  // after `listen`
    std::optional<Side> visited_;
    bool awaits_visit_ = false;
    std::string visit_failure_;
    uint32_t polls_left_ = 0;
};

Result<> serve_native(int socket, SessionTable& table, size_t slot, Deadline handshake) {
    using Action = ResponderSession::Action;
    ResponderSession session;
    std::optional<EchoServer> echo;
    std::optional<FlowServer> flows;
    Deadline deadline(session_limit);
    Duration caller_timeout{};
    for (auto request = read_request(socket, handshake);;
         request = read_request(socket, deadline)) {
        const bool cpu_is_free = table.active_sessions() <= usable_cpus();
        const auto action = TRY(session.on_request(request, cpu_is_free));
        if (action == Action::end) return {};
        std::optional<DebugTimer> timer(strf("request {}", name_of(request->verb)));
        ControlReply reply;
        if (action == Action::list_ports) {
            // A caller that has vanished cannot close the connection.
            caller_timeout = from_seconds(request->timeout);
            deadline = deadline.within(caller_timeout + 1s);
            session.on_ports(reply.survey.emplace(survey()).ports);
            reply.survey->reached_others_s_ago = health::since_last_success({});
        } else if (action == Action::open) {
            flows.reset();
            echo.reset();
            TRY(table.pin(slot, request->open->size + queue_memory));
            reply = echo.emplace(session, *request->open, socket)
                        .start(Deadline(std::min(neighbour_timeout, caller_timeout / 4)));
        } else if (action == Action::poll) {
            echo->poll_for(request->count);
        } else if (action == Action::listen) {
            reply = echo->listen(request->address);
        } else if (action == Action::examine) {
            reply.evidence = echo->examine(*host::Ip::parse(request->caller));
        } else if (action == Action::flows && request->flows) {
            flows.emplace(echo->begin_flows(*request->flows, cpu_is_free));
            const auto pinned =
                table.pin(slot, echo->memory() + FlowServer::memory_for(*request->flows));
            // The path has been tried by now, and that verdict stands without the flows.
            if (request->flows->is_for_stream) TRY(pinned);
            reply = pinned ? flows->answer(*request, deadline)
                           : ControlReply{.findings = {to_finding(pinned.error())}};
        } else if (action == Action::flows) {
            reply = flows->answer(*request, deadline);
        } else if (action == Action::trace) {
            reply.traces = echo->trace(*request->trace, deadline);
        } else if (action == Action::close) {
            reply.evidence = echo->finish(request->failed);
            echo.reset();
            TRY(table.pin(slot, 0));
        }
        TRY(send_message(socket, reply, deadline));
        timer.reset();
        // After the reply, since the caller takes as long to destroy its own.
        if (action == Action::close || request->verb == ControlOp::close_flows) flows.reset();
        // Loads the providers while the caller does the same.
        if (reply.survey && !reply.survey->ports.empty()) verbs_devices();
        if (echo) TRY(flows ? flows->run(socket, deadline) : echo->run(deadline));
    }
}

Result<> serve_stock(int socket, SessionTable& table, size_t slot, Deadline handshake) {
    const auto remote = TRY(read_stock_address(socket, handshake));
    const auto list = list_ports();
    if (list.ports.empty()) return Failure(to_error(list.findings.front()));
    const auto side =
        TRY(choose_stock_side(list.ports, {.reached_at = own_address(socket), .remote = remote}));
    // The client does not say how long its messages are.
    TRY(table.pin(slot, max_message_size + queue_memory));
    const auto link = TRY(Link::open(spec_for(side.port, {.size = max_message_size})));
    TRY(connect_stock(*link, side, remote, {.mtu = stock_mtu}));
    TRY(answer_stock_client(socket, link->endpoint().address(side.address.ip()),
                            Deadline(handshake_limit)));
    while (true) {
        if (TRY(link->answer(stock_pause)) == Wake::done) continue;
        if (link->received() > 0) table.set_state(slot, SessionTable::State::idle);
        if (TRY(link->answer(stock_silence)) != Wake::done) return {};
        table.set_state(slot, SessionTable::State::active);
    }
}

bool opens_like_stock(int socket) {
    char first = 0;
    return recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1 && is_stock({&first, 1});
}

}  // namespace

Result<> serve_session(int socket, SessionTable& table, size_t slot) {
    alarm(session_limit / 1s);
    const Deadline handshake(handshake_limit);
    (void)wait_for_fd(socket, POLLIN, handshake);
    if (opens_like_stock(socket)) return serve_stock(socket, table, slot, handshake);
    auto served = serve_native(socket, table, slot, handshake);
    if (!served && served.error().number == 0) refuse(socket, served.error());
    return served;
}

void refuse(int socket, const Error& reason) {
    if (!opens_like_stock(socket))
        (void)send_message(socket, ControlReply{.error = reason}, Deadline(0ms));
    // Closing with data unread would reset the connection, and could lose the reply.
    std::string unread;
    (void)read_some(socket, unread, header_size + max_request_size, Deadline(0ms));
}

}  // namespace rdmactl::probe
