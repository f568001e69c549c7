// Makes a snapshot fit to publish, and leaves its verdict as it is.
#pragma once

#include "views/snapshot/snapshot.hpp"

namespace rdmactl::snapshot {

// The site's own users and groups, whom a quoted line of limits.conf may name.
Strings local_names(const Root& root);

// Keeps what is known to be harmless: numbers, rdmactl's own words, versions, and the names of
// devices and interfaces. Everything else gets a stand-in.
void redact(Snapshot& snapshot, const Strings& more_users);

// Takes out of a redacted snapshot's profile what means nothing outside that snapshot.
void drop_stand_ins(api::Profile& profile);

}  // namespace rdmactl::snapshot
