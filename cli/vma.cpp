#include "cli/command.hpp"

namespace rdmactl::cli {

Commands vma_commands() {
    return {};
}

}  // namespace rdmactl::cli
