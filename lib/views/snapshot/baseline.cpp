#include "views/snapshot/baseline.hpp"

#include "health/drops.hpp"
#include "health/notes.hpp"
#include "health/profile.hpp"
#include "health/sources.hpp"
#include "health/verdict.hpp"
#include "views/status/status.hpp"

namespace rdmactl::snapshot {
namespace {

health::Facts observe_setup(const Call& call) {
    return health::gather_in_stages(
        {[](auto&) { return status::sources(); }, [](auto&) { return health::setup_sources(); }},
        call);
}

// Without them, every adapter would look lost.
Result<> require_devices(const health::Facts& facts) {
    for (const auto& unread : facts.unread)
        if (!facts.hardware && unread.check == Check::adapter)
            return fail(unread.error.code, "the devices could not be read: " + unread.error.message,
                        unread.error.remedy);
    return {};
}

// From now on only the ports that work are expected, at their present rates, and no earlier drop
// counts. True if that lifts something that the past had against this host.
bool accept_ports(health::Facts facts, const Root& root, bool dry_run) {
    if (!facts.hardware) facts.hardware.emplace();
    facts.baseline.reset();
    auto without_past = facts;
    without_past.worked_ports.clear();
    without_past.drops_in_a_day.clear();
    without_past.recording.reset();
    if (!dry_run && (facts.recording || !facts.worked_ports.empty())) {
        health::remember_ports(root, facts, health::Past::forget);
        std::ignore = health::leave_note(root, {.forgets_trouble = true});
        // Or the very next command might still find the old trouble.
        wait_until(Deadline(facts.recording ? 3s : 0s),
                   [&root] { return root.list(health::notes_directory).empty(); });
    }
    if (!dry_run) std::ignore = root.remove(health::drops_file);
    return health::evaluate(facts) != health::evaluate(without_past);
}

}  // namespace

Findings unread_warnings(const std::vector<health::Unread>& unread) {
    Findings findings;
    for (const auto& one : unread)
        findings.push_back(warning_finding(
            Code::unknown, strf("could not read {}: {}", one.source, one.error.message),
            one.error.remedy));
    return findings;
}

Result<api::ProfileReply> describe_profile(const health::Facts& facts) {
    TRY(require_devices(facts));
    constexpr Check profiled[] = {Check::modules, Check::adapter, Check::memlock,
                                  Check::pcie,    Check::qos,     Check::baseline};
    auto unread = facts.unread;
    std::erase_if(unread, [&profiled](const auto& one) { return !contains(profiled, one.check); });
    api::ProfileReply reply{health::profile_of(facts), unread_warnings(unread)};
    for (const auto& finding : facts.settings().findings())
        if (finding.code == Code::bad_config)
            reply.findings.push_back(
                warning_finding(finding.code, finding.message, finding.remedy));
    return reply;
}

Result<api::ProfileReply> get_profile(const Empty& /*request*/, const Call& call) {
    return describe_profile(observe_setup(call));
}

Result<api::BaselineReply> get_baseline(const Empty& /*request*/, const Call& call) {
    const auto baseline = TRY(health::load_baseline(call.root));
    auto now = TRY(describe_profile(observe_setup(call)));
    append(now.findings, unread_warnings(health::hidden_traits(baseline.profile, now.profile)));
    return api::BaselineReply{.ok = now.findings.empty(),
                              .baseline = baseline,
                              .differences = health::differences(baseline.profile, now.profile),
                              .findings = now.findings};
}

Result<api::BaselineReply> save_baseline(const api::SaveBaselineRequest& request,
                                         const Call& call) {
    auto facts = observe_setup(call);
    TRY(require_devices(facts));
    api::BaselineReply reply{.dry_run = request.dry_run,
                             .baseline = std::exchange(facts.baseline, std::nullopt)};
    auto profile = health::profile_of(facts);
    const auto seen = health::match_adapters(profile, request.callers_profile);
    for (size_t i = 0; i < seen.size(); ++i)
        if (seen[i] != nullptr)
            profile.adapters[i].traits.insert(seen[i]->traits.begin(), seen[i]->traits.end());
    if (profile.adapters.empty())
        return fail(Code::no_device, "nothing was saved, because this host has no RDMA port",
                    "rdmactl status");
    // Whoever saves a fault should know that it becomes the expected state.
    std::erase_if(facts.unread, [](const auto& unread) { return unread.check == Check::baseline; });
    reply.findings = as_warnings(health::evaluate(facts));
    const bool accepts = accept_ports(facts, call.root, request.dry_run);
    if (reply.baseline) reply.differences = health::differences(reply.baseline->profile, profile);
    // One that was saved while a source was silent lacks some traits.
    reply.changed =
        accepts || !reply.baseline || !reply.differences.empty() ||
        health::list_traits(profile).size() > health::list_traits(reply.baseline->profile).size();
    if (!reply.changed) return reply;
    reply.baseline = {health::baseline_format, time(nullptr), profile};
    const auto visible = config::Config::load_public(call.root);
    for (const auto& key : config::all_keys())
        if (facts.settings().is_private(key.key, visible))
            reply.baseline->private_settings.emplace_back(key.name);
    if (!request.dry_run)
        TRY(call.root.replace(health::baseline_file, to_json(*reply.baseline, 2) + "\n",
                              private_mode));
    return reply;
}

Result<api::BaselineReply> forget_baseline(const api::ChangeRequest& request, const Call& call) {
    const auto facts = health::gather_in_stages(
        {[](auto&) { return health::Sources{health::config_source(), health::hardware_source()}; },
         [](auto&) { return health::Sources{health::service_source()}; }},
        call.by(call.deadline.half()));
    const bool changed =
        accept_ports(facts, call.root, request.dry_run) || call.root.exists(health::baseline_file);
    if (!request.dry_run) TRY(call.root.remove(health::baseline_file));
    return api::BaselineReply{.changed = changed, .dry_run = request.dry_run};
}

}  // namespace rdmactl::snapshot
