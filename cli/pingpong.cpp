#include "cli/command.hpp"

namespace rdmactl::cli {

Commands pingpong_commands() {
    return {};
}

}  // namespace rdmactl::cli
