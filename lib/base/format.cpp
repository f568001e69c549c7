#define FMT_HEADER_ONLY
#include "base/format.hpp"

namespace rdmactl {

std::string vstrf(fmt::string_view format, fmt::format_args args) {
    return fmt::vformat(format, args);
}

}  // namespace rdmactl
