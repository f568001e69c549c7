#include "probe/forked.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/child.hpp"

namespace rdmactl::probe {

void run_as_child(pid_t parent, int socket, const std::function<void(int)>& work) {
    constexpr int kept = 3;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || dup2(socket, kept) < 0) _exit(1);
    close_descriptors_from(kept + 1);
    // Whoever reads our parent's output waits until every copy of it is closed.
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0) dup2(nowhere, STDOUT_FILENO);
    try {
        work(kept);
    } catch (const std::exception&) {
        _exit(1);
    }
    _exit(0);
}

Result<Forked> Forked::start(const std::function<void(int)>& work) {
    auto ends = TRY(socket_pair());
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) return fail_errno("cannot fork");
    if (pid > 0) return Forked(pid, std::move(ends.first));
    run_as_child(parent, ends.second.get(), [&work](int socket) {
        // libibverbs prints warnings that the findings explain better.
        dup2(STDOUT_FILENO, STDERR_FILENO);
        work(socket);
    });
}

Forked::~Forked() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    wait_until(Deadline(20ms), [this] { return waitpid(pid_, nullptr, WNOHANG) != 0; }, 1ms);
}

}  // namespace rdmactl::probe
