// Writes one setting of a rail, through the kernel's own interface for it.
#pragma once

#include "health/setup/differences.hpp"

namespace rdmactl::stack {

// After a failure the setting has the value that it had.
Result<> write_setting(const Root& root, const health::SettingChange& change);

}  // namespace rdmactl::stack
