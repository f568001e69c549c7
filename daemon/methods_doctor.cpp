#include "daemon/methods.hpp"

namespace rdmactl::daemon {

Methods doctor_methods() {
    return {};
}

}  // namespace rdmactl::daemon
