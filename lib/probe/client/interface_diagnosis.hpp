// From the steps that were taken between two IP interfaces to the cause. Pure functions.
#pragma once

#include "probe/local/side.hpp"

namespace rdmactl::probe {

// Programs give rdma_cm about this long to resolve an address and its route.
inline constexpr Duration slow_resolution = 2s;

enum class Answer { not_asked, came, missing };

struct InterfaceAttempt {
    Side local;
    Side peer;
    api::InterfaceStep step = api::InterfaceStep::route;  // how far it got
    std::string failure;
    bool was_rejected = false;
    bool needs_source = false;
    Duration resolution{};  // how long that took
    bool waited_for_ibacm = false;
    // IPoIB must carry IP too, which rdma_cm does not show.
    Answer ping = Answer::not_asked;
    Answer tcp = Answer::not_asked;
    // Gathered only after a failure, or if it needs a source.
    Evidence here;
    Evidence there;

    bool ip_has_failed() const { return ping == Answer::missing || tcp == Answer::missing; }
};

// Rules name the cause where they can. Otherwise the finding is the step that failed.
Findings diagnose(const InterfaceAttempt& attempt);

}  // namespace rdmactl::probe
