// Finds the hosts that differ from most.
#pragma once

#include "api/snapshot.hpp"
#include "cluster/mesh/targets.hpp"

namespace rdmactl::cluster {

// What each host runs, to print its profile in pieces that a launcher relays whole.
inline constexpr const char* compare_agent_command = "compare-agent";
std::string encode_profile(const api::ProfileReply& reply);

// The profiles of many hosts, from the lines of a launcher.
class HostProfiles {
  public:
    explicit HostProfiles(const mesh::Targets& targets);

    // Of those that have neither answered nor failed.
    Strings awaited() const;
    size_t awaited_count() const { return awaited_; }
    // Before the first line of each launch.
    void begin_launch();
    void take(const std::string& line);
    // srun gives up on all hosts when it cannot start on one.
    bool has_lost_a_host() const { return has_lost_a_host_; }
    void give_up(std::string_view why);

    api::CompareReply compare() const;

  private:
    struct Host {
        std::optional<api::Profile> profile;
        std::optional<Finding> failure;
        std::string pieces;
        std::string last_line;
    };
    void settle(Host& host, std::optional<Finding> failure);

    const mesh::Targets& targets_;
    mesh::LineSorter sorter_;
    std::vector<Host> hosts_;
    size_t awaited_;
    bool has_lost_a_host_ = false;
    std::string complaint_;  // the launcher's last
};

// A host has `timeout` from the last answer of any other.
Result<api::CompareReply> compare_hosts(const mesh::Targets& targets, Duration timeout,
                                        const std::function<void(const std::string&)>& progress);

struct NamedProfile {
    const std::string* host;
    const api::Profile* profile;
};
// Fills in the groups and the outliers.
void find_outliers(const std::vector<NamedProfile>& hosts, api::CompareReply& reply);

}  // namespace rdmactl::cluster
