// Children and helper programs whose results are Varlink replies.
#pragma once

#include "base/forked.hpp"
#include "varlink/message.hpp"

namespace rdmactl::varlink {

using Isolated = ForkedWork;

// run_forked(), with each result as a reply for result_in().
inline Strings isolate(const std::vector<Isolated>& all) {
    Strings replies;
    for (const auto& result : run_forked(all)) replies.push_back(reply_message(result));
    return replies;
}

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
inline int print_reply(const Result<std::string>& parameters) {
    return write_all(STDOUT_FILENO, reply_message(parameters), Deadline(10s)) ? 0 : 1;
}

}  // namespace rdmactl::varlink
