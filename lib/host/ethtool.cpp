#include "host/ethtool.hpp"

#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/handle.hpp"

namespace rdmactl::host {

bool ask_ethtool(const std::string& netdev, void* command) {
    const Fd any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    netdev.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(command);
    return ioctl(any_socket.get(), SIOCETHTOOL, &request) == 0;
}

}  // namespace rdmactl::host
