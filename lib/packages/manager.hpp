// apt, dnf, yum and zypper: their command lines, and what they print.
#pragma once

#include <map>

#include "api/packages.hpp"
#include "base/files.hpp"

namespace rdmactl::packages {

enum class Operation { install, remove };

struct Inventory {
    std::map<std::string, std::string> installed;  // with versions
    Strings offered;
};
using Steps = std::vector<api::PackageStep>;

// That of the distribution, or else the first one that is installed.
Result<api::PackageManager> find_manager(const Root& root);

// Without `ask_repositories` it needs no network, and tells only what is installed.
Result<Inventory> take_inventory(api::PackageManager manager, const Strings& names,
                                 bool ask_repositories);
Result<Steps> simulate(api::PackageManager manager, Operation operation, const Strings& names);
// Does what simulate() showed, and asks nothing.
Strings command_for(api::PackageManager manager, Operation operation, const Strings& names);

Inventory parse_apt_inventory(std::string_view dpkg_query, std::string_view policy);
Inventory parse_dnf_inventory(std::string_view list);
Inventory parse_zypper_inventory(std::string_view xml);
Steps parse_apt_steps(std::string_view text);
Steps parse_dnf_steps(std::string_view text);
Steps parse_zypper_steps(std::string_view xml);

}  // namespace rdmactl::packages
