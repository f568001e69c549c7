#include "cli/command.hpp"

namespace rdmactl::cli {

Commands mesh_commands() {
    return {};
}

}  // namespace rdmactl::cli
