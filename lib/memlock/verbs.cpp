#include "memlock/verbs.hpp"

#include <sys/resource.h>

#include "base/build.hpp"
#include "base/child.hpp"

namespace rdmactl::memlock {
namespace {

Result<> enter(const Trial& trial) {
    if (trial.memlock) {
        const rlimit limit{*trial.memlock, *trial.memlock};
        if (setrlimit(RLIMIT_MEMLOCK, &limit) < 0)
            return fail_errno("cannot set the memlock limit");
    }
    return trial.user ? become(*trial.user) : Result<>{};
}

Result<> run(const Trial& trial, const Strings& arguments, Deadline deadline) {
    Launch launch{.argv = {helper_path("rdmactl-verbs"), trial.device},
                  .prepare = [&trial] { return enter(trial); }};
    launch.argv.insert(launch.argv.end(), arguments.begin(), arguments.end());
    const auto ended = TRY(capture(launch, deadline));
    if (ended.status == 0) return {};
    const auto words = split(ended.out);
    if (words.size() != 2)
        return fail(Code::system, strf("rdmactl-verbs ended with status {}", ended.status));

    const auto& step = words[0];
    auto error =
        fail_errno(strf("{} on {}", step, trial.device), parse_int<int>(words[1]).value_or(0))
            .value();
    const bool no_access = step == "ibv_get_device_list" || step == "ibv_open_device";
    if (step == "ibv_get_device_list") error.message = "libibverbs does not offer " + trial.device;
    if (step == "ibv_create_qp") error.code = Code::unsupported;
    if (step == "ibv_reg_mr" && (error.number == ENOMEM || error.number == EPERM))
        error.code = Code::memlock_low;
    if (no_access) error.code = error.number == EACCES ? Code::device_node_denied : Code::unknown;
    error.remedy =
        trial.user ? "rdmactl doctor --user " + shell_quote(trial.user->name) : "rdmactl doctor";
    return Failure(error);
}

}  // namespace

Result<> try_device(const Trial& trial, Deadline deadline) {
    return run(trial, {"open", ""}, deadline);
}

Result<> try_registration(const Trial& trial, Bytes bytes, Deadline deadline) {
    return run(trial, {"register", std::to_string(bytes)}, deadline);
}

Result<> try_queue_pair(const Trial& trial, const std::string& type, Deadline deadline) {
    return run(trial, {"qp", type}, deadline);
}

Result<std::optional<Account>> trial_user(const Account& user, uid_t caller) {
    const uid_t self = geteuid();
    if (self == user.uid && (self != 0 || caller == 0)) return std::nullopt;
    if (self != 0 || caller != 0)
        return fail(Code::not_permitted, "only root may have a device tried as another user",
                    "Run the command again with sudo.");
    return user.name.empty() ? TRY(find_account("nobody")) : user;
}

}  // namespace rdmactl::memlock
