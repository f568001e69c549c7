#include "views/snapshot/snapshot.hpp"

#include "base/account.hpp"
#include "base/output.hpp"
#include "cli/command.hpp"
#include "cli/commands/doctor.hpp"
#include "health/profile.hpp"
#include "health/traits.hpp"

namespace rdmactl::cli {
namespace {

struct SnapshotArguments {
    api::SnapshotRequest request;
    std::string output = "-";
    std::string first_file;
    std::optional<std::string> second_file;
    bool dry_run = false;
};

struct WrittenSnapshot {
    bool ok = true;
    int format = snapshot::snapshot_format;
    std::string file;
    RDMACTL_FIELDS(WrittenSnapshot, ok, format, file)
};

Result<Exit> write_snapshot(const Session& session, SnapshotArguments given) {
    const auto output = TRY(Output::open(given.output));
    given.request.timeout = given.request.checks.timeout;
    const auto reply = TRY(session.call_private(api::take_snapshot, given.request));
    // It may quote files that others cannot read.
    TRY(output.write(to_json(reply.snapshot, 1) + "\n",
                     given.request.redact ? public_mode : private_mode));
    if (output.is_standard_output()) return Exit::ok;
    session.show(WrittenSnapshot{.file = given.output},
                 [](const WrittenSnapshot& shown) { print("Wrote {}.\n", shown.file); });
    return Exit::ok;
}

void print_differences(const api::Differences& differences, const std::string& from,
                       const std::string& to) {
    Table table({"FACT", from, to});
    for (const auto& one : differences)
        table.add({one.fact, one.from.value_or("absent"), one.to.value_or("absent")});
    print("{}", table.text());
}

Result<Exit> show_diff(const Session& session, const SnapshotArguments& given) {
    const auto from = TRY(snapshot::profile_from(given.first_file));
    const auto reply =
        snapshot::diff(from, TRY(given.second_file ? snapshot::profile_from(*given.second_file)
                                                   : session.call_private(api::get_profile, {})));
    session.show(reply, [](const api::DiffReply& shown) {
        if (shown.differences.empty())
            print("Nothing {}differs.\n", shown.ok ? "" : "that could be read ");
        else
            print_differences(shown.differences, "FROM", "TO");
        if (shown.redacted)
            print("Names, addresses and GUIDs are not compared, because a snapshot is redacted.\n");
        print_findings(shown.findings);
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

// Only what the daemon cannot read itself, because a large host's profile would not fit a request.
api::Profile acs_seen_by_caller(const Session& session) {
    const auto seen = session.call_private(api::get_profile, {}).value_or(api::ProfileReply{});
    api::Profile profile;
    for (const auto& adapter : seen.profile.adapters)
        if (const auto acs = adapter.traits.find(health::key_of(health::Trait::acs_redirect));
            acs != adapter.traits.end())
            profile.adapters.push_back({.name = adapter.name,
                                        .slot = adapter.slot,
                                        .guid = adapter.guid,
                                        .traits = {*acs}});
    return profile;
}

Result<Exit> keep_baseline(const Session& session, const SnapshotArguments& given) {
    session.show(
        TRY(session.call(api::save_baseline, {given.dry_run, acs_seen_by_caller(session)})),
        [](const api::BaselineReply& shown) {
            const auto adapters = count_of(shown.baseline->profile.adapters.size(), "adapter");
            if (shown.changed)
                print("{} the baseline of this host and its {}.\n",
                      shown.dry_run ? "Would save" : "Saved", adapters);
            else
                print("The baseline already describes this host.\n");
            if (!shown.differences.empty()) print_differences(shown.differences, "BEFORE", "NOW");
            print_findings(shown.findings);
        });
    return Exit::ok;
}

Result<Exit> show_baseline(const Session& session, const SnapshotArguments& /*given*/) {
    // Root's own process can read ACS, which the daemon cannot.
    const auto reply = is_host_root() ? session.call_private(api::get_baseline, {})
                                      : session.call(api::get_baseline, {});
    session.show(TRY(reply), [](const api::BaselineReply& shown) {
        const bool same = shown.differences.empty();
        print_headline("Baseline of " + local_time(shown.baseline->saved_at),
                       !same      ? count_of(shown.differences.size(), "difference")
                       : shown.ok ? "this host matches it"
                                  : std::string(verdict_text(Verdict::undecided)),
                       same && shown.ok ? Tone::good : Tone::warning);
        Table table({"FACT", "VALUE"});
        for (const auto& [fact, value] : health::list_traits(shown.baseline->profile))
            table.add({fact, value});
        print("\n{}{}", table.text(), same ? "" : "\n");
        if (!same) print_differences(shown.differences, "BASELINE", "NOW");
        print_findings(shown.findings);
    });
    return Exit::ok;
}

Result<Exit> drop_baseline(const Session& session, const SnapshotArguments& given) {
    session.show(TRY(session.call(api::forget_baseline, {given.dry_run})),
                 [](const api::BaselineReply& shown) {
                     print("{}\n", !shown.changed  ? "No baseline is saved."
                                   : shown.dry_run ? "Would forget the baseline."
                                                   : "Forgot the baseline.");
                 });
    return Exit::ok;
}

}  // namespace

Commands snapshot_commands() {
    const auto given = std::make_shared<SnapshotArguments>();
    auto options = doctor_options(given->request.checks);
    append(options,
           {option("-o,--output", "FILE", given->output, "Write it here, not to standard output"),
            flag("--redact", given->request.redact,
                 "Keep only what is known to be harmless to publish")});
    return {
        {.name = "snapshot",
         .summary = "Write this host's facts as one document, for a bug report or for later",
         .example = "rdmactl snapshot --redact -o host.json",
         .options = options,
         .run = with(given, write_snapshot)},
        {.name = "diff",
         .summary = "Show what differs between two snapshots, or between one and this host",
         .example = "rdmactl diff last-week.json",
         .options = {argument("FILE", given->first_file, "A snapshot").required(),
                     argument("OTHER", given->second_file, "Another; by default this host")},
         .run = with(given, show_diff)},
        {.name = "baseline",
         .summary = "Keep this host's facts as the expected ones",
         .subcommands = {{.name = "save",
                          .summary =
                              "Expect the adapters, rates and settings that this host has now",
                          .example = "rdmactl baseline save",
                          .options = {dry_run_option(given->dry_run)},
                          .run = with(given, keep_baseline)},
                         {.name = "show",
                          .summary = "Show the baseline, and how this host differs from it",
                          .example = "rdmactl baseline show",
                          .run = with(given, show_baseline)},
                         {.name = "forget",
                          .summary = "Expect nothing in particular",
                          .example = "rdmactl baseline forget",
                          .options = {dry_run_option(given->dry_run)},
                          .run = with(given, drop_baseline)}}},
    };
}

}  // namespace rdmactl::cli
