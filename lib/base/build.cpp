#include "base/build.hpp"

#include <unistd.h>

#include "base/files.hpp"

namespace rdmactl {

std::string_view version() {
    return RDMACTL_VERSION;
}

std::string helper_path(std::string_view name) {
    if (const auto self = Root{}.link("/proc/self/exe")) {
        auto beside = strf("{}/{}", parent_of(*self), name);
        if (access(beside.c_str(), X_OK) == 0) return beside;
    }
    return strf("{}/{}", RDMACTL_LIBEXECDIR, name);
}

}  // namespace rdmactl
