// The GID tables of ports, from sysfs. The verbs call that gives a whole table needs an open
// device, which would hold up that device's removal.
#pragma once

#include "host/devices.hpp"
#include "host/network.hpp"

namespace rdmactl::host {

class GidTables {
  public:
    explicit GidTables(const Root& root) : root_(root) {}

    // The entries in use, by index, however many empty ones lie between them. The port must have
    // its name, link layer and transport.
    std::vector<Gid> read(const Port& port);

  private:
    bool is_whole_soft_roce_table(const Port& port, const std::vector<Gid>& gids);

    const Root& root_;
    std::optional<std::vector<InterfaceAddress>> addresses_;  // read when first needed
};

}  // namespace rdmactl::host
