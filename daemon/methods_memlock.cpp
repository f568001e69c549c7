#include "daemon/methods.hpp"
#include "memlock/memlock.hpp"
#include "packages/vma.hpp"

namespace rdmactl::daemon {

Methods memlock_methods() {
    const auto check = [](const api::CheckMemlockRequest& request, const Call& call) {
        return memlock::check(request, call);
    };
    return {serve(api::check_memlock, check), serve(api::set_memlock, memlock::set),
            serve(api::reset_memlock, memlock::reset), serve(api::check_vma, packages::check_vma)};
}

}  // namespace rdmactl::daemon
