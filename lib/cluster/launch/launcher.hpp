// One run of clush or srun. While it exists, the signals that would end us wait until it has ended
// in good order: an srun that is killed outright keeps its allocation.
#pragma once

#include <array>
#include <csignal>

#include "cluster/launch/protocol.hpp"

namespace rdmactl::cluster {

// How often srun is run before it counts as unable to start the agents.
inline constexpr int max_launches = 4;

// Blocks the signals that ask us to end, and gives them. One that comes then only fails each
// launcher.
sigset_t defer_interrupts(sigset_t* mask_before = nullptr);

class Launcher {
  public:
    Launcher();
    Launcher(const Launcher&) = delete;
    Launcher& operator=(const Launcher&) = delete;
    ~Launcher();

    // Starts `rdmactl COMMAND` on each of the hosts.
    Result<> start(const Targets& targets, const Strings& hosts, Duration timeout,
                   std::string_view command);
    // Queues the input, waits for something to happen, and gives the lines that have come.
    Result<Strings> exchange(std::string_view input, Deadline deadline);
    bool runs() const { return outputs_[0].fd || outputs_[1].fd; }
    // Whether exchange() has failed because a signal came. That signal then has no further effect.
    bool take_interrupt();

  private:
    static constexpr size_t max_line_size = size_t{64} << 10;

    struct Output {
        Fd fd;
        LineSplitter lines{max_line_size};
    };

    sigset_t mask_before_{};
    Fd signals_;
    std::optional<Child> child_;
    Fd in_;
    std::array<Output, 2> outputs_;  // standard output and error
    std::string unsent_;
};

}  // namespace rdmactl::cluster
