// What a subject's function knows about the call that it serves.
#pragma once

#include <sys/types.h>

#include "base/files.hpp"

namespace rdmactl {

// What the command line of a private daemon chose. No method takes these, so nobody can point the
// privileged daemon at a path or process of their choice.
struct Scope {
    std::string root;          // --root
    std::string config_file;   // config check FILE
    std::optional<pid_t> pid;  // --pid
};

struct Call {
    uid_t uid = 0;  // the caller's
    pid_t pid = 0;
    bool privileged = false;  // this is the system's daemon, and not a private one
    Scope scope;
    Root root;
    // The worker is killed shortly after this, so a wait that ends here can still explain itself.
    Deadline deadline{0ms};
    std::function<void(const std::string&)> progress = [](const std::string&) {};

    // The same call, with another deadline.
    Call by(Deadline other) const {
        auto call = *this;
        call.deadline = other;
        return call;
    }
};

}  // namespace rdmactl
