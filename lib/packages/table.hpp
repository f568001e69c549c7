// The RDMA packages, under the name that each family of distributions gives them.
#pragma once

#include "api/packages.hpp"

namespace rdmactl::packages {

struct Entry {
    std::string_view group;
    api::PackageTier tier;
    // Empty where the family ships it inside another package.
    std::string_view debian;
    std::string_view redhat;
    std::string_view suse;
    std::string_view summary;
    std::string_view daemon;  // a process that must not lose its package
    bool shared = false;      // hosts use it without RDMA too, so only its own name removes it

    std::string name(api::PackageManager manager) const;
};

struct Choice {
    const Entry* entry;
    bool by_name;  // rather than through its group
};

// The entries that groups and names stand for, in the order of the table. A name may be that of
// any family. No words means every entry.
Result<std::vector<Choice>> choose(const Strings& words, api::PackageManager manager);

const Entry* find_entry(std::string_view name, api::PackageManager manager);
// Whether the package serves nothing but RDMA.
bool is_part_of_stack(std::string_view name, api::PackageManager manager);

}  // namespace rdmactl::packages
