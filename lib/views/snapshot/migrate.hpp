// Snapshots of earlier formats.
#pragma once

#include "views/snapshot/snapshot.hpp"

namespace rdmactl::snapshot {

// `snapshot` is what today's types have read from the text. This adds what they have passed over.
Result<> migrate_from_format_1(std::string_view text, Snapshot& snapshot);

}  // namespace rdmactl::snapshot
