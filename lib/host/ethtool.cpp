#include "host/ethtool.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/handle.hpp"

namespace rdmactl::host {
namespace {

// The kernel fills in as many as there are by then, and more queues make more.
size_t room_for_statistics(const std::string& netdev) {
    ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
    return ask_ethtool(netdev, &info) ? size_t{info.n_stats} * 2 + 16384 : 0;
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

}  // namespace rdmactl::host
