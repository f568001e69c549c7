#include "api/status.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/command.hpp"
#include "views/snapshot/snapshot.hpp"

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

// The address that traffic would most likely use.
std::string address_text(const host::Port& port) {
    if (port.role != host::PortRole::fabric) return strf("not checked ({})", name_of(port.role));
    if (port.is_silent()) return "it does not answer";
    if (!port.has_rc()) return "not probed";
    if (port.transport == host::Transport::infiniband)
        return port.is_active() ? strf("LID {}", port.lid) : "";
    if (port.transport == host::Transport::iwarp || port.gids.empty()) return "";
    const auto rank = [](const host::Gid& gid) {
        return std::tuple(!gid.is_link_local(), gid.type == host::GidType::roce_v2, gid.is_ipv4());
    };
    const auto& best = *std::ranges::max_element(port.gids, {}, rank);
    return strf("{} (index {})", best.address, best.index);
}

Strings port_row(const host::Device& device, const host::Port& port) {
    constexpr const char* links[] = {"RoCE", "InfiniBand", "iWARP", "EFA"};
    const auto tone = port.role != host::PortRole::fabric   ? Tone::plain
                      : port.is_active()                    ? Tone::good
                      : port.state == host::PortState::down ? Tone::bad
                                                            : Tone::warning;
    // The rate is made up for a software device, and for a port with no link.
    const bool has_rate =
        !device.software && port.state != host::PortState::down && !port.is_silent();
    return {device.name,
            std::to_string(port.port),
            strf("{}{}", device.software ? "Soft-" : "", row_of(links, port.transport)),
            paint(name_of(port.state), tone),
            has_rate ? strf("{} Gb/s", port.rate_gbps) : "",
            port.netdev,
            address_text(port)};
}

void print_ports(const std::vector<host::Device>& devices, bool all) {
    constexpr size_t fit_a_screen = 12;
    const auto ports = host::ports_of(devices);
    const bool fold = !all && ports.size() > fit_a_screen;
    const auto device_of = [&devices](const host::Port& port) -> const host::Device& {
        const auto device = std::ranges::find(devices, port.device, &host::Device::name);
        return device == devices.end() ? devices[0] : *device;  // a snapshot may be made up
    };
    const auto kind_of = [&](const host::Port& port) {
        return std::tuple(fold ? "" : port.label(), port.transport, port.role, port.state,
                          port.rate_gbps, device_of(port).virtual_function);
    };
    const bool has_lldp = std::ranges::any_of(ports, [](auto& port) { return !!port.neighbour; });
    Strings header{"DEVICE", "PORT", "LINK", "STATE", "RATE", "NETDEV", "ADDRESS"};
    if (has_lldp) header.emplace_back("NEIGHBOUR");
    Table table(header);
    for (const auto& alike : grouped(ports, kind_of)) {
        auto row = port_row(device_of(alike[0]), alike[0]);
        if (alike.size() > 1) row[1] += strf(" and {} more", alike.size() - 1);
        if (has_lldp) row.push_back(alike[0].neighbour ? alike[0].neighbour->text() : "");
        table.add(std::move(row));
    }
    if (!devices.empty()) print("\n{}", table.text());
    if (fold) print("Ports that are alike share a row; --all shows each.\n");
}

// A bond is listed once, though each of its ports has it.
void print_ipoib(const std::vector<host::Device>& devices) {
    Table table({"IPOIB", "PORT", "P_KEY", "MODE", "CARRIER", "ADDRESSES"});
    Strings listed;
    for (const auto& port : host::ports_of(devices))
        for (const auto& one : port.interfaces.value_or(host::PortInterfaces{}))
            if (one.pkey && one.mode && !one.is_standby && add_new(listed, one.name))
                table.add({one.name, port.label(), strf("{:#06x}", *one.pkey),
                           std::string(name_of(*one.mode)),
                           one.carrier ? paint("yes", Tone::good)
                           : one.up    ? paint("no", Tone::bad)
                                       : "off",
                           one.is_member ? "in " + one.master : join(one.addresses)});
    if (!listed.empty()) print("\n{}", table.text());
}

struct StatusArguments {
    bool watch = false;
    bool all = false;
    bool verbose = false;
    std::optional<std::string> from;
};

void print_cable(const host::Cable& cable, bool names_netdev) {
    auto title = (names_netdev ? cable.netdev + ": " : "") + cable.title();
    if (cable.temperature_c) title += strf(", at {:.0f} °C", *cable.temperature_c);
    print_field("Cable", title);
    for (const auto& [name, light] : {std::pair("Light in", &host::Lane::rx_dbm),
                                      std::pair("Light out", &host::Lane::tx_dbm)}) {
        Strings values;
        for (const auto& lane : cable.lanes)
            if (lane.*light) values.push_back(strf("{:.1f}", *(lane.*light)));
        if (!values.empty()) print_field(name, join(values) + " dBm");
    }
}

void print_details(const api::PortDetails& details, const host::Device& device,
                   const host::Port& port) {
    print("\n{}\n", port.label());
    if (!device.software)
        print_field("Firmware",
                    strf("{} on {} ({})", device.firmware, device.board_id, device.driver));
    print_field("GUID", port.guid);
    Strings mtus;
    if (details.mtu) mtus.push_back(strf("{} for RDMA", *details.mtu));
    if (details.interface_mtu)
        mtus.push_back(strf("{} on {}", *details.interface_mtu, port.netdev));
    print_field("MTU", mtus.empty() ? "-" : join(mtus));
    for (const auto& gid : port.gids) {
        constexpr const char* types[] = {"", " RoCE v1", " RoCE v2"};
        print_field(&gid == port.gids.data() ? "GIDs" : "",
                    strf("{}: {}{}{}{}", gid.index, gid.address, row_of(types, gid.type),
                         gid.netdev.empty() ? "" : " on ", gid.netdev));
    }
    Strings pkeys;
    pkeys.reserve(details.pkeys.size());
    for (const auto pkey : details.pkeys) pkeys.push_back(strf("{:#06x}", pkey));
    if (!pkeys.empty()) print_field("P_Keys", join(pkeys));
    auto pcie = details.pci.value_or("-");
    if (details.pcie_link) pcie += " at " + details.pcie_link->text();
    if (details.pcie_max_link) pcie += ", of at most " + details.pcie_max_link->text();
    print_field("PCIe", pcie);
    print_field("NUMA", details.numa_node ? strf("node {}, CPUs {}", *details.numa_node,
                                                 details.local_cpus.value_or("-"))
                                          : "-");
    print_field("IOMMU", details.iommu.value_or("-"));
    if (port.transport == host::Transport::roce)
        print_field("QoS", details.qos.value_or("not reported by the driver"));
    for (const auto& cable : details.cables) print_cable(cable, cable.netdev != port.netdev);
    for (const auto& one : details.neighbours)
        print_field("Neighbour", (one.netdev != port.netdev ? one.netdev + ": " : "") + one.text());
}

void render_status(const api::StatusReply& status, bool all) {
    constexpr Tone tones[] = {Tone::plain, Tone::warning, Tone::good};
    print_headline("RDMA stack", name_of(status.state), row_of(tones, status.state));
    if (status.verdict == Verdict::undecided)
        print_field("Health", paint(verdict_text(status.verdict), verdict_tone(status.verdict)));
    print_field("Started", state_text(status));
    print_field("At boot", status.enabled ? "enabled" : "disabled");
    print_field("Modules", modules_text(status));
    print_field("Responder", status.responder_port ? strf("on TCP port {}", *status.responder_port)
                                                   : "not listening");
    const auto subnets = api::summaries(status.sm);
    for (const auto& line : subnets) print_field(&line == subnets.data() ? "SM" : "", line);
    const bool has_infiniband = std::ranges::any_of(host::ports_of(status.devices), [](auto& port) {
        return port.transport == host::Transport::infiniband && port.role == host::PortRole::fabric;
    });
    if (status.sm.empty() && !status.devices.empty())
        print_field("SM", has_infiniband ? "unknown" : "none needed without InfiniBand");
    print_field("Memlock", memlock_text(status.memlock));
    if (status.monitor) print_field("Monitor", status.monitor->summary());
    print_ports(status.devices, all);
    print_ipoib(status.devices);
    for (const auto& details : status.details)
        for (const auto& device : status.devices)
            for (const auto& port : device.ports)
                if (port.device == details.device && port.port == details.port)
                    print_details(details, device, port);
    print_findings(status.findings);
}

Result<Exit> show_status(const Session& session, const StatusArguments& given) {
    const auto reply = TRY(given.from ? snapshot::status_from(*given.from, given.verbose)
                                      : session.call(api::status, {given.verbose}));
    session.show(reply, [&given](const auto& shown) { render_status(shown, given.all); });
    constexpr Exit exits[] = {Exit::stopped, Exit::failed, Exit::ok};
    return row_of(exits, reply.state);
}

// Prints the status again whenever it changes, until interrupted.
Result<Exit> watch_status(const Session& session, const StatusArguments& given) {
    if (given.from)
        return fail(Code::usage, "a snapshot does not change, so --from cannot be watched");
    const bool redraw = !session.json() && isatty(STDOUT_FILENO) != 0;
    for (std::string last; std::fflush(stdout) == 0; Deadline(1s).pause(1s)) {
        const auto reply = session.call(api::status, {given.verbose});
        auto now = reply ? to_json(*reply) : to_json(reply.error());
        if (now == last) continue;
        if (!session.json()) print("{}", redraw ? "\033[H\033[2J" : (last.empty() ? "" : "\n"));
        if (!reply)
            session.report(reply.error());
        else if (session.json())
            print("{}\n", now);
        else
            session.show(*reply, [&given](const auto& shown) { render_status(shown, given.all); });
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
    const auto given = std::make_shared<StatusArguments>();
    const auto request = std::make_shared<api::WaitRequest>();
    return {
        {.name = "status",
         .summary = "Show modules, devices, ports, the subnet manager, memlock and the boot state",
         .example = "rdmactl status --watch",
         .options = {flag("--watch", given->watch,
                          "Show it again at each change; with --json, one line each"),
                     flag("--all", given->all, "Give every port a row, however many there are"),
                     flag("-v,--verbose", given->verbose,
                          "Also show each port's MTU, GIDs, PCIe link, NUMA node, QoS and cable"),
                     option("--from", "FILE", given->from, "Show a snapshot instead of this host")},
         .run =
             [given](const Session& session) {
                 return given->watch ? watch_status(session, *given) : show_status(session, *given);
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
