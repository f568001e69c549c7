#include "mesh/agent.hpp"

#include <poll.h>

#include <algorithm>
#include <deque>
#include <random>
#include <set>

namespace rdmactl::mesh {
namespace {

constexpr size_t piece_size = 900;
constexpr size_t max_order_size = size_t{16} << 20;
// An agent whose engine has vanished without closing the connection must not stay for ever.
constexpr Duration max_idle_time = 1h;

class Agent {
  public:
    Agent(int out, const Prober& prober) : out_(out), prober_(prober) {
        std::random_device random;
        token_ = uint64_t{random()} << 32 | random();
    }

    Result<> greet() { return send({.protocol = agent_protocol, .token = token_}); }

    // False once this host has no part to play.
    Result<bool> follow(const std::string& line) {
        if (!seat_) return set_up(TRY(from_json<Setup>(line)));
        const auto order = TRY(from_json<Order>(line));
        if (const auto peer = peer_in(order))
            backlog_.push_back({order.id, *peer, order.round.has_value()});
        return true;
    }

    bool has_work() const { return !backlog_.empty(); }

    Result<> probe_next() {
        const auto job = backlog_.front();
        backlog_.pop_front();
        if (!addresses_.contains(job.peer) || (job.scheduled && is_off(job.peer)))
            return send({.order = job.order});
        request_.hosts = {addresses_[job.peer]};
        return send({.order = job.order, .outcome = summarise(prober_(request_))});
    }

  private:
    struct Job {
        int order = 0;
        HostId peer = 0;
        bool scheduled = false;
    };

    HostId self() const { return schedule_.seats()[*seat_]; }
    bool is_off(HostId peer) const { return gone_.contains(self()) || gone_.contains(peer); }

    bool set_up(const Setup& setup) {
        std::vector<HostId> ids;
        for (const auto& seat : setup.seats) {
            if (seat.token == token_) seat_ = static_cast<int>(ids.size());
            ids.push_back(seat.id);
            addresses_[seat.id] = seat.address;
        }
        schedule_ = Schedule(std::move(ids));
        request_ = setup.probe;
        return seat_.has_value();
    }

    std::optional<HostId> peer_in(const Order& order) {
        gone_.insert(order.leaving.begin(), order.leaving.end());
        for (const auto pair : order.pairs)
            if (pair.from == self()) return pair.to;
        if (!order.round || *order.round < 0 || *order.round >= schedule_.rounds())
            return std::nullopt;
        const auto pair = schedule_.pairing(*order.round, *seat_);
        if (!pair || pair->from != self() || is_off(pair->to)) return std::nullopt;
        return pair->to;
    }

    Result<> send(const Report& report) const {
        return write_all(out_, encode(report), Deadline(max_idle_time));
    }

    int out_;
    const Prober& prober_;
    uint64_t token_ = 0;
    std::optional<int> seat_;
    Schedule schedule_;
    std::map<HostId, std::string> addresses_;
    std::set<HostId> gone_;
    std::deque<Job> backlog_;
    api::ProbeRequest request_;
};

}  // namespace

Strings Lines::feed(std::string_view bytes) {
    Strings lines;
    while (!bytes.empty()) {
        const size_t end = std::min(bytes.find('\n'), bytes.size());
        if (partial_.size() <= max_size_) partial_ += bytes.substr(0, end);
        if (end == bytes.size()) break;
        if (partial_.ends_with('\r')) partial_.pop_back();
        if (partial_.size() <= max_size_) lines.push_back(partial_);
        partial_.clear();
        bytes.remove_prefix(end + 1);
    }
    return lines;
}

std::string encode(const Report& report) {
    const auto json = to_json(report);
    std::string text;
    for (size_t at = 0; at < json.size(); at += piece_size)
        text += strf("{}{}\n", at + piece_size < json.size() ? piece_prefix : report_prefix,
                     json.substr(at, piece_size));
    return text;
}

Result<> run_agent(int in, int out, const Prober& prober) {
    Agent agent(out, prober);
    TRY(agent.greet());
    Lines lines(max_order_size);
    while (true) {
        // Input goes first, because it may call the waiting probes off.
        if (agent.has_work() && !wait_for_fd(in, POLLIN, Deadline(0ms))) {
            TRY(agent.probe_next());
            continue;
        }
        std::string bytes;
        if (TRY(read_some(in, bytes, max_order_size, Deadline(max_idle_time))) == 0) return {};
        for (const auto& line : lines.feed(bytes))
            if (!TRY(agent.follow(line))) return {};
    }
}

}  // namespace rdmactl::mesh
