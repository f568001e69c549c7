// When the recorder was watching. The record has those spans, but is told of the present one only
// now and then, so the recorder also leaves a sign of life in memory.
#pragma once

#include "api/history.hpp"
#include "base/files.hpp"
#include "health/moment.hpp"

namespace rdmactl::monitor {

// A recorder that has given no sign of life for this long was not watching.
inline constexpr double max_silence_s = 12;

struct SignOfLife {
    int64_t span_began = 0;
    health::Moment last;
    RDMACTL_FIELDS(SignOfLife, span_began, last)
};

std::optional<SignOfLife> read_sign_of_life(const Root& root);

// It keeps the file open, since it writes every second.
class LifeSigns {
  public:
    explicit LifeSigns(const Root& root);
    // With nothing, it takes the sign away.
    void give(const std::optional<SignOfLife>& sign) const;

  private:
    Fd file_;
};

using Span = std::pair<int64_t, int64_t>;

// The parts of `asked` that none of the spans covers.
std::vector<api::Gap> gaps_in(Span asked, std::vector<Span> spans);

}  // namespace rdmactl::monitor
