// Which messages to send on a set of flows: a few on each, and more where those look bad.
#pragma once

#include "probe/flows/exchange.hpp"

namespace rdmactl::probe {

// A healthy set is done by `stop`, and any by `deadline`.
Result<Screening> screen(FlowExchange& exchange, Duration silence, Deadline stop,
                         Deadline deadline);

}  // namespace rdmactl::probe
