#include "daemon/methods.hpp"

namespace rdmactl::daemon {

Methods sm_methods() {
    return {};
}

}  // namespace rdmactl::daemon
