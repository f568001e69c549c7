#include "api/doctor.hpp"
#include "cli/command.hpp"
#include "views/doctor/cause_line.hpp"
#include "views/doctor/slurm.hpp"

namespace rdmactl::cli {
namespace {

struct HealthcheckOptions {
    api::HealthcheckRequest request;
    bool slurm = false;
};

// Standard output has the cause and nothing else, for a caller that quotes it.
void render_verdict(const api::HealthcheckReply& reply) {
    if (!reply.ok) print("{}\n", doctor::cause_line(reply.findings.at(0)));
}

api::HealthcheckReply without_private_words(api::HealthcheckReply reply) {
    if (!reply.ok) reply.findings.at(0) = doctor::public_cause(reply.findings[0]);
    return reply;
}

Result<Exit> check_health(const Session& session, HealthcheckOptions options) {
    if (options.slurm && !options.request.unit) options.request.unit = "slurmd";
    const auto checked = session.call_private(api::healthcheck, options.request);
    if (!checked && contains(std::array{Code::usage, Code::not_permitted}, checked.error().code))
        return Failure(checked.error());
    auto reply = checked.value_or(api::HealthcheckReply{.decided = false});
    // Neither of these is a fault of the node.
    const auto warn = [&](const Error& error, std::string_view what) {
        reply.findings.push_back(
            warning_finding(error.code, strf("{}: {}", what, error.message), error.remedy));
        if (!session.json()) print_error("rdmactl: {}\n", printable(reply.findings.back().message));
    };
    if (!checked) warn(checked.error(), "the check could not run");
    if (checked && reply.verdict == Verdict::undecided && !session.json())
        print_error("rdmactl: {}; --json has the findings\n", verdict_text(reply.verdict));
    if (options.slurm) {
        if (const auto told = doctor::tell_slurm(without_private_words(reply)))
            reply.slurm = *told;
        else
            warn(told.error(), "Slurm was not told");
    }
    session.show(session.json() ? reply : without_private_words(reply), render_verdict);
    return reply.ok ? Exit::ok : Exit::failed;
}

}  // namespace

Commands healthcheck_commands() {
    const auto options = std::make_shared<HealthcheckOptions>();
    return {{
        .name = "healthcheck",
        .summary = "Fail only if this host is sure to be unfit for jobs, and print the cause",
        .example = "rdmactl healthcheck --slurm",
        .options = {option("--unit", "UNIT", options->request.unit,
                           "Check from inside the service that starts the jobs"),
                    flag("--slurm", options->slurm,
                         "Drain this node, or resume it if we drained it; the unit is slurmd"),
                    option("--timeout", "SECONDS", options->request.timeout, parse_seconds,
                           "Give up after this long (20)")},
        .run = [options](const Session& session) { return check_health(session, *options); },
    }};
}

}  // namespace rdmactl::cli
