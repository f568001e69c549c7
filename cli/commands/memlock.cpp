#include "memlock/memlock.hpp"

#include <algorithm>

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

using memlock::format_limit;

struct MemlockArguments {
    api::CheckMemlockRequest request;
    std::optional<std::string> root;
    std::optional<pid_t> pid;
};

// "64 KiB", or "64 KiB, hard 8 MiB" where the two differ.
std::string both(std::optional<int64_t> soft, std::optional<int64_t> hard) {
    return format_limit(soft) + (soft == hard ? "" : ", hard " + format_limit(hard));
}

void print_limits(const api::MemlockReply& reply) {
    Table table({"STARTED BY", "SOFT", "HARD", "RUNNING", "DECIDED BY"});
    const auto note = [&table](const std::string& text) { table.add({" ", " ", " ", " ", text}); };
    const auto& login = reply.login;
    table.add({"a login", format_limit(login.soft_bytes), format_limit(login.hard_bytes), "",
               login.source});
    if (login.hard_source != login.source) note("hard: " + login.hard_source);
    for (const auto& lost : login.overrides) note("overrides " + lost);
    for (const auto& way : reply.login_services)
        if (!way.applies_limits || way.soft_bytes != login.soft_bytes ||
            way.hard_bytes != login.hard_bytes)
            table.add({"  through " + way.service, format_limit(way.soft_bytes),
                       format_limit(way.hard_bytes), "",
                       way.source + (way.applies_limits ? "" : ", without pam_limits")});
    for (const auto& service : reply.services) {
        table.add({service.role == api::ServiceRole::default_ ? "any service" : service.unit,
                   format_limit(service.soft_bytes), format_limit(service.hard_bytes),
                   service.live_soft_bytes ? format_limit(service.live_soft_bytes) : "",
                   service.source});
        for (const auto& lost : service.overrides) note("overrides " + lost);
    }
    print("\n{}", table.text());
}

void print_check(const api::MemlockReply& reply) {
    const auto is_low = [](const Finding& finding) {
        return finding.is_error() &&
               (finding.code == Code::memlock_low || finding.code == Code::pam_limits_missing);
    };
    const auto* const trouble = std::ranges::any_of(reply.findings, is_low) ? "too low" : "failed";
    print_headline("Memlock", reply.ok ? "enough" : trouble, reply.ok ? Tone::good : Tone::bad);
    print_field("Need", format_size(reply.need_bytes));
    print_field("User", reply.login.user.empty() ? "an ordinary user" : reply.login.user);
    print_field("Rules", reply.pam);
    if (const auto& slurm = reply.slurm)
        print_field("Slurm", strf("a job gets {} ({})",
                                  slurm->propagates ? "its submitter's limit, up to slurmd's"
                                                    : "slurmd's limit",
                                  slurm->source));
    if (const auto& process = reply.process) {
        print_field("Process",
                    strf("{} ({}) of {}{}", process->pid, process->command, process->user,
                         process->unit.empty() ? "" : ", in " + process->unit));
        print_field("", strf("limit {}; {} pinned; {} CAP_IPC_LOCK",
                             both(process->soft_bytes, process->hard_bytes),
                             format_size(process->pinned_bytes),
                             process->cap_ipc_lock ? "exempt by" : "no"));
    }
    if (const auto& tried = reply.registration)
        print_field("Register",
                    strf("{}: {} on {} as {}, under a limit of {}",
                         tried->ok ? paint("passed", Tone::good) : paint("failed", Tone::bad),
                         format_size(tried->bytes), tried->device, tried->user,
                         format_size(tried->limit_bytes)));
    print_limits(reply);
    print_findings(reply.findings);
}

Result<Exit> check(const Session& session, const MemlockArguments& arguments) {
    const auto& [request, root, pid] = arguments;
    if (root == "") return fail(Code::usage, "--root: the name of the directory is empty");
    if (pid.value_or(1) <= 0) return fail(Code::usage, "--pid: a pid is 1 or more");
    const auto reply = TRY(root || pid || request.register_bytes
                               ? session.call_private(api::check_memlock, request,
                                                      {.root = root.value_or(""), .pid = pid})
                               : session.call(api::check_memlock, request));
    session.show(reply, print_check);
    return reply.ok ? Exit::ok : Exit::failed;
}

void print_edit(const api::EditMemlockReply& reply) {
    constexpr const char* verbs[] = {"Created", "Changed", "Removed"};
    for (const auto& change : reply.changes) {
        if (reply.dry_run)
            print("{}\n", join(change.diff, "\n"));
        else
            print("{} {}\n", row_of(verbs, change.action), change.path);
    }
    if (reply.changes.empty()) print("Nothing to change.\n");
    if (reply.dry_run && !reply.changes.empty()) print("\nThis was a dry run: nothing changed.\n");
    for (const auto& line : reply.pending) print("{}\n", line);
    print_findings(reply.findings);
}

template <class Request>
Result<Exit> edit(const Session& session,
                  const varlink::Method<Request, api::EditMemlockReply>& method,
                  const Request& request, const RootOption& root) {
    const auto reply = TRY(session.call_at(root, method, request));
    session.show(reply, print_edit);
    return reply.ok ? Exit::ok : Exit::failed;
}

std::vector<Option> edit_options(api::MemlockTargets& targets, bool& dry_run, RootOption& root) {
    return {option("--user", "USER", targets.users, "Logins of this user"),
            option("--group", "GROUP", targets.groups, "Logins of this group's members"),
            option("--unit", "SERVICE", targets.units, "This service, such as slurmd"),
            flag("--services", targets.services, "Every service that sets no limit of its own"),
            flag("--dry-run", dry_run, "Show the diff, and change nothing"),
            root_option(root)};
}

Command check_command() {
    const auto given = std::make_shared<MemlockArguments>();
    auto& request = given->request;
    return {
        .name = "memlock",
        .summary = "Show the locked-memory limit that jobs get, and what decides it",
        .example = "rdmactl check memlock --user alice --need 64G",
        .options = {option("--user", "USER", request.user,
                           "Whose login to check (default: yours, or for root an ordinary user's)"),
                    option("--unit", "SERVICE", request.unit, "Check this service too"),
                    option("--pid", "PID", given->pid, "Check this running process too"),
                    option("--need", "SIZE", request.need_bytes, parse_size,
                           "The least that is enough (default: MEMLOCK_NEED, else unlimited)"),
                    option("--register", "SIZE", request.register_bytes, parse_size,
                           "Register this much memory with a device, as the user"),
                    option("--root", "DIR", given->root, "Check the image that is mounted here")},
        .run = [given](const Session& session) { return check(session, *given); }};
}

Command set_command() {
    const auto request = std::make_shared<api::SetMemlockRequest>();
    const auto root = std::make_shared<RootOption>();
    auto options = edit_options(request->targets, request->dry_run, *root);
    options.push_back(
        option("SIZE", "", request->bytes, parse_size, "unlimited, or a size such as 64G or 512MiB")
            .required());
    return {.name = "set",
            .summary = "Set the soft and hard limit; with no option, for every login",
            .example = "rdmactl memlock set unlimited --unit slurmd",
            .options = options,
            .run = [request, root](const Session& session) {
                return edit(session, api::set_memlock, *request, *root);
            }};
}

Command reset_command() {
    const auto request = std::make_shared<api::ResetMemlockRequest>();
    const auto root = std::make_shared<RootOption>();
    return {.name = "reset",
            .summary = "Remove what 'memlock set' wrote; with no option, all of it",
            .example = "rdmactl memlock reset --dry-run",
            .options = edit_options(request->targets, request->dry_run, *root),
            .run = [request, root](const Session& session) {
                return edit(session, api::reset_memlock, *request, *root);
            }};
}

}  // namespace

Commands memlock_commands() {
    return {{.name = "check",
             .summary = "Check that this host is ready for RDMA programs",
             .subcommands = {check_command()}},
            {.name = "memlock",
             .summary = "Edit the locked-memory limit of logins and services",
             .subcommands = {set_command(), reset_command()}}};
}

}  // namespace rdmactl::cli
