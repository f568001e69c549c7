// Snapshots, baselines, and what differs between hosts.
#pragma once

#include "api/doctor.hpp"
#include "api/stack.hpp"
#include "host/lldp.hpp"

namespace rdmactl::api {

// Values by the keys of health/traits.hpp and of rdma.conf. One that was not read is left out.
using Traits = std::map<std::string, std::string>;

struct PortProfile {
    int port = 0;
    std::string guid;
    std::string netdev;
    bool works = false;
    double rate_gbps = 0;
    Traits traits;
    Traits identity;                    // what no two hosts have in common
    std::vector<int> ipoib_partitions;  // in which it has a carrier and a static address
    host::LldpNeighbours neighbours;
    RDMACTL_FIELDS(PortProfile, port, guid, netdev, works, rate_gbps, traits, identity,
                   ipoib_partitions, neighbours)
};

struct AdapterProfile {
    std::string name;
    std::string slot;  // the PCI address, or a software device's driver and interface
    std::string guid;
    std::string model;
    Traits traits;
    std::vector<PortProfile> ports;
    RDMACTL_FIELDS(AdapterProfile, name, slot, guid, model, traits, ports)
};

// Those facts of a host that traffic, a restart and a reboot leave as they are.
struct Profile {
    std::string machine;  // its model and its GPUs
    bool virtualized = false;
    Traits traits;
    Traits identity;
    std::vector<AdapterProfile> adapters;
    bool acs_is_hidden = false;  // its reader lacked the privilege
    RDMACTL_FIELDS(Profile, machine, virtualized, traits, identity, adapters, acs_is_hidden)
};

struct Difference {
    std::string fact;
    std::optional<std::string> from;  // absent for an adapter or a port that is not there
    std::optional<std::string> to;
    RDMACTL_FIELDS(Difference, fact, from, to)
};
using Differences = std::vector<Difference>;

struct DiffReply {
    bool ok = true;
    Differences differences;
    Findings findings;      // what could not be compared
    bool redacted = false;  // so names, addresses and GUIDs were not compared
    RDMACTL_FIELDS(DiffReply, ok, redacted, differences, findings)
};

struct ProfileReply {
    Profile profile;
    Findings findings;  // what could not be read
    bool redacted = false;
    RDMACTL_FIELDS(ProfileReply, profile, findings, redacted)
};

struct Baseline {
    int format = 0;
    int64_t saved_at = 0;
    Profile profile;
    Strings private_settings;  // keys whose values came from a file that not everybody could read
    RDMACTL_FIELDS(Baseline, format, saved_at, profile, private_settings)
};

struct SaveBaselineRequest {
    bool dry_run = false;
    // From GetProfile in the caller's own process. It supplies the adapters' traits that the
    // daemon's sandbox hides, since reading ACS takes CAP_SYS_ADMIN.
    Profile callers_profile;
    RDMACTL_FIELDS(SaveBaselineRequest, dry_run, callers_profile)
};

struct BaselineReply {
    bool ok = true;
    bool changed = false;
    bool dry_run = false;
    std::optional<Baseline> baseline;
    Differences differences;  // from the baseline that there was, to this host
    Findings findings;
    RDMACTL_FIELDS(BaselineReply, ok, changed, dry_run, baseline, differences, findings)
};

struct SnapshotRequest {
    DoctorRequest checks;
    bool redact = false;
    double timeout = 25;
    RDMACTL_FIELDS(SnapshotRequest, checks, redact, timeout)
};

struct SnapshotReply {
    RawJson snapshot;
    RDMACTL_FIELDS(SnapshotReply, snapshot)
};

struct Outlier {
    std::string nodeset;
    std::string fact;
    std::optional<std::string> value;
    std::optional<std::string> usual;
    uint64_t hosts = 0;
    uint64_t usual_hosts = 0;
    std::optional<std::string> tied_nodeset;  // those that have `usual`, if they are no majority
    RDMACTL_FIELDS(Outlier, nodeset, fact, value, usual, hosts, usual_hosts, tied_nodeset)

    std::string text() const {
        return strf("{} is {}, and not {}", fact, value.value_or("absent"),
                    usual.value_or("absent"));
    }
};

struct HardwareGroup {
    std::string nodeset;
    uint64_t hosts = 0;
    std::string hardware;
    RDMACTL_FIELDS(HardwareGroup, nodeset, hosts, hardware)
};

struct CompareReply {
    bool ok = true;
    uint64_t hosts = 0;
    std::vector<HardwareGroup> groups;  // the largest first
    std::vector<Outlier> outliers;
    std::string silent_nodeset;  // the hosts that did not give all facts; the findings say why
    Findings findings;
    RDMACTL_FIELDS(CompareReply, ok, hosts, groups, outliers, silent_nodeset, findings)
};

inline constexpr Method<SnapshotRequest, SnapshotReply> take_snapshot{
    "TakeSnapshot", Access::root, 5s, "All that Status and Doctor would judge, as one document."};
inline constexpr Method<Empty, ProfileReply> get_profile{
    "GetProfile", Access::anyone, 20s, "The facts that traffic and a reboot leave as they are."};
inline constexpr Method<Empty, BaselineReply> get_baseline{
    "GetBaseline", Access::anyone, 20s, "The baseline, and how this host differs from it."};
inline constexpr Method<SaveBaselineRequest, BaselineReply> save_baseline{
    "SaveBaseline", Access::change, 30s, "Keeps this host's facts as the expected ones."};
inline constexpr Method<ChangeRequest, BaselineReply> forget_baseline{
    "ForgetBaseline", Access::change, 20s,
    "Removes what SaveBaseline kept, and forgets the ports that no longer work."};

}  // namespace rdmactl::api
