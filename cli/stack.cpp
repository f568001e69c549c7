#include "cli/command.hpp"

namespace rdmactl::cli {

Commands stack_commands() {
    return {};
}

}  // namespace rdmactl::cli
