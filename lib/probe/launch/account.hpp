// The account that stands in for the users of RDMA when root probes or checks this host.
#pragma once

#include "base/account.hpp"

namespace rdmactl::probe {

// A site may open the devices to one group only, by their mode or by an ACL, and its jobs work.
struct DeviceGrants {
    std::vector<gid_t> groups;   // that are let in where others are not; never root's
    std::string for_some_users;  // a path that no group may use, but a user other than root may
};

DeviceGrants read_device_grants(const Root& root);

// The system user rdmactl, as a member of the groups that the devices are open to.
Result<Account> stand_in_account();

}  // namespace rdmactl::probe
