#include "base/error.hpp"

#include <cstring>

namespace rdmactl {

Exit exit_for(Code code) {
    switch (code) {
    case Code::usage: return Exit::usage;
    case Code::not_permitted: return Exit::not_permitted;
    case Code::not_installed:
    case Code::module_missing: return Exit::not_installed;
    case Code::bad_config: return Exit::bad_config;
    default: return Exit::failed;
    }
}

Failure fail(Code code, std::string message, std::string remedy) {
    return Failure(Error{code, std::move(message), std::move(remedy)});
}

std::string errno_text(int number) {
    return std::strerror(number);
}

Failure fail_errno(std::string_view what, int number) {
    auto code = Code::system;
    if (number == ENOENT) code = Code::not_found;
    if (number == ETIMEDOUT) code = Code::timeout;
    return Failure(Error{code, strf("{}: {}", what, errno_text(number)), {}, {}, number});
}

}  // namespace rdmactl
