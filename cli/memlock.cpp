#include "cli/command.hpp"

namespace rdmactl::cli {

Commands memlock_commands() {
    return {};
}

}  // namespace rdmactl::cli
