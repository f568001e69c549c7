#include "views/status/status.hpp"

#include "health/observe.hpp"
#include "health/sources.hpp"
#include "health/verdict.hpp"
#include "memlock/memlock.hpp"
#include "sm/sm.hpp"

namespace rdmactl::status {
namespace {

Result<health::Facts> read_login_limit(const health::Facts& /*known*/, const Call& call) {
    return health::Facts{.login_limit = TRY(memlock::login_limit(call.root, call.uid))};
}

api::Health describe_monitor(const health::Facts& facts, const health::Assessment& assessment) {
    const auto& history = *facts.history;
    api::Health monitor{history.checked.unix_s,
                        history.interval_s,
                        history.checked_peers(),
                        {},
                        health::unsteady_links(facts)};
    append(monitor.findings, assessment.of(Check::monitor));
    put_errors_first(monitor.findings);
    for (const auto& [label, port] : facts.recording.value_or(health::Recording{}).ports)
        monitor.ports.push_back({port.device, port.port, port.drops, port.is_flapping(),
                                 !port.excessive_errors().empty()});
    return monitor;
}

api::PortDetails details_of(const health::Facts& facts, const host::Port& port) {
    api::PortDetails details{port.device, port.port};
    if (const int mtu = facts.hardware->interface(port.netdev).mtu; mtu > 0) {
        details.interface_mtu = mtu;
        if (port.transport == host::Transport::roce) details.mtu = host::roce_mtu(mtu);
    }
    if (const auto view = facts.subnets.find(port.label());
        view != facts.subnets.end() && view->second.local.active)
        details.mtu = view->second.local.mtu;
    if (facts.pci && facts.pci->adapters.contains(port.device)) {
        const auto& adapter = facts.pci->adapters.at(port.device);
        const auto& function = adapter.function();
        details.pci = function.address;
        if (function.link.is_known()) details.pcie_link = function.link;
        if (function.max_link.is_known()) details.pcie_max_link = function.max_link;
        details.numa_node = adapter.numa_node;
        if (!adapter.local_cpus.empty()) details.local_cpus = adapter.local_cpus;
        if (!adapter.iommu.empty()) details.iommu = adapter.iommu;
    }
    if (auto qos = health::describe_qos(facts, port); !qos.empty()) details.qos = std::move(qos);
    if (facts.pkeys.contains(port.label())) details.pkeys = facts.pkeys.at(port.label());
    if (facts.cables.contains(port.label())) details.cables = facts.cables.at(port.label());
    details.neighbours = facts.neighbours_of(port);
    return details;
}

// Waits until the devices differ from `seen`, and updates that. False at the call's deadline.
bool await_device_change(const health::Facts& known, std::string& seen, const Call& call) {
    while (true) {
        call.deadline.pause(250ms);
        if (call.deadline.passed()) return false;
        const auto facts =
            health::gather({health::hardware_source()}, call, {.config = known.config});
        if (!facts.hardware) continue;
        const auto now = to_json(facts.hardware->devices);
        if (std::exchange(seen, now) != now) return true;
    }
}

}  // namespace

api::StatusReply describe(const health::Facts& facts) {
    const auto service = facts.service.value_or(health::ServiceFacts{});
    const auto assessment = health::assess(facts);
    api::StatusReply reply{.verdict = assessment.verdict(),
                           .started = service.started,
                           .held_down = service.held_down,
                           .enabled = service.enabled,
                           .responder_port = service.responder_port,
                           .memlock = facts.login_limit.value_or(api::LoginLimit{}),
                           .findings = assessment.findings};
    for (const auto& module : facts.modules.value_or(std::vector<health::ModuleFacts>{}))
        reply.modules.push_back({module.name, module.loaded});
    if (facts.hardware) reply.devices = facts.hardware->devices;
    for (auto& device : reply.devices)
        for (auto& port : device.ports)
            if (const auto heard = facts.neighbours_of(port); !heard.empty())
                port.neighbour = heard[0];
    const auto units = facts.opensm_units.value_or(host::OpensmUnits{});
    for (const auto& port : facts.ports()) {
        if (const auto view = facts.subnets.find(port.label()); view != facts.subnets.end())
            reply.sm.push_back(sm::describe_port(port, view->second, units));
        else if (facts.subnet_errors.contains(port.label()))
            reply.sm.push_back(
                sm::describe_port(port, Failure(facts.subnet_errors.at(port.label())), units));
    }
    // A port that may not ask says nothing of the subnet, and matters only if none may.
    const auto may_not_ask = [](const api::SmPort& port) {
        return port.error && port.error->code == Code::unsupported;
    };
    if (!std::ranges::all_of(reply.sm, may_not_ask)) std::erase_if(reply.sm, may_not_ask);
    if (facts.is_monitored()) reply.monitor = describe_monitor(facts, assessment);
    if (reply.started || !reply.devices.empty() || !facts.hardware)
        reply.state =
            has_error(reply.findings) ? api::StackState::degraded : api::StackState::running;
    return reply;
}

void add_details(api::StatusReply& reply, const health::Facts& facts) {
    for (const auto& port : facts.ports()) reply.details.push_back(details_of(facts, port));
    for (auto& device : reply.devices)
        for (auto& port : device.ports)
            if (const auto cables = facts.cables.find(port.label());
                cables != facts.cables.end() && !cables->second.empty())
                port.cable = cables->second[0];
    for (const auto& finding : health::degraded_optics(facts))
        health::name_far_end(reply.findings.emplace_back(finding), facts);
}

health::Source login_limit_source() {
    return {.name = "the memlock limit",
            .check = Check::memlock,
            .read = read_login_limit,
            .limit = 4s,
            .isolation = health::Isolation::shared_child};
}

health::Sources sources() {
    return {health::observation_source(), login_limit_source()};
}

Result<api::StatusReply> status(const api::StatusRequest& request, const Call& call) {
    auto facts = health::observe(call, {login_limit_source()});
    auto reply = describe(facts);
    for (auto& port : reply.sm)
        sm::explain_failure(port, facts.opensm_units.value_or(host::OpensmUnits{}), call.root);
    if (request.verbose) {
        auto more = health::cable_sources(facts);
        if (!facts.pci) append(more, health::setup_sources());
        add_details(reply, health::gather(more, call, facts));
    }
    return reply;
}

Result<api::WaitReply> wait(const api::WaitRequest& request, const Call& call) {
    const Deadline deadline(from_seconds(request.timeout));
    // A full check queries systemd, which runs no job while it has queries to answer, and a prolog
    // may wait on every core at once. So checks back off for as long as the devices do not change.
    constexpr Duration shortest_gap = 500ms;
    constexpr Duration longest_gap = 4s;
    auto gap = shortest_gap;
    std::string devices;
    for (Findings last;;) {
        const auto facts =
            health::ask_daemon_or_observe(call.by(call.deadline.within(api::status.limit)));
        TRY(facts.settings().valid({config::Key::expect_ports, config::Key::ignore_ports,
                                    config::Key::expect_rate, config::Key::expect_mtu}));
        const auto assessment = health::assess(facts);
        api::WaitReply reply{.verdict = assessment.verdict(), .findings = assessment.findings};
        for (const auto& port : facts.ports())
            if (port.is_active()) reply.active_ports.push_back(port.label());
        // At boot the ports may be active before the stack's start has set them up.
        const auto service = facts.service.value_or(health::ServiceFacts{});
        const bool start_is_due = service.enabled && !service.started && !service.held_down;
        reply.ok = !has_error(reply.findings) &&
                   !(start_is_due && has_code(reply.findings, Code::setting_lost));
        if (reply.ok || deadline.passed()) return reply;
        if (std::exchange(last, reply.findings) != reply.findings)
            call.progress("waiting: " + reply.findings[0].message);
        gap = await_device_change(facts, devices, call.by(deadline.within(gap)))
                  ? shortest_gap
                  : std::min(2 * gap, longest_gap);
    }
}

Result<api::FactsReply> get_facts(const api::FactsRequest& /*request*/, const Call& call) {
    return api::FactsReply{health::facts_format, {to_json(health::observe(call))}};
}

}  // namespace rdmactl::status
