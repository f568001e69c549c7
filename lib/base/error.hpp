// Errors: values that carry a code, a cause and a remedy.
#pragma once

#include <cerrno>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "base/codes.hpp"
#include "base/format.hpp"
#include "base/remedy.hpp"

namespace rdmactl {

struct Error {
    Code code = Code::unknown;
    std::string message;
    Remedy remedy;
    std::vector<std::string> details;  // evidence, a line each
    int number = 0;                    // errno, where a system call failed
    RDMACTL_FIELDS(Error, code, message, remedy, details)
};

template <class T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

Failure fail(Code code, std::string message, Remedy remedy = {});

// "what: reason", with the errno kept in Error::number.
Failure fail_errno(std::string_view what, int number = errno);

std::string errno_text(int number);

template <class T>
T unwrap(Result<T>&& result) {
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace rdmactl

// The value of a Result, or an early return of its error.
#define TRY(...)                                                           \
    __extension__({                                                        \
        auto tried_ = (__VA_ARGS__);                                       \
        if (!tried_) return ::rdmactl::Failure(std::move(tried_.error())); \
        ::rdmactl::unwrap(std::move(tried_));                              \
    })
