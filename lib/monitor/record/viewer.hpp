// How much of the record a caller may see: of other users' processes, what /proc would show it.
#pragma once

#include "api/history.hpp"
#include "health/notes.hpp"
#include "varlink/call.hpp"

namespace rdmactl::monitor {

struct Viewer {
    uid_t uid = 0;
    bool sees_others = true;

    static Viewer of(const Call& call);
    api::Event view(health::StoredEvent event) const;
};

}  // namespace rdmactl::monitor
