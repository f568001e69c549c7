#include "host/sysctls.hpp"

namespace rdmactl::host {
namespace {

constexpr const char* sysctl_groups[] = {"ipv4/conf", "ipv4/neigh", "ipv6/conf", "ipv6/neigh"};

// Those that the kernel sets itself, that repeat another in other units, or that are secret.
constexpr std::string_view unsaved_sysctls[] = {
    "mtu", "mc_forwarding", "base_reachable_time", "retrans_time", "unres_qlen", "stable_secret"};

std::string sysctl_file(std::string_view netdev, std::string_view name) {
    return strf("/proc/sys/net/{}/{}/{}", parent_of(name), netdev, base_name(name));
}

}  // namespace

std::optional<std::string> custom_sysctl(const Root& root, std::string_view netdev,
                                         std::string_view name) {
    auto value = root.attribute(sysctl_file(netdev, name));
    const auto usual = root.attribute(sysctl_file("default", name));
    if (value.empty() || usual.empty() || value == usual) return std::nullopt;
    return value;
}

Sysctls read_sysctls(const Root& root, std::string_view netdev) {
    Sysctls found;
    for (const auto* group : sysctl_groups) {
        for (const auto& file : root.list(strf("/proc/sys/net/{}/{}", group, netdev))) {
            if (contains(unsaved_sysctls, file)) continue;
            const auto name = strf("{}/{}", group, file);
            if (const auto value = custom_sysctl(root, netdev, name)) found[name] = *value;
        }
    }
    return found;
}

Result<> write_sysctl(const Root& root, std::string_view netdev, std::string_view name,
                      const std::string& value) {
    auto written = root.set_attribute(sysctl_file(netdev, name), value + "\n");
    if (!written) written.error().message = errno_text(written.error().number);
    return written;
}

}  // namespace rdmactl::host
