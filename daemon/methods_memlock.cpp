#include "daemon/methods.hpp"

namespace rdmactl::daemon {

Methods memlock_methods() {
    return {};
}

}  // namespace rdmactl::daemon
