// The routes by which each rail sends through its own interface. They follow from the main table,
// which stays the network manager's, and not from the order of its routes.
#pragma once

#include "host/interfaces.hpp"
#include "host/routing.hpp"

namespace rdmactl::health {

// By the name of the interface. One that is down or has no address has an empty table.
std::map<std::string, host::RailTable> rail_tables(const host::PortInterfaces& rails,
                                                   const std::vector<host::MainRoute>& main);

// Those of its addresses.
std::vector<host::Subnet> subnets_of(const host::PortInterface& interface);

}  // namespace rdmactl::health
