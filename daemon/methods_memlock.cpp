#include "daemon/methods.hpp"
#include "memlock/memlock.hpp"

namespace rdmactl::daemon {

Methods memlock_methods() {
    const auto check = [](const api::CheckMemlockRequest& request, const Call& call) {
        return memlock::check(request, call);
    };
    return {serve(api::check_memlock, check), serve(api::set_memlock, memlock::set),
            serve(api::reset_memlock, memlock::reset)};
}

}  // namespace rdmactl::daemon
