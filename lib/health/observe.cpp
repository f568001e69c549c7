#include "health/observe.hpp"

#include "api/client.hpp"
#include "api/status.hpp"
#include "health/profile.hpp"
#include "health/sources.hpp"
#include "host/firmware.hpp"

namespace rdmactl::health {

Facts observe(const Call& call, const Sources& more) {
    Sources first{config_source(), modules_source(), hardware_source(), counters_source()};
    for (auto& source : first)
        if (source.isolation == Isolation::own_child) source.isolation = Isolation::shared_child;
    Sources second;
    for (const auto& source : more)
        (source.isolation == Isolation::shared_child ? first : second).push_back(source);
    // With all that a baseline holds, so that every view finds the same drift.
    if (call.root.exists(baseline_file)) {
        second.push_back(baseline_source());
        append(second, setup_sources());
    }
    if (is_responder_idle(call.root)) second.push_back(responder_unit_source());
    const Stage with_ports = [&](const Facts& known) {
        append(second, port_sources(known));
        append(second, neighbour_sources(known, call.root));
        append(second, setting_sources(known, call));
        return second;
    };
    auto facts = gather_in_stages({[&first](const Facts&) { return first; }, with_ports}, call);
    // Last, because `stop` says that it is stopping before it takes any device away.
    return gather({service_source()}, call, std::move(facts));
}

Result<Facts> ask_daemon(Deadline deadline) {
    // One that is stopped, or that waits for systemd to start it, must not use up all the time.
    const auto greeting = deadline.half().within(4s);
    auto daemon = TRY(api::Client::connect(greeting));
    TRY(daemon.ping(greeting));
    const auto reply =
        TRY(daemon.call(api::get_facts, {to_seconds(deadline.most().left())}, {}, deadline));
    if (reply.format != facts_format) return fail(Code::protocol, "rdmactld is of another release");
    return from_json<Facts>(reply.facts.text);
}

Facts ask_daemon_or_observe(const Call& call) {
    if (call.privileged) return observe(call);
    auto facts = ask_daemon(call.deadline.most());
    const auto own_namespace = call.root.link("/proc/self/ns/net");
    if (facts && (!facts->hardware || facts->hardware->network_namespace == own_namespace))
        return std::move(*facts);
    return observe(call);
}

Facts observe_patiently(const Call& call) {
    auto first = ask_daemon_or_observe(call);
    Strings silent;
    for (const auto& port : first.ports())
        if (port.silence == host::Silence::brief) silent.push_back(port.device);
    if (silent.empty() || call.deadline.left() < host::lasting_silence) return first;
    call.progress("waiting for the firmware of " + silent[0]);
    call.deadline.pause(host::lasting_silence - host::brief_silence);
    auto second = ask_daemon_or_observe(call);
    if (!second.hardware) return first;
    for (auto& device : second.hardware->devices)
        for (auto& port : device.ports)
            if (port.silence == host::Silence::brief && contains(silent, device.name))
                port.silence = host::Silence::lasting;
    return second;
}

Source observation_source() {
    return {.name = "the stack",
            .check = Check::modules,
            .read = [](const Facts&, const Call& call) { return observe_patiently(call); },
            .isolation = Isolation::none};  // it isolates its own sources
}

}  // namespace rdmactl::health
