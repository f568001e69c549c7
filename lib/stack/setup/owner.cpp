#include "stack/setup/owner.hpp"

#include "host/processes.hpp"

namespace rdmactl::stack {
namespace {

bool is_running(const Root& root, std::string_view command) {
    constexpr size_t kept_by_the_kernel = 15;
    return std::ranges::any_of(host::list_processes(root), [&](const std::string& pid) {
        return root.attribute(strf("/proc/{}/comm", pid)) == command.substr(0, kept_by_the_kernel);
    });
}

std::optional<std::string> network_manager_of(const Root& root, uint32_t index) {
    const auto state_in = [&](std::string_view directory) {
        return split(root.read(strf("/run/{}/{}", directory, index)).value_or(""), "\n");
    };
    if (contains(state_in("NetworkManager/devices"), "managed=true") &&
        is_running(root, "NetworkManager"))
        return "NetworkManager";
    constexpr std::string_view key = "NETWORK_FILE=";
    for (const auto& line : state_in("systemd/netif/links"))
        if (line.starts_with(key) && is_running(root, "systemd-networkd"))
            return strf("systemd-networkd, with {}", line.substr(key.size()));
    return std::nullopt;
}

}  // namespace

std::string likely_owner(const Root& root, const health::Setting& setting,
                         const health::NetworkState& state) {
    if (setting.key() == config::Key::roce_pfc)
        return is_running(root, "lldpad")
                   ? "lldpad"
                   : "the adapter's firmware, which may follow the switch by DCBX";
    const auto manager = setting.netdev.empty()
                             ? std::nullopt
                             : network_manager_of(root, state.interface(setting.netdev).link.index);
    return manager.value_or("a script or a service of this host");
}

}  // namespace rdmactl::stack
