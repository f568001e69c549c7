#include "base/debug.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/deadline.hpp"
#include "base/text.hpp"

namespace rdmactl {
namespace {

constexpr const char* debug_variable = "RDMACTL_DEBUG";
std::string_view line_prefix;

void write_debug(std::string_view line) {
    (void)write_all(STDERR_FILENO, strf("{}{}\n", line_prefix, printable(line)), Deadline(1s));
}

}  // namespace

void start_debugging(std::string_view prefix) {
    line_prefix = prefix;
    setenv(debug_variable, "1", 1);
}

bool is_debugging() {
    const char* const value = getenv(debug_variable);
    return value != nullptr && std::string_view(value) == "1";
}

void relay_debug(std::string_view lines) {
    if (is_debugging())
        for (const auto line : lines_of(lines)) write_debug(line);
}

DebugTimer::~DebugTimer() {
    if (!is_debugging()) return;
    const std::chrono::duration<double, std::milli> took =
        std::chrono::steady_clock::now() - start_;
    write_debug(strf("{}[{}]: {}: {:.1f} ms{}{}", program_invocation_short_name, getpid(), what_,
                     took.count(), outcome_.empty() ? "" : ", ", outcome_));
}

}  // namespace rdmactl
