// A drop-in for ibv_rc_pingpong, as client and as server. The lines that it prints are the stock
// tool's, because scripts read them.

#include <poll.h>

#include <algorithm>
#include <cstdio>
#include <deque>

#include "daemon/rdmactl-probe/roles.hpp"
#include "probe/client/run.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/stock/stock.hpp"
#include "probe/verbs/scheduling.hpp"

namespace rdmactl::probe {

// What --json prints.
struct PingpongSummary {
    bool ok = true;
    QpAddress local;
    QpAddress remote;
    uint32_t iterations = 0;
    uint64_t bytes = 0;
    double seconds = 0;
    double usec_per_iteration = 0;
    std::optional<api::Cycles> completion_cycles;
    RDMACTL_FIELDS(PingpongSummary, ok, local, remote, iterations, bytes, seconds,
                   usec_per_iteration, completion_cycles)
};

namespace {

constexpr size_t max_silent_callers = 16;

// The first in libibverbs' order, as with the stock tool, but passing over those that cannot work.
Result<PortAdvert> choose_port(const api::Tuning& tuning) {
    auto list = list_ports();
    if (list.ports.empty()) return Failure(to_error(list.findings.front()));
    const auto chosen = TRY(chosen_ports(list.ports, tuning));
    std::erase_if(list.ports,
                  [&chosen](const PortAdvert& port) { return !contains(chosen, port.label()); });
    const auto devices = verbs_devices();
    return std::ranges::min(list.ports, {}, [&devices](const PortAdvert& port) {
        return std::tuple(port.transport == host::Transport::iwarp, !port.active, !port.is_usable(),
                          std::ranges::find(devices, port.device) - devices.begin(), port.port);
    });
}

// ibv_rc_pingpong takes the first connection, even a port scanner's. This waits for a real client.
Result<std::pair<Fd, QpAddress>> wait_for_client(const Fd& listener) {
    std::deque<Fd> callers;
    while (true) {
        std::vector<pollfd> watched{{listener.get(), POLLIN}};
        for (const auto& caller : callers) watched.push_back({caller.get(), POLLIN});
        if (poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR)
            return fail_errno("poll");
        for (size_t i = 0; i < callers.size(); ++i) {
            if (watched[i + 1].revents == 0) continue;
            // A client writes its address in one piece.
            if (auto remote = read_stock_address(callers[i].get(), Deadline(1s)))
                return std::pair{std::move(callers[i]), *remote};
            callers[i].reset();
        }
        std::erase_if(callers, [](const Fd& caller) { return !caller; });
        if (watched[0].revents == 0) continue;
        auto caller = accept_from(listener.get());
        if (caller) callers.push_back(std::move(caller->socket));
        if (callers.size() > max_silent_callers) callers.pop_front();
    }
}

class Pingpong {
  public:
    Pingpong(const api::PingpongRequest& request, PortAdvert port)
        : request_(request),
          tuning_(request.tuning),
          port_(std::move(port)),
          size_(tuning_.size.value_or(stock_size)),
          count_(tuning_.iterations.value_or(stock_iterations)),
          tcp_port_(request.port.value_or(stock_port)),
          path_{.mtu = tuning_.mtu.value_or(stock_mtu), .sl = tuning_.service_level.value_or(0)} {}

    Result<> run() {
        TRY(choose_side({}));
        TRY(open());
        TRY(request_.host ? call(*request_.host) : serve());

        link_->sleep_in_read(tuning_.events);
        const auto seconds = run_timed_loop();
        link_->sleep_in_read(false);
        if (!seconds)
            return Failure(to_error(stock_failure(seconds.error(), *link_, side_, remote_)));

        if (!request_.json) print_figures(summary(*seconds));
        if (request_.check) {
            TRY(link_->endpoint().copy_from_device(payload()));
            TRY(check_stock(payload()));
        }
        if (request_.json) std::puts(to_json(summary(*seconds), 2).c_str());
        return {};
    }

  private:
    std::span<std::byte> payload() const { return link_->endpoint().buffer().first(size_); }
    QpAddress own() const { return link_->endpoint().address(side_.address.ip()); }

    Result<> choose_side(StockHints hints) {
        hints.gid_index = tuning_.gid_index;
        hints.requires_grh = link_ && link_->endpoint().requires_grh();
        side_ = TRY(choose_stock_side({port_}, hints));
        return {};
    }

    // One buffer serves both directions, so a server echoes what it is sent.
    Result<> open() {
        link_ = TRY(open_stock_link(port_, tuning_));
        TRY(link_->prepare_to_wait());
        if (const int most = link_->endpoint().active_mtu();
            path_.mtu > most && std::cmp_greater(size_, most))
            return fail(
                Code::mtu_mismatch,
                strf("the MTU of {} is {}, so -m {} cannot work", port_.label(), most, path_.mtu),
                strf("Give both ends -m {}.", most));
        fill_stock(payload());
        if (request_.host && request_.check) mark_pages(payload());
        return link_->endpoint().copy_to_device(payload());
    }

    Result<> call(const std::string& host) {
        const Deadline deadline(pingpong_timeout);
        auto socket = dial(TRY(resolve(host)), tcp_port_, deadline);
        if (!socket && socket.error().code == Code::responder_absent)
            socket.error().remedy = "Start the server there first: rdmactl pingpong";
        if (!socket) return Failure(socket.error());
        TRY(choose_side({.reached_at = own_address(socket->get())}));
        print_address("local address: ", own());
        remote_ = TRY(exchange_with_stock_server(socket->get(), own(), Deadline(pingpong_timeout)));
        socket->reset();  // now, or its last packets would arrive among the timed ones
        print_address("remote address:", remote_);
        return connect_stock(*link_, side_, remote_, path_);
    }

    Result<> serve() {
        TRY(choose_side({}));
        const auto announced = own();
        Fd socket;
        {
            // Listening comes first, so a script that waits for the line can connect at once.
            // Later lines are not flushed, or whoever reads them would run during the timed loop.
            const auto listener = TRY(listen_on(tcp_port_));
            print_address("local address: ", announced);
            std::fflush(stdout);
            std::tie(socket, remote_) = TRY(wait_for_client(listener));
        }
        TRY(choose_side({.reached_at = own_address(socket.get()), .remote = remote_}));
        if (own() != announced) print_address("local address: ", own());
        TRY(connect_stock(*link_, side_, remote_, path_));
        TRY(answer_stock_client(socket.get(), own(), Deadline(pingpong_timeout)));
        print_address("remote address:", remote_);
        return {};
    }

    // Gives the seconds that the stock tool would count: from the client's first post, once that
    // has returned, to the last completion.
    Result<double> run_timed_loop() {
        const auto in_time = [](Result<Wake> wake) -> Result<> {
            if (TRY(std::move(wake)) == Wake::done) return {};
            return fail(Code::timeout,
                        strf("no progress for {:g} s", to_seconds(pingpong_timeout)));
        };
        // A client's first message answers nothing, and the last one that it gets needs no answer.
        const bool is_client = request_.host.has_value();
        if (is_client) TRY(link_->send(size_, count_ == 1));
        const auto start = std::chrono::steady_clock::now();
        while (link_->sent() < count_)
            TRY(in_time(link_->answer(pingpong_timeout, size_, link_->sent() + 1 == count_)));
        if (is_client) TRY(in_time(link_->receive(pingpong_timeout)));
        TRY(in_time(link_->drain(pingpong_timeout)));
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }

    PingpongSummary summary(double seconds) const {
        return {.local = own(),
                .remote = remote_,
                .iterations = count_,
                .bytes = uint64_t{2} * size_ * count_,
                .seconds = seconds,
                .usec_per_iteration = seconds * 1e6 / count_,
                .completion_cycles = link_->cycles()};
    }

    void print_address(const char* title, const QpAddress& address) const {
        if (request_.json) return;
        std::printf("  %s LID 0x%04x, QPN 0x%06x, PSN 0x%06x, GID %s%s\n", title, address.lid,
                    address.qpn, address.psn, address.ip().is_ipv4() ? "::ffff:" : "",
                    address.gid.c_str());
    }

    static void print_figures(const PingpongSummary& run) {
        auto text = strf("{} bytes in {:.2f} seconds = {:.2f} Mbit/sec\n", run.bytes, run.seconds,
                         static_cast<double>(run.bytes) * 8 / (run.seconds * 1e6));
        text += strf("{} iters in {:.2f} seconds = {:.2f} usec/iter\n", run.iterations, run.seconds,
                     run.usec_per_iteration);
        if (const auto& cycles = run.completion_cycles)
            text += strf(
                "Max receive completion clock cycles = {}\nMin receive completion clock cycles = "
                "{}\n"
                "Average receive completion clock cycles = {:f}\n",
                cycles->max, cycles->min, cycles->mean);
        std::fputs(text.c_str(), stdout);
    }

    const api::PingpongRequest& request_;
    const api::Tuning& tuning_;
    const PortAdvert port_;
    const uint32_t size_;
    const uint32_t count_;
    const uint16_t tcp_port_;
    const QpPath path_;
    Side side_;
    QpAddress remote_;
    std::unique_ptr<Link> link_;
};

}  // namespace

Result<> pingpong(const api::PingpongRequest& request) {
    TRY(check_tuning(request.tuning, request.port));
    if (request.tuning.events) ask_for_prompt_wakeups();
    return Pingpong(request, TRY(choose_port(request.tuning))).run();
}

}  // namespace rdmactl::probe
