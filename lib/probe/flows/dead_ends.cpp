// A trace also ends where the routers' answers are lost on their own way back. That mostly befalls
// the last router, whose answers cross the whole fabric, so an end there counts for less.

#include "probe/flows/dead_ends.hpp"

#include <set>

namespace rdmactl::probe {
namespace {

struct DeadEnd {
    size_t way = 0;
    size_t index = 0;  // of the first router of those that all gave no answer
    std::string from;
    bool is_last = false;
    auto operator<=>(const DeadEnd&) const = default;
};
using DeadEnds = std::vector<DeadEnd>;

DeadEnds ends_of(const TracedFlow& flow) {
    DeadEnds ends;
    for (size_t way = 0; way < flow.ways.size(); ++way) {
        const auto& trace = flow.ways[way];
        size_t index = trace.size();
        while (index > 0 && trace[index - 1].address.empty()) --index;
        if (index < trace.size())
            ends.push_back({way, index, index == 0 ? "" : trace[index - 1].address,
                            index + 1 == trace.size()});
    }
    return ends;
}

// Whether the routers there answer some living flows and not others, as under a limit of the rate.
bool answers_by_chance(const std::vector<TracedFlow>& flows, const DeadEnd& end) {
    std::array<int, 2> by_answer{};
    for (const auto& flow : flows)
        if (flow.fault != api::FlowFault::dead && end.index < flow.ways[end.way].size())
            ++by_answer[flow.ways[end.way][end.index].address.empty() ? 0 : 1];
    return by_answer[1] > 0 && 8 * by_answer[0] > by_answer[1];
}

// Those of each dead flow, less the ones that the traces of living flows do not clearly get past.
std::vector<DeadEnds> credible_ends(const std::vector<TracedFlow>& flows) {
    std::map<DeadEnd, int> weight;
    std::vector<DeadEnds> all;
    for (const auto& flow : flows) {
        const bool is_dead = flow.fault == api::FlowFault::dead;
        for (const auto& end : ends_of(flow)) weight[end] += is_dead ? 1 : -2;
        if (is_dead) all.push_back(ends_of(flow));
    }
    for (auto& ends : all)
        std::erase_if(ends, [&](const DeadEnd& end) {
            return weight[end] <= 0 || answers_by_chance(flows, end);
        });
    return all;
}

// Whether the flows that leave by one link also come back by one.
bool hashes_both_ways_alike(const std::vector<TracedFlow>& flows) {
    std::map<std::string, std::string> returns;
    for (const auto& flow : flows)
        if (const auto& [out, back] = flow.ways;
            out.size() > 1 && back.size() > 1 &&
            returns.emplace(out[1].address, back[1].address).first->second != back[1].address)
            return false;
    return true;
}

class DeadEndFinder {
  public:
    explicit DeadEndFinder(const std::vector<TracedFlow>& flows)
        : flows_(flows), is_symmetric_(hashes_both_ways_alike(flows)) {}

    std::vector<Located> run() && {
        std::vector<DeadEnds> unexplained;
        for (const auto& ends : credible_ends(flows_)) {
            const auto firm = std::ranges::count(ends, false, &DeadEnd::is_last);
            if (firm == 0) unexplained.push_back(ends);
            for (const auto& end : ends)
                if (firm > 0 && (is_symmetric_ || (firm == 1 && !end.is_last))) add(end);
        }
        // A link that leaves the first router of one way enters the last router of the other.
        for (const size_t way : {0, 1})
            if (found_.contains({1 - way, 1})) take_last_ends(unexplained, way);
        if (const auto way = likelier_way(unexplained)) take_last_ends(unexplained, *way);

        std::vector<Located> all;
        all.reserve(found_.size());
        for (const auto& [place, hops] : found_)
            all.push_back({place.first,
                           place.second,
                           {hops.begin(), hops.end()},
                           answers_at(place.first, place.second)});
        return all;
    }

  private:
    void add(const DeadEnd& end) { found_[{end.way, end.index}].insert({end.from}); }

    void take_last_ends(std::vector<DeadEnds>& unexplained, size_t way) {
        std::erase_if(unexplained, [&](const DeadEnds& ends) {
            const auto end = std::ranges::find(ends, way, &DeadEnd::way);
            if (end != ends.end()) add(*end);
            return end != ends.end();
        });
    }

    // The one that explains more flows, or as many with fewer links.
    static std::optional<size_t> likelier_way(const std::vector<DeadEnds>& unexplained) {
        std::array<int64_t, 2> flows{};
        std::array<std::set<std::string>, 2> routers;
        for (const auto& ends : unexplained)
            for (const auto& end : ends) {
                ++flows[end.way];
                routers[end.way].insert(end.from);
            }
        const auto rank = [&](size_t way) {
            return std::pair(flows[way], -std::ssize(routers[way]));
        };
        const size_t way = rank(1) > rank(0) ? 1 : 0;
        return flows[way] > 1 && rank(0) != rank(1) ? std::optional(way) : std::nullopt;
    }

    bool answers_at(size_t way, size_t index) const {
        return std::ranges::any_of(flows_, [&](const TracedFlow& flow) {
            return index < flow.ways[way].size() && !flow.ways[way][index].address.empty();
        });
    }

    const std::vector<TracedFlow>& flows_;
    const bool is_symmetric_;
    std::map<std::pair<size_t, size_t>, std::set<api::FlowHop>> found_;  // by way and index
};

}  // namespace

std::vector<Located> find_dead_ends(const std::vector<TracedFlow>& flows) {
    return DeadEndFinder(flows).run();
}

}  // namespace rdmactl::probe
