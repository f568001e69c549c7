// One run of clush or srun, as lines in and lines out.
#pragma once

#include <array>
#include <csignal>

#include "base/child.hpp"
#include "mesh/agent.hpp"

namespace rdmactl::mesh {

// While one exists, the signals that would end us wait until it has ended the engine in good
// order: an srun that is killed outright keeps its allocation.
class Relay {
  public:
    Relay();
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;
    ~Relay();

    Result<> start(Launch launch);
    bool running() const { return streams_[0].fd || streams_[1].fd; }
    void broadcast(const std::string& line) { unsent_ += line + '\n'; }
    // Waits for something to happen, and returns the lines that came. Fails on a signal.
    Result<Strings> exchange(Deadline deadline);

  private:
    static constexpr size_t max_line_size = size_t{64} << 10;

    struct Stream {
        Fd fd;
        Lines lines{max_line_size};
    };

    sigset_t mask_before_{};
    Fd signals_;
    std::optional<Child> child_;
    Fd in_;
    std::array<Stream, 2> streams_;  // standard output and error
    std::string unsent_;
};

}  // namespace rdmactl::mesh
