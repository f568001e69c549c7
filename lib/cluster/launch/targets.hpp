// The hosts of a nodeset, and the command that starts an agent on them through clush or srun.
#pragma once

#include "base/child.hpp"
#include "finding/finding.hpp"

namespace rdmactl::cluster {

inline constexpr size_t max_hosts = 16384;

using HostId = int;  // an index into the expanded nodeset
using Progress = std::function<void(const std::string& line)>;

RDMACTL_ENUM(Via, clush, srun)

// Why a host took no part, or stopped taking part.
struct HostFailure {
    enum class Cause {
        unreachable,
        not_installed,
        agent_ended,
        other_version,
        not_in_slurm,
        silent_in_slurm,
        out_of_service
    };

    Cause cause = Cause::unreachable;
    std::string detail;  // the end of the message

    auto operator<=>(const HostFailure&) const = default;
    // The message lacks its subject, as in "is unreachable". The remedy names the nodeset.
    Finding finding(const std::string& nodeset) const;
};
using HostFailures = std::map<HostId, HostFailure>;

struct Targets {
    Via via = Via::clush;
    std::string nodeset;
    Strings names;
    Strings addresses;       // at which the hosts reach each other
    HostFailures ruled_out;  // the launcher knows that it cannot start there
};

template <class HostIds>
Strings names_of(const Strings& names, const HostIds& hosts) {
    Strings found;
    found.reserve(hosts.size());
    for (const HostId host : hosts) found.push_back(names[host]);
    return found;
}

// Inside a Slurm allocation both may be left out.
Result<Targets> find_targets(std::optional<Via> via, const std::optional<std::string>& nodeset,
                             size_t least_hosts = 2);

// All nodes that Slurm knows, as a nodeset.
Result<std::string> slurm_nodes();

// Runs one of the launchers' programs, and gives what it prints.
Result<std::string> query(const Launch& launch, Code on_refusal);

// Takes the addresses and states from sinfo's lines of "name|address|state|reason".
void apply_node_states(Targets& targets, std::string_view sinfo, bool in_allocation);

// Runs the shell script on each of the hosts, and labels each line that it prints.
Launch launch_command(const Targets& targets, const Strings& hosts, Duration timeout,
                      const std::string& script);

}  // namespace rdmactl::cluster
