// What an ordinary user may see of the state that root keeps. A value of rdma.conf stays only if
// `visible`, the settings that anyone can read, shows it too.
#pragma once

#include "api/snapshot.hpp"
#include "config/config.hpp"
#include "health/history.hpp"

namespace rdmactl::health {

// The rules give the same codes for it. A peer that only a private file names is "private-N".
History public_history(History history, const config::Config& visible);

api::Baseline public_baseline(api::Baseline baseline, const config::Config& visible);

// Without the names of nodes, if those are from a private ib-node-name-map.
api::FabricReply public_scan(api::FabricReply scan);

}  // namespace rdmactl::health
