#include "host/qos.hpp"

#include "host/cm_defaults.hpp"
#include "host/network.hpp"

namespace rdmactl::host {
namespace {

// Only NVIDIA's own drivers have these files.
std::optional<int> read_ecn_mask(const Root& root, const std::string& netdev) {
    int mask = 0;
    for (int priority = 0; priority < priority_count; ++priority) {
        const auto value =
            root.attribute(strf("/sys/class/net/{}/ecn/roce_rp/enable/{}", netdev, priority));
        if (value.empty()) return std::nullopt;
        if (value != "0") mask |= 1 << priority;
    }
    return mask;
}

NetdevQos read_netdev_qos(const Root& root, const std::string& netdev, const std::string& driver) {
    NetdevQos qos{.netdev = netdev, .ecn_mask = read_ecn_mask(root, netdev)};
    apply_dcb(qos, read_dcb(netdev));
    // mlx5 trusts DSCP exactly while some DSCP has a priority.
    if (qos.pfc_mask && !qos.trust && driver == "mlx5_core") qos.trust = Trust::pcp;
    if (const auto pause = read_pause(netdev)) qos.global_pause = pause->rx || pause->tx;
    return qos;
}

}  // namespace

int NetdevQos::priority_of(int dscp) const {
    return dscp < std::ssize(priorities) ? priorities[dscp] & (priority_count - 1)
                                         : default_priority(dscp);
}

std::string NetdevQos::pfc_text() const {
    Strings lossless;
    for (int priority = 0; priority < priority_count; ++priority)
        if ((pfc_mask.value_or(0) >> priority & 1) != 0)
            lossless.push_back(std::to_string(priority));
    if (lossless.empty()) return "off";
    return strf("{} {}", lossless.size() == 1 ? "priority" : "priorities", join(lossless));
}

Strings NetdevQos::moved_dscps() const {
    Strings moved;
    for (int dscp = 0; dscp < dscp_count; ++dscp)
        if (priority_of(dscp) != default_priority(dscp))
            moved.push_back(strf("{}:{}", dscp, priority_of(dscp)));
    return moved;
}

std::string NetdevQos::map_text() const {
    const auto moved = moved_dscps();
    return moved.empty() ? "default" : join(moved, " ");
}

void apply_dcb(NetdevQos& qos, const Dcb& dcb) {
    qos.negotiated = dcb.is_negotiated();
    qos.pfc_mask = dcb.pfc_mask;
    qos.trust = dcb.trust;
    if (dcb.priorities.empty()) return;
    qos.trust = dcb.trust.value_or(Trust::dscp);
    for (int dscp = 0; dscp < dscp_count; ++dscp)
        qos.priorities.push_back(dcb.priorities.contains(dscp) ? dcb.priorities.at(dscp).back()
                                                               : default_priority(dscp));
}

PortQos read_qos(const Root& root, const Device& device, const Port& port) {
    PortQos qos;
    for (const auto& netdev : physical_interfaces(root, port.netdev))
        qos.netdevs.push_back(read_netdev_qos(root, netdev, device.driver));
    qos.forced_class = read_forced_class(root, port);
    // mlx5 counts a congestion notification as ignored where congestion control is off.
    const auto count = [&](std::string_view name) {
        return parse_int<uint64_t>(root.attribute(strf("{}/hw_counters/{}", port.sysfs(), name)));
    };
    qos.ignores_congestion = count("rp_cnp_ignored") > 0U && count("rp_cnp_handled") == 0U;
    qos.cm_class = read_cm_class(root, port, CmDirectories::existing);
    return qos;
}

}  // namespace rdmactl::host
