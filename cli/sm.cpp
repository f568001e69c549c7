#include "cli/command.hpp"

namespace rdmactl::cli {

Commands sm_commands() {
    return {};
}

}  // namespace rdmactl::cli
