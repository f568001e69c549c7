#include "views/doctor/mend.hpp"

namespace rdmactl::doctor {
namespace {

// A stack that has been started may show faults that a stopped one hid.
constexpr int max_passes = 3;

bool is_about_the_same(const Finding& one, const Finding& other) {
    return one.code == other.code && one.port == other.port && one.key == other.key;
}

// Findings pass through helpers that have no privilege, and through files. So whatever one says,
// only these commands are run.
bool is_known_step(const Strings& argv) {
    const auto is = [&argv](const char* words) { return argv == split(words); };
    const bool sets_memlock =
        argv.size() >= 4 &&
        Strings(argv.begin(), argv.begin() + 3) == split("rdmactl memlock set") &&
        parse_size(argv[3]) &&
        (argv.size() == 4 || (argv.size() == 6 && (argv[4] == "--user" || argv[4] == "--unit")));
    return sets_memlock || is("rdmactl start") || is("rdmactl reload") ||
           is("rdmactl config set RAIL_ROUTING=yes") || is("systemctl daemon-reload") ||
           is("systemctl restart rdmactl-responder.service") || is("systemd-sysusers");
}

Result<> run_steps(const Fix& fix, const Mender& mender) {
    for (const auto& argv : fix.steps) TRY(mender.run(argv));
    return {};
}

}  // namespace

bool is_safe_to_fix(const Finding& finding) {
    const auto& fix = finding.remedy.fix;
    return fix && !fix->steps.empty() && std::ranges::all_of(fix->steps, is_known_step) &&
           fix->persistent && !fix->disruptive && !fix->host && finding.where == Where::local;
}

Result<api::FixReply> mend(const api::DoctorRequest& request, bool dry_run, const Mender& mender) {
    // The fixes come from a look at this host alone, so that no peer has a say in them.
    auto alone = request;
    alone.host.reset();
    alone.max_rtt_us.reset();
    auto seen = TRY(mender.examine(alone));
    Findings tried;
    std::map<std::string, Result<>> outcomes;  // by command
    for (int pass = 0; pass < max_passes; ++pass) {
        const auto earlier = outcomes;
        bool has_started = false;
        for (const auto& finding : seen.findings) {
            if (!is_safe_to_fix(finding) || earlier.contains(finding.remedy.fix->command)) continue;
            tried.push_back(finding);
            if (const auto [outcome, is_new] = outcomes.try_emplace(finding.remedy.fix->command);
                is_new && !dry_run)
                outcome->second = run_steps(*finding.remedy.fix, mender);
            has_started = has_started || check_of(finding.code) == Check::modules;
        }
        if (dry_run || outcomes.size() == earlier.size()) break;
        if (has_started) mender.await_ports();
        seen = TRY(mender.examine(alone));
    }

    api::FixReply reply{request.host ? TRY(mender.examine(request)) : seen};
    reply.dry_run = dry_run;
    for (const auto& finding : tried) {
        const bool has_run = outcomes.at(finding.remedy.fix->command).has_value();
        // A limit that has been raised is still low in the sessions that are open, for instance.
        const bool is_left = std::ranges::any_of(seen.findings, [&](const Finding& now) {
            return is_about_the_same(now, finding) && (!has_run || now.remedy == finding.remedy);
        });
        if (dry_run || !is_left) reply.fixed.push_back(finding);
        reply.changed = reply.changed || has_run || !is_left;
    }
    for (const auto& [command, outcome] : outcomes)
        if (!outcome)
            reply.findings.push_back(warning_finding(
                Code::refused, strf("`{}` failed: {}", command, outcome.error().message)));
    return reply;
}

}  // namespace rdmactl::doctor
