#include "probe/client/trial.hpp"

#include "probe/client/traffic.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/verbs/iwarp.hpp"

namespace rdmactl::probe {
namespace {

using host::Transport;

constexpr uint32_t default_size = 64;
constexpr uint32_t default_iterations = 100;
constexpr int default_receive_depth = 64;
constexpr uint32_t long_message = uint32_t{64} << 10;
// Loss shows only as a gap inside a message of several packets. Of this many each way, a loss of
// 1% hits at least one 19 times in 20.
constexpr uint32_t packets_to_show_loss = 300;
constexpr Duration stream_time = 1s;
constexpr uint32_t stream_batch_bytes = uint32_t{512} << 10;

class Trial {
  public:
    Trial(Responder& responder, const Pairing& pairing, const api::ProbeRequest& request,
          const Schedule& schedule)
        : responder_(responder),
          request_(request),
          schedule_(schedule),
          local_(pairing.local),
          peer_(pairing.peer),
          attempt_{.pairing = pairing} {}

    // Goes through the stages before `end`.
    Attempt run(Stage end) {
        const CounterWatch counters(local_.port);
        const auto outcome = advance(end);
        if (outcome) attempt_.stage = Stage::finished;
        if (!outcome) note(outcome.error());
        close(!outcome);
        attempt_.local.counters = counters.changes();
        if (!outcome) investigate(local_.port, local_.address, peer_.address.ip(), attempt_.local);
        return attempt_;
    }

    void report(api::Path& path) const {
        path.size = size();
        path.bandwidth_gbps = bandwidth_;
        path.completion_cycles = cycles_;
        if (request_.histogram) path.histogram = times_.buckets();
    }

  private:
    uint32_t size() const { return request_.tuning.size.value_or(default_size); }
    bool is_iwarp() const { return local_.port.transport == Transport::iwarp; }

    Result<> advance(Stage end) {
        TRY(open());
        Traffic traffic(*link_, schedule_.timeout, schedule_.deadline, [this] { return ping(); });
        auto outcome = exchange(traffic, end);
        attempt_.last_size = traffic.last_size();
        attempt_.largest_passed = traffic.largest_passed();
        attempt_.iterations = times_.count();
        attempt_.rtt_us = times_.summary();
        return outcome;
    }

    Result<> exchange(Traffic& traffic, Stage end) {
        attempt_.stage = Stage::greeting;
        TRY(traffic.greet(token_));
        if (end == Stage::sizes) return {};
        attempt_.stage = Stage::sizes;
        TRY(send_sizes(traffic));
        attempt_.stage = Stage::timing;
        TRY(send_timed(traffic));
        if (!request_.bandwidth) return {};
        attempt_.stage = Stage::streaming;
        return stream(traffic);
    }

    Result<> ping() {
        TRY(responder_.ask({.verb = Verb::ping}));
        return {};
    }

    // Records the cause, for an attempt that ends with it.
    Failure give_up(Findings findings) {
        attempt_.findings = std::move(findings);
        return fail(Code::refused, "");
    }

    void note(const Error& error) {
        if (error.code == Code::data_corrupt)
            attempt_.findings = {
                {error.code, Severity::error, Where::path, error.message, error.remedy}};
        attempt_.silent = error.number == ETIMEDOUT;
        attempt_.out_of_time = error.code == Code::timeout && schedule_.deadline.passed();
        attempt_.local.failure = error.message;
    }

    Result<> open() {
        const auto& tuning = request_.tuning;
        const auto pkeys = common_partition(local_.port, peer_.port, request_.pkey);
        if (!pkeys) {
            auto finding = to_finding(pkeys.error());
            finding.where = Where::path;
            return give_up({finding});
        }
        const uint32_t largest = std::max(size(), long_message);
        if (auto made = create(largest, pkeys->local); !made)
            return give_up(explain(made.error(), local_.port.device));

        // On InfiniBand the LID is enough, unless -g asks for a global route header.
        const bool global = local_.port.transport != Transport::infiniband || tuning.gid_index;
        attempt_.local_mtu = link_->endpoint().active_mtu();
        const int mtu = std::min(attempt_.local_mtu, tuning.mtu.value_or(attempt_.local_mtu));
        is_open_ = true;
        const auto answer = TRY(responder_.ask(
            {.verb = Verb::open,
             .open = Open{attempt_.pairing.peer_port, attempt_.pairing.peer_address,
                          link_->endpoint().address(global ? local_.address.ip() : host::Ip{}), mtu,
                          largest, pkeys->peer, tuning.sl, request_.tclass}}));
        if (!answer.opened) return give_up(at_peer(answer.findings));
        token_ = answer.opened->token;
        attempt_.peer_mtu = answer.opened->mtu;
        attempt_.mtu = std::min(mtu, attempt_.peer_mtu);
        if (tuning.mtu > attempt_.mtu) return give_up({});
        return connect(*answer.opened);
    }

    Result<> create(uint32_t largest, int pkey_index) {
        EndpointSpec spec{.device = local_.port.device,
                          .port = local_.port.port,
                          .buffer_size = size_t{2} * largest,
                          .inline_size = size(),
                          .receive_depth = request_.tuning.rx_depth.value_or(default_receive_depth),
                          .tuning = request_.tuning};
        if (request_.bandwidth) {
            spec.send_depth = 8 * max_sink_batch;
            spec.receive_depth = std::max(spec.receive_depth, 8);
        }
        link_ = TRY(Link::open(spec, pkey_index, largest));
        link_->watch(responder_.socket());
        if (is_iwarp()) iwarp_.emplace(TRY(IwarpConnection::bind(local_.port, local_.address)));
        return {};
    }

    Result<> connect(const Opened& opened) {
        const auto to = peer_.address.ip();
        const auto deadline = schedule_.deadline.within(2 * schedule_.timeout);
        if (is_iwarp()) {
            TRY(iwarp_->connect(link_->endpoint(),
                                to.with_port(opened.cm_port, local_.address.netdev), token_,
                                request_.tclass, deadline));
            auto connected = iwarp_->established(schedule_.deadline.within(schedule_.timeout));
            if (connected || connected.error().number != ETIMEDOUT) return connected;
            TRY(ping());
            return iwarp_->established(schedule_.deadline.within(schedule_.timeout));
        }
        // Sending against the firewall would make Soft-RoCE retry at full speed.
        attempt_.local.firewall_refuses =
            local_.port.software &&
            firewall_refuses_roce(local_.address.ip(), to, local_.address.netdev);
        if (attempt_.local.firewall_refuses) return give_up({});

        auto route = Route{opened.responder, local_.address, attempt_.mtu, request_.tuning.sl,
                           request_.tclass};
        // The traffic goes to the port that was paired, whatever else the answer may name.
        if (!route.to.ip().is_unspecified()) route.to.gid = peer_.address.text;
        auto connected = link_->endpoint().connect(route, deadline);
        attempt_.local.no_neighbour = !connected && connected.error().number == ETIMEDOUT;
        return connected;
    }

    // Upwards, so that a failure shows the largest size that passes.
    Result<> send_sizes(Traffic& traffic) {
        const auto mtu = static_cast<uint32_t>(attempt_.mtu);
        for (uint32_t size = 256; size <= mtu; size *= 2) TRY(traffic.verify(size));
        do {
            attempt_.packets += 2 * long_message / mtu;
            TRY(traffic.verify(long_message));
        } while (attempt_.packets < uint64_t{2} * packets_to_show_loss && !schedule_.stop.passed());
        return {};
    }

    // Two pollers on one CPU would time the scheduler.
    Result<> choose_polling(uint32_t messages) {
        const bool same_host = local_.address.text == peer_.address.text;
        if (request_.tuning.events || (same_host && usable_cpus() < 2)) return {};
        link_->set_polling(true);
        TRY(responder_.ask({.verb = Verb::poll, .count = messages}));
        return {};
    }

    Result<> send_timed(Traffic& traffic) {
        const uint32_t count = request_.tuning.iterations.value_or(default_iterations);
        TRY(choose_polling(count));
        const Deadline stop(schedule_.stop.left() / (request_.bandwidth ? 2 : 1));
        auto timed = traffic.time(size(), count, true, stop, times_);
        attempt_.packets += 2 * times_.count() * (size() / attempt_.mtu + 1);
        cycles_ = link_->cycles();
        if (timed && request_.tuning.iterations)
            attempt_.findings = shortfall(times_.count(), count);
        return timed;
    }

    Result<> stream(Traffic& traffic) {
        const uint32_t size = std::max(request_.tuning.size.value_or(long_message), 1U);
        const uint32_t batch = std::clamp(stream_batch_bytes / size, 1U, max_sink_batch);
        TRY(responder_.ask({.verb = Verb::sink, .count = batch}));
        TRY(choose_polling(UINT32_MAX));
        const auto before = link_->sent();
        bandwidth_ = TRY(traffic.stream(size, batch, schedule_.stop.within(stream_time)));
        attempt_.packets += (link_->sent() - before) * (size / attempt_.mtu + 1);
        return {};
    }

    void close(bool failed) {
        if (link_) {
            attempt_.sent = link_->sent();
            attempt_.local.received = link_->received();
        }
        // Both ends tear down at the same time.
        const bool told = is_open_ && responder_.tell({.verb = Verb::close, .failed = failed});
        iwarp_.reset();
        link_.reset();
        if (told)
            if (auto answer = responder_.hear())
                attempt_.peer = answer->evidence.value_or(Evidence{});
        if (responder_.loss() && (failed || !schedule_.deadline.passed()))
            attempt_.findings = {*responder_.loss()};
    }

    Responder& responder_;
    const api::ProbeRequest& request_;
    const Schedule& schedule_;
    const Side& local_;
    const Side& peer_;
    Attempt attempt_;

    std::unique_ptr<Link> link_;
    std::optional<IwarpConnection> iwarp_;
    bool is_open_ = false;
    uint64_t token_ = 0;
    Histogram times_;
    std::optional<double> bandwidth_;
    std::optional<api::Cycles> cycles_;
};

}  // namespace

Responder::Responder(Fd socket, Deadline deadline)
    : socket_(std::move(socket)), deadline_(deadline) {
    ask_for_signs_of_life(socket_.get());
}

Failure Responder::lose(const Error& error) {
    loss_ = Finding{error.code, Severity::error, Where::peer, error.message, error.remedy};
    if (error.number == ECONNRESET)
        loss_ = {Code::responder_absent, Severity::error, Where::peer,
                 "the responder closed the connection before the probe was over",
                 "journalctl -u rdmactl-responder -n 20"};
    else if (error.number == ETIMEDOUT && shows_signs_of_life(socket()))
        loss_ = {Code::peer_unreachable, Severity::error, Where::peer,
                 "the host is up and TCP passes, but its responder does not answer: it is stopped, "
                 "starved of CPU time, or stuck in the kernel or in a device's firmware",
                 "ps -o pid,stat,wchan:32,cmd -C rdmactl-probe; journalctl -k -n 50"};
    else if (error.number != 0)
        loss_ = {Code::peer_unreachable, Severity::error, Where::path,
                 strf("the peer stopped answering over TCP ({})", errno_text(error.number)),
                 "Check that the host is up and that the network still carries TCP."};
    else if (error.code == Code::protocol)
        loss_->code = Code::responder_absent;
    else if (error.code == Code::data_corrupt)
        loss_->where = Where::path;
    return fail(Code::refused, loss_->message);
}

Result<> Responder::tell(const Ask& ask) {
    if (loss_) return fail(Code::refused, loss_->message);
    const auto sent = send_in_small_frames(socket(), frame(ask), deadline_);
    // A responder that has closed the connection may have said why.
    if (!sent && sent.error().number != ECONNRESET) return lose(sent.error());
    return {};
}

Result<Answer> Responder::hear() {
    auto answer = read_answer(socket(), deadline_);
    if (!answer) return lose(answer.error());
    if (answer->error) return lose(*answer->error);
    return answer;
}

Result<Answer> Responder::ask(const Ask& ask) {
    TRY(tell(ask));
    return hear();
}

api::PathEnd path_end(const Side& side) {
    return {side.port.device, side.port.port, side.address.ip().gid_text(), side.address.text,
            side.port.lid};
}

Findings shortfall(uint64_t made, uint64_t wanted) {
    if (made >= wanted) return {};
    return {warning_finding(Code::timeout,
                            strf("there was time for only {} of {} round trips", made, wanted),
                            strf("Give it a longer --timeout; a session lasts at most {:g} s.",
                                 to_seconds(session_limit)))};
}

Tried try_pairing(Responder& responder, const Pairing& pairing, const api::ProbeRequest& request,
                  const Schedule& schedule) {
    std::optional<Trial> trial(std::in_place, responder, pairing, request, schedule);
    auto attempt = trial->run(Stage::finished);
    // Nothing resends an iWARP connection request, and Soft-iWARP has been seen to leave one
    // unanswered on a healthy path. So one silence is not yet a fault.
    if (pairing.local.port.transport == Transport::iwarp && attempt.stage == Stage::connecting &&
        !has_error(attempt.findings) && !responder.loss() &&
        schedule.deadline.left() > 3 * schedule.timeout)
        attempt = trial.emplace(responder, pairing, request, schedule).run(Stage::finished);

    const bool stalled = attempt.stage > Stage::greeting && attempt.stage != Stage::finished &&
                         !has_error(attempt.findings) && !attempt.out_of_time;
    if (stalled) {
        auto rest = schedule;
        rest.timeout =
            std::clamp(schedule.deadline.left() / 3, schedule.timeout / 4, schedule.timeout);
        const auto again = Trial(responder, pairing, request, rest).run(Stage::sizes);
        if (again.stage == Stage::finished) attempt.small_passes = true;
        if (again.stage != Stage::finished && !again.out_of_time) {
            attempt.small_passes = false;
            attempt.findings = again.findings;
            attempt.local.firewall_refuses = again.local.firewall_refuses;
        }
    }

    attempt.starved = is_starved();
    api::Path path{.local = path_end(pairing.local),
                   .peer = path_end(pairing.peer),
                   .transport = pairing.local.port.transport,
                   .mtu = attempt.mtu,
                   .iterations = attempt.iterations,
                   .rtt_us = attempt.rtt_us,
                   .findings = diagnose(attempt, request)};
    path.local.counters = attempt.local.counters;
    path.peer.counters = attempt.peer.counters;
    path.ok = attempt.stage == Stage::finished && !has_error(path.findings);
    trial->report(path);
    return {std::move(path), attempt.stage};
}

}  // namespace rdmactl::probe
