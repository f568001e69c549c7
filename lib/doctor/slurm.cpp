#include "doctor/slurm.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/child.hpp"

namespace rdmactl::doctor {
namespace {

constexpr std::string_view our_prefix = "rdmactl: ";
constexpr size_t max_reason = 200;
// Slurm ends its health check after 60 s.
constexpr Duration scontrol_limit = 15s;

// The rest of the line that starts with the key.
std::string_view field(std::string_view node, std::string_view key) {
    for (const auto line : lines_of(node))
        if (trim(line).starts_with(key)) return trim(line).substr(key.size());
    return {};
}

std::string reason_for(const Finding& cause) {
    auto reason = strf("{}{}: {}", our_prefix, name_of(cause.code), cause.message);
    std::erase(reason, '"');  // scontrol takes it for quoting
    return printable(reason.substr(0, max_reason));
}

std::string node_name() {
    if (const char* const name = getenv("SLURMD_NODENAME")) return name;
    utsname names{};
    uname(&names);
    const std::string_view host = names.nodename;
    return std::string(host.substr(0, host.find('.')));
}

Result<std::string> scontrol(Strings arguments) {
    arguments.insert(arguments.begin(), "scontrol");
    const auto ran = TRY(capture({.argv = arguments}, Deadline(scontrol_limit)));
    if (ran.status == 0) return ran.out;
    return fail(Code::refused, strf("scontrol says: {}", trim(ran.err + ran.out).substr(0, 500)));
}

}  // namespace

Strings slurm_update(std::string_view node, const api::HealthcheckReply& verdict) {
    const auto state = field(node, "State=");
    const auto flags = split(state.substr(0, state.find(' ')), "+*~#!%$@^-");
    const auto reason = field(node, "Reason=");
    const bool is_ours = reason.starts_with(our_prefix) && contains(flags, "DRAIN");
    // Unlike "resume", this leaves a node down that somebody has put down.
    if (verdict.ok) return verdict.decided && is_ours ? Strings{"state=undrain"} : Strings{};

    const auto is_out = [](const std::string& flag) {
        return flag == "DRAIN" || flag == "FAIL" || flag.ends_with("DOWN") ||
               flag.starts_with("REBOOT");
    };
    // Only the state counts: a resumed node may keep its old reason until it runs a job.
    if (flags.empty() || (!is_ours && std::ranges::any_of(flags, is_out))) return {};
    // The time of the drain should stay, however the figures in the message move.
    const auto& cause = verdict.findings.at(0);
    if (is_ours && reason.starts_with(strf("{}{}:", our_prefix, name_of(cause.code)))) return {};
    return {"state=drain", "reason=" + reason_for(cause)};
}

Result<std::string> tell_slurm(const api::HealthcheckReply& verdict) {
    if (verdict.ok && !verdict.decided) return "unchanged";
    const auto name = node_name();
    auto update = slurm_update(TRY(scontrol({"show", "node", name})), verdict);
    if (update.empty()) return "unchanged";
    update.insert(update.begin(), {"update", "nodename=" + name});
    TRY(scontrol(update));
    return verdict.ok ? "resumed" : "drained";
}

}  // namespace rdmactl::doctor
