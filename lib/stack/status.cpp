#include "stack/status.hpp"

#include <netinet/in.h>

#include "host/health.hpp"
#include "memlock/memlock.hpp"
#include "stack/observe.hpp"

namespace rdmactl::stack {
namespace {

using WantedModules = std::vector<host::WantedModule>;

std::vector<api::ModuleStatus> list_modules(const Root& root, const WantedModules& all_wanted) {
    const auto loaded = host::read_modules(root);
    Strings names;
    for (const auto& wanted : all_wanted) names.push_back(wanted.name);
    for (const auto& name : host::known_modules())
        if (host::find_module(loaded, name) != nullptr && !contains(names, name))
            names.push_back(name);

    std::optional<host::Kmod> kmod;
    std::vector<api::ModuleStatus> modules;
    for (const auto& name : names) {
        // Only a built-in module or an alias needs libkmod, which is slow to set up.
        const bool listed = host::find_module(loaded, name) != nullptr;
        if (!listed && !kmod) kmod.emplace(root);
        modules.push_back({name, listed || kmod->is_present(name)});
    }
    return modules;
}

// Verbs work without these, so only a stack that we started is expected to have them.
Findings check_standard_modules(const Root& root, const WantedModules& all_wanted,
                                const std::vector<api::ModuleStatus>& modules) {
    Findings findings;
    for (const auto& module : modules) {
        if (module.loaded) continue;
        for (const auto& wanted : all_wanted)
            if (wanted.name == module.name && wanted.need == host::Need::standard &&
                !host::Kmod(root).obstacle(module.name))
                findings.push_back(error_finding(Code::module_not_loaded,
                                                 module.name + " is not loaded", "rdmactl start"));
    }
    return findings;
}

// A port stays active when its last subnet manager dies.
Findings check_masters(const std::vector<host::Port>& ports,
                       const std::vector<api::SmPort>& subnets) {
    Findings findings;
    for (const auto& subnet : subnets)
        for (const auto& port : ports)
            if (port.label() == subnet.name && port.state == host::PortState::active &&
                !subnet.master_guid && subnet.was_asked())
                findings.push_back(error_finding(
                    Code::no_subnet_manager,
                    strf("{} looks active, but no master subnet manager answers", subnet.name),
                    subnet.state == api::SmState::stopped ? "rdmactl sm start"
                                                          : "rdmactl sm restart"));
    return findings;
}

// Asking systemd would double our time. With SO_REUSEADDR, only a listener makes a bind fail, and
// ours keeps nobody else from binding.
bool has_listener(int port) {
    const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    return bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
           errno == EADDRINUSE;
}

}  // namespace

bool is_enabled(const Root& root) {
    for (const auto& name : root.list("/etc/systemd/system"))
        if (name.ends_with(".wants") &&
            root.exists(strf("/etc/systemd/system/{}/{}", name, stack_unit)))
            return true;
    return false;
}

Findings check_health(const Root& root, const config::Config& config,
                      const std::vector<host::Device>& devices,
                      const std::vector<host::WantedModule>& wanted) {
    auto findings = host::check_stack(root, config, devices, wanted);
    if (!devices.empty())
        append(findings, host::check_ports(root, config, host::ports_of(devices)));
    return findings;
}

Result<api::StatusReply> status(const Call& call) {
    const auto& root = call.root;
    const auto config = config::Config::load(root);
    const auto wanted = host::wanted_modules(root, config);
    api::StatusReply reply{.started = host::read_marker(root).started,
                           .held_down = root.exists(host::hold_file),
                           .enabled = is_enabled(root),
                           .modules = list_modules(root, wanted),
                           .devices = host::read_devices(root)};
    if (const int port = responder_port(root); has_listener(port)) reply.responder_port = port;
    reply.findings = check_health(root, config, reply.devices, wanted);
    if (reply.started && !has_error(reply.findings))
        append(reply.findings, check_standard_modules(root, wanted, reply.modules));
    const auto ports = host::ports_of(reply.devices);
    reply.sm = sm::glance(ports, call);
    append(reply.findings, check_masters(ports, reply.sm));
    reply.memlock = memlock::login_limit(root, call.uid).value_or(api::LoginLimit{});

    if (reply.started || !reply.devices.empty())
        reply.state =
            has_error(reply.findings) ? api::StackState::degraded : api::StackState::running;
    // A broken file does not stop the running stack, only its next start.
    for (auto finding : config.findings()) {
        finding.severity = Severity::warning;
        if (finding.code != Code::obsolete_key) reply.findings.push_back(std::move(finding));
    }
    return reply;
}

Result<api::WaitReply> wait(const api::WaitRequest& request, const Call& call) {
    const auto config = config::Config::load(call.root);
    TRY(config.valid());
    api::WaitReply reply;
    std::string last;
    const auto ready = [&] {
        const auto devices = host::read_devices(call.root);
        reply.findings =
            check_health(call.root, config, devices, host::wanted_modules(call.root, config));
        reply.active_ports.clear();
        for (const auto& port : host::ports_of(devices))
            if (port.state == host::PortState::active) reply.active_ports.push_back(port.label());
        if (!has_error(reply.findings)) return true;
        if (std::exchange(last, reply.findings[0].message) != reply.findings[0].message)
            call.progress("waiting: " + last);
        return false;
    };
    reply.ok = wait_until(Deadline(from_seconds(request.timeout)), ready, 200ms);
    return reply;
}

}  // namespace rdmactl::stack
