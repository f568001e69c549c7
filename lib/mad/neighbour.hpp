// The other end of a local port's cable, which answers before any subnet manager has swept.
#pragma once

#include "mad/link.hpp"

namespace rdmactl::mad {

struct Neighbour {
    Route route;
    bool is_switch = false;
    LinkEnd end;
};

// Nothing if it does not answer, as under an M_Key that we lack.
std::optional<Neighbour> ask_neighbour(Agent& agent, const Payload& local_port_info);

// Where a subnet manager should be: at the neighbour, or at the LID that the last sweep left in it.
// A port that is not active has no LID to send from, so this follows the forwarding tables.
std::optional<Route> route_to_manager(Agent& agent, const Neighbour& neighbour);
// By the switches' forwarding tables.
std::optional<Route> route_to_lid(Agent& agent, const Neighbour& first_switch, uint32_t lid);

}  // namespace rdmactl::mad
