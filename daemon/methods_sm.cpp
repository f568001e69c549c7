#include "daemon/methods.hpp"
#include "sm/sm.hpp"

namespace rdmactl::daemon {

Methods sm_methods() {
    return {serve(api::get_sm, sm::status),      serve(api::get_sm_logs, sm::logs),
            serve(api::start_sm, sm::start),     serve(api::stop_sm, sm::stop),
            serve(api::restart_sm, sm::restart), serve(api::sweep_sm, sm::sweep),
            serve(api::enable_sm, sm::enable),   serve(api::disable_sm, sm::disable)};
}

}  // namespace rdmactl::daemon
