#include "probe/launch/launch.hpp"

#include "base/build.hpp"
#include "base/nodeset.hpp"
#include "probe/launch/account.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::probe {
namespace {

constexpr Duration exit_grace = 2s;

Result<Launch> helper_for(const char* role, Identity identity) {
    Launch child{.argv = {helper_path(program_name), role}};
    if (identity == Identity::unprivileged && is_host_root()) {
        // Root is exempt from the memlock limit, and its probe should be too.
        child.run_as = {TRY(stand_in_account()), rlimit{RLIM_INFINITY, RLIM_INFINITY}, true};
    }
    return child;
}

}  // namespace

Result<api::Knocks> launch(const api::Knocks& request) {
    return varlink::run_helper<api::Knocks>(TRY(helper_for("knock", Identity::unprivileged)),
                                            Deadline(from_seconds(request.timeout) + exit_grace),
                                            to_json(request));
}

Result<api::ProbeReply> launch(api::ProbeRequest request, Identity identity) {
    constexpr size_t max_names = 65536;  // the probe itself takes fewer, and says so
    for (const auto& word : std::exchange(request.hosts, {})) {
        const bool is_set = word.find_first_of("[,") != std::string::npos && !mentions(word, ":");
        append(request.hosts,
               is_set ? TRY(expand_nodeset(word,
                                           max_names - std::min(max_names, request.hosts.size())))
                      : Strings{word});
    }
    const auto child = TRY(helper_for("probe", identity));
    const Deadline deadline(from_seconds(request.timeout) + exit_grace);
    auto reply = varlink::run_helper<api::ProbeReply>(child, deadline, to_json(request));
    if (reply || reply.error().code != Code::timeout) return reply;
    return fail(
        Code::timeout,
        "the probe is stuck in the kernel or in a device's firmware, or this host is overloaded",
        "journalctl -k -n 50");
}

}  // namespace rdmactl::probe
