#include "cli/command.hpp"

namespace rdmactl::cli {

Commands doctor_commands() {
    return {};
}

}  // namespace rdmactl::cli
