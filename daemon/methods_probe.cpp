#include "daemon/methods.hpp"
#include "probe/launch.hpp"

namespace rdmactl::daemon {

Methods probe_methods() {
    return {serve(api::probe, [](const api::ProbeRequest& request, const Call& /*call*/) {
        return probe::launch(request);
    })};
}

}  // namespace rdmactl::daemon
