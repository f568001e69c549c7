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
    // `failures` has the hosts that gave none.
    api::CompareReply compare(const Strings& names, HostFailures failures,
                              std::optional<HostId> like = {}) const;

  private:
    std::map<HostId, api::Profile> profiles_;
    std::map<HostId, Finding> unread_;  // the first thing that each host could not read
    HostFailures incompatible_;
};

Result<api::CompareReply> compare_hosts(const Targets& targets, std::optional<HostId> like,
                                        Duration timeout, const Progress& progress);

}  // namespace rdmactl::cluster
