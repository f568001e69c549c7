// Subnet managers, and the order in which they are elected.
#pragma once

#include <cstdint>
#include <string>

#include "base/reflect.hpp"

namespace rdmactl::mad {

RDMACTL_ENUM(SmState, stopped, discovering, standby, master, failed, inactive)

// A subnet manager anywhere on the fabric, as it describes itself in SMInfo.
struct Manager {
    std::string guid;
    int lid = 0;
    int priority = 0;
    SmState state = SmState::discovering;
    std::string node;
    bool ours = false;
    uint64_t key = 0;  // its SM_Key, or 0 if it hides that; never written out
    RDMACTL_FIELDS(Manager, guid, lid, priority, state, node, ours)
};

// The election's rule: the higher priority wins, then the lower GUID.
bool outranks(const Manager& a, const Manager& b);
// A master first, then by rank, and those that cannot be elected last.
bool precedes(const Manager& a, const Manager& b);
// Whether the manager could follow this master. opensm ignores one that has another key.
bool may_succeed(const Manager& heir, const Manager& master);

}  // namespace rdmactl::mad
