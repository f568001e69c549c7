#include "api/sm.hpp"

#include <algorithm>

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

using api::SmState;

struct SmArguments {
    Strings ports;
    std::optional<int> priority;
    bool force = false;
    uint32_t lines = api::SmLogsRequest{}.lines;

    // With as many of these as the request has a place for.
    template <class Request>
    Request request() const {
        Request made;
        if constexpr (requires { made.ports; }) made.ports = ports;
        if constexpr (requires { made.priority; }) made.priority = priority;
        if constexpr (requires { made.force; }) made.force = force;
        return made;
    }
};

std::string painted(SmState state) {
    if (state == SmState::master || state == SmState::standby)
        return paint(name_of(state), Tone::good);
    if (state == SmState::stopped) return std::string(name_of(state));
    return paint(name_of(state), state == SmState::failed ? Tone::bad : Tone::warning);
}

Exit sm_verdict(const api::SmReply& reply) {
    const auto unwell = [](const api::SmPort& port) {
        return port.state == SmState::failed || (port.running() && !port.master_guid);
    };
    if (std::ranges::any_of(reply.ports, unwell)) return Exit::failed;
    return std::ranges::any_of(reply.ports, &api::SmPort::running) ? Exit::ok : Exit::stopped;
}

void print_sm_port(const api::SmPort& port) {
    print("● Subnet manager on {}: {}\n", port.name, painted(port.state));
    print_field("Port", port.guid);
    print_field("Master", port.master_guid.value_or(port.was_asked() ? paint("no master", Tone::bad)
                                                                     : "unknown"));
    if (!port.managers.empty()) {
        Table table({"GUID", "LID", "PRIORITY", "STATE", "OURS", "NODE"});
        for (const auto& manager : port.managers)
            table.add({manager.guid, std::to_string(manager.lid), std::to_string(manager.priority),
                       painted(manager.state), manager.ours ? "yes" : "", manager.node});
        print("\n{}", table.text());
    }
    if (port.error) {
        print_findings({to_finding(*port.error)});
        for (const auto& line : port.error->details) print("  | {}\n", line);
    }
    print("\n");
}

void print_sm_status(const api::SmReply& reply) {
    for (const auto& port : reply.ports) print_sm_port(port);
    if (reply.ports.empty())
        print(
            "This host has no InfiniBand port, and only InfiniBand needs a subnet manager.\n"
            "To see its ports: rdmactl status\n");
    else
        print("With the stack: {}\n", reply.enabled ? "enabled" : "disabled");
    const auto unmanaged = [](const api::SmPort& port) {
        return port.state == SmState::stopped && port.managers.empty() && !port.error;
    };
    if (!reply.ports.empty() && std::ranges::all_of(reply.ports, unmanaged))
        print("To start one: rdmactl sm start\n");
    print_findings(reply.findings);
}

Result<Exit> show_sm_status(const Session& session, const SmArguments& arguments) {
    const auto reply = TRY(session.call(api::get_sm, {arguments.ports}));
    session.show(reply, print_sm_status);
    return sm_verdict(reply);
}

Result<Exit> logs(const Session& session, const SmArguments& arguments) {
    const auto reply = TRY(session.call(api::get_sm_logs, {arguments.ports, arguments.lines}));
    session.show(reply, [](const api::SmLogsReply& shown) {
        for (const auto& log : shown.logs) {
            if (shown.logs.size() > 1) print("==> {} <==\n", log.file);
            for (const auto& line : log.lines) print("{}\n", line);
        }
        if (shown.logs.empty()) print("No subnet manager of ours has run here.\n");
    });
    return Exit::ok;
}

Result<Exit> show_sm_change(const Session& session, Result<api::SmReply> reply) {
    session.show(TRY(std::move(reply)), [](const api::SmReply& shown) {
        for (const auto& action : shown.actions) print("{}\n", action);
        for (const auto& port : shown.ports)
            if (port.master_guid && port.state != SmState::master && !port.managers.empty())
                print("The master behind {} is {} ({}).\n", port.name, *port.master_guid,
                      port.managers[0].node);
        print_findings(shown.findings);
    });
    return Exit::ok;
}

}  // namespace

Commands sm_commands() {
    const auto given = std::make_shared<SmArguments>();
    const auto port =
        option("--port", "GUID|DEV/N", given->ports, "An InfiniBand port; may repeat");
    const auto priority =
        option("--priority", "N", given->priority, "0 to 15; above the master's, it takes over");
    const auto force =
        flag("--force", given->force, "Start even if a tie of priorities makes it the master");
    const auto change =
        [given]<class Request>(const varlink::Method<Request, api::SmReply>& method) {
            return [given, &method](const Session& session) {
                return show_sm_change(session, session.call(method, given->request<Request>()));
            };
        };
    return {{
        .name = "sm",
        .summary = "Run and inspect the InfiniBand subnet manager",
        .subcommands =
            {
                {.name = "start",
                 .summary = "Start opensm, and wait until it is master or standby",
                 .example = "rdmactl sm start --port mlx5_0/1 --priority 10",
                 .options = {port, priority, force},
                 .run = change(api::start_sm)},
                {.name = "stop",
                 .summary = "Stop opensm; a master hands over to a standby",
                 .example = "rdmactl sm stop",
                 .options = {port},
                 .run = change(api::stop_sm)},
                {.name = "restart",
                 .summary = "Restart opensm; a standby is master meanwhile",
                 .example = "rdmactl sm restart --priority 5",
                 .options = {port, priority, force},
                 .run = change(api::restart_sm)},
                {.name = "status",
                 .summary = "Ask the fabric for its subnet managers",
                 .example = "rdmactl sm status",
                 .options = {port},
                 .run =
                     [given](const Session& session) { return show_sm_status(session, *given); }},
                {.name = "sweep",
                 .summary = "Have our master reread its files and sweep the subnet",
                 .example = "rdmactl sm sweep",
                 .options = {port},
                 .run = change(api::sweep_sm)},
                {.name = "logs",
                 .summary = "Show the end of opensm's log",
                 .example = "rdmactl sm logs -n 200",
                 .options = {port,
                             option("-n,--lines", "N", given->lines, "How many; 50 by default")},
                 .run = [given](const Session& session) { return logs(session, *given); }},
                {.name = "enable",
                 .summary = "Start opensm with the stack, and the stack at boot",
                 .example = "rdmactl sm enable --port mlx5_0/1 --priority 10",
                 .options = {port, priority},
                 .run = change(api::enable_sm)},
                {.name = "disable",
                 .summary = "No longer start opensm with the stack; a running one stays",
                 .example = "rdmactl sm disable",
                 .run = change(api::disable_sm)},
            },
    }};
}

}  // namespace rdmactl::cli
