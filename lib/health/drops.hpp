// The link drops of the last day. Unlike the rest of a Recording, they outlast a stop of
// the stack and a reboot, which is what people try first when a link flaps.
#pragma once

#include "base/files.hpp"

namespace rdmactl::health {

using DropCounts = std::map<std::string, uint64_t>;  // by DEVICE/N

inline constexpr const char* drops_file = "/var/lib/rdmactl/link-drops.json";

DropCounts drops_in_a_day(const Root& root);
Result<> record_drops(const Root& root, const DropCounts& drops);

}  // namespace rdmactl::health
