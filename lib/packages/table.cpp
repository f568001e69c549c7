#include "packages/table.hpp"

#include <algorithm>

namespace rdmactl::packages {
namespace {

using enum api::PackageTier;

// clang-format off
constexpr Entry entries[] = {
    {"core", mandatory, "rdma-core", "rdma-core", "rdma-core", "udev rules and boot services"},
    {"core", mandatory, "libibverbs1", "libibverbs", "libibverbs1", "the verbs library"},
    {"core", mandatory, "ibverbs-providers", "", "libibverbs", "user-space drivers"},
    {"core", mandatory, "librdmacm1", "librdmacm", "librdmacm1", "the connection manager"},
    {"core", default_, "libibumad3", "libibumad", "libibumad3", "management datagrams"},
    {"core", optional, "ibacm", "ibacm", "ibacm", "a cache of path records", "ibacm"},
    {"core", optional, "", "iwpmd", "iwpmd", "the iWARP port mapper", "iwpmd"},
    {"tools", mandatory, "ibverbs-utils", "libibverbs-utils", "libibverbs-utils",
     "ibv_devinfo, ibv_rc_pingpong"},
    {"tools", default_, "rdmacm-utils", "librdmacm-utils", "librdmacm-utils", "rping, ucmatose"},
    {"tools", default_, "infiniband-diags", "infiniband-diags", "infiniband-diags",
     "ibstat, ibnetdiscover, sminfo"},
    {"tools", default_, "perftest", "perftest", "perftest", "ib_send_lat, ib_write_bw"},
    {"tools", optional, "qperf", "qperf", "qperf", "RDMA and IP benchmarks"},
    {"tools", optional, "mstflint", "mstflint", "mstflint", "firmware of NVIDIA adapters"},
    {"tools", optional, "ibutils", "ibutils", "ibutils", "ibdiagnet"},
    {"sm", mandatory, "opensm", "opensm", "opensm", "the subnet manager", "opensm"},
    {"storage", mandatory, "srptools", "srp_daemon", "srp_daemon", "finds SRP targets",
     "srp_daemon"},
    {"storage", default_, "nvme-cli", "nvme-cli", "nvme-cli", "NVMe over Fabrics", "", true},
    {"storage", optional, "open-iscsi", "iscsi-initiator-utils", "open-iscsi", "iSER", "iscsid",
     true},
    {"storage", optional, "nfs-common", "nfs-utils", "nfs-client", "NFS over RDMA", "", true},
    {"devel", mandatory, "libibverbs-dev", "rdma-core-devel", "rdma-core-devel", "verbs headers"},
    {"devel", default_, "librdmacm-dev", "", "", "connection manager headers"},
    {"devel", default_, "libibumad-dev", "", "", "management datagram headers"},
    {"devel", optional, "libibmad-dev", "", "", "management protocol headers"},
    {"devel", optional, "libibnetdisc-dev", "", "", "fabric discovery headers"},
    {"devel", optional, "libopensm-dev", "opensm-devel", "opensm-devel", "opensm headers"},
    {"vma", mandatory, "libvma", "libvma", "libvma", "accelerates socket programs"},
    {"vma", optional, "libvma-utils", "libvma-utils", "", "vma_stats"},
    {"vma", optional, "libxlio", "libxlio", "libxlio", "the successor of libvma"},
};
// clang-format on

// Libraries that come and go with the entries, under names that hold their versions.
constexpr std::string_view companions[] = {
    "libopensm", "libosm",  "opensm-", "libibmad",    "libibnetdisc",   "libibdm",
    "ibutils-",  "libmlx4", "libmlx5", "libefa",      "libmana",        "libhns",
    "libvma",    "libxlio", "ibsim",   "libumad2sim", "python3-pyverbs"};

// The same name can mean different things in different families, and this host's meaning wins.
const Entry* find_by_any_name(std::string_view name, api::PackageManager manager) {
    if (const auto* own = find_entry(name, manager)) return own;
    for (const auto& entry : entries)
        if (!name.empty() && (name == entry.redhat || name == entry.debian || name == entry.suse))
            return &entry;
    return nullptr;
}

Failure unknown_word(const std::string& word, api::PackageManager manager) {
    Strings known;
    for (const auto& entry : entries) {
        known.emplace_back(entry.group);
        if (auto name = entry.name(manager); !name.empty()) known.push_back(std::move(name));
    }
    return fail(Code::usage,
                strf("'{}' is neither a group nor an RDMA package; the nearest is '{}'", word,
                     nearest(word, known)),
                "rdmactl packages list");
}

}  // namespace

std::string Entry::name(api::PackageManager manager) const {
    if (manager == api::PackageManager::apt) return std::string(debian);
    return std::string(manager == api::PackageManager::zypper ? suse : redhat);
}

Result<std::vector<Choice>> choose(const Strings& words, api::PackageManager manager) {
    std::vector<const Entry*> named;
    for (const auto& word : words) {
        if (std::ranges::count(entries, word, &Entry::group) > 0) continue;
        const auto* entry = find_by_any_name(word, manager);
        if (entry == nullptr) return unknown_word(word, manager);
        if (entry->name(manager).empty())
            return fail(Code::not_installed,
                        strf("this distribution has no separate package for {}", word),
                        strf("rdmactl packages list {}", entry->group));
        named.push_back(entry);
    }
    std::vector<Choice> choices;
    for (const auto& entry : entries) {
        const bool by_name = contains(named, &entry);
        if (!entry.name(manager).empty() &&
            (words.empty() || by_name || contains(words, entry.group)))
            choices.push_back({&entry, by_name});
    }
    return choices;
}

const Entry* find_entry(std::string_view name, api::PackageManager manager) {
    for (const auto& entry : entries)
        if (!name.empty() && entry.name(manager) == name) return &entry;
    return nullptr;
}

bool is_part_of_stack(std::string_view name, api::PackageManager manager) {
    if (const auto* entry = find_entry(name, manager)) return !entry->shared;
    return std::ranges::any_of(
        companions, [name](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace rdmactl::packages
