#include "daemon/methods.hpp"
#include "fleet/metrics.hpp"

namespace rdmactl::daemon {
namespace {

Result<api::MetricsReply> metrics(const api::Empty& /*request*/, const Call& call) {
    return api::MetricsReply{fleet::metrics_text(TRY(fleet::take_readings(call)))};
}

}  // namespace

Methods fleet_methods() {
    return {serve(api::metrics, metrics)};
}

}  // namespace rdmactl::daemon
