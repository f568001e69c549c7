#include "cli/commands/doctor.hpp"

#include "api/status.hpp"
#include "cli/command.hpp"
#include "cluster/doctor/doctor.hpp"
#include "cluster/launch/protocol.hpp"
#include "views/doctor/cause_line.hpp"
#include "views/doctor/mend.hpp"
#include "views/snapshot/snapshot.hpp"

namespace rdmactl::cli {
namespace {

void print_cause(const Finding& cause, const std::string& peer) {
    const std::string places[] = {"on this host", "on " + peer, "on the path to " + peer,
                                  "in the fabric"};
    print("\n");
    print_field("Cause", paint(name_of(cause.code), Tone::bad));
    print_field("Where", row_of(places, cause.where));
    print_field("Evidence", cause.message);
    if (!cause.remedy.empty()) print_field("Remedy", cause.remedy.line());
}

void render_checklist(api::DoctorReply reply, const std::string& peer) {
    constexpr Tone tones[] = {Tone::plain, Tone::good, Tone::warning, Tone::bad};
    print_headline("RDMA health", verdict_text(reply.verdict), verdict_tone(reply.verdict));
    Table table({"CHECK", "RESULT", "DETAIL"});
    for (const auto& check : reply.checks)
        if (check.verdict != api::CheckState::skipped || !check.detail.empty())
            table.add({check.name, paint(name_of(check.verdict), row_of(tones, check.verdict)),
                       check.detail});
    print("\n{}", table.text());
    if (!reply.ok) {
        print_cause(reply.findings.at(0), peer);
        reply.findings.erase(reply.findings.begin());
    }
    print_findings(reply.findings);
}

// In the words that `healthcheck` gives it.
std::string brief_line(const Finding& finding) {
    auto shown = doctor::public_cause(finding);
    if (shown.severity != Severity::error) shown.message.insert(0, "warning: ");
    return doctor::cause_line(shown);
}

void render_brief(const api::DoctorReply& reply) {
    for (const auto& finding : reply.findings) print("{}\n", brief_line(finding));
}

void render_fixes(const api::FixReply& reply) {
    Table table({reply.dry_run ? "WOULD FIX" : "FIXED", "BY"});
    for (const auto& finding : reply.fixed)
        table.add({std::string(name_of(finding.code)), finding.remedy.text});
    print("{}\n", reply.fixed.empty() ? "Nothing was fixed.\n" : table.text());
}

void render_hosts(const api::HostsDoctorReply& reply) {
    print_headline("RDMA health of " + count_of(reply.hosts, "host"), verdict_text(reply.verdict),
                   verdict_tone(reply.verdict));
    if (!reply.healthy_nodeset.empty()) print_field("Healthy", reply.healthy_nodeset);
    if (!reply.silent_nodeset.empty()) print_field("Silent", reply.silent_nodeset);
    Table table({"HOSTS", reply.dry_run ? "WOULD FIX" : "FIXED", "BY"});
    for (const auto& one : reply.fixed)
        table.add({one.nodeset, std::string(name_of(one.code)), one.remedy.text});
    if (!reply.fixed.empty()) print("\n{}", table.text());
    Findings findings;
    for (const auto& one : reply.findings)
        findings.emplace_back(one).message = strf(
            "{}{}: {}", one.nodeset, one.example ? ", as on " + *one.example : "", one.message);
    print_findings(findings);
}

struct Options {
    cluster::DoctorOrder order;
    bool brief = false;
    std::optional<std::string> from;
    std::optional<std::string> hosts;
    std::optional<cluster::Via> via;
};

// Longer than a reload may take.
constexpr Duration step_time = 150s;

Result<> run_step(Strings argv) {
    if (argv.at(0) == "rdmactl") argv[0] = Root{}.link("/proc/self/exe").value_or(argv[0]);
    const auto ran = TRY(capture({.argv = std::move(argv)}, Deadline(step_time)));
    if (ran.status == 0) return {};
    return fail(Code::refused, join(split(ran.err), " "));
}

Result<api::FixReply> examine_and_mend(const Session& session, const cluster::DoctorOrder& order) {
    const auto examine = [&session](const api::DoctorRequest& request) {
        return session.call_private(api::doctor, request);
    };
    if (!order.fix) return api::FixReply{TRY(examine(order.checks))};
    if (!order.dry_run && geteuid() != 0)
        return fail(Code::not_permitted, "only root may carry out the fixes",
                    "Run it with sudo, or add --dry-run.");
    const auto await_ports = [&session] {
        std::ignore = session.call_private(api::wait, {.timeout = 15});
    };
    return doctor::mend(order.checks, order.dry_run, {examine, run_step, await_ports});
}

Result<Exit> answer_for_this_host(const Session& session, const std::string& order) {
    const auto reply = TRY([&]() -> Result<api::FixReply> {
        const auto heartbeat = TRY(cluster::start_heartbeat());
        return examine_and_mend(session,
                                TRY(from_json<cluster::DoctorOrder>(order, UnknownKeys::refuse)));
    }());
    write_out(cluster::encode_diagnosis(reply));
    return Exit::ok;
}

Result<Exit> examine_cluster(const Session& session, const Options& options) {
    if (options.order.checks.pid)
        return fail(Code::usage, "a pid means nothing on other hosts; use --unit");
    if (!(options.order.checks.timeout > 0))
        return fail(Code::usage, "the timeout must be more than 0");
    const auto targets = TRY(cluster::find_targets(options.via, options.hosts, 1));
    ProgressLine line;
    const auto reply = TRY(cluster::examine_hosts(
        targets, options.order, [&line](const std::string& text) { line.show(text); }));
    line.clear();
    session.show(reply, [&options](const api::HostsDoctorReply& shown) {
        if (!options.brief) return render_hosts(shown);
        for (const auto& finding : shown.findings)
            print("{}: {}\n", finding.nodeset, brief_line(finding));
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<Exit> fix_this_host(const Session& session, const Options& options) {
    const auto reply = TRY(examine_and_mend(session, options.order));
    session.show(reply, [&options](const api::FixReply& shown) {
        if (options.brief) return render_brief(shown);
        render_fixes(shown);
        render_checklist(shown, printable(options.order.checks.host.value_or("the peer")));
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<snapshot::Diagnosis> diagnose(const Session& session, const Options& options) {
    // Privately, so that it works when the daemon does not, and sees what the caller sees.
    if (!options.from)
        return snapshot::Diagnosis{options.order.checks,
                                   TRY(session.call_private(api::doctor, options.order.checks))};
    if (to_json(options.order.checks) == to_json(api::DoctorRequest{}))
        return snapshot::doctor_from(*options.from);
    return fail(
        Code::usage,
        "a snapshot holds what was checked when it was taken, so --from takes no other checks",
        "Give the host, the user, the unit or the process to `rdmactl snapshot`.");
}

Result<Exit> examine(const Session& session, const Options& options) {
    if (options.from && (options.hosts || options.order.fix))
        return fail(Code::usage, "--from judges a file, so it takes neither --hosts nor --fix");
    if (options.order.dry_run && !options.order.fix)
        return fail(Code::usage, "--dry-run goes with --fix");
    if (options.via && !options.hosts) return fail(Code::usage, "--via goes with --hosts");
    if (options.hosts) return examine_cluster(session, options);
    if (options.order.fix) return fix_this_host(session, options);
    const auto diagnosis = TRY(diagnose(session, options));
    session.show(diagnosis.reply, [&](const api::DoctorReply& shown) {
        options.brief
            ? render_brief(shown)
            : render_checklist(shown, printable(diagnosis.checks.host.value_or("the peer")));
    });
    return diagnosis.reply.ok ? Exit::ok : Exit::failed;
}

}  // namespace

std::vector<Option> doctor_options(api::DoctorRequest& request) {
    return {
        argument("HOST", request.host, "Also check the path to this host, and the host itself"),
        option("--user", "USER", request.user, "Check as this user's login would"),
        option("--unit", "UNIT", request.unit, "Check from inside this service"),
        option("--pid", "PID", request.pid, "Check from inside this process, as in a container"),
        option("--need", "SIZE", request.need_bytes, parse_size,
               "The memlock limit that jobs need"),
        option("--max-rtt", "TIME", request.max_rtt_us, parse_microseconds,
               "Fail above this median round trip"),
        option("--timeout", "SECONDS", request.timeout, parse_seconds,
               "Give up after this long (25)")};
}

Commands doctor_commands() {
    const auto given = std::make_shared<Options>();
    auto options = doctor_options(given->order.checks);
    append(options,
           {flag("--brief", given->brief, "Print only the findings, one a line"),
            option("--from", "FILE", given->from, "Judge a snapshot instead of this host"),
            flag("--fix", given->order.fix, "Carry out the fixes that are safe, and check again"),
            dry_run_option(given->order.dry_run),
            option("--hosts", "NODESET", given->hosts,
                   "Run on these hosts, and tell each finding once"),
            via_option(given->via)});
    const auto order = std::make_shared<std::string>();
    return {{
                .name = "doctor",
                .summary = "Walk the stack from the bottom, and name the cause of a fault",
                .example = "rdmactl doctor node2 --unit slurmd",
                .options = options,
                .run = with(given, examine),
            },
            {.name = cluster::doctor_agent_command,
             .options = {argument("ORDER", *order, "")},
             .run = with(order, answer_for_this_host)}};
}

}  // namespace rdmactl::cli
