#include "api/monitor.hpp"
#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

Result<Exit> metrics(const Session& session) {
    const auto reply = TRY(session.call(api::metrics, {}));
    // Not the escaped copy, which has no line breaks. The labels in the text are escaped already.
    session.show(reply, [&reply](const api::MetricsReply&) { write_out(reply.text); });
    return Exit::ok;
}

}  // namespace

Commands metrics_commands() {
    return {{.name = "metrics",
             .summary = "Print this host's health in the Prometheus text format",
             .example = "rdmactl metrics",
             .run = metrics}};
}

}  // namespace rdmactl::cli
