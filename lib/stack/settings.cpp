#include "stack/settings.hpp"

#include "host/systemd.hpp"
#include "stack/apply.hpp"
#include "stack/changes.hpp"

namespace rdmactl::stack {
namespace {

// A key that says "no" must hold at the next boot, even if nothing is started before then.
StackPlan plan_deny_list(const Root& root, const config::Config& config) {
    return plan_deny({.refused_list = root.read(host::refused_file).value_or("")}, config);
}

api::ChangeReply set_enabled(bool enabled, StackPlan plan, bool dry_run, const Call& call) {
    const bool is_so = host::is_enabled(call.root) == enabled;
    plan.steps.push_back(
        {action::SetEnabled{enabled}, is_so ? Outcome::unchanged : Outcome::planned});
    const auto applied = dry_run ? Result<>{} : apply(plan, OnFailure::carry_on, call, nullptr);
    const auto steps = for_reply(plan.steps);
    return {.ok = applied.has_value(),
            .dry_run = dry_run,
            .steps = steps,
            .findings = plan.findings,
            .error = applied ? std::nullopt : std::optional(applied.error()),
            .changed = changes_anything(steps)};
}

Result<config::Key> known_key(const std::string& name) {
    auto key = config::find_key(name);
    if (!key) key.error().code = Code::bad_config;
    return key;
}

Result<api::ConfigReply> edit_config(const std::vector<config::Key>& keys,
                                     const config::Edits& edits, bool dry_run, const Call& call) {
    const auto config = config::Config::load(call.root, edits);
    auto plan = plan_deny_list(call.root, config);
    const bool changed = !edits.empty() || !plan.steps.empty();
    // Fail before rdma.conf is edited if the deny-list could not follow it.
    if (!plan.steps.empty()) TRY(call.root.require_unmasked(host::refused_file));
    if (!dry_run) {
        TRY(config::write_edits(call.root, edits));
        TRY(apply(plan, OnFailure::carry_on, call, nullptr));
    }
    api::ConfigReply reply{.ok = !has_error(config.findings()),
                           .findings = config.findings(),
                           .changed = changed,
                           .dry_run = dry_run};
    for (const auto key : keys) reply.settings.push_back(config.setting(key));
    return reply;
}

}  // namespace

Result<api::ChangeReply> enable(const api::ChangeRequest& request, const Call& call) {
    TRY(host::require_unmasked(call.root, {host::stack_unit}));
    const auto config = config::Config::load(call.root);
    auto plan = plan_deny_list(call.root, config);
    plan.findings = as_warnings(config.findings());
    // The stack may be stopped, so warn only of the faults that a start would not mend.
    for (const auto& finding : call.root.is_live() ? remaining_faults(call) : Findings{})
        if (contains(std::array{Code::module_blocked, Code::module_missing, Code::no_device},
                     finding.code))
            plan.findings.push_back(finding);
    if (!call.root.is_live() && !call.root.exists("/usr/bin/rdmactl"))
        plan.findings.push_back(warning_finding(Code::not_installed,
                                                "rdmactl is not installed in the image",
                                                "Install its package there."));
    return set_enabled(true, std::move(plan), request.dry_run, call);
}

Result<api::ChangeReply> disable(const api::ChangeRequest& request, const Call& call) {
    return set_enabled(false, {}, request.dry_run, call);
}

Result<api::ConfigReply> get_config(const api::GetConfigRequest& request, const Call& call) {
    config::Config config;
    if (const auto& file = call.scope.config_file; file.empty())
        config = config::Config::load(call.root);
    else
        config.add_file(file, Root{}.read_text(file));
    if (request.key) {
        const auto key = TRY(known_key(*request.key));
        TRY(config.valid({key}));
        return api::ConfigReply{.settings = {config.setting(key)}};
    }

    api::ConfigReply reply{.ok = !has_error(config.findings()), .findings = config.findings()};
    for (const auto& key : config::all_keys())
        if (!key.obsolete || !config.text(key.key).empty())
            reply.settings.push_back(config.setting(key.key));
    return reply;
}

Result<api::ConfigReply> set_config(const api::SetConfigRequest& request, const Call& call) {
    std::vector keys{TRY(known_key(request.key))};
    auto edits = TRY(config::plan_set(call.root, keys[0], request.value));
    for (const auto& [name, value] : request.more.value_or(std::map<std::string, std::string>{})) {
        const auto key = TRY(known_key(name));
        if (!add_new(keys, key))
            return fail(Code::usage, strf("{} is given twice", config::info(key).name));
        edits = TRY(config::plan_set(call.root, key, value, std::move(edits)));
    }
    return edit_config(keys, edits, request.dry_run, call);
}

Result<api::ConfigReply> unset_config(const api::UnsetConfigRequest& request, const Call& call) {
    const auto key = TRY(known_key(request.key));
    return edit_config({key}, TRY(config::plan_unset(call.root, key)), request.dry_run, call);
}

}  // namespace rdmactl::stack
