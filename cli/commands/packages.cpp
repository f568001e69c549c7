#include "packages/packages.hpp"

#include <poll.h>

#include <cstdio>

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

using packages::Operation;

// For a person to answer, and for a pipe to.
constexpr Duration person_timeout = 10min;
constexpr Duration pipe_timeout = 2s;

struct PackageArguments {
    std::optional<api::PackageManager> manager;
    Strings words;
    bool with_optional = false;
    bool yes = false;
    bool dry_run = false;

    Result<packages::Request> request() const {
        return packages::Request{manager ? *manager : TRY(packages::find_manager(Root{})), words,
                                 with_optional};
    }
};

void print_packages(const api::PackageList& list) {
    Table table({"GROUP", "PACKAGE", "TIER", "INSTALLED", "PROVIDES"});
    for (const auto& package : list.packages) {
        const bool lacking = package.state == api::PackageState::unavailable;
        table.add(
            {package.group, package.name, std::string(name_of(package.tier)),
             package.version.value_or(""),
             package.summary + (lacking ? " (not in this distribution's repositories)" : "")});
    }
    print("{}", table.text());
    print_findings(list.findings);
}

Result<Exit> list_packages(const Session& session, const PackageArguments& arguments) {
    ProgressLine progress;
    progress.show("Asking the package manager");
    const auto listed = TRY(packages::list(TRY(arguments.request())));
    progress.clear();
    session.show(listed, print_packages);
    return Exit::ok;
}

void print_package_plan(const api::PackagePlan& plan) {
    Table table({"ACTION", "PACKAGE", "VERSION", "REASON"});
    for (const auto& step : plan.steps)
        table.add({std::string(name_of(step.action)), step.name, step.version,
                   step.requested ? "requested" : "dependency"});
    print("{}", plan.steps.empty() ? "Nothing to do.\n" : table.text());
    for (const auto& note : plan.notes) print("\n{}\n", note);
    print_findings(plan.findings);
}

Result<> confirm(const Session& session) {
    const auto* const remedy = "To go ahead without being asked, add --yes.";
    if (session.json()) return fail(Code::usage, "with --json, nobody can be asked", remedy);
    print_error("\nGo ahead? [y/N] ");
    const bool is_person = isatty(STDIN_FILENO) != 0;
    const Deadline deadline(is_person ? person_timeout : pipe_timeout);
    std::string answer;
    if (wait_for_fd(STDIN_FILENO, POLLIN, deadline))
        (void)read_some(STDIN_FILENO, answer, 64, deadline);
    if (!is_person || !answer.ends_with('\n')) print_error("\n");
    if (contains(Strings{"y", "yes"}, to_lower(trim(answer)))) return {};
    return fail(Code::refused, "not confirmed, so nothing has changed", remedy);
}

Result<api::PackagePlan> make_plan(Operation operation, const packages::Request& request) {
    ProgressLine progress;
    progress.show("Asking the package manager what it would do");
    return packages::plan(Root{}, operation, request);
}

Result<Exit> change_packages(const Session& session, Operation operation,
                             const PackageArguments& arguments) {
    const auto request = TRY(arguments.request());
    // Only apt simulates for an ordinary user.
    const bool anyone_may = arguments.dry_run && request.manager == api::PackageManager::apt;
    if (geteuid() != 0 && !anyone_may)
        return fail(Code::not_permitted, "only root may install or remove packages",
                    "Run the command again with sudo.");
    auto plan = TRY(make_plan(operation, request));
    plan.changed = !plan.steps.empty();
    if (!session.json()) session.show(plan, print_package_plan);
    if (!arguments.dry_run && !plan.steps.empty()) {
        if (!arguments.yes) {
            TRY(confirm(session));
            if (TRY(make_plan(operation, request)).steps != plan.steps)
                return fail(Code::refused, "the plan has changed since it was shown",
                            "Run the command again.");
        }
        std::fflush(stdout);
        TRY(packages::apply(Root{}, plan, session.json() ? STDERR_FILENO : STDOUT_FILENO));
        plan.applied = true;
    }
    if (session.json()) session.show(plan, print_package_plan);
    return Exit::ok;
}

}  // namespace

Commands packages_commands() {
    const auto given = std::make_shared<PackageArguments>();
    const auto words = [&given](const std::string& otherwise) {
        return argument("NAME", given->words,
                        "A group (core, tools, sm, storage, devel, vma) or a package" + otherwise);
    };
    const auto manager = option("--manager", "TOOL", given->manager,
                                "apt, dnf, yum or zypper (default: the distribution's)");
    const auto yes = flag("-y,--yes", given->yes, "Do not ask");
    const auto dry_run = flag("--dry-run", given->dry_run, "Show the plan, and change nothing");
    const auto run = [given](Operation operation) {
        return [given, operation](const Session& session) {
            return change_packages(session, operation, *given);
        };
    };
    return {{
        .name = "packages",
        .summary = "List, install or remove the distribution's RDMA packages",
        .subcommands =
            {
                {.name = "list",
                 .summary = "Show the packages of each group, and what is installed",
                 .example = "rdmactl packages list tools",
                 .options = {words(" (default: all)"), manager},
                 .run = with(given, list_packages)},
                {.name = "install",
                 .summary = "Install the mandatory and default packages of a group",
                 .example = "rdmactl packages install core tools sm",
                 .options = {words(" (default: core tools)"), yes, dry_run,
                             flag("--optional", given->with_optional, "The optional ones too"),
                             manager},
                 .run = run(Operation::install)},
                {.name = "remove",
                 .summary = "Remove packages, unless other software or a running stack needs them",
                 .example = "rdmactl packages remove devel --dry-run",
                 .options = {words("").required(), yes, dry_run, manager},
                 .run = run(Operation::remove)},
            },
    }};
}

}  // namespace rdmactl::cli
