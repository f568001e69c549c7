// Child processes that never outlive their owner. No shell is involved.
#pragma once

#include <sys/types.h>

#include "base/account.hpp"

namespace rdmactl {

struct Launch {
    Strings argv;         // argv[0] is looked up in PATH unless it has a slash
    Strings environment;  // NAME=value, on top of ours
    // Become the child's descriptors 0 to 3; -1 leaves ours in place. All others are closed.
    int in = -1;
    int out = -1;
    int err = -1;
    int extra = -1;
    RunAs run_as;
    bool own_group = false;  // of processes, so that a signal can reach all that it starts
};

class Child {
  public:
    // A program that does not exist is Code::not_installed.
    static Result<Child> start(const Launch& launch);
    // Runs `work` in a copy of this process, which must have no other thread. The copy keeps only
    // standard input, `socket` under another number, and `err` or else our own standard error.
    static Result<Child> fork(int socket, const std::function<void(int socket)>& work,
                              int err = -1);

    Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, -1)) {}
    Child& operator=(Child&&) = delete;
    // Kills the child. One that is stuck in the kernel is left behind rather than waited for.
    ~Child();

    pid_t pid() const { return pid_; }
    // For an event loop, which then has to kill and reap the child itself.
    pid_t release() { return std::exchange(pid_, -1); }
    // The exit code, or 128 plus the signal.
    Result<int> wait(Deadline deadline);

  private:
    explicit Child(pid_t pid) : pid_(pid) {}
    pid_t pid_;
};

struct Captured {
    int status = 0;
    std::string out;
    std::string err;
};

inline constexpr size_t max_captured = size_t{64} << 20;

// Runs a program to its end with `input` on its standard input, and collects what it prints.
Result<Captured> capture(Launch launch, Deadline deadline, std::string_view input = {});

// The path of an executable in PATH or the system's sbin directories.
std::optional<std::string> find_program(std::string_view name);

// A connected pair of non-blocking Unix stream sockets.
Result<std::pair<Fd, Fd>> socket_pair();

// Points a descriptor at /dev/null.
void silence(int fd);

}  // namespace rdmactl
