// What the switch at the far end of a cable says of itself by LLDP, as lldpd has heard it.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

// Its texts come from the network, so they are shortened and made printable.
struct LldpNeighbour {
    std::string netdev;  // of this host
    std::string system;  // its name, or else its chassis
    std::string port;
    std::string chassis;          // tells apart two switches of one name
    std::optional<int> pfc_mask;  // absent unless it states one, and will not take ours instead
    bool is_switch = true;        // unless it says that it is something else, such as a host
    RDMACTL_FIELDS(LldpNeighbour, netdev, system, port, chassis, pfc_mask, is_switch)

    bool operator==(const LldpNeighbour&) const = default;
    std::string text() const { return strf("{} port {}", system, port); }
    // For the end of a message.
    std::string cable_clause(std::string_view verb = "leads") const {
        return strf("; the cable of {} {} to {}", netdev, verb, text());
    }
};
using LldpNeighbours = std::vector<LldpNeighbour>;

bool has_lldpd(const Root& root);
Result<LldpNeighbours> read_neighbours(Deadline deadline);
// From `lldpcli -f json0 show neighbors details`. An interface that hears several switches has
// none.
Result<LldpNeighbours> parse_neighbours(std::string_view json);

}  // namespace rdmactl::host
