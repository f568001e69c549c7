#include "views/doctor/slurm.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/child.hpp"
#include "health/notes.hpp"
#include "views/doctor/cause_line.hpp"

namespace rdmactl::doctor {
namespace {

constexpr std::string_view our_prefix = "rdmactl: ";
// Without accounting, some releases of Slurm keep the reason of a resumed node, and do not replace
// it when a failed epilog drains the node later. A reason of ours would make that drain look ours.
constexpr const char* disowning_reason = "reason=last drained by rdmactl, and since resumed";
// Unlike "resume", this leaves a node down that somebody has put down meanwhile.
constexpr const char* undrain = "state=undrain";
// Slurm ends its health check after 60 s.
constexpr Duration scontrol_limit = 15s;

// The rest of the line that starts with the key.
std::string_view field(std::string_view node, std::string_view key) {
    for (const auto line : lines_of(node))
        if (trim(line).starts_with(key)) return trim(line).substr(key.size());
    return {};
}

// Slurm has one flag for all drains. `reboot ASAP` and `POWER_DOWN_ASAP` rely on it and keep the
// reason that is there, so only the other flags show that the node is wanted out of service.
bool is_claimed(std::string_view state) {
    constexpr std::string_view claims[] = {
        "DOWN",          "FAIL",       "INVALID_REG",   "REBOOT",       "REBOOT_REQUESTED",
        "REBOOT_ISSUED", "POWER_DOWN", "POWERING_DOWN", "POWERED_DOWN", "POWER"};
    // Before 21.08, a reboot or a power-down may show only as a sign after the state.
    return state.find_first_of("@^!%~") != std::string_view::npos ||
           std::ranges::any_of(split(state, "+*#$-"),
                               [&claims](const auto& flag) { return contains(claims, flag); });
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
    const auto words = split(field(node, "State="));
    if (words.empty() || is_claimed(words[0])) return {};
    const auto reason = field(node, "Reason=");
    const bool is_drained = contains(split(words[0], "+*#$-"), "DRAIN");
    const bool has_our_reason = reason.starts_with(our_prefix);
    if (is_drained && !has_our_reason) return {};

    if (verdict.ok) {
        if (!verdict.decided || !has_our_reason) return {};
        return is_drained ? Strings{undrain, disowning_reason} : Strings{disowning_reason};
    }
    // The time of the drain should stay, however the figures in the message move.
    const auto& cause = verdict.findings.at(0);
    if (is_drained && reason.starts_with(strf("{}{}:", our_prefix, name_of(cause.code)))) return {};
    return {"state=drain", strf("reason={}{}", our_prefix, cause_line(cause))};
}

Result<std::string> tell_slurm(const api::HealthcheckReply& verdict) {
    if (verdict.ok && !verdict.decided) return "unchanged";
    const auto name = node_name();
    auto update = slurm_update(TRY(scontrol({"show", "node", name})), verdict);
    if (update.empty()) return "unchanged";
    update.insert(update.begin(), {"update", "nodename=" + name});
    TRY(scontrol(update));
    if (verdict.ok && !contains(update, undrain)) return "unchanged";
    health::StoredEvent event{.began = time(nullptr),
                              .ended = time(nullptr),
                              .code = Code::resumed,
                              .message = "healthcheck resumed this node"};
    if (!verdict.ok) {
        event.code = Code::drained;
        event.port = verdict.findings.at(0).port.value_or("");
        event.message = "healthcheck drained this node: " + cause_line(verdict.findings[0]);
    }
    std::ignore = health::leave_note({}, {.event = event});
    return std::string(name_of(event.code));
}

}  // namespace rdmactl::doctor
