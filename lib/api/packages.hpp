// What `rdmactl packages` reports. No method installs anything: a package manager belongs on the
// terminal of whoever runs it.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(PackageManager, apt, dnf, yum, zypper)
RDMACTL_ENUM(PackageTier, mandatory, default_, optional)
// `unknown`: not installed, and the repositories could not be asked.
RDMACTL_ENUM(PackageState, unavailable, available, installed, unknown)

struct Package {
    std::string name;
    std::string group;
    PackageTier tier = PackageTier::optional;
    PackageState state = PackageState::unavailable;
    std::optional<std::string> version;  // the installed one
    std::string summary;
    RDMACTL_FIELDS(Package, name, group, tier, state, version, summary)
};

struct PackageList {
    PackageManager manager = PackageManager::apt;
    std::vector<Package> packages;
    Findings findings;
    RDMACTL_FIELDS(PackageList, manager, packages, findings)
};

RDMACTL_ENUM(PackageAction, install, upgrade, remove)

struct PackageStep {
    PackageAction action = PackageAction::install;
    std::string name;
    std::string version;
    bool requested = false;  // else a dependency brings it about
    RDMACTL_FIELDS(PackageStep, action, name, version, requested)
    bool operator==(const PackageStep&) const = default;
};

struct PackagePlan {
    PackageManager manager = PackageManager::apt;
    std::vector<PackageStep> steps;
    Strings command;
    Strings notes;
    bool applied = false;
    Findings findings;
    bool changed = false;  // in a dry run: would change
    RDMACTL_FIELDS(PackagePlan, changed, manager, steps, command, notes, applied, findings)
};

inline constexpr Method<Empty, Empty> reload_units{
    "ReloadUnits", Access::root, 60s,
    "Has systemd read its unit files again, after an installation."};

// A person is asked to confirm it, which a script could not do.
inline Remedy install_fix(std::string_view group) {
    auto remedy = persistent_fix(strf("rdmactl packages install {}", group));
    remedy.fix->command += " --yes";
    return remedy;
}

}  // namespace rdmactl::api
