#include "cli/command.hpp"

namespace rdmactl::cli {

Commands packages_commands() {
    return {};
}

}  // namespace rdmactl::cli
