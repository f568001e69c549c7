// Whether storage servers listen for rdma_cm. All are tried side by side.
#pragma once

#include "api/probe.hpp"

namespace rdmactl::probe {

api::Knocks knock_on_all(api::Knocks request);

}  // namespace rdmactl::probe
