#include "daemon/methods.hpp"

namespace rdmactl::daemon {

Methods probe_methods() {
    return {};
}

}  // namespace rdmactl::daemon
