#include "cli/command.hpp"

namespace rdmactl::cli {

Commands status_commands() {
    return {};
}

}  // namespace rdmactl::cli
