// What is particular to the two launchers, clush and srun: how they expand a nodeset, how they
// start the agent on each host, and how they complain.
#pragma once

#include "base/child.hpp"
#include "cluster/mesh/results.hpp"

namespace rdmactl::mesh {

RDMACTL_ENUM(Via, clush, srun)

// The shell around the agent prints these, so they come even from a host without rdmactl.
inline constexpr std::string_view node_prefix = "rdmactl-mesh-node ";
inline constexpr std::string_view exit_prefix = "rdmactl-mesh-exit ";

struct Targets {
    Via via = Via::clush;
    std::string nodeset;
    Strings names;
    Strings addresses;                    // what the peers probe
    std::map<HostId, Finding> ruled_out;  // the launcher knows that it cannot start there
};

// Inside a Slurm allocation both may be left out.
Result<Targets> find_targets(std::optional<Via> via, const std::optional<std::string>& nodeset);

// Takes the addresses and states from sinfo's lines of "name|address|state|reason".
void apply_node_states(Targets& targets, std::string_view sinfo, bool in_allocation);

// Runs `rdmactl COMMAND` on each of the hosts.
Launch launch_command(const Targets& targets, const Strings& hosts, Duration timeout,
                      std::string_view command);

// A line in which the launcher itself says that it has given up on a host.
struct LostHost {
    std::string host;
    std::string reason;
};
std::optional<LostHost> parse_lost_host(std::string_view line);

// Finds out which host a line of the launcher's output comes from.
class LineSorter {
  public:
    struct Line {
        std::optional<HostId> host;  // absent for what the launcher says itself
        std::string text;
    };

    explicit LineSorter(const Targets& targets);
    std::optional<HostId> find(const std::string& name) const;
    Line sort(const std::string& line);

  private:
    Via via_;
    std::map<std::string, HostId> hosts_;
    std::map<std::string, HostId> tasks_;  // srun labels lines with the task's number
};

// What to say of a host that gave no answer.
Finding unreachable(const std::string& host, std::string_view why);
Finding agent_ended(const std::string& host, int status, const std::string& last_line);

}  // namespace rdmactl::mesh
