#pragma once

#include "cli/command.hpp"

namespace rdmactl::cli {

// What --help prints. `path` is the words that lead to the command, as in "rdmactl sm start".
std::string help_text(const Command& command, const std::string& path);

}  // namespace rdmactl::cli
