#include "cli/command.hpp"

namespace rdmactl::cli {

Commands probe_commands() {
    return {};
}

}  // namespace rdmactl::cli
