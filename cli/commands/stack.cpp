#include "api/stack.hpp"

#include <algorithm>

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
    if (reply.dry_run && !reply.error)
        print("Dry run: nothing was changed.\n");
    else if (!reply.error)
        print("{}\n", reply.steps.empty() ? "Nothing needed doing." : success);

    // The first error among the findings is what failed the change, and is printed last.
    if (const auto first = std::ranges::find_if(reply.findings, &Finding::is_error);
        reply.error && first != reply.findings.end() && first->code == reply.error->code)
        reply.findings.erase(first);
    print_findings(reply.findings);
    if (!reply.error) return;
    for (const auto& blocker : reply.blockers) {
        reply.error->details.push_back(blocker.message);
        reply.error->details.push_back("  → " + blocker.remedy.line());
    }
    if (!reply.blockers.empty()) reply.error->remedy = {};
    print_failure(*reply.error);
}

template <class Request>
auto change(const varlink::Method<Request, api::ChangeReply>& method,
            const std::shared_ptr<Request>& request, std::string_view success,
            const std::shared_ptr<RootOption>& root = {}) {
    return [&method, request, success, root](const Session& session) -> Result<Exit> {
        const auto reply =
            TRY(root ? session.call_at(*root, method, *request) : session.call(method, *request));
        session.show(reply,
                     [success](const api::ChangeReply& shown) { render_change(shown, success); });
        return reply.error ? exit_for(reply.error->code) : Exit::ok;
    };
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
                             dry_run_option(request->dry_run)},
                 .run = change(api::add_soft, request, "The software device is in rdma.conf.")},
                {.name = "remove",
                 .summary = "Remove an interface's software devices, now and from rdma.conf",
                 .example = "rdmactl soft remove eth0",
                 .options = {netdev, flag("--iwarp", request->iwarp, "Only the Soft-iWARP device"),
                             dry_run_option(request->dry_run)},
                 .run = change(api::remove_soft, request, "The software device is removed.")},
            }};
}

// As a warning in the journal, and as the line that `systemctl status` shows.
void tell_systemd(const std::string& refusal) {
    print_error("<4>{}\n", printable(refusal));
    std::ignore =
        capture({.argv = {"systemd-notify", "--status=" + printable(refusal)}}, Deadline(10s));
}

// What rdmactl.service runs. Each does nothing when the stack is already as the unit wants it,
// which is how the daemon brings the unit in line from within a change.
Command unit_command() {
    const auto unless = [](bool is_started, const auto& run) {
        return [is_started, run](const Session& session) {
            const bool agrees = host::read_marker(Root{}).started == is_started &&
                                !host::is_change_unfinished(Root{});
            auto exit = agrees ? Exit::ok : run(session);
            const auto marker = host::read_marker(Root{});
            if (marker.refused_stop) tell_systemd(*marker.refused_stop);
            // A rail that lacks a setting is reported, and keeps no other unit from starting.
            if (is_started && marker.started && !host::is_change_unfinished(Root{}))
                exit = Exit::ok;
            return exit;
        };
    };
    return {.name = "unit",
            .subcommands = {
                {.name = "start",
                 .run = unless(
                     true, change(api::start, std::make_shared<api::ChangeRequest>(), started))},
                {.name = "stop",
                 .run = unless(false,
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
    const auto root = std::make_shared<RootOption>();
    return {
        {.name = "start",
         .summary = "Load the modules, make the devices and answer probes, as rdma.conf says",
         .example = "rdmactl start",
         .options = {dry_run_option(plain->dry_run)},
         .run = change(api::start, plain, started)},
        {.name = "stop",
         .summary = "Unload the stack and keep it down, unless something is using it",
         .example = "rdmactl stop --dry-run",
         .options = {force(stop->force), dry_run_option(stop->dry_run)},
         .run = change(api::stop, stop, stopped)},
        {.name = "restart",
         .summary = "Stop the stack, and start it with everything that it had",
         .example = "rdmactl restart",
         .options = {force(stop->force), dry_run_option(stop->dry_run)},
         .run = change(api::restart, stop, started)},
        {.name = "reload",
         .summary = "Apply rdma.conf to the started stack, and unload what is turned off and idle",
         .example = "rdmactl config set ISER_LOAD no && rdmactl reload",
         .options = {dry_run_option(plain->dry_run)},
         .run = change(api::reload, plain, "rdma.conf is applied.")},
        {.name = "enable",
         .summary = "Start the stack at every boot",
         .example = "rdmactl enable",
         .options = {dry_run_option(plain->dry_run), root_option(*root)},
         .run = change(api::enable, plain, "The RDMA stack starts at boot.", root)},
        {.name = "disable",
         .summary = "Do not start the stack at boot",
         .example = "rdmactl disable",
         .options = {dry_run_option(plain->dry_run), root_option(*root)},
         .run = change(api::disable, plain, "The RDMA stack does not start at boot.", root)},
        soft_command(),
        unit_command(),
    };
}

}  // namespace rdmactl::cli
