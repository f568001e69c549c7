#include "api/sm.hpp"

#include <span>

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

using api::SmState;

struct SmArguments {
    Strings ports;
    std::optional<int> priority;
    bool force = false;
    bool dry_run = false;
    bool all = false;
    RootOption root;
    uint32_t lines = api::SmLogsRequest{}.lines;

    // With as many of these as the request has a place for.
    template <class Request>
    Request request() const {
        Request made;
        if constexpr (requires { made.ports; }) made.ports = ports;
        if constexpr (requires { made.priority; }) made.priority = priority;
        if constexpr (requires { made.force; }) made.force = force;
        if constexpr (requires { made.dry_run; }) made.dry_run = dry_run;
        return made;
    }
};

std::string painted(SmState state) {
    if (state == SmState::master || state == SmState::standby)
        return paint(name_of(state), Tone::good);
    if (state == SmState::stopped) return std::string(name_of(state));
    return paint(name_of(state), state == SmState::failed ? Tone::bad : Tone::warning);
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
    // Without --port, `sm start` takes the first port, which may have a manager or no link.
    std::string unmanaged;
    for (const auto& name : reply.unmanaged_ports) unmanaged += " --port " + shell_quote(name);
    if (!unmanaged.empty()) print("To start one: rdmactl sm start{}\n", unmanaged);
    print_findings(reply.findings);
}

Result<Exit> show_sm_status(const Session& session, const SmArguments& arguments) {
    const auto reply = TRY(session.call(api::get_sm, {arguments.ports}));
    session.show(reply, print_sm_status);
    if (reply.condition == api::SmCondition::running) return Exit::ok;
    return reply.condition == api::SmCondition::stopped ? Exit::stopped : Exit::failed;
}

Result<Exit> show_sm_logs(const Session& session, const SmArguments& arguments) {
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

Result<Exit> show_sm_change(const Session& session, Result<api::SmReply> result) {
    const auto reply = TRY(std::move(result));
    session.show(reply, [](const api::SmReply& shown) {
        for (const auto& action : shown.actions) print("{}\n", action);
        if (shown.actions.empty()) print("Nothing needed doing.\n");
        for (const auto& port : shown.ports)
            if (port.master_guid && port.state != SmState::master && !port.managers.empty())
                print("The master behind {} is {} ({}).\n", port.name, *port.master_guid,
                      port.managers[0].node);
        print_findings(shown.findings);
    });
    return has_error(reply.findings) ? Exit::failed : Exit::ok;
}

void print_partitions(const api::PartitionsReply& reply, bool all) {
    constexpr size_t fit_a_screen = 8;
    const auto word = [](std::optional<config::Membership> one) {
        return one ? std::string(name_of(*one)) : "";
    };
    const auto kind_of = [](const api::PartitionMember& one) {
        return std::pair(one.configured, one.actual);
    };
    Table table({"SUBNET", "P_KEY", "PARTITION", "CONFIGURED", "ACTUAL", "PORT", "NODE"});
    bool folded = false;
    for (const auto& partition : reply.partitions) {
        const auto name = partition.name.value_or("");
        if (partition.members.empty()) table.add({partition.port, partition.pkey, name});
        for (const auto& alike : grouped(partition.members, kind_of)) {
            const bool fold = !all && alike.size() > fit_a_screen;
            folded = folded || fold;
            for (const auto& member : std::span(alike).first(fold ? 1 : alike.size()))
                table.add({partition.port, partition.pkey, name, word(member.configured),
                           word(member.actual), fold ? count_of(alike.size(), "port") : member.guid,
                           fold ? "" : member.name});
        }
    }
    print("{}{}", table.text(),
          folded ? "Ports that are alike share a row; --all shows each.\n" : "");
    print_findings(reply.findings);
}

Result<Exit> show_partitions(const Session& session, const SmArguments& arguments) {
    const auto reply = TRY(session.call(api::get_partitions, {arguments.ports}));
    session.show(reply,
                 [&arguments](const auto& shown) { print_partitions(shown, arguments.all); });
    return reply.ok ? Exit::ok : Exit::failed;
}

}  // namespace

Commands sm_commands() {
    const auto given = std::make_shared<SmArguments>();
    const auto port =
        option("--port", "GUID|DEV/N", given->ports, "An InfiniBand port; may repeat");
    const auto priority =
        option("--priority", "N", given->priority, "0 to 15; above the master's, it takes over");
    const auto force =
        flag("--force", given->force, "Go on despite a tie of priorities, or other partitions");
    const auto dry_run = dry_run_option(given->dry_run);
    const auto root = root_option(given->root);
    const auto change =
        [given]<class Request>(const varlink::Method<Request, api::SmReply>& method) {
            return [given, &method](const Session& session) {
                const auto request = given->request<Request>();
                return show_sm_change(session, method.access == api::Access::edit
                                                   ? session.call_at(given->root, method, request)
                                                   : session.call(method, request));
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
                 .options = {port, priority, force, dry_run},
                 .run = change(api::start_sm)},
                {.name = "stop",
                 .summary = "Stop opensm; a master hands over to a standby",
                 .example = "rdmactl sm stop",
                 .options = {port,
                             flag("--force", given->force,
                                  "Hand over even to a standby with other partitions"),
                             dry_run},
                 .run = change(api::stop_sm)},
                {.name = "restart",
                 .summary = "Restart opensm; a standby is master meanwhile",
                 .example = "rdmactl sm restart --priority 5",
                 .options = {port, priority, force, dry_run},
                 .run = change(api::restart_sm)},
                {.name = "status",
                 .summary = "Ask the fabric for its subnet managers",
                 .example = "rdmactl sm status",
                 .options = {port},
                 .run = with(given, show_sm_status)},
                {.name = "sweep",
                 .summary = "Have our master reread its files and sweep the subnet",
                 .example = "rdmactl sm sweep",
                 .options = {port, dry_run},
                 .run = change(api::sweep_sm)},
                {.name = "partitions",
                 .summary =
                     "Show each partition's members, as configured and as the ports have them",
                 .example = "rdmactl sm partitions --all",
                 .options = {port, flag("--all", given->all, "Give every port a row")},
                 .run = with(given, show_partitions)},
                {.name = "logs",
                 .summary = "Show the end of opensm's log",
                 .example = "rdmactl sm logs -n 200",
                 .options = {port,
                             option("-n,--lines", "N", given->lines, "How many; 50 by default")},
                 .run = with(given, show_sm_logs)},
                {.name = "enable",
                 .summary = "Start opensm with the stack, and the stack at boot",
                 .example = "rdmactl sm enable --port mlx5_0/1 --priority 10",
                 .options = {port, priority, dry_run, root},
                 .run = change(api::enable_sm)},
                {.name = "disable",
                 .summary = "No longer start opensm with the stack; a running one stays",
                 .example = "rdmactl sm disable",
                 .options = {dry_run, root},
                 .run = change(api::disable_sm)},
            },
    }};
}

}  // namespace rdmactl::cli
