// Whether this host should take jobs. A false alarm drains a node, so any doubt is in its favour.
#pragma once

#include "api/doctor.hpp"
#include "health/rules.hpp"
#include "varlink/call.hpp"

namespace rdmactl::doctor {

Result<api::HealthcheckReply> healthcheck(const api::HealthcheckRequest& request, const Call& call);

// One pass over the host.
struct CheckPass {
    health::Facts facts;
    bool is_in_transit = false;  // systemd has not finished starting
};

using Faults = std::vector<health::Graded>;
// Only a draining error that the pass before had too, in `earlier`, stays an error.
api::HealthcheckReply decide(const Faults& earlier, const CheckPass& pass);

}  // namespace rdmactl::doctor
