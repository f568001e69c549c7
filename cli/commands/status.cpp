#include "api/status.hpp"

#include <unistd.h>

#include <cstdio>

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

using api::StackState;

std::string state_text(const api::StatusReply& status) {
    if (status.held_down) return "held down by rdmactl stop, until rdmactl start or a reboot";
    return status.started ? "by rdmactl" : "no";
}

std::string modules_text(const api::StatusReply& status) {
    Strings absent;
    for (const auto& module : status.modules)
        if (!module.loaded) absent.push_back(module.name);
    const auto loaded = status.modules.size() - absent.size();
    if (loaded == 0) return "none loaded";
    return strf("{} loaded{}", loaded, absent.empty() ? "" : "; not loaded: " + join(absent));
}

std::string memlock_text(const api::LoginLimit& limit) {
    if (!limit.soft_bytes) return "unknown";
    return strf("{} for a login ({})", format_size(*limit.soft_bytes), limit.source);
}

// The GID that traffic would most likely use.
std::string gid_text(const host::Port& port) {
    if (port.transport == host::Transport::iwarp || port.gids.empty()) return "";
    const auto rank = [](const host::Gid& gid) {
        return std::tuple(!gid.is_link_local(), gid.type == host::GidType::roce_v2, gid.is_ipv4());
    };
    const auto* best = port.gids.data();
    for (const auto& gid : port.gids)
        if (rank(gid) > rank(*best)) best = &gid;
    return strf("{} (index {})", best->address, best->index);
}

void print_ports(const std::vector<host::Device>& devices) {
    constexpr const char* links[] = {"RoCE", "InfiniBand", "iWARP"};
    Table table({"DEVICE", "PORT", "LINK", "STATE", "RATE", "NETDEV", "GID"});
    for (const auto& device : devices) {
        for (const auto& port : device.ports) {
            const auto tone = port.state == host::PortState::active ? Tone::good
                              : port.state == host::PortState::down ? Tone::bad
                                                                    : Tone::warning;
            table.add({device.name, std::to_string(port.port),
                       strf("{}{}", device.software ? "Soft-" : "", row_of(links, port.transport)),
                       paint(name_of(port.state), tone),
                       // A software device reports a rate that it has made up.
                       device.software ? "" : strf("{} Gb/s", port.rate_gbps), port.netdev,
                       gid_text(port)});
        }
    }
    if (!devices.empty()) print("\n{}", table.text());
}

void render_status(const api::StatusReply& status) {
    constexpr Tone tones[] = {Tone::plain, Tone::warning, Tone::good};
    print_headline("RDMA stack", name_of(status.state), row_of(tones, status.state));
    print_field("Started", state_text(status));
    print_field("At boot", status.enabled ? "enabled" : "disabled");
    print_field("Modules", modules_text(status));
    print_field("Responder", status.responder_port ? strf("on TCP port {}", *status.responder_port)
                                                   : "not listening");
    for (const auto& subnet : status.sm)
        print_field(&subnet == status.sm.data() ? "SM" : "", subnet.summary());
    if (status.sm.empty() && !status.devices.empty())
        print_field("SM", "none needed without InfiniBand");
    print_field("Memlock", memlock_text(status.memlock));
    if (status.monitor) print_field("Monitor", status.monitor->summary());
    print_ports(status.devices);
    print_findings(status.findings);
}

Result<Exit> show_status(const Session& session) {
    const auto reply = TRY(session.call(api::status, {}));
    session.show(reply, render_status);
    constexpr Exit exits[] = {Exit::stopped, Exit::failed, Exit::ok};
    return row_of(exits, reply.state);
}

// Prints the status again whenever it changes, until interrupted.
Result<Exit> watch_status(const Session& session) {
    const bool redraw = !session.json() && isatty(STDOUT_FILENO) != 0;
    for (std::string last; std::fflush(stdout) == 0; Deadline(1s).pause(1s)) {
        const auto reply = session.call(api::status, {});
        auto now = reply ? to_json(*reply) : to_json(reply.error());
        if (now == last) continue;
        if (!session.json()) print("{}", redraw ? "\033[H\033[2J" : (last.empty() ? "" : "\n"));
        if (!reply)
            session.report(reply.error());
        else if (session.json())
            print("{}\n", now);
        else
            session.show(*reply, render_status);
        std::fflush(stdout);
        last = std::move(now);
    }
    return Exit::failed;
}

Result<Exit> wait_for_ports(const Session& session, const api::WaitRequest& request) {
    // In a private daemon, since a job prolog may run on every core at once and wait for long.
    const auto reply = TRY(session.call_private(api::wait, request));
    session.show(reply, [&request](const api::WaitReply& shown) {
        if (shown.ok)
            print("Active: {}\n", join(shown.active_ports));
        else
            print("This host is not ready after {} s.\n", request.timeout);
        print_findings(shown.findings);
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

}  // namespace

Commands status_commands() {
    const auto watch = std::make_shared<bool>();
    const auto request = std::make_shared<api::WaitRequest>();
    return {
        {.name = "status",
         .summary = "Show modules, devices, ports, the subnet manager, memlock and the boot state",
         .example = "rdmactl status --watch",
         .options = {flag("--watch", *watch,
                          "Show it again at each change; with --json, one line each")},
         .run =
             [watch](const Session& session) {
                 return *watch ? watch_status(session) : show_status(session);
             }},
        {.name = "wait",
         .summary = "Wait until the expected ports are active, and status would find no error",
         .example = "rdmactl wait --timeout 30",
         .options = {option("--timeout", "SECONDS", request->timeout, parse_seconds,
                            "Give up after this long (60)")},
         .run = [request](const Session& session) { return wait_for_ports(session, *request); }},
    };
}

}  // namespace rdmactl::cli
