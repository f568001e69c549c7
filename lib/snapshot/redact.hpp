// Makes a snapshot fit to publish, and leaves its verdict as it is.
#pragma once

#include "snapshot/snapshot.hpp"

namespace rdmactl::snapshot {

// The site's own users and groups, whom a quoted line of limits.conf may name.
Strings local_names(const Root& root);

// Replaces host names, users, addresses and GUIDs, each by the same stand-in wherever it occurs.
// Addresses keep their first byte, and those that shared a subnet still do.
void redact(Snapshot& snapshot, const Strings& more_users);

}  // namespace rdmactl::snapshot
