#include "packages/packages.hpp"

#include <algorithm>
#include <csignal>

#include "api/client.hpp"
#include "host/devices.hpp"
#include "host/marker.hpp"
#include "memlock/process.hpp"
#include "packages/table.hpp"

namespace rdmactl::packages {
namespace {

using api::PackageAction;
using api::PackageState;

constexpr Duration transaction_limit = 2h;
// zypper's way of saying that it succeeded, and that something should be restarted.
constexpr int zypper_advice[] = {102, 103, 106};

constexpr const char* unit_directory = "/etc/systemd/system";
// The distributions' unit, and NVIDIA's.
constexpr const char* sm_units[] = {"opensm.service", "opensmd.service"};
constexpr std::string_view sm_hold =
    "# 'rdmactl packages install' keeps the package from starting a subnet manager with this.\n"
    "# If it is still here, the installation did not finish: run that command again.\n"
    "[Unit]\n"
    "ConditionPathExists=!/\n";

std::string sm_hold_file(const char* unit) {
    return strf("{}/{}.d/rdmactl-install.conf", unit_directory, unit);
}

Strings names_of(const std::vector<Choice>& choices, api::PackageManager manager) {
    Strings names;
    for (const auto& choice : choices) names.push_back(choice.entry->name(manager));
    return names;
}

Failure lacking(const Strings& names, api::PackageManager manager) {
    return fail(Code::not_installed,
                strf("this distribution's repositories do not have {}", join(names)),
                manager == api::PackageManager::apt
                    ? "Add a repository that does, or run apt-get update if the lists are stale."
                    : "Add or enable a repository that does.");
}

Result<Strings> names_to_install(const Request& request, api::PackagePlan& plan) {
    const auto words = request.words.empty() ? Strings{"core", "tools"} : request.words;
    auto choices = TRY(choose(words, request.manager));
    std::erase_if(choices, [&request](const Choice& choice) {
        return choice.entry->tier == api::PackageTier::optional && !choice.by_name &&
               !request.with_optional;
    });
    const auto inventory =
        TRY(take_inventory(request.manager, names_of(choices, request.manager), true));
    Strings wanted;
    Strings missing;
    for (const auto& choice : choices) {
        const auto name = choice.entry->name(request.manager);
        if (inventory.installed.contains(name)) continue;
        if (contains(inventory.offered, name))
            wanted.push_back(name);
        else if (choice.by_name)
            return lacking({name}, request.manager);
        else
            missing.push_back(name);
    }
    if (missing.size() == choices.size()) return lacking(missing, request.manager);
    if (!missing.empty())
        plan.findings.push_back(
            to_finding(lacking(missing, request.manager).value(), Severity::warning));
    return wanted;
}

// Red Hat does not package the library apart from the tools.
bool has_libibmad_in_diags(api::PackageManager manager) {
    return manager != api::PackageManager::apt && manager != api::PackageManager::zypper;
}

Result<Strings> names_to_remove(const Request& request, api::PackagePlan& plan) {
    if (request.words.empty()) return fail(Code::usage, "name a group or a package to remove");
    const auto choices = TRY(choose(request.words, request.manager));
    const auto inventory =
        TRY(take_inventory(request.manager, names_of(choices, request.manager), false));
    Strings unwanted;
    for (const auto& choice : choices) {
        const auto name = choice.entry->name(request.manager);
        if (!inventory.installed.contains(name)) continue;
        if (choice.entry->shared && !choice.by_name)
            plan.notes.push_back(name + " has uses besides RDMA, so it stays unless you name it.");
        else if (name == "infiniband-diags" && has_libibmad_in_diags(request.manager))
            plan.notes.push_back(name + " stays, because it holds libibmad, which rdmactl needs.");
        else
            unwanted.push_back(name);
    }
    return unwanted;
}

Activity observe(const Root& root, const api::PackagePlan& plan) {
    Strings daemons;
    for (const auto& step : plan.steps)
        if (const auto* entry = find_entry(step.name, plan.manager);
            entry && !entry->daemon.empty())
            daemons.emplace_back(entry->daemon);
    return {host::read_marker(root).started || !host::list_devices(root).empty(),
            memlock::find_daemons(root, daemons)};
}

bool brings_sm(const api::PackagePlan& plan) {
    return std::ranges::any_of(plan.steps, [](const api::PackageStep& step) {
        return step.name == "opensm" && step.action == PackageAction::install;
    });
}

// A file under /etc rather than a mask under /run: should we be killed after the package has
// enabled its unit, the next boot must not start it either.
Result<> hold_sm(const Root& root) {
    for (const auto* unit : sm_units) TRY(root.replace(sm_hold_file(unit), sm_hold));
    return {};
}

Result<> release_sm(const Root& root) {
    for (const auto* unit : sm_units) {
        for (const auto& name : root.list(unit_directory))
            if (name.ends_with(".wants"))
                TRY(root.remove(strf("{}/{}/{}", unit_directory, name, unit)));
        TRY(root.remove(sm_hold_file(unit)));
        rmdir(root.path(parent_of(sm_hold_file(unit))).c_str());
    }
    // Through a private daemon, so that rdmactl need not link libsystemd. In a chroot it fails,
    // and there is then nobody to tell.
    if (auto daemon = api::Client::start_private()) (void)daemon->call(api::reload_units, {});
    return {};
}

// The package manager gets the terminal's signals itself and stops where it is safe. If we ended
// first, it would be killed in the middle of a transaction.
class DeferSignals {
  public:
    DeferSignals() {
        sigset_t deferred;
        sigemptyset(&deferred);
        for (const int number : {SIGINT, SIGQUIT, SIGHUP, SIGTERM}) sigaddset(&deferred, number);
        sigprocmask(SIG_BLOCK, &deferred, &before_);
    }
    DeferSignals(const DeferSignals&) = delete;
    DeferSignals& operator=(const DeferSignals&) = delete;
    ~DeferSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  private:
    sigset_t before_{};
};

Result<> run(const api::PackagePlan& plan, int output) {
    // The package manager runs scripts that expect sbin in their PATH, which su leaves out.
    const char* const path = getenv("PATH");
    auto child = TRY(Child::start(
        {.argv = plan.command,
         .environment = {"DEBIAN_FRONTEND=noninteractive",
                         strf("PATH={}:/usr/sbin:/sbin", path != nullptr ? path : "/usr/bin:/bin")},
         .out = output}));
    const int status = TRY(child.wait(Deadline(transaction_limit)));
    if (status == 0 ||
        (plan.manager == api::PackageManager::zypper && contains(zypper_advice, status)))
        return {};
    return fail(Code::package_failed, strf("{} failed with status {}", plan.command[0], status),
                "Mend what it reported above, and run the command again.");
}

}  // namespace

Result<api::PackageList> list(const Request& request) {
    const auto choices = TRY(choose(request.words, request.manager));
    const auto names = names_of(choices, request.manager);
    api::PackageList listed{request.manager};
    auto inventory = take_inventory(request.manager, names, true);
    auto absent = PackageState::unavailable;
    if (!inventory && inventory.error().code != Code::not_installed) {
        listed.findings.push_back(warning_finding(
            Code::package_failed,
            "the repositories cannot be read: " + join(inventory.error().details, " "),
            "Check the network and the repositories' settings."));
        inventory = take_inventory(request.manager, names, false);
        absent = PackageState::unknown;
    }
    if (!inventory) return Failure(inventory.error());
    for (const auto& choice : choices) {
        const auto& entry = *choice.entry;
        api::Package package{.name = entry.name(request.manager),
                             .group = std::string(entry.group),
                             .tier = entry.tier,
                             .state = absent,
                             .summary = std::string(entry.summary)};
        if (contains(inventory->offered, package.name)) package.state = PackageState::available;
        if (const auto found = inventory->installed.find(package.name);
            found != inventory->installed.end()) {
            package.state = PackageState::installed;
            package.version = found->second;
        }
        listed.packages.push_back(std::move(package));
    }
    return listed;
}

Result<> check_harmless(const api::PackagePlan& plan, Operation operation,
                        const Activity& activity) {
    const auto refuse = [](std::string message, Remedy what_to_do, Strings details) {
        return Failure(
            Error{Code::refused, std::move(message), std::move(what_to_do), std::move(details)});
    };
    Strings unrequested;
    Strings in_use;
    Remedy remedy = "Stop those programs first.";
    for (const auto& step : plan.steps) {
        if (step.action != PackageAction::remove) continue;
        if (!step.requested &&
            (operation == Operation::install || !is_part_of_stack(step.name, plan.manager)))
            unrequested.push_back(step.name);
        const auto* entry = find_entry(step.name, plan.manager);
        if (entry == nullptr) continue;
        if (const auto daemon = activity.daemons.find(std::string(entry->daemon));
            daemon != activity.daemons.end()) {
            in_use.push_back(
                strf("{}: {} runs as pid {}", step.name, daemon->first, daemon->second));
        } else if (activity.stack_runs && entry->group == "core" && entry->daemon.empty()) {
            in_use.push_back(step.name + ": the RDMA stack is running");
            remedy = fix_until_reboot("rdmactl stop", Jobs::disturbed);
        }
    }
    if (!unrequested.empty())
        return refuse(
            strf("that would also remove {}:", count_of(unrequested.size(), "other package")),
            "If you mean to lose them, use the package manager itself.", unrequested);
    if (!in_use.empty()) return refuse("that would remove what is in use:", remedy, in_use);
    return {};
}

Result<api::PackagePlan> plan(const Root& root, Operation operation, const Request& request) {
    api::PackagePlan plan{request.manager};
    const auto names = TRY(operation == Operation::install ? names_to_install(request, plan)
                                                           : names_to_remove(request, plan));
    if (const auto hold = sm_hold_file(sm_units[0]);
        !contains(names, "opensm") && root.exists(hold))
        plan.findings.push_back(warning_finding(
            Code::package_failed,
            "an installation that was cut short still keeps opensm.service from starting",
            persistent_fix(
                strf("systemctl disable opensm; rm {} {}", hold, sm_hold_file(sm_units[1])))));
    if (names.empty()) return plan;
    plan.steps = TRY(simulate(request.manager, operation, names));
    plan.command = command_for(request.manager, operation, names);
    TRY(check_harmless(plan, operation, observe(root, plan)));
    if (brings_sm(plan))
        plan.notes.emplace_back(
            "opensm is neither started nor enabled. To run it: rdmactl sm start");
    return plan;
}

Result<> apply(const Root& root, const api::PackagePlan& plan, int output) {
    const DeferSignals deferred;
    if (!brings_sm(plan)) return run(plan, output);
    TRY(hold_sm(root));
    auto done = run(plan, output);
    // A package that is only unpacked would start it when somebody finishes the job.
    if (!done && find_program("opensm"))
        done.error().details.push_back(sm_hold_file(sm_units[0]) +
                                       " still keeps opensm from starting");
    else
        TRY(release_sm(root));
    return done;
}

}  // namespace rdmactl::packages
