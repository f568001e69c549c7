#include "api/packages.hpp"
#include "daemon/methods.hpp"
#include "host/systemd.hpp"
#include "memlock/memlock.hpp"
#include "packages/vma.hpp"

namespace rdmactl::daemon {

Methods memlock_methods() {
    const auto check = [](const api::CheckMemlockRequest& request, const Call& call) {
        return memlock::check(request, call);
    };
    const auto reload = [](const api::Empty&, const Call& call) -> Result<api::Empty> {
        auto systemd = TRY(host::Systemd::connect(call.deadline));
        TRY(systemd.reload());
        return api::Empty{};
    };
    return {serve(api::check_memlock, check), serve(api::set_memlock, memlock::set),
            serve(api::reset_memlock, memlock::reset), serve(api::check_vma, packages::check_vma),
            serve(api::reload_units, reload)};
}

}  // namespace rdmactl::daemon
