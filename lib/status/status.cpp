#include "status/status.hpp"

#include "health/rules.hpp"
#include "memlock/memlock.hpp"
#include "sm/sm.hpp"

namespace rdmactl::status {
namespace {

Result<health::Facts> read_login_limit(const health::Facts& /*known*/, const Call& call) {
    // Limits that cannot be worked out show as unknown, and are for `check memlock` to explain.
    return health::Facts{.login_limit =
                             memlock::login_limit(call.root, call.uid).value_or(api::LoginLimit{})};
}

api::Health describe_monitor(const health::Facts& facts) {
    const auto& history = *facts.history;
    api::Health monitor{history.checked.unix_s,
                        history.interval_s,
                        history.checked_peers(),
                        {},
                        health::evaluate(facts, health::Check::monitor)};
    for (const auto& [label, port] : history.ports)
        monitor.ports.push_back({port.device, port.port, port.drops, port.is_flapping(),
                                 !port.excessive_errors().empty()});
    return monitor;
}

}  // namespace

api::StatusReply describe(const health::Facts& facts, const Root& root) {
    const auto service = facts.service.value_or(health::ServiceFacts{});
    api::StatusReply reply{.started = service.started,
                           .held_down = service.held_down,
                           .enabled = service.enabled,
                           .responder_port = service.responder_port,
                           .memlock = facts.login_limit.value_or(api::LoginLimit{}),
                           .findings = health::evaluate(facts)};
    for (const auto& module : facts.modules.value_or(std::vector<health::ModuleFacts>{}))
        reply.modules.push_back({module.name, module.loaded});
    if (facts.hardware) reply.devices = facts.hardware->devices;
    for (const auto& port : facts.ports())
        if (const auto view = facts.subnets.find(port.label()); view != facts.subnets.end())
            reply.sm.push_back(sm::describe_port(
                port, view->second, facts.opensm_units.value_or(host::OpensmUnits{}), root));
    if (facts.is_monitored()) reply.monitor = describe_monitor(facts);
    if (reply.started || !reply.devices.empty() || !facts.hardware)
        reply.state =
            has_error(reply.findings) ? api::StackState::degraded : api::StackState::running;
    return reply;
}

Result<api::StatusReply> status(const Empty& /*request*/, const Call& call) {
    return describe(health::observe(call, {{"the memlock limit", health::Check::memlock,
                                            read_login_limit, 4s}}),
                    call.root);
}

Result<api::WaitReply> wait(const api::WaitRequest& request, const Call& call) {
    const Deadline deadline(from_seconds(request.timeout));
    for (Findings last;; deadline.pause(250ms)) {
        auto look = call;
        look.deadline = call.deadline.within(api::status.limit);
        const auto facts = health::ask_daemon_or_observe(look);
        TRY(facts.settings().valid(
            {config::Key::expect_ports, config::Key::ignore_ports, config::Key::expect_rate}));
        api::WaitReply reply{.findings = health::evaluate(facts)};
        for (const auto& port : facts.ports())
            if (port.is_active()) reply.active_ports.push_back(port.label());
        reply.ok = !has_error(reply.findings);
        if (reply.ok || deadline.passed()) return reply;
        if (std::exchange(last, reply.findings) != reply.findings)
            call.progress("waiting: " + reply.findings[0].message);
    }
}

Result<api::FactsReply> get_facts(const api::FactsRequest& /*request*/, const Call& call) {
    return api::FactsReply{health::facts_format, {to_json(health::observe(call))}};
}

}  // namespace rdmactl::status
