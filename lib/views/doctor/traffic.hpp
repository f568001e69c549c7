// The sources of doctor that send traffic. Each refers to its context, which must outlive it.
#pragma once

#include "views/doctor/context.hpp"

namespace rdmactl::doctor {

// Those that need no peer: the loopback, and the knocks at storage servers.
health::Sources local_traffic_sources(const health::Facts& known, const ProcessContext& context,
                                      bool with_rdma_cm);
health::Source path_source(const api::DoctorRequest& request, const ProcessContext& context);

// Adds to `facts.path` what only root, or a process outside the context, can find out about it.
void follow_up_path(health::Facts& facts, const api::DoctorRequest& request,
                    const ProcessContext& context, const Call& call);

}  // namespace rdmactl::doctor
