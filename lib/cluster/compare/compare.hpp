// Finds the hosts that differ from most, or from one that is known to be good.
#pragma once

#include "api/snapshot.hpp"
#include "cluster/launch/ask.hpp"

namespace rdmactl::cluster {

inline constexpr const char* compare_agent_command = "compare-agent";
// What that command prints.
std::string encode_profile(const api::ProfileReply& reply);

class HostProfiles {
  public:
    // Takes the answer of one host.
    void add(HostId host, const std::string& json);
    // Takes those of all the targets, and gives the hosts that gave none.
    Result<HostFailures> ask(const Targets& targets, Duration timeout, const Progress& progress);
    const std::map<HostId, api::Profile>& profiles() const { return profiles_; }
    // `failures` has the hosts that gave no answer.
    api::CompareReply compare(const Strings& names, HostFailures failures,
                              std::optional<HostId> like = {}) const;

  private:
    std::map<HostId, api::Profile> profiles_;
    std::map<HostId, Finding> unread_;  // the first thing that each host could not read
    HostFailures incompatible_;
};

Result<api::CompareReply> compare_hosts(const Targets& targets, std::optional<HostId> like,
                                        Duration timeout, const Progress& progress);

// "alike", or "2 differences".
std::string comparison_state(const api::CompareReply& reply);

}  // namespace rdmactl::cluster
