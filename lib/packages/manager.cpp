#include "packages/manager.hpp"

#include "base/child.hpp"
#include "host/distribution.hpp"

namespace rdmactl::packages {
namespace {

using api::PackageAction;
using enum api::PackageManager;

// A query may have to download the repositories' metadata.
constexpr Duration query_limit = 5min;
constexpr size_t max_lines_quoted = 10;
constexpr int zypper_found_nothing = 104;
constexpr int zypper_skipped_repository = 106;
constexpr auto npos = std::string_view::npos;

std::string program_of(api::PackageManager manager) {
    return manager == apt ? "apt-get" : std::string(name_of(manager));
}

Result<Captured> query(Strings argv, const Strings& names) {
    append(argv, names);
    return capture({.argv = argv, .environment = {"LC_ALL=C", "LANGUAGE=C"}},
                   Deadline(query_limit));
}

Failure complaint(std::string message, const Captured& output) {
    auto failure = fail(Code::package_failed, std::move(message));
    // apt explains a broken dependency, and zypper everything, on standard output.
    const auto lines = split(output.out + output.err, "\n");
    const auto count = static_cast<ptrdiff_t>(std::min(lines.size(), max_lines_quoted));
    failure.value().details.assign(lines.end() - count, lines.end());
    return failure;
}

std::string attribute(std::string_view tag, std::string_view name) {
    const auto opening = strf(" {}=\"", name);
    const auto at = tag.find(opening);
    if (at == npos) return "";
    tag.remove_prefix(at + opening.size());
    return std::string(tag.substr(0, tag.find('"')));
}

Strings command_line(api::PackageManager manager, Operation operation, bool for_real) {
    const bool installs = operation == Operation::install;
    Strings argv{program_of(manager)};
    const auto* const verb = installs ? "install" : "remove";
    // Nothing comes as a recommendation, and nothing goes for being no longer needed.
    if (manager == apt) {
        append(argv, {verb, for_real ? "--yes" : "--simulate", "--no-auto-remove",
                      "-oDPkg::Lock::Timeout=60"});
        if (installs)
            append(argv, {"--no-install-recommends", "-oDPkg::Options::=--force-confold"});
        if (installs && for_real) argv.emplace_back("--no-remove");
    } else if (manager == zypper) {
        if (!for_real) argv.emplace_back("--xmlout");
        append(argv, {"--non-interactive", verb, "--name",
                      installs ? "--no-recommends" : "--no-clean-deps"});
        if (!for_real) argv.emplace_back("--dry-run");
    } else {
        append(argv, {verb, for_real ? "--assumeyes" : "--assumeno", "--setopt=exit_on_lock=1"});
        if (!installs) argv.emplace_back("--setopt=clean_requirements_on_remove=0");
        if (installs && manager == dnf) argv.emplace_back("--setopt=install_weak_deps=0");
    }
    return argv;
}

std::optional<PackageAction> dnf_action(std::string_view heading) {
    if (heading.starts_with("Installing")) return PackageAction::install;
    if (heading.starts_with("Removing")) return PackageAction::remove;
    for (const auto* word : {"Upgrading", "Updating", "Downgrading", "Reinstalling"})
        if (heading.starts_with(word)) return PackageAction::upgrade;
    return std::nullopt;
}

}  // namespace

Result<api::PackageManager> find_manager(const Root& root) {
    const auto ids = host::read_distribution(root).ids;
    std::vector order{apt, dnf, yum, zypper};
    if (contains(ids, "rhel") || contains(ids, "fedora")) order = {dnf, yum};
    if (contains(ids, "suse") || contains(ids, "sles")) order = {zypper};
    for (const auto manager : order)
        if (find_program(program_of(manager))) return manager;
    return fail(Code::not_installed, "this host has none of apt, dnf, yum and zypper",
                "Install rdma-core with this distribution's own tools.");
}

Inventory parse_apt_inventory(std::string_view dpkg_query, std::string_view policy) {
    Inventory inventory;
    for (const auto line : lines_of(dpkg_query))
        if (const auto words = split(line);
            words.size() == 3 && (words[1] == "installed" || words[1].starts_with("triggers-")))
            inventory.installed[words[0]] = words[2];
    std::string name;
    for (const auto line : lines_of(policy)) {
        const auto words = split(line);
        if (!line.starts_with(' ')) name = line.substr(0, line.find(':'));
        if (words.size() == 2 && words[0] == "Candidate:" && words[1] != "(none)")
            inventory.offered.push_back(name);
    }
    return inventory;
}

Inventory parse_dnf_inventory(std::string_view list) {
    Inventory inventory;
    std::string heading;
    Strings row;  // NAME.ARCH VERSION REPOSITORY, which a narrow terminal wraps
    for (const auto line : lines_of(list)) {
        if (const auto lower = to_lower(trim(line)); lower.ends_with(" packages")) {
            heading = lower;
            continue;
        }
        if (!line.starts_with(' ')) row.clear();
        append(row, split(line));
        if (heading.empty() || row.size() != 3) continue;
        const auto name = row[0].substr(0, row[0].rfind('.'));
        if (heading.starts_with("installed"))
            inventory.installed[name] = row[1];
        else
            inventory.offered.push_back(name);
    }
    return inventory;
}

Inventory parse_zypper_inventory(std::string_view xml) {
    Inventory inventory;
    for (const auto& tag : split(xml, "<")) {
        if (!tag.starts_with("solvable ")) continue;
        if (attribute(tag, "status") == "installed")
            inventory.installed[attribute(tag, "name")] = attribute(tag, "edition");
        else
            inventory.offered.push_back(attribute(tag, "name"));
    }
    return inventory;
}

// "Inst NAME [OLD] (NEW ...)" and "Remv NAME [OLD]".
Steps parse_apt_steps(std::string_view text) {
    Steps steps;
    for (const auto line : lines_of(text)) {
        const auto words = split(line);
        if (words.size() < 3) continue;
        const auto name = words[1].substr(0, words[1].find(':'));
        const auto version = [&words](size_t at) { return std::string(trim(words[at], "[]()")); };
        if (words[0] == "Remv" || words[0] == "Purg")
            steps.push_back({PackageAction::remove, name, version(2)});
        else if (words[0] == "Inst" && words[2].starts_with('[') && words.size() > 3)
            steps.push_back({PackageAction::upgrade, name, version(3)});
        else if (words[0] == "Inst")
            steps.push_back({PackageAction::install, name, version(2)});
    }
    return steps;
}

// Under each heading, rows of " NAME ARCH VERSION ...". What a row wraps is indented further.
Steps parse_dnf_steps(std::string_view text) {
    Steps steps;
    std::string_view heading;
    Strings row;
    for (const auto line : lines_of(text)) {
        auto words = split(line);
        if (!line.starts_with(' ')) heading = line.ends_with(':') ? line : "";
        const auto action = dnf_action(heading);
        if (!action || !line.starts_with(' ') || words.empty()) continue;
        if (!line.starts_with("  ")) {
            row.clear();
            steps.push_back({*action, words[0]});
        } else if (words[0] == "replacing" && words.size() > 1 && !row.empty()) {
            // dnf 4 appends the architecture to the name. dnf 5 also says this of an upgrade.
            const auto name =
                words.size() == 3 ? words[1].substr(0, words[1].rfind('.')) : words[1];
            if (name != row[0]) steps.push_back({PackageAction::remove, name});
            continue;
        }
        const bool had_version = row.size() > 2;
        append(row, std::move(words));
        if (!had_version && row.size() > 2 && !steps.empty()) steps.back().version = row[2];
    }
    return steps;
}

Steps parse_zypper_steps(std::string_view xml) {
    Steps steps;
    auto action = PackageAction::upgrade;
    bool in_plan = false;
    for (const auto& tag : split(xml, "<")) {
        if (tag.starts_with("to-")) action = PackageAction::upgrade;
        if (tag.starts_with("to-install>")) action = PackageAction::install;
        if (tag.starts_with("to-remove>")) action = PackageAction::remove;
        in_plan = tag.starts_with("to-") || (in_plan && !tag.starts_with("/to-"));
        if (in_plan && tag.starts_with("solvable "))
            steps.push_back({action, attribute(tag, "name"), attribute(tag, "edition")});
    }
    return steps;
}

Result<Inventory> take_inventory(api::PackageManager manager, const Strings& names,
                                 bool ask_repositories) {
    const auto failed = [manager](const Captured& output) {
        return complaint(strf("{} cannot list packages", name_of(manager)), output);
    };
    if (manager == apt) {
        const auto installed = TRY(query(
            {"dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status} ${Version}\n"},
            names));
        if (installed.status > 1) return failed(installed);
        const auto policy =
            ask_repositories ? TRY(query({"apt-cache", "policy"}, names)) : Captured{};
        if (policy.status != 0) return failed(policy);
        return parse_apt_inventory(installed.out, policy.out);
    }
    Strings argv{program_of(manager)};
    if (manager == zypper) {
        if (!ask_repositories) argv.emplace_back("--disable-repositories");
        append(argv, {"--non-interactive", "--xmlout", "search", "--details", "--match-exact",
                      "--type=package"});
        const auto found = TRY(query(argv, names));
        if (found.status != 0 && found.status != zypper_found_nothing &&
            found.status != zypper_skipped_repository)
            return failed(found);
        return parse_zypper_inventory(found.out);
    }
    if (!ask_repositories) argv.emplace_back("--disablerepo=*");
    append(argv, {"--setopt=exit_on_lock=1", "list"});
    const auto found = TRY(query(argv, names));
    if (found.status != 0 && !mentions(to_lower(found.out + found.err), "no match"))
        return failed(found);
    return parse_dnf_inventory(found.out);
}

Result<Steps> simulate(api::PackageManager manager, Operation operation, const Strings& names) {
    const auto output = TRY(query(command_line(manager, operation, false), names));
    Steps steps;
    if (manager == apt && output.status == 0) steps = parse_apt_steps(output.out);
    if (manager == zypper && (output.status == 0 || output.status == zypper_skipped_repository))
        steps = parse_zypper_steps(output.out);
    // These two exit 1 after --assumeno too.
    if ((manager == dnf || manager == yum) && mentions(output.out, "Transaction Summary"))
        steps = parse_dnf_steps(output.out);

    // A plan that lacks what was asked for has been misread, and must not pass as harmless.
    for (const auto& name : names) {
        bool planned = false;
        for (auto& step : steps)
            if (step.name == name) planned = step.requested = true;
        if (!planned)
            return complaint(strf("{} has no plan to {} {}", name_of(manager),
                                  operation == Operation::install ? "install" : "remove", name),
                             output);
    }
    return steps;
}

Strings command_for(api::PackageManager manager, Operation operation, const Strings& names) {
    auto argv = command_line(manager, operation, true);
    append(argv, names);
    return argv;
}

}  // namespace rdmactl::packages
