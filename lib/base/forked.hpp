// Work in a child process, which may become another user, crash, or hang in the kernel beyond the
// reach of SIGKILL.
#pragma once

#include "base/child.hpp"

namespace rdmactl {

inline constexpr size_t max_children_at_once = 128;

struct ForkedWork {
    std::string name;  // for errors and the debug log
    Deadline deadline;
    std::function<Result<std::string>()> work;  // gives JSON
};

// Runs them side by side, and gives their results in order. One that misses its deadline fails
// with Code::timeout, or with Code::busy if it was still waiting for its turn.
std::vector<Result<std::string>> run_forked(const std::vector<ForkedWork>& all);

}  // namespace rdmactl
