#include "daemon/methods.hpp"

namespace rdmactl::daemon {

Methods fleet_methods() {
    return {};
}

}  // namespace rdmactl::daemon
