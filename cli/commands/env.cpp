#include "api/jobenv.hpp"
#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

// Standard output goes to `eval`, so all else goes to standard error.
void render_environment(const api::JobEnvironmentReply& reply) {
    for (const auto& [name, value, reason] : reply.settings)
        print("# {}\n{}\n", reason,
              value ? strf("export {}={}", name, single_quote(*value)) : "unset " + name);
    if (!reply.left_out.empty())
        print_error("rdmactl: left out {}, which should work\n", join(reply.left_out));
    write_error(findings_text(reply.findings));
}

Result<Exit> show_environment(const Session& session, const api::JobEnvironmentRequest& request) {
    // Privately, so that it sees the devices that the job will see.
    const auto reply = TRY(session.call_private(api::get_job_environment, request));
    session.show(reply, render_environment);
    return reply.ok ? Exit::ok : Exit::failed;
}

}  // namespace

Commands env_commands() {
    const auto given = std::make_shared<api::JobEnvironmentRequest>();
    return {{.name = "env",
             .summary = "Print the variables that point a job's libraries at the ports that work",
             .example = "rdmactl env ucx --peer node2",
             .options = {argument("LIBRARY", given->library,
                                  "nccl, ucx, openmpi or libfabric; by default all"),
                         option("--peer", "HOST", given->peer,
                                "Keep only the rails on which a probe of this host passes")},
             .run = with(given, show_environment)}};
}

}  // namespace rdmactl::cli
