#include "cli/command.hpp"

namespace rdmactl::cli {

Commands metrics_commands() {
    return {};
}

}  // namespace rdmactl::cli
