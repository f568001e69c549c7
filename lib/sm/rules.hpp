// The decisions, as pure functions.
#pragma once

#include "api/sm.hpp"
#include "host/devices.hpp"

namespace rdmactl::sm {

inline constexpr int max_priority = 15;

// A higher priority is a request to take over. Winning on GUID alone is an accident, and refused.
Result<> check_tie(const api::Manager& ours, const api::Manager& master);

// Managers with different SM_Keys ignore each other, and each becomes master.
Result<> check_key(const api::Manager& ours, const api::Manager& other);

// Who would follow our master: the first of `managers`, which are in order of succession, that may
// and that is not among the GUIDs in `leaving`.
std::optional<api::Manager> heir_of(const api::Manager& ours,
                                    const std::vector<api::Manager>& managers,
                                    const Strings& leaving);

// Of the subnets that we manage, those that differ need different prefixes, and the same one the
// same.
struct ManagedSubnet {
    std::string port;
    std::string master_guid;
    uint64_t prefix = 0;
};
Findings check_prefixes(const std::vector<ManagedSubnet>& subnets);

// opensm reads every adapter when it starts, and hangs on one that is silent.
Result<> check_all_answer(const std::vector<host::Port>& ports);

Result<> check_priority(std::optional<int> priority);

// The InfiniBand ports with these names (GUID, DEV/N or DEV), or for no names all that can
// manage a subnet.
Result<std::vector<host::Port>> named_ports(const std::vector<host::Port>& ports,
                                            const Strings& names);

// Where to start: the named ports, else those in `running`, else the first by name that has a link,
// as opensm chooses. They come in order of rank, so that two on one subnet never meet in a tie.
Result<std::vector<host::Port>> ports_to_start(const std::vector<host::Port>& ports,
                                               const Strings& names, const Strings& running);

}  // namespace rdmactl::sm
