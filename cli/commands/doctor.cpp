#include "cli/commands/doctor.hpp"

#include "cli/command.hpp"
#include "views/doctor/cause_line.hpp"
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

// The cause comes first, in the words that `healthcheck` gives it.
void render_brief(const api::DoctorReply& reply) {
    for (const auto& finding : reply.findings) {
        auto shown = doctor::public_cause(finding);
        if (shown.severity != Severity::error) shown.message.insert(0, "warning: ");
        print("{}\n", doctor::cause_line(shown));
    }
}

struct Options {
    api::DoctorRequest request;
    bool brief = false;
    std::optional<std::string> from;
};

Result<snapshot::Diagnosis> diagnose(const Session& session, const Options& options) {
    // Privately, so that it works when the daemon does not, and sees what the caller sees.
    if (!options.from)
        return snapshot::Diagnosis{options.request,
                                   TRY(session.call_private(api::doctor, options.request))};
    if (to_json(options.request) == to_json(api::DoctorRequest{}))
        return snapshot::doctor_from(*options.from);
    return fail(
        Code::usage,
        "a snapshot holds what was checked when it was taken, so --from takes no other checks",
        "Give the host, the user, the unit or the process to `rdmactl snapshot`.");
}

Result<Exit> examine(const Session& session, const Options& options) {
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
    auto options = doctor_options(given->request);
    append(options,
           {flag("--brief", given->brief, "Print only the findings, one a line"),
            option("--from", "FILE", given->from, "Judge a snapshot instead of this host")});
    return {{
        .name = "doctor",
        .summary = "Walk the stack from the bottom, and name the cause of a fault",
        .example = "rdmactl doctor node2 --unit slurmd",
        .options = options,
        .run = with(given, examine),
    }};
}

}  // namespace rdmactl::cli
