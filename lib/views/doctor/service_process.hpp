// Taking on the surroundings of a service's process. Each step changes the caller for good.
#pragma once

#include "views/doctor/privilege.hpp"

namespace rdmactl::doctor {

using Variables = std::map<std::string, std::string>;

// Some of the environment with which a process was started.
Variables variables_of(pid_t pid, bool (*is_wanted)(std::string_view name));

class ServiceProcess {
  public:
    // Everything in the result is of one process, even if its pid is used again meanwhile.
    static Result<ServiceProcess> open(pid_t pid);

    const Privilege& privilege() const { return privilege_; }
    const Variables& loader_variables() const { return loader_variables_; }
    // As under RootDirectory=, or in a container.
    bool has_own_root() const;

    Result<> join_cgroup_and_network() const;
    // From here on the service chooses every file, /proc and the modules of NSS among them.
    Result<> join_mounts() const;
    // Gives up for good each capability that the service lacks, and any gain from a set-user-ID
    // program.
    Result<> limit_privilege() const;

  private:
    Privilege privilege_;
    Variables loader_variables_;
    std::optional<std::string> cgroup_;  // its directory
    Fd network_;  // this and the next are closed where the namespace is ours too
    Fd mounts_;
    Fd root_;
};

}  // namespace rdmactl::doctor
