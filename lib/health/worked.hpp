// The ports that have worked on this host. Each is expected to work again, also after a reboot.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::health {

struct Facts;

inline constexpr const char* worked_file = "/var/lib/rdmactl/ports.json";

struct WorkedPort {
    std::string device;
    int port = 0;
    std::string node_guid;
    std::string pci;
    std::string netdev;
    host::Transport transport = host::Transport::roce;
    bool software = false;
    double rate_gbps = 0;  // the best that it has had, or 0 if its rate says nothing
    bool had_static_address = false;
    host::LldpNeighbours neighbours;  // the last that were heard, for a link that is down has none
    RDMACTL_FIELDS(WorkedPort, device, port, node_guid, pci, netdev, transport, software, rate_gbps,
                   had_static_address, neighbours)

    bool operator==(const WorkedPort&) const = default;
    std::string label() const { return strf("{}/{}", device, port); }
};
using WorkedPorts = std::vector<WorkedPort>;

// By the name that each has now. Adapters are matched by GUID, then by slot, and a new one that
// works stands in for one that is gone. Another card in a port's place has no rate to keep up.
std::map<std::string, WorkedPort> present_worked_ports(const Facts& facts);
// Those of adapters that are gone, and that nothing excuses.
WorkedPorts vanished_ports(const Facts& facts);
// The known ones, brought up to date, and those that work now.
WorkedPorts with_working_ports(const Facts& facts);

// Nothing if they are another machine's, as in an image that was made from that one.
WorkedPorts load_worked_ports(const Root& root, const std::vector<host::Device>& devices);
// It lasts until the reboot even if this fails.
Result<> save_worked_ports(const Root& root, const WorkedPorts& ports);

// Those, and what explains a device that is absent or new.
Facts read_past(const Root& root, const std::vector<host::Device>& devices);

enum class Past { keep, forget };
// Stores with_working_ports(), and gives it. It reads the devices again before it believes news.
WorkedPorts remember_ports(const Root& root, Facts facts, Past past);

}  // namespace rdmactl::health
