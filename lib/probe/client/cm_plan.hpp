// Between which addresses rdma_cm is tried, so that it takes the path of the verbs traffic. Pure.
#pragma once

#include "probe/client/pairing.hpp"

namespace rdmactl::probe {

struct CmEnds {
    Address local;
    Address peer;
};

struct CmPlan {
    std::optional<CmEnds> ends;
    Findings findings;  // why there are none; empty where nobody set rdma_cm up or asked for it
};

// `pkeys` select the partition of the verbs traffic, and `is_named` says that --pkey chose it.
CmPlan plan_rdma_cm(const Pairing& pairing, PkeyIndexes pkeys, bool is_named);

}  // namespace rdmactl::probe
