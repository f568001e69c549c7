#include "host/ethtool.hpp"

#include <linux/ethtool.h>
#include <linux/ethtool_netlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/handle.hpp"
#include "host/netlink.hpp"

namespace rdmactl::host {
namespace {

// The kernel fills in as many as there are by then, and more queues make more.
size_t room_for_statistics(const std::string& netdev) {
    ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
    return ask_ethtool(netdev, &info) ? size_t{info.n_stats} * 2 + 16384 : 0;
}

// Every request has its header as attribute 1.
void put_header(nlmsghdr* request, const std::string& netdev, uint32_t flags = 0) {
    auto* const header = mnl_attr_nest_start(request, ETHTOOL_A_LINKSTATE_HEADER);
    mnl_attr_put_strz(request, ETHTOOL_A_HEADER_DEV_NAME, netdev.c_str());
    mnl_attr_put_u32(request, ETHTOOL_A_HEADER_FLAGS, flags | ETHTOOL_FLAG_COMPACT_BITSETS);
    mnl_attr_nest_end(request, header);
}

LinkDownReason reason_for(uint8_t state, uint8_t substate) {
    using enum LinkDownReason;
    switch (state) {
    case ETHTOOL_LINK_EXT_STATE_AUTONEG:
        if (substate == ETHTOOL_LINK_EXT_SUBSTATE_AN_FEC_MISMATCH_DURING_OVERRIDE)
            return fec_mismatch;
        return substate == ETHTOOL_LINK_EXT_SUBSTATE_AN_NO_PARTNER_DETECTED ||
                       substate == ETHTOOL_LINK_EXT_SUBSTATE_AN_NO_PARTNER_DETECTED_FORCE_MODE
                   ? no_partner
                   : negotiation;
    case ETHTOOL_LINK_EXT_STATE_LINK_TRAINING_FAILURE:
    case ETHTOOL_LINK_EXT_STATE_CALIBRATION_FAILURE: return training;
    case ETHTOOL_LINK_EXT_STATE_LINK_LOGICAL_MISMATCH: return fec_mismatch;
    case ETHTOOL_LINK_EXT_STATE_BAD_SIGNAL_INTEGRITY: return bad_signal;
    case ETHTOOL_LINK_EXT_STATE_NO_CABLE: return no_cable;
    case ETHTOOL_LINK_EXT_STATE_CABLE_ISSUE:
    case ETHTOOL_LINK_EXT_STATE_EEPROM_ISSUE: return bad_module;
    case ETHTOOL_LINK_EXT_STATE_POWER_BUDGET_EXCEEDED: return no_power;
    case ETHTOOL_LINK_EXT_STATE_OVERHEAT: return overheated;
    default: return unknown;
    }
}

}  // namespace

bool ask_ethtool(const std::string& netdev, void* command) {
    const Fd any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    netdev.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(command);
    return ioctl(any_socket.get(), SIOCETHTOOL, &request) == 0;
}

Strings read_statistic_names(const std::string& netdev) {
    std::vector<char> buffer(sizeof(ethtool_gstrings) +
                             room_for_statistics(netdev) * ETH_GSTRING_LEN);
    auto* const answer = reinterpret_cast<ethtool_gstrings*>(buffer.data());
    answer->cmd = ETHTOOL_GSTRINGS;
    answer->string_set = ETH_SS_STATS;
    Strings names;
    if (buffer.size() == sizeof *answer || !ask_ethtool(netdev, answer)) return names;
    for (size_t i = 0; i < answer->len; ++i) {
        const char* const name = &buffer.at(sizeof *answer + i * ETH_GSTRING_LEN);
        names.emplace_back(name, strnlen(name, ETH_GSTRING_LEN));
    }
    return names;
}

std::vector<uint64_t> read_statistics(const std::string& netdev) {
    static_assert(sizeof(ethtool_stats) == sizeof(uint64_t));
    std::vector<uint64_t> buffer(1 + room_for_statistics(netdev));
    ethtool_stats header{.cmd = ETHTOOL_GSTATS};
    std::memcpy(buffer.data(), &header, sizeof header);
    if (buffer.size() == 1 || !ask_ethtool(netdev, buffer.data())) return {};
    std::memcpy(&header, buffer.data(), sizeof header);
    return {buffer.begin() + 1, buffer.begin() + 1 + header.n_stats};
}

std::optional<uint64_t> read_uncorrectable_blocks(const std::string& netdev) {
    std::optional<uint64_t> total;  // which comes before the count of each lane
    std::ignore = ask_family(
        ETHTOOL_GENL_NAME, ETHTOOL_MSG_FEC_GET,
        [&netdev](nlmsghdr* request) { put_header(request, netdev, ETHTOOL_FLAG_STATS); },
        [&total](const Attributes& answer) {
            for (const auto& counts : answer.nests(ETHTOOL_A_FEC_STATS))
                total = decode<uint64_t>(counts.bytes(ETHTOOL_A_FEC_STAT_UNCORR));
        });
    return total;
}

LinkDownReason ask_why_down(const std::string& netdev) {
    auto reason = LinkDownReason::unknown;
    std::ignore = ask_family(
        ETHTOOL_GENL_NAME, ETHTOOL_MSG_LINKSTATE_GET,
        [&netdev](nlmsghdr* request) { put_header(request, netdev); },
        [&reason](const Attributes& answer) {
            if (answer.has(ETHTOOL_A_LINKSTATE_EXT_STATE))
                reason = reason_for(answer.u8(ETHTOOL_A_LINKSTATE_EXT_STATE),
                                    answer.u8(ETHTOOL_A_LINKSTATE_EXT_SUBSTATE));
        });
    return reason;
}

Result<Cable> read_cable(const std::string& netdev) {
    const auto memory = [&netdev](const ModuleRange& range) -> Result<std::vector<uint8_t>> {
        const auto fill = [&](nlmsghdr* request) {
            put_header(request, netdev);
            mnl_attr_put_u8(request, ETHTOOL_A_MODULE_EEPROM_I2C_ADDRESS, range.i2c_address);
            mnl_attr_put_u8(request, ETHTOOL_A_MODULE_EEPROM_PAGE, range.page);
            mnl_attr_put_u32(request, ETHTOOL_A_MODULE_EEPROM_OFFSET, range.offset);
            mnl_attr_put_u32(request, ETHTOOL_A_MODULE_EEPROM_LENGTH, range.size);
        };
        std::vector<uint8_t> bytes;
        TRY(ask_family(ETHTOOL_GENL_NAME, ETHTOOL_MSG_MODULE_EEPROM_GET, fill,
                       [&bytes](const Attributes& answer) {
                           const auto data = answer.bytes(ETHTOOL_A_MODULE_EEPROM_DATA);
                           bytes.assign(data.begin(), data.end());
                       }));
        return bytes;
    };
    auto cable = TRY(read_transceiver(memory));
    cable.netdev = netdev;
    return cable;
}

}  // namespace rdmactl::host
