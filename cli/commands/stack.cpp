#include "api/stack.hpp"

#include "cli/command.hpp"
#include "host/marker.hpp"

namespace rdmactl::cli {
namespace {

using api::Outcome;

constexpr const char* started = "The RDMA stack is started.";
constexpr const char* stopped = "The RDMA stack is stopped, and stays so until: rdmactl start";

Tone tone_of(Outcome outcome) {
    switch (outcome) {
    case Outcome::done: return Tone::good;
    case Outcome::failed:
    case Outcome::missing: return Tone::bad;
    case Outcome::denied:
    case Outcome::waiting:
    case Outcome::kept:
    case Outcome::undone: return Tone::warning;
    default: return Tone::plain;
    }
}

std::string words(std::string_view name) {
    return join(split(name, "_"), " ");
}

void render_change(api::ChangeReply reply, std::string_view success) {
    Table table({"STEP", "SUBJECT", "OUTCOME", "DETAIL"});
    for (const auto& step : reply.steps)
        table.add({words(name_of(step.action)), step.subject,
                   paint(words(name_of(step.outcome)), tone_of(step.outcome)), step.detail});
    if (!reply.steps.empty()) print("{}\n", table.text());
    if (reply.dry_run && reply.ok)
        print("Dry run: nothing was changed.\n");
    else if (reply.ok)
        print("{}\n", reply.steps.empty() ? "Nothing needed doing." : success);

    std::erase_if(reply.findings, [&reply](const Finding& finding) {
        return reply.error && finding.message == reply.error->message;
    });
    print_findings(reply.findings);
    if (!reply.error) return;
    for (const auto& blocker : reply.blockers) {
        reply.error->details.push_back(blocker.message);
        reply.error->details.push_back("  → " + blocker.remedy);
    }
    if (!reply.blockers.empty()) reply.error->remedy.clear();
    print_failure(*reply.error);
}

template <class Request>
auto change(const varlink::Method<Request, api::ChangeReply>& method,
            const std::shared_ptr<Request>& request, std::string_view success) {
    return [&method, request, success](const Session& session) -> Result<Exit> {
        const auto reply = TRY(session.call(method, *request));
        session.show(reply,
                     [success](const api::ChangeReply& shown) { render_change(shown, success); });
        return reply.error ? exit_for(reply.error->code) : Exit::ok;
    };
}

Option dry_run(bool& target) {
    return flag("--dry-run", target, "Show the steps, and change nothing");
}

Option force(bool& target) {
    return flag("--force", target,
                "End the processes that hold a device, and take IPoIB links down");
}

Command soft_command() {
    const auto request = std::make_shared<api::SoftRequest>();
    const auto netdev = argument("NETDEV", request->netdev, "A network interface").required();
    return {.name = "soft",
            .summary = "Add or remove a software RDMA device",
            .subcommands = {
                {.name = "add",
                 .summary = "Put Soft-RoCE or Soft-iWARP on an interface, now and in rdma.conf",
                 .example = "rdmactl soft add eth0",
                 .options = {netdev,
                             flag("--iwarp", request->iwarp,
                                  "Soft-iWARP (siw) instead of Soft-RoCE (rxe)"),
                             dry_run(request->dry_run)},
                 .run = change(api::add_soft, request, "The software device is in rdma.conf.")},
                {.name = "remove",
                 .summary = "Remove an interface's software devices, now and from rdma.conf",
                 .example = "rdmactl soft remove eth0",
                 .options = {netdev, flag("--iwarp", request->iwarp, "Only the Soft-iWARP device"),
                             dry_run(request->dry_run)},
                 .run = change(api::remove_soft, request, "The software device is removed.")},
            }};
}

// What rdmactl.service runs. Each does nothing when the stack is already as the unit wants it,
// which is how the daemon brings the unit in line from within a change.
Command unit_command() {
    const auto unless = [](bool (*is_done)(), const auto& run) {
        return
            [is_done, run](const Session& session) { return is_done() ? Exit::ok : run(session); };
    };
    return {
        .name = "unit",
        .subcommands = {
            {.name = "start",
             .run = unless([] { return host::read_marker(Root{}).started; },
                           change(api::start, std::make_shared<api::ChangeRequest>(), started))},
            {.name = "stop",
             .run = unless([] { return !host::read_marker(Root{}).started; },
                           change(api::stop, std::make_shared<api::StopRequest>(), stopped))},
            {.name = "nfs",
             .run = change(api::listen_nfs, std::make_shared<Empty>(),
                           "The NFS server is as rdma.conf says.")},
        }};
}

}  // namespace

Commands stack_commands() {
    const auto plain = std::make_shared<api::ChangeRequest>();
    const auto stop = std::make_shared<api::StopRequest>();
    const auto nothing = std::make_shared<Empty>();
    return {
        {.name = "start",
         .summary = "Load the modules, make the devices and answer probes, as rdma.conf says",
         .example = "rdmactl start",
         .options = {dry_run(plain->dry_run)},
         .run = change(api::start, plain, started)},
        {.name = "stop",
         .summary = "Unload the stack and keep it down, unless something is using it",
         .example = "rdmactl stop --dry-run",
         .options = {force(stop->force), dry_run(stop->dry_run)},
         .run = change(api::stop, stop, stopped)},
        {.name = "restart",
         .summary = "Stop the stack, and start it with everything that it had",
         .example = "rdmactl restart",
         .options = {force(stop->force), dry_run(stop->dry_run)},
         .run = change(api::restart, stop, started)},
        {.name = "reload",
         .summary = "Apply rdma.conf to the started stack, and unload what is turned off and idle",
         .example = "rdmactl config set ISER_LOAD no && rdmactl reload",
         .options = {dry_run(plain->dry_run)},
         .run = change(api::reload, plain, "rdma.conf is applied.")},
        {.name = "enable",
         .summary = "Start the stack at every boot",
         .example = "rdmactl enable",
         .run = change(api::enable, nothing, "The RDMA stack starts at boot.")},
        {.name = "disable",
         .summary = "Do not start the stack at boot",
         .example = "rdmactl disable",
         .run = change(api::disable, nothing, "The RDMA stack does not start at boot.")},
        soft_command(),
        unit_command(),
    };
}

}  // namespace rdmactl::cli
