#include "daemon/methods.hpp"

namespace rdmactl::daemon {

Methods stack_methods() {
    return {};
}

}  // namespace rdmactl::daemon
