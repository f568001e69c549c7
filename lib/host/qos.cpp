#include "host/qos.hpp"

#include <linux/dcbnl.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "host/cm_defaults.hpp"
#include "host/ethtool.hpp"
#include "host/network.hpp"

namespace rdmactl::host {
namespace {

constexpr int dscp_count = 64;
constexpr int priority_count = 8;
// DCB_ATTR_DCB_APP_TRUST_TABLE, which headers before Linux 6.2 lack.
constexpr int trust_table = DCB_ATTR_DCB_BUFFER + 1;

int default_priority(int dscp) {
    return dscp / (dscp_count / priority_count);
}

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
    // A driver that has no DCB refuses, and leaves it all unknown.
    std::ignore = ask_netlink(
        NETLINK_ROUTE, RTM_GETDCB, NLM_F_ACK,
        [&netdev](nlmsghdr* request) {
            static_cast<dcbmsg*>(mnl_nlmsg_put_extra_header(request, sizeof(dcbmsg)))->cmd =
                DCB_CMD_IEEE_GET;
            mnl_attr_put_strz(request, DCB_ATTR_IFNAME, netdev.c_str());
        },
        [&qos](const nlmsghdr* answer) { apply_dcb(qos, Attributes::of(answer, sizeof(dcbmsg))); });
    // mlx5 trusts DSCP exactly while some DSCP has a priority.
    if (qos.pfc_mask && !qos.trust && driver == "mlx5_core") qos.trust = Trust::pcp;
    if (ethtool_pauseparam pause{.cmd = ETHTOOL_GPAUSEPARAM}; ask_ethtool(netdev, &pause))
        qos.global_pause = pause.rx_pause != 0 || pause.tx_pause != 0;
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

void apply_dcb(NetdevQos& qos, const Attributes& answer) {
    // mlx5 says so only by leaving out DCB_CAP_DCBX_HOST.
    const auto dcbx = answer.u8(DCB_ATTR_DCBX);
    qos.negotiated = (dcbx & DCB_CAP_DCBX_LLD_MANAGED) != 0 ||
                     ((dcbx & (DCB_CAP_DCBX_VER_IEEE | DCB_CAP_DCBX_VER_CEE)) != 0 &&
                      (dcbx & DCB_CAP_DCBX_HOST) == 0);
    for (const auto& ieee : answer.nests(DCB_ATTR_IEEE)) {
        if (const auto pfc = decode<ieee_pfc>(ieee.bytes(DCB_ATTR_IEEE_PFC)))
            qos.pfc_mask = pfc->pfc_en;
        for (const auto& table : ieee.nests(DCB_ATTR_IEEE_APP_TABLE))
            for (const auto entry : table.all_bytes(DCB_ATTR_IEEE_APP)) {
                const auto app = decode<dcb_app>(entry);
                if (!app || app->selector != IEEE_8021QAZ_APP_SEL_DSCP ||
                    app->protocol >= dscp_count)
                    continue;
                while (std::ssize(qos.priorities) < dscp_count)
                    qos.priorities.push_back(
                        default_priority(static_cast<int>(qos.priorities.size())));
                qos.priorities[app->protocol] = app->priority;
                qos.trust = Trust::dscp;
            }
        const auto is_dscp = [](auto selector) {
            return decode<uint8_t>(selector) == IEEE_8021QAZ_APP_SEL_DSCP;
        };
        for (const auto& table : ieee.nests(trust_table))
            qos.trust = std::ranges::any_of(table.all_bytes(DCB_ATTR_IEEE_APP), is_dscp)
                            ? Trust::dscp
                            : Trust::pcp;
    }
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
    qos.cm_class = parse_int<uint8_t>(root.attribute(
        strf("{}/{}/ports/{}/default_roce_tos", cm_configfs, port.device, port.port)));
    return qos;
}

}  // namespace rdmactl::host
