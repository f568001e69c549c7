#include "host/verbs.hpp"

#include "base/build.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::host {
namespace {

Result<VerbsReply> ask_verbs(const VerbsTrial& trial, const std::string& verb,
                             const std::string& argument, Deadline deadline) {
    return varlink::run_helper<VerbsReply>(
        {.argv = {helper_path("rdmactl-verbs"), trial.device, verb, argument},
         .run_as = trial.run_as},
        deadline);
}

Result<> outcome_of(const VerbsTrial& trial, const VerbsReply& reply) {
    const auto& call = reply.failed_call;
    if (call.empty()) return {};
    auto error = fail_errno(strf("{} on {}", call, trial.device), reply.error_number).value();
    const bool no_access = call == "ibv_get_device_list" || call == "ibv_open_device";
    if (call == "ibv_get_device_list") error.message = "libibverbs does not offer " + trial.device;
    if (call == "ibv_create_qp") error.code = Code::unsupported;
    if (call == "ibv_reg_mr" && (error.number == ENOMEM || error.number == EPERM))
        error.code = Code::memlock_low;
    if (no_access) error.code = error.number == EACCES ? Code::device_node_denied : Code::unknown;
    const auto& user = trial.run_as.account;
    error.remedy = user ? "rdmactl doctor --user " + shell_quote(user->name) : "rdmactl doctor";
    return Failure(error);
}

}  // namespace

Result<VerbsReply> list_verbs_devices(Deadline deadline) {
    return ask_verbs({}, "list", "", deadline);
}

Result<> try_device(const VerbsTrial& trial, Deadline deadline) {
    return outcome_of(trial, TRY(ask_verbs(trial, "open", "", deadline)));
}

Result<> try_registration(const VerbsTrial& trial, uint64_t bytes, Deadline deadline) {
    return outcome_of(trial, TRY(ask_verbs(trial, "register", std::to_string(bytes), deadline)));
}

Result<> try_queue_pair(const VerbsTrial& trial, const std::string& type, Deadline deadline) {
    return outcome_of(trial, TRY(ask_verbs(trial, "qp", type, deadline)));
}

Result<std::optional<Account>> trial_user(const Account& user, uid_t caller) {
    const uid_t self = geteuid();
    if (self == user.uid && (self != 0 || caller == 0)) return std::nullopt;
    if (self != 0 || caller != 0)
        return fail(Code::not_permitted, "only root may have a device tried as another user",
                    "Run the command again with sudo.");
    return user.name.empty() ? TRY(find_account("nobody")) : user;
}

}  // namespace rdmactl::host
