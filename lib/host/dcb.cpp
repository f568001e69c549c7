#include "host/dcb.hpp"

#include <linux/dcbnl.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>

#include "host/ethtool.hpp"

namespace rdmactl::host {
namespace {

// DCB_ATTR_DCB_APP_TRUST_TABLE, which headers before Linux 6.2 lack.
constexpr int trust_table = DCB_ATTR_DCB_BUFFER + 1;

using FillDcb = std::function<void(nlmsghdr*)>;

Result<> ask_dcb(const std::string& netdev, uint8_t command, const FillDcb& fill,
                 const std::function<void(const Attributes&)>& take) {
    auto done = ask_netlink(
        NETLINK_ROUTE, command == DCB_CMD_IEEE_GET ? RTM_GETDCB : RTM_SETDCB, NLM_F_ACK,
        [&](nlmsghdr* request) {
            static_cast<dcbmsg*>(mnl_nlmsg_put_extra_header(request, sizeof(dcbmsg)))->cmd =
                command;
            mnl_attr_put_strz(request, DCB_ATTR_IFNAME, netdev.c_str());
            fill(request);
        },
        [&take](const nlmsghdr* answer) { take(Attributes::of(answer, sizeof(dcbmsg))); });
    if (!done) done.error().message = errno_text(done.error().number);
    return done;
}

Failure refusal(int number) {
    auto failure = fail_errno("", number);
    failure.value().message = errno_text(number);
    return failure;
}

// The kernel acknowledges a request that the driver has refused. The driver's own result is one
// byte of the answer, and ice has positive ones for a success.
Result<> change_ieee(const std::string& netdev, uint8_t command, const FillDcb& fill) {
    int8_t result = 0;
    const auto nested = [&fill](nlmsghdr* request) {
        auto* const ieee = mnl_attr_nest_start(request, DCB_ATTR_IEEE);
        fill(request);
        mnl_attr_nest_end(request, ieee);
    };
    TRY(ask_dcb(netdev, command, nested, [&result](const Attributes& answer) {
        result = static_cast<int8_t>(answer.u8(DCB_ATTR_IEEE));
    }));
    if (result < 0) return refusal(-result);
    return {};
}

template <class T>
T payload_in(const Attributes& answer, int type) {
    const auto nests = answer.nests(DCB_ATTR_IEEE);
    return nests.empty() ? T{} : decode<T>(nests[0].bytes(type)).value_or(T{});
}

// Keeps the members that `edit` leaves alone, such as the cable's delay.
template <class T, class Edit>
Result<> edit_ieee(const std::string& netdev, int type, Edit edit) {
    T value{};
    TRY(ask_dcb(
        netdev, DCB_CMD_IEEE_GET, [](nlmsghdr*) {},
        [&](const Attributes& answer) { value = payload_in<T>(answer, type); }));
    edit(value);
    return change_ieee(netdev, DCB_CMD_IEEE_SET, [&](nlmsghdr* request) {
        mnl_attr_put(request, type, sizeof value, &value);
    });
}

Result<> change_entry(const std::string& netdev, uint8_t command, int dscp, int priority) {
    const dcb_app entry{IEEE_8021QAZ_APP_SEL_DSCP, static_cast<uint8_t>(priority),
                        static_cast<uint16_t>(dscp)};
    return change_ieee(netdev, command, [&entry](nlmsghdr* request) {
        auto* const table = mnl_attr_nest_start(request, DCB_ATTR_IEEE_APP_TABLE);
        mnl_attr_put(request, DCB_ATTR_IEEE_APP, sizeof entry, &entry);
        mnl_attr_nest_end(request, table);
    });
}

}  // namespace

bool Dcb::is_negotiated() const {
    // mlx5 says so only by leaving out DCB_CAP_DCBX_HOST.
    return (dcbx & DCB_CAP_DCBX_LLD_MANAGED) != 0 ||
           ((dcbx & (DCB_CAP_DCBX_VER_IEEE | DCB_CAP_DCBX_VER_CEE)) != 0 &&
            (dcbx & DCB_CAP_DCBX_HOST) == 0);
}

Dcb parse_dcb(const Attributes& answer) {
    Dcb dcb{.dcbx = answer.u8(DCB_ATTR_DCBX)};
    for (const auto& ieee : answer.nests(DCB_ATTR_IEEE)) {
        if (const auto pfc = decode<ieee_pfc>(ieee.bytes(DCB_ATTR_IEEE_PFC)))
            dcb.pfc_mask = pfc->pfc_en;
        const auto listed = [](const auto& bytes) {
            return std::vector<int>(std::begin(bytes), std::end(bytes));
        };
        if (const auto ets = decode<ieee_ets>(ieee.bytes(DCB_ATTR_IEEE_ETS)))
            dcb.ets = Ets{listed(ets->prio_tc), listed(ets->tc_tsa), listed(ets->tc_tx_bw)};
        for (const auto& table : ieee.nests(DCB_ATTR_IEEE_APP_TABLE))
            for (const auto entry : table.all_bytes(DCB_ATTR_IEEE_APP))
                if (const auto app = decode<dcb_app>(entry);
                    app && app->selector == IEEE_8021QAZ_APP_SEL_DSCP && app->protocol < dscp_count)
                    dcb.priorities[app->protocol].push_back(app->priority);
        const auto is_dscp = [](auto selector) {
            return decode<uint8_t>(selector) == IEEE_8021QAZ_APP_SEL_DSCP;
        };
        for (const auto& table : ieee.nests(trust_table))
            dcb.trust = std::ranges::any_of(table.all_bytes(DCB_ATTR_IEEE_APP), is_dscp)
                            ? Trust::dscp
                            : Trust::pcp;
    }
    return dcb;
}

Dcb read_dcb(const std::string& netdev) {
    Dcb dcb;
    std::ignore = ask_dcb(
        netdev, DCB_CMD_IEEE_GET, [](nlmsghdr*) {},
        [&dcb](const Attributes& answer) { dcb = parse_dcb(answer); });
    return dcb;
}

Result<> set_dcbx(const std::string& netdev, int mode) {
    bool is_refused = false;
    TRY(ask_dcb(
        netdev, DCB_CMD_SDCBX,
        [mode](nlmsghdr* request) { mnl_attr_put_u8(request, DCB_ATTR_DCBX, mode); },
        [&is_refused](const Attributes& answer) { is_refused = answer.u8(DCB_ATTR_DCBX) != 0; }));
    if (is_refused) return refusal(EINVAL);
    return {};
}

Result<> set_ets(const std::string& netdev, const Ets& ets) {
    return edit_ieee<ieee_ets>(netdev, DCB_ATTR_IEEE_ETS, [&ets](ieee_ets& value) {
        const auto copy = [](const std::vector<int>& from, auto& to) {
            std::copy_n(from.begin(), std::min(from.size(), std::size(to)), std::begin(to));
        };
        copy(ets.classes, value.prio_tc);
        copy(ets.algorithms, value.tc_tsa);
        copy(ets.percent, value.tc_tx_bw);
    });
}

Result<> set_pfc(const std::string& netdev, int mask) {
    return edit_ieee<ieee_pfc>(netdev, DCB_ATTR_IEEE_PFC,
                               [mask](ieee_pfc& value) { value.pfc_en = mask; });
}

// The new entries come first, because mlx5 stops trusting DSCP while it has none. ice refuses a
// second entry for a DSCP, and so gets them once the old ones are gone.
Result<> set_dscp_priorities(const std::string& netdev, int dscp,
                             const std::vector<int>& priorities) {
    const auto add_missing = [&]() -> Result<> {
        const auto present = read_dcb(netdev).priorities[dscp];
        for (const int priority : priorities)
            if (!contains(present, priority))
                TRY(change_entry(netdev, DCB_CMD_IEEE_SET, dscp, priority));
        return {};
    };
    std::ignore = add_missing();
    const auto present = read_dcb(netdev).priorities[dscp];
    for (const int priority : present)
        if (!contains(priorities, priority))
            TRY(change_entry(netdev, DCB_CMD_IEEE_DEL, dscp, priority));
    return add_missing();
}

std::optional<Pause> read_pause(const std::string& netdev) {
    ethtool_pauseparam pause{.cmd = ETHTOOL_GPAUSEPARAM};
    if (!ask_ethtool(netdev, &pause)) return std::nullopt;
    return Pause{pause.rx_pause != 0, pause.tx_pause != 0, pause.autoneg != 0};
}

Result<> set_pause(const std::string& netdev, const Pause& pause) {
    ethtool_pauseparam value{ETHTOOL_SPAUSEPARAM, pause.autoneg ? 1U : 0U, pause.rx ? 1U : 0U,
                             pause.tx ? 1U : 0U};
    if (!ask_ethtool(netdev, &value)) return refusal(errno);
    return {};
}

}  // namespace rdmactl::host
