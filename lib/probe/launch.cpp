#include "probe/launch.hpp"

#include <sys/resource.h>

#include "base/account.hpp"
#include "base/build.hpp"
#include "base/child.hpp"

namespace rdmactl::probe {
namespace {

constexpr Duration exit_grace = 2s;

// Root is exempt from the memlock limit, and its probe should be too. Without CAP_SYS_RESOURCE the
// hard limit is the best there is.
void lift_memlock_limit() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
}

}  // namespace

Result<api::ProbeReply> launch(const api::ProbeRequest& request, Identity identity) {
    Launch child{.argv = {helper_path(program_name), "probe"}};
    if (identity == Identity::unprivileged && geteuid() == 0) {
        const auto account = find_account(probe_user);
        if (!account)
            return fail(Code::not_installed, strf("the system user {} does not exist", probe_user),
                        "systemd-sysusers");
        child.prepare = [account = *account] {
            lift_memlock_limit();
            return become(account);
        };
    }
    const Deadline deadline(from_seconds(request.timeout) + exit_grace);
    const auto ran = capture(std::move(child), deadline, api::to_json(request));
    if (!ran && ran.error().code == Code::timeout)
        return fail(Code::timeout, "the probe is stuck in the kernel or in a device's firmware",
                    "journalctl -k -n 50");
    if (!ran) return Failure(ran.error());

    auto outcome = api::from_json<Outcome>(ran->out).value_or(Outcome{});
    if (outcome.error) return Failure(*outcome.error);
    if (outcome.reply) return *std::move(outcome.reply);
    return fail(Code::system,
                strf("{} ended with status {}: {}", program_name, ran->status, trim(ran->err)));
}

}  // namespace rdmactl::probe
