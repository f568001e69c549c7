#include "cluster/mesh/agent.hpp"

#include <poll.h>
#include <unistd.h>

#include <random>

#include "base/json.hpp"
#include "cluster/launch/protocol.hpp"
#include "cluster/mesh/rail_log.hpp"
#include "probe/launch/launch.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::mesh {
namespace {

constexpr size_t max_order_size = size_t{16} << 20;
// An agent whose launcher has vanished without closing the connection must not stay for ever.
constexpr Duration max_idle_time = 1h;

Result<> send_report(const Report& report) {
    return write_all(STDOUT_FILENO, cluster::in_pieces(to_json(report)), Deadline(max_idle_time));
}

}  // namespace

Result<bool> MeshAgent::on_line(const std::string& line) {
    if (!position_) return set_up(TRY(from_json<Setup>(line)));
    const auto order = TRY(from_json<Order>(line));
    gone_.insert(order.leaving.begin(), order.leaving.end());
    if (order.inspect) backlog_.push_back({order.id, self()});
    if (const auto peer = peer_in(order))
        backlog_.push_back({order.id, *peer, order.round.has_value(), order.retests_flows});
    return true;
}

Report MeshAgent::probe_next(const RunProbe& probe) {
    const auto [order, peer, scheduled, retests_flows] = backlog_.front();
    backlog_.pop_front();
    if (peer == self()) {
        const auto seen = varlink::isolate<api::HostRecord>(
            "the read of the counters", Deadline(from_seconds(request_.timeout)),
            [this] { return inspect_host({}, request_.tuning.device, !has_inspected_); });
        has_inspected_ = has_inspected_ || seen;
        return {.order = order, .inspection = seen ? std::optional(*seen) : std::nullopt};
    }
    if (!addresses_.contains(peer) || (scheduled && is_called_off(peer))) return {.order = order};
    auto request = request_;
    request.hosts = {addresses_[peer]};
    request.trace_flows = retests_flows;
    if (retests_flows) request.bandwidth = request.load = false;
    return {.order = order, .outcome = summarise(probe(request), request)};
}

bool MeshAgent::set_up(const Setup& setup) {
    std::vector<HostId> ids;
    for (const auto& host : setup.seats) {
        if (host.token == token_) position_ = static_cast<int>(ids.size());
        ids.push_back(host.id);
        addresses_[host.id] = host.address;
    }
    schedule_ = Schedule(std::move(ids));
    request_ = setup.probe;
    return position_.has_value();
}

std::optional<HostId> MeshAgent::peer_in(const Order& order) const {
    for (const auto pair : order.pairs)
        if (pair.from == self()) return pair.to;
    if (!order.round || *order.round < 0 || *order.round >= schedule_.rounds()) return std::nullopt;
    const auto pair = schedule_.pair_at(*order.round, *position_);
    if (!pair || pair->from != self() || is_called_off(pair->to)) return std::nullopt;
    return pair->to;
}

Result<> run_agent() {
    std::random_device random;
    MeshAgent agent(uint64_t{random()} << 32 | random());
    auto greeting = agent.greeting();
    greeting.lost_rails = varlink::isolate<Findings>("the look at the ports", Deadline(8s), [] {
                              return lost_rails({});
                          }).value_or(Findings{});
    TRY(send_report(greeting));
    cluster::LineSplitter lines(max_order_size);
    while (true) {
        // Input goes first, because it may call the waiting probes off.
        while (agent.has_work() && !wait_for_fd(STDIN_FILENO, POLLIN, Deadline(0ms)))
            TRY(send_report(agent.probe_next([](const auto& job) { return probe::launch(job); })));
        std::string bytes;
        if (TRY(read_some(STDIN_FILENO, bytes, max_order_size, Deadline(max_idle_time))) == 0)
            return {};
        for (const auto& line : lines.feed(bytes))
            if (!TRY(agent.on_line(line))) return {};
    }
}

}  // namespace rdmactl::mesh
