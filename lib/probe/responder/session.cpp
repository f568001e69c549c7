#include "probe/responder/session.hpp"

#include <poll.h>

#include <cstring>

#include "probe/client/traffic.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/stock/stock.hpp"
#include "probe/verbs/iwarp.hpp"

namespace rdmactl::probe {
namespace {

constexpr int receive_depth = 256;  // a stream has at most 4 * max_sink_batch messages on their way
constexpr size_t queue_memory = size_t{128} << 10;  // an adapter pins its queues too
constexpr Duration stock_pause = 50ms;
constexpr Duration stock_silence = 5s;

Failure out_of_turn() {
    return fail(Code::protocol, "the request is out of turn");
}

Result<std::unique_ptr<Link>> open_link(const PortAdvert& port, uint32_t size, int pkey_index) {
    constexpr uint32_t inline_size = 64;
    return Link::open({.device = port.device,
                       .port = port.port,
                       .buffer_size = size,
                       .inline_size = inline_size,
                       .receive_depth = receive_depth},
                      pkey_index);
}

// A queue pair that echoes, from `open` to `close`.
class Echo {
  public:
    Echo(Side side, const Open& open)
        : side_(std::move(side)), open_(open), counters_(side_.port) {}

    Answer start(int control, Deadline deadline) {
        if (const auto made = create(control); !made) {
            stop();
            return {.findings = explain(made.error(), side_.port.device)};
        }
        auto& endpoint = link_->endpoint();
        const bool global = !open_.caller.ip().is_unspecified();
        opened_.responder = endpoint.address(global ? side_.address.ip() : host::Ip{});
        opened_.mtu = endpoint.active_mtu();
        if (iwarp_) return {.opened = opened_};

        const auto connected = endpoint.connect(
            {open_.caller, side_.address, std::min(open_.mtu, opened_.mtu), open_.sl, open_.tclass},
            deadline);
        if (connected) return {.opened = opened_};
        evidence_.no_neighbour = connected.error().number == ETIMEDOUT;
        fail_with(connected.error());
        return {};
    }

    // Until the control socket is readable or the deadline comes. Fails only if the caller does not
    // know the token or the nonce.
    Result<> run(int control, Deadline deadline) {
        if (!link_) return {};
        auto outcome = serve(control, deadline);
        if (outcome || outcome.error().code == Code::data_corrupt) return outcome;
        fail_with(outcome.error());
        return {};
    }

    void poll_for(uint32_t messages) { polls_left_ = messages; }
    void sink(uint32_t batch) { batch_ = batch; }

    Evidence finish(bool failed) {
        stop();
        evidence_.counters = counters_.changes();
        if (!failed) return evidence_;
        const auto caller = open_.caller.ip();
        investigate(side_.port, side_.address, caller, evidence_);
        // Not even an empty datagram goes to an address that has not sent us RDMA.
        evidence_.firewall_refuses =
            side_.port.software && side_.port.transport == host::Transport::roce &&
            evidence_.received > 0 &&
            firewall_refuses_roce(side_.address.ip(), caller, side_.address.netdev);
        return evidence_;
    }

  private:
    Result<> create(int control) {
        link_ = TRY(open_link(side_.port, open_.size, open_.pkey_index));
        link_->watch(control);
        if (side_.port.transport != host::Transport::iwarp) return {};
        iwarp_.emplace(TRY(IwarpConnection::bind(side_.port, side_.address)));
        opened_.cm_port = TRY(iwarp_->listen());
        must_accept_ = true;
        return {};
    }

    Result<> serve(int control, Deadline deadline) {
        if (must_accept_) {
            auto accepted = iwarp_->accept(link_->endpoint(), opened_.token, control, deadline);
            if (!accepted && accepted.error().number == ETIMEDOUT) return {};
            TRY(std::move(accepted));
            must_accept_ = false;
        }
        // Ticks would disturb a poller.
        link_->sleep_in_read(polls_left_ == 0);
        auto served = serve_messages(deadline.left());
        link_->sleep_in_read(false);
        return served;
    }

    // The process's alarm ends a caller that never pauses.
    Result<> serve_messages(Duration timeout) {
        while (true) {
            link_->set_polling(polls_left_ > 0);
            if (TRY(serve_message(timeout)) != Wake::done) return {};
            polls_left_ -= polls_left_ > 0 ? 1 : 0;
        }
    }

    Result<Wake> serve_message(Duration timeout) {
        const bool greeted = link_->received() >= 2;
        if (greeted && batch_ == 0) return link_->answer(timeout);
        for (const auto wait : {&Link::make_room, &Link::receive})
            if (const Wake wake = TRY((*link_.*wait)(timeout)); wake != Wake::done) return wake;
        TRY(greeted ? absorb() : greet());
        return Wake::done;
    }

    Result<> absorb() {
        if (++sunk_ % batch_ == 0) return link_->send(nonce_size);
        return link_->restock();
    }

    // The nonce travels over RDMA alone, so whoever returns it really is at the caller's address.
    Result<> greet() {
        auto* const buffer = link_->endpoint().buffer().data();
        const uint64_t expected = link_->received() == 1 ? htobe64(opened_.token) : nonce_;
        if (link_->received_size() != nonce_size || std::memcmp(buffer, &expected, nonce_size) != 0)
            return fail(Code::data_corrupt, "the opening message reached the responder changed",
                        "Suspect an adapter, its firmware or either host's memory.");
        std::memcpy(buffer, &nonce_, nonce_size);
        return link_->send(nonce_size);
    }

    void fail_with(const Error& error) {
        evidence_.failure = error.message;
        stop();
    }

    void stop() {
        if (link_) evidence_.received = link_->received();
        iwarp_.reset();
        link_.reset();
    }

    Side side_;
    Open open_;
    CounterWatch counters_;
    Opened opened_{.token = random_number()};
    uint64_t nonce_ = random_number();
    Evidence evidence_;

    std::unique_ptr<Link> link_;
    std::optional<IwarpConnection> iwarp_;
    bool must_accept_ = false;
    uint32_t polls_left_ = 0;
    uint32_t batch_ = 0;
    uint64_t sunk_ = 0;
};

class Session {
  public:
    Session(int socket, Ledger& ledger, size_t seat)
        : socket_(socket), ledger_(ledger), seat_(seat) {}

    Result<> serve_native(Deadline handshake) {
        const auto hello = read_ask(socket_, handshake);
        if (!hello && hello.error().number == ETIMEDOUT) return too_slow();
        if (!hello) return Failure(hello.error());
        if (hello->verb != Verb::hello) return out_of_turn();
        // A caller that has vanished cannot close the connection.
        const auto timeout = from_seconds(hello->timeout);
        deadline_ = deadline_.within(timeout + 1s);
        survey_ = list_ports();
        TRY(send({.survey = survey_}));
        // Loads the providers while the caller does the same.
        if (!survey_.ports.empty()) verbs_devices();

        while (true) {
            if (echo_) TRY(echo_->run(socket_, deadline_));
            const auto ask = read_ask(socket_, deadline_);
            if (!ask && ask.error().number == ECONNRESET && !echo_) return {};
            if (!ask) return Failure(ask.error());
            TRY(send(TRY(answer(*ask, timeout))));
        }
    }

    Result<> serve_stock(Deadline handshake) {
        const auto remote = TRY(read_stock(socket_, handshake));
        const auto survey = list_ports();
        if (survey.ports.empty()) return Failure(to_error(survey.findings.front()));
        const auto side = TRY(choose_stock_side(
            survey.ports, {.reached_at = own_address(socket_), .remote = remote}));
        // The client does not say how long its messages are.
        TRY(ledger_.pin(seat_, max_message_size + queue_memory));
        const auto link = TRY(open_link(side.port, max_message_size, 0));
        TRY(connect_stock(*link, side, remote, {.mtu = stock_mtu}));
        TRY(answer_stock(socket_, link->endpoint().address(side.address.ip()),
                         Deadline(handshake_limit)));

        while (true) {
            if (TRY(link->answer(stock_pause)) == Wake::done) continue;
            ledger_.set_idle(seat_, link->received() > 0);
            if (TRY(link->answer(stock_silence)) != Wake::done) return {};
            ledger_.set_idle(seat_, false);
        }
    }

    static Failure too_slow() {
        return fail(
            Code::responder_busy,
            strf("the responder waits only {:g} s for the handshake", to_seconds(handshake_limit)),
            "Try again when both hosts are less busy.");
    }

  private:
    Result<> send(const Answer& answer) const {
        return send_in_small_frames(socket_, frame(answer), deadline_);
    }

    Result<Answer> answer(const Ask& ask, Duration timeout) {
        if (ask.verb == Verb::ping) return Answer{};
        if (ask.verb == Verb::open) return open(*ask.open, timeout);
        if (!echo_ || ask.verb == Verb::hello) return out_of_turn();
        // Sessions never spin on more CPUs than there are.
        if (ask.verb == Verb::poll && ledger_.sessions() <= usable_cpus())
            echo_->poll_for(ask.count);
        if (ask.verb == Verb::sink) echo_->sink(ask.count);
        if (ask.verb != Verb::close) return Answer{};

        Answer closed{.evidence = echo_->finish(ask.failed)};
        echo_.reset();
        TRY(ledger_.pin(seat_, 0));
        return closed;
    }

    Result<Answer> open(const Open& open, Duration timeout) {
        if (open.port >= survey_.ports.size() ||
            open.address >= survey_.ports[open.port].addresses.size())
            return fail(Code::protocol, "the responder has no such port or address");
        const auto& port = survey_.ports[open.port];
        echo_.reset();
        TRY(ledger_.pin(seat_, open.size + queue_memory));
        echo_.emplace(Side{port, port.addresses[open.address]}, open);
        return echo_->start(socket_, Deadline(std::min(neighbour_timeout, timeout / 4)));
    }

    int socket_;
    Ledger& ledger_;
    size_t seat_;
    Deadline deadline_{session_limit};
    PortList survey_;
    std::optional<Echo> echo_;
};

bool opens_like_stock(int socket) {
    char first = 0;
    return recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1 && is_stock({&first, 1});
}

}  // namespace

Result<> serve_session(int socket, Ledger& ledger, size_t seat) {
    alarm(session_limit / 1s);
    const Deadline handshake(handshake_limit);
    (void)wait_for_fd(socket, POLLIN, handshake);
    if (opens_like_stock(socket)) return Session(socket, ledger, seat).serve_stock(handshake);
    auto served = Session(socket, ledger, seat).serve_native(handshake);
    if (!served && served.error().number == 0) refuse(socket, served.error());
    return served;
}

void refuse(int socket, const Error& reason) {
    if (!opens_like_stock(socket))
        (void)send_in_small_frames(socket, frame(Answer{.error = reason}), Deadline(0ms));
    // Closing with data unread would reset the connection, and could lose the answer.
    std::string unread;
    (void)read_some(socket, unread, header_size + max_ask_size, Deadline(0ms));
}

}  // namespace rdmactl::probe
