#include "base/error.hpp"

#include <cstring>

namespace rdmactl {

Failure fail(Code code, std::string message, Remedy remedy) {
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
