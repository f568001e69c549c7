#include "probe/flows/finding.hpp"

namespace rdmactl::probe {
namespace {

using api::FlowFault;

// Other jobs' traffic can queue this much on one way and not on another.
constexpr double lag_of_congestion_us = 1000;

std::string what_they_do(const FlowResult& result) {
    const auto& failing = result.flows.failing;
    const auto kinds = grouped(failing, [](const api::FailingFlow& flow) { return flow.fault; });
    Strings parts;
    for (const auto& alike : kinds) {
        const std::string verbs[] = {"carry nothing", "carry no full packet",
                                     strf("lag by up to {:.0f} us", result.lag_us), "lose packets"};
        parts.push_back(strf("{}{}", kinds.size() > 1 ? strf("{} ", alike.size()) : "",
                             row_of(verbs, alike[0].fault)));
    }
    return join(parts);
}

std::string ports_text(const api::Flows& flows) {
    constexpr size_t most_named = 8;
    Strings ports;
    for (const auto& flow : flows.failing)
        if (ports.size() < most_named)
            ports.push_back(std::to_string(api::source_port_of(flow.label)));
    return strf("they are UDP to port {} from the ports {}{}, in both directions", roce_port,
                join(ports), flows.failing.size() > most_named ? " and others" : "");
}

Strings addresses_in(const Trace& trace) {
    Strings addresses;
    for (const auto& hop : trace)
        if (!hop.address.empty()) addresses.push_back(hop.address);
    return addresses;
}

}  // namespace

FlowResult sum_up_flows(const std::vector<TracedFlow>& flows, bool pinned) {
    FlowResult result{{.pinned = pinned, .suspects = locate_faults(flows)}};
    auto by_proof = flows;
    std::ranges::stable_sort(by_proof, std::greater<>(), &TracedFlow::messages);
    for (const auto& flow : by_proof)
        if (flow.has_passed) result.passing.push_back(flow.label);
    for (const auto& flow : flows) {
        if (!flow.fault) continue;
        if (flow.fault == FlowFault::slow) result.lag_us = std::max(result.lag_us, flow.lag_us);
        result.flows.failing.push_back(
            {flow.label,
             pinned ? std::optional<int>(api::source_port_of(flow.label)) : std::nullopt,
             *flow.fault, addresses_in(flow.ways[0]), addresses_in(flow.ways[1])});
    }
    result.flows.failed = result.flows.failing.size();
    result.flows.tried = result.flows.failed + result.passing.size();
    result.undecided = flows.size() - result.flows.tried;
    if (result.undecided > 0) result.flows.untried = "the others did not answer in time";
    return result;
}

std::optional<Finding> too_few_flows(const Pairing& pairing, const FlowResult& result) {
    if (result.undecided == 0) return std::nullopt;
    return Finding{Code::timeout, Severity::warning, Where::path,
                   strf("only {} of {} flows between {} and {} could be tried: {}",
                        result.flows.tried, result.flows.tried + result.undecided,
                        pairing.local.title(), pairing.peer.title(), result.flows.untried),
                   "Try again with a longer --timeout, or with fewer --flows."};
}

Finding flows_failing(const Pairing& pairing, const FlowResult& result) {
    const auto& flows = result.flows;
    Strings places;
    for (const auto& part : flows.suspects) places.push_back(part.text());
    const auto where =
        !flows.pinned
            ? "an adapter may ignore the flow label, so the paths were sampled and not pinned"
        : places.empty() ? ports_text(flows)
                         : join(places, "; ");
    auto finding = on_path(
        Code::flows_failing,
        strf("{} of {} flows ({}%) between {} and {} fail while the others pass: they {}; {}",
             flows.failed, flows.tried, (100 * flows.failed + flows.tried / 2) / flows.tried,
             pairing.local.title(), pairing.peer.title(), what_they_do(result), where),
        places.empty() ? api::unlocated_flows_remedy : api::located_flows_remedy);
    const auto is_slow = [](const api::FailingFlow& flow) { return flow.fault == FlowFault::slow; };
    if (std::ranges::all_of(flows.failing, is_slow) && result.lag_us < lag_of_congestion_us)
        finding.severity = Severity::warning;
    return finding;
}

}  // namespace rdmactl::probe
