#include "base/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/debug.hpp"
#include "base/files.hpp"

namespace rdmactl {
namespace {

constexpr int report_fd = 4;
// The headers of RHEL 8 lack these system calls. Their numbers are the same on every processor.
constexpr long pidfd_open_call = 434;
constexpr long close_range_call = 436;

Result<std::pair<Fd, Fd>> make_pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) < 0) return fail_errno("cannot make a pipe");
    return std::pair{Fd(ends[0]), Fd(ends[1])};
}

void close_descriptors_from(int first) {
    if (syscall(close_range_call, first, ~0U, 0) == 0) return;
    for (const auto& name : Root{}.list("/proc/self/fd"))
        if (const auto fd = parse_int<int>(name); fd && *fd >= first) close(*fd);
}

void unblock_signals() {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
}

// A change of user clears this, so it must come afterwards.
void die_with(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent && getppid() != 0) _exit(127);
}

// Returns only on failure. `report` is moved out of the way, and closes on exec.
Result<> enter(const Launch& launch, const std::string& program, pid_t parent, int& report) {
    unblock_signals();
    signal(SIGPIPE, SIG_DFL);
    if (launch.own_group) setpgid(0, 0);
    TRY(become(launch.run_as));
    die_with(parent);

    // In two rounds, so that no source is overwritten before it has been copied.
    std::array sources{launch.in, launch.out, launch.err, launch.extra, report};
    for (int& source : sources)
        if (source >= 0) source = fcntl(source, F_DUPFD_CLOEXEC, report_fd + 1);
    if (launch.extra < 0) close(3);
    for (int target = 0; target <= report_fd; ++target)
        if (sources[target] >= 0)
            dup3(sources[target], target, target == report_fd ? O_CLOEXEC : 0);
    report = report_fd;
    close_descriptors_from(report_fd + 1);

    for (const auto& entry : launch.environment) putenv(const_cast<char*>(entry.c_str()));
    std::vector<char*> argv;
    argv.reserve(launch.argv.size() + 1);
    for (const auto& word : launch.argv) argv.push_back(const_cast<char*>(word.c_str()));
    argv.push_back(nullptr);
    execv(program.c_str(), argv.data());
    return fail_errno(strf("cannot run {}", program));
}

}  // namespace

Result<Child> Child::start(const Launch& launch) {
    const auto program = find_program(launch.argv.at(0));
    if (!program) return fail(Code::not_installed, strf("{} is not installed", launch.argv[0]));
    auto report = TRY(make_pipe());
    const pid_t parent = getpid();
    const pid_t pid = ::fork();
    if (pid < 0) return fail_errno("cannot fork");
    if (pid == 0) {
        int fd = report.second.get();
        const auto why = enter(launch, *program, parent, fd).error().message;
        _exit(write(fd, why.data(), why.size()) < 0 ? 126 : 127);
    }
    Child child(pid);
    report.second.reset();
    std::string why;
    TRY(read_some(report.first.get(), why, 4096, Deadline(30s)));
    if (!why.empty()) return fail(Code::system, why);
    return child;
}

Result<Child> Child::fork(int socket, const std::function<void(int)>& work, int err) {
    constexpr int kept = 3;
    const pid_t parent = getpid();
    const pid_t pid = ::fork();
    if (pid < 0) return fail_errno("cannot fork");
    if (pid > 0) return Child(pid);
    unblock_signals();
    die_with(parent);
    if (err >= 0) dup2(err, STDERR_FILENO);
    if (socket != kept) dup3(socket, kept, O_CLOEXEC);
    close_descriptors_from(kept + 1);
    // Whoever reads the parent's output waits until every copy of it is closed.
    silence(STDOUT_FILENO);
    // An exception must not unwind into the copy of the caller.
    [&work]() noexcept { work(kept); }();
    // Not _exit(): libraries give back what they hold on the fabric in their destructors.
    std::exit(0);
}

Child::~Child() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    (void)wait(Deadline(20ms));
}

Result<int> Child::wait(Deadline deadline) {
    // Kernels before 5.3 have no pidfd, and are polled instead.
    const Fd exited(static_cast<int>(syscall(pidfd_open_call, pid_, 0)));
    if (exited) (void)wait_for_fd(exited.get(), POLLIN, deadline);
    int status = 0;
    pid_t reaped = 0;
    const auto reap = [&] {
        reaped = waitpid(pid_, &status, WNOHANG);
        return reaped != 0;
    };
    if (!wait_until(deadline, reap, 5ms))
        return fail(Code::timeout, strf("process {} did not end in time", pid_));
    pid_ = -1;
    if (reaped < 0) return fail_errno("waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Result<Captured> capture(Launch launch, Deadline deadline, std::string_view input) {
    DebugTimer timer(strf("child {}", join(launch.argv, " ")));
    // A memory file cannot fill up while the child is not reading.
    const Fd in(memfd_create("input", MFD_CLOEXEC));
    if (!in) return fail_errno("memfd_create");
    TRY(write_all(in.get(), input, deadline));
    lseek(in.get(), 0, SEEK_SET);
    auto out = TRY(make_pipe());
    auto err = TRY(make_pipe());
    launch.in = in.get();
    launch.out = out.second.get();
    launch.err = err.second.get();
    auto child = TRY(Child::start(launch));
    out.second.reset();
    err.second.reset();

    Captured captured;
    std::array<pollfd, 2> streams{{{out.first.get(), POLLIN}, {err.first.get(), POLLIN}}};
    // Only standard output is read to its end: a stuck grandchild may keep standard error open.
    while (streams[0].fd >= 0) {
        if (deadline.passed())
            return fail(Code::timeout, strf("{} did not finish in time", launch.argv[0]));
        if (poll(streams.data(), streams.size(), deadline.poll_timeout()) <= 0) continue;
        for (auto& stream : streams) {
            auto& text = &stream == streams.data() ? captured.out : captured.err;
            if (stream.revents == 0) continue;
            if (TRY(read_some(stream.fd, text, max_captured, deadline)) == 0) stream.fd = -1;
            if (text.size() > max_captured)
                return fail(Code::too_large, strf("{} printed too much", launch.argv[0]));
        }
    }
    captured.status = TRY(child.wait(deadline));
    while (captured.err.size() < max_captured &&
           read_some(err.first.get(), captured.err, max_captured, Deadline(0ms)).value_or(0) > 0) {
    }
    relay_debug(captured.err);
    timer.set_outcome(strf("status {}", captured.status));
    return captured;
}

std::optional<std::string> find_program(std::string_view name) {
    const char* const path = getenv("PATH");
    const auto directories = strf("{}:/usr/bin:/bin:/usr/sbin:/sbin", path != nullptr ? path : "");
    for (const auto& directory : mentions(name, "/") ? Strings{""} : split(directories, ":")) {
        auto candidate = directory.empty() ? std::string(name) : strf("{}/{}", directory, name);
        if (access(candidate.c_str(), X_OK) == 0) return candidate;
    }
    return std::nullopt;
}

Result<std::pair<Fd, Fd>> socket_pair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) < 0)
        return fail_errno("cannot make a socket pair");
    return std::pair{Fd(ends[0]), Fd(ends[1])};
}

void silence(int fd) {
    const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    dup2(nowhere.get(), fd);
}

}  // namespace rdmactl
