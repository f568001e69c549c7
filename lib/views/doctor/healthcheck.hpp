// Whether this host should take jobs. A false alarm drains a node, so any doubt is in its favour.
#pragma once

#include "api/doctor.hpp"
#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::doctor {

Result<api::HealthcheckReply> healthcheck(const api::HealthcheckRequest& request, const Call& call);

// One pass over the host.
struct CheckPass {
    health::Facts facts;
    bool is_booting = false;  // by systemd's word
};

// The local errors that keep jobs from working.
Findings faults_in(const health::Facts& facts);
// `earlier` has the faults of the pass before.
api::HealthcheckReply decide(const Findings& earlier, const CheckPass& pass);

}  // namespace rdmactl::doctor
