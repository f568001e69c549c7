// Each flow takes two ways, which the fabric chooses apart. A hop is suspect if the flows that take
// it fail far more than the others. Hops in a row often have the very same flows, and then the
// traces themselves show where the trouble begins.

#include "probe/flows/locate.hpp"

#include <cmath>
#include <set>

#include "probe/flows/dead_ends.hpp"

namespace rdmactl::probe {
namespace {

using api::FabricPart;
using api::FlowFault;
using FlowIndexes = std::vector<size_t>;

// Of the likelihood ratio statistic G. One flow that fails alone among 64 on a hop has 10.
constexpr double least_significance = 8;
constexpr size_t most_parts = 8;

struct PlacedHop {
    size_t way = 0;
    size_t index = 0;  // of the router that it leads to
    api::FlowHop hop;
    auto operator<=>(const PlacedHop&) const = default;
};

template <class Visit>
void for_each_hop(const TracedFlow& flow, Visit visit) {
    for (size_t way = 0; way < flow.ways.size(); ++way)
        for (size_t index = 0; index < flow.ways[way].size(); ++index)
            if (api::FlowHop hop{index == 0 ? "" : flow.ways[way][index - 1].address,
                                 flow.ways[way][index].address};
                hop != api::FlowHop{})
                visit(PlacedHop{way, index, std::move(hop)});
}

struct Tally {
    double bad = 0;
    double all = 0;

    double rate() const { return all > 0 ? bad / all : 0; }
    double log_likelihood() const {
        const auto term = [this](double count) {
            return count > 0 ? count * std::log(count / all) : 0;
        };
        return term(bad) + term(all - bad);
    }
};

// The statistic G: how much better two rates explain them than one does.
double log_ratio(const Tally& one, const Tally& other) {
    const Tally both{one.bad + other.bad, one.all + other.all};
    return 2 * (one.log_likelihood() + other.log_likelihood() - both.log_likelihood());
}

double quantile(std::vector<double> values, size_t quarters) {
    std::ranges::sort(values);
    return values.empty() ? 0 : values[(values.size() - 1) * quarters / 4];
}

// Most routers answer with the address of the link on which a packet came in. Others have one
// address, which is then seen on both ways.
bool routers_have_one_address(const std::vector<TracedFlow>& flows) {
    std::array<std::set<std::string>, 2> seen;
    for (const auto& flow : flows)
        for_each_hop(flow, [&seen](const PlacedHop& one) { seen[one.way].insert(one.hop.to); });
    return std::ranges::any_of(seen[0],
                               [&](auto& one) { return !one.empty() && seen[1].contains(one); });
}

// The two ends of a routed link share a small subnet, unless the routers answer with their own
// addresses.
bool are_one_link(const api::FlowHop& out, const api::FlowHop& back) {
    const auto one = host::Ip::parse(out.to);
    const auto other = host::Ip::parse(back.to);
    if (!one || !other) return !one && !other;
    return out.to == back.from || host::Subnet{*one, one->is_ipv4() ? 30 : 64}.contains(*other);
}

// Explains the flows that have one kind of fault, beside those that have none.
class Locator {
  public:
    Locator(const std::vector<TracedFlow>& flows, FlowFault fault)
        : flows_(flows), fault_(fault), from_matters_(routers_have_one_address(flows)) {
        for (size_t i = 0; i < flows.size(); ++i)
            if (flows[i].fault == fault || flows[i].has_passed) left_.push_back(i);
    }

    std::vector<Located> run() && {
        std::vector<Located> found;
        while (const auto more = found.size() < most_parts ? next() : std::nullopt)
            add_all_new(found, *more);
        return found;
    }

  private:
    // The likeliest cause of the flows that are left. A fabric that hashes both directions alike
    // shows it on both ways at once. Nothing if no hop explains them.
    std::optional<std::vector<Located>> next() {
        find_users();
        const PlacedHop* best = nullptr;
        double most = least_significance;
        for (const auto& [hop, users] : users_)
            if (const double score = significance(users); score > most)
                std::tie(best, most) = std::pair(&hop, score);
        if (best == nullptr) return std::nullopt;

        std::vector<PlacedHop> alike;
        for (const auto& [hop, users] : users_) {
            FlowIndexes common;
            std::ranges::set_intersection(users, users_.at(*best), std::back_inserter(common));
            if (significance(users) >= 0.8 * most &&
                tally(common).bad >= 0.8 * tally(users_.at(*best)).bad)
                alike.push_back(hop);
        }
        std::vector<Located> found;
        for (const size_t way : {0, 1})
            if (auto onset = find_onset(alike, way)) found.push_back(std::move(*onset));
        const auto& users = users_.at(*best);
        // A few flows may share any hop by chance.
        if (std::ranges::count(users, fault_, [this](size_t i) { return flows_[i].fault; }) < 3) {
            keep_plain_onset(found, flows_[users[0]].ways[best->way].size());
        } else if (found.empty()) {
            std::erase_if(alike, [best](const PlacedHop& hop) { return hop.way != best->way; });
            found.push_back(stretch(alike.front(), alike.back()));
            found.back().is_exact = found.back().is_exact && fault_ != FlowFault::dead;
        }
        std::erase_if(left_, [&](size_t i) { return contains(users, i); });
        return found;
    }

    // The routers' answers may meet the fault on their way back, most of all the last one's.
    static void keep_plain_onset(std::vector<Located>& found, size_t routers) {
        if (found.size() == 2 && are_one_link(found[0].hops[0], found[1].hops[0])) return;
        std::erase_if(found, [routers](const Located& one) { return one.index + 1 == routers; });
        if (found.size() > 1) found.clear();
    }

    // A link is known by the address that it leads to.
    void find_users() {
        users_.clear();
        for (const size_t i : left_)
            for_each_hop(flows_[i], [&](PlacedHop one) {
                if (!from_matters_) one.hop.from.clear();
                if (!one.hop.to.empty()) users_[std::move(one)].push_back(i);
            });
    }

    Located stretch(const PlacedHop& first, const PlacedHop& last) const {
        const auto& way = flows_[users_.at(first)[0]].ways[first.way];
        return {first.way,
                first.index,
                {{first.index == 0 ? "" : way[first.index - 1].address, last.hop.to}},
                first == last};
    }

    std::optional<Located> find_onset(std::vector<PlacedHop> alike, size_t way) const {
        std::erase_if(alike, [way](const PlacedHop& hop) { return hop.way != way; });
        if (fault_ == FlowFault::lossy) return onset_of_loss(alike);
        const auto onset = std::ranges::find_if(alike, [this](const PlacedHop& at) {
            return fault_ == FlowFault::slow
                       ? lags_at(at)
                       : missed_at(users_.at(at), at.way, at.index).rate() > 0.9;
        });
        return onset == alike.end() ? std::nullopt : std::optional(stretch(*onset, *onset));
    }

    // Answers to the last hops may be lost on their way back too, so the loss can rise twice. It
    // begins at the first hop that is clearly worse than those before it.
    std::optional<Located> onset_of_loss(const std::vector<PlacedHop>& alike) const {
        const PlacedHop* before = nullptr;
        for (const auto& at : alike) {
            const auto& users = users_.at(at);
            const auto here = missed_at(users, at.way, at.index);
            Tally earlier;
            for (size_t index = 0; index < at.index; ++index) {
                const auto missed = missed_at(users, at.way, index);
                earlier = {earlier.bad + missed.bad, earlier.all + missed.all};
            }
            // A router that limits its answers misses far more than the flows lose.
            if (here.rate() > earlier.rate() && here.rate() < 4 * tally(users).rate() + 0.1 &&
                log_ratio(earlier, here) > least_significance) {
                // A few datagrams may all have got past the link before.
                const auto last =
                    before == nullptr ? Tally{} : missed_at(users, at.way, before->index);
                const bool is_in_doubt =
                    before != nullptr && log_ratio(last, here) < least_significance * 3 / 4;
                return stretch(is_in_doubt ? *before : at, at);
            }
            before = &at;
        }
        return std::nullopt;
    }

    Tally tally(const FlowIndexes& some) const {
        Tally sum;
        for (const size_t i : some) {
            const bool by_message = fault_ == FlowFault::lossy;
            sum.all += by_message ? flows_[i].messages : 1;
            sum.bad += !flows_[i].fault ? 0 : by_message ? flows_[i].late : 1;
        }
        return sum;
    }

    double significance(const FlowIndexes& users) const {
        const auto all = tally(left_);
        const auto on = tally(users);
        const Tally off{all.bad - on.bad, all.all - on.all};
        // Only a lossy link lets many of its flows pass.
        if (on.rate() <= off.rate() || (fault_ != FlowFault::lossy && on.rate() < 0.75)) return 0;
        return log_ratio(on, off);
    }

    Tally missed_at(const FlowIndexes& users, size_t way, size_t index) const {
        Tally sum;
        for (const size_t i : users)
            if (flows_[i].has_second_pass && index < flows_[i].ways[way].size()) {
                sum.bad += flows_[i].ways[way][index].missed;
                sum.all += flows_[i].ways[way][index].sent;
            }
        return sum;
    }

    bool lags_at(const PlacedHop& at) const {
        std::vector<double> on;
        std::vector<double> off;
        std::vector<double> lags;
        for (const size_t i : left_) {
            const auto& way = flows_[i].ways[at.way];
            if (at.index < way.size() && !way[at.index].address.empty())
                (contains(users_.at(at), i) ? on : off).push_back(way[at.index].rtt_us);
            if (flows_[i].fault) lags.push_back(flows_[i].lag_us);
        }
        return !on.empty() && !off.empty() &&
               quantile(on, 1) - quantile(off, 1) > quantile(lags, 1) / 3;
    }

    const std::vector<TracedFlow>& flows_;
    FlowFault fault_;
    bool from_matters_;
    FlowIndexes left_;
    std::map<PlacedHop, FlowIndexes> users_;
};

// What a fault on each way is, if the two are the same one.
std::optional<FabricPart> joint_part(const Located& out, const Located& back, size_t routers) {
    if (out.way != 0 || back.way != 1 || !are_one_link(out.hops[0], back.hops[0]))
        return std::nullopt;
    if (!out.is_exact || !back.is_exact)
        return out.hops[0].to.empty() ? std::optional(FabricPart::stretch) : std::nullopt;
    const size_t passed = out.index + back.index;
    if (passed == routers) return FabricPart::link;
    if (!out.hops[0].to.empty()) return std::nullopt;
    if (passed == routers + 1) return FabricPart::router;
    return passed + 1 == routers ? std::optional(FabricPart::hidden_router) : std::nullopt;
}

// A router is suspected only if it explains all, for the ends of two links can look like one.
std::vector<api::BadPart> join_ways(std::vector<Located> found, FlowFault fault, size_t routers) {
    std::ranges::stable_sort(found, {}, &Located::way);
    const bool is_one_fault = found.size() == 2;
    std::vector<api::BadPart> parts;
    while (!found.empty()) {
        const auto one = found.front();
        found.erase(found.begin());
        auto& part = parts.emplace_back(
            api::BadPart{one.is_exact ? FabricPart::link : FabricPart::stretch, fault});
        (one.way == 0 ? part.outbound : part.inbound) = one.hops;
        const auto back = std::ranges::find_if(found, [&](const Located& other) {
            const auto joint = joint_part(one, other, routers);
            return joint == FabricPart::link || (joint && is_one_fault);
        });
        if (back == found.end()) continue;
        part.part = *joint_part(one, *back, routers);
        part.inbound = back->hops;
        found.erase(back);
    }
    return parts;
}

}  // namespace

std::vector<api::BadPart> locate_faults(const std::vector<TracedFlow>& flows) {
    size_t routers = 0;
    for (const auto& flow : flows) routers = std::max(routers, flow.ways[0].size());
    std::vector<api::BadPart> parts;
    for (const auto fault :
         {FlowFault::dead, FlowFault::drops_large, FlowFault::slow, FlowFault::lossy}) {
        if (std::ranges::count(flows, fault, &TracedFlow::fault) == 0) continue;
        auto found = fault == FlowFault::dead ? find_dead_ends(flows) : std::vector<Located>{};
        if (found.empty()) found = Locator(flows, fault).run();
        // Beside a link that is known, a vague guess is most likely at the same one.
        if (std::ranges::any_of(found, &Located::is_exact) && fault != FlowFault::dead)
            std::erase_if(found, std::not_fn(&Located::is_exact));
        append(parts, join_ways(std::move(found), fault, routers));
    }
    return parts;
}

std::vector<api::FlowHop> hops_of(const std::vector<TracedFlow>& flows) {
    std::set<api::FlowHop> hops;
    for (const auto& flow : flows)
        for_each_hop(flow, [&hops](const PlacedHop& one) { hops.insert(one.hop); });
    return {hops.begin(), hops.end()};
}

}  // namespace rdmactl::probe
