// Work in a child process, which may become another user, crash, or hang in the kernel beyond the
// reach of SIGKILL. Every child gives its result as one Varlink reply.
#pragma once

#include "base/child.hpp"
#include "varlink/message.hpp"

namespace rdmactl::varlink {

inline constexpr size_t max_children_at_once = 128;

struct Isolated {
    std::string name;  // for errors and the debug log
    Deadline deadline;
    std::function<Result<std::string>()> work;  // gives JSON; see encode()
};

// Runs them side by side, and gives their replies in order. One that misses its deadline fails
// with Code::timeout, or with Code::busy if it was still waiting for its turn.
Strings isolate(const std::vector<Isolated>& all);

template <class T>
Result<T> isolate(std::string name, Deadline deadline, const std::function<Result<T>()>& work) {
    return result_in<T>(
        isolate({{std::move(name), deadline, [&work] { return encode(work()); }}})[0]);
}

// Runs one of our own programs, which ends with print_reply().
template <class T>
Result<T> run_helper(const Launch& launch, Deadline deadline, std::string_view input = {}) {
    const auto ran = TRY(capture(launch, deadline, input));
    if (ran.out.ends_with('\0')) return result_in<T>(ran.out);
    return fail(Code::system,
                strf("{} ended with status {}: {}", launch.argv[0], ran.status, trim(ran.err)));
}

// Returns the program's exit status.
int print_reply(const Result<std::string>& parameters);

}  // namespace rdmactl::varlink
