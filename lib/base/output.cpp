#include "base/output.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "base/files.hpp"

namespace rdmactl {
namespace {

constexpr Duration reader_wait = 10s;  // for somebody to open a named pipe
constexpr Duration stream_limit = 60s;

bool is_same_file(const struct stat& one, const struct stat& other) {
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool refers_to(int fd, const struct stat& file) {
    struct stat status{};
    return fstat(fd, &status) == 0 && is_same_file(status, file);
}

// Opening /dev/stdout anew would lose its offset, and fails for a socket or another user's pipe.
Fd inherited_descriptor(const struct stat& file) {
    for (const auto& name : Root{}.list("/proc/self/fd"))
        if (const int fd = parse_int<int>(name).value_or(-1);
            refers_to(fd, file) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    return {};
}

// O_CREAT is what makes the kernel refuse a file that another user has planted in /tmp.
Result<Fd> open_like_the_shell(const std::string& name) {
    constexpr int flags = O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    Fd file;
    int number = 0;
    wait_until(Deadline(reader_wait), [&] {
        file.reset(::open(name.c_str(), flags, private_mode));
        number = errno;
        struct stat status{};
        return file || number != ENXIO || stat(name.c_str(), &status) < 0 ||
               !S_ISFIFO(status.st_mode);
    });
    if (file) return file;
    if (number == ENXIO) return fail(Code::timeout, "nothing reads from it");
    return fail_errno("cannot open it", number);
}

mode_t current_umask() {
    const mode_t mask = umask(0);
    umask(mask);
    return mask;
}

Result<> naming(const std::string& name, Result<> result) {
    if (!result) result.error().message = strf("cannot write {}: {}", name, result.error().message);
    return result;
}

}  // namespace

Result<Output> Output::open(const std::string& name) {
    if (name.empty()) return fail(Code::usage, "the name of the file is empty");
    Output output(name);
    if (name == "-")
        output.stream_.reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    else
        TRY(naming(name, output.find_target()));
    return output;
}

Result<std::optional<Output>> Output::open_if_given(const std::optional<std::string>& name) {
    if (!name) return std::nullopt;
    return TRY(open(*name));
}

Result<> Output::find_target() {
    struct stat status{};
    if (lstat(name_.c_str(), &status) < 0)
        return errno == ENOENT ? open_directory(name_) : fail_errno("cannot look it up");
    if (S_ISLNK(status.st_mode)) return follow_link();
    if (S_ISREG(status.st_mode)) {
        // A file that the shell could not write into is replaced by one of our own.
        may_inherit_ = open_like_the_shell(name_).has_value();
        return open_directory(name_);
    }
    stream_ = TRY(open_like_the_shell(name_));
    if (!refers_to(stream_.get(), status)) return fail(Code::refused, "it has just been replaced");
    return {};
}

Result<> Output::follow_link() {
    struct stat status{};
    const bool existed = stat(name_.c_str(), &status) == 0;
    if (!existed && errno == EACCES)
        return Failure(Error{Code::not_permitted, "the kernel refuses to follow that link",
                             "See who owns it, and give another name."});
    if (existed) stream_ = inherited_descriptor(status);
    if (stream_) return {};

    auto file = TRY(open_like_the_shell(name_));
    if (fstat(file.get(), &status) < 0) return fail_errno("cannot look it up");
    if (!S_ISREG(status.st_mode)) {
        stream_ = std::move(file);
        return {};
    }
    // realpath() ignores fs.protected_symlinks, so it must name the file that the kernel has
    // opened.
    const Owned<char, free> path(realpath(name_.c_str(), nullptr));
    if (!path) return fail_errno("cannot follow the link");
    TRY(open_directory(path.get()));
    if (struct stat entry{};
        fstatat(directory_.get(), entry_.c_str(), &entry, AT_SYMLINK_NOFOLLOW) < 0 ||
        !is_same_file(entry, status))
        return fail(Code::refused, "the link has just been changed");
    may_inherit_ = existed;
    if (!existed && status.st_size == 0) unlinkat(directory_.get(), entry_.c_str(), 0);
    return {};
}

Result<> Output::open_directory(const std::string& path) {
    const auto parent = parent_of(path);
    directory_.reset(::open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!directory_ || faccessat(directory_.get(), ".", W_OK, 0) < 0)
        return fail_errno(strf("the directory {}", parent));
    entry_ = base_name(path);
    return {};
}

Result<> Output::write(std::string_view content, mode_t mode) const {
    if (stream_) {
        // A reader that has gone is an error to report, and must not cost the rest of the result.
        const auto before = signal(SIGPIPE, SIG_IGN);
        auto written = write_all(stream_.get(), content, Deadline(stream_limit));
        signal(SIGPIPE, before);
        return naming(name_, std::move(written));
    }
    return naming(name_, replace_at(directory_.get(), entry_,
                                    {.content = content,
                                     .mode = mode & ~current_umask(),
                                     .inherits = may_inherit_ && mode != private_mode,
                                     .has_other_writers = true}));
}

bool Output::is_standard_output() const {
    struct stat status{};
    return stream_ && fstat(stream_.get(), &status) == 0 && refers_to(STDOUT_FILENO, status);
}

}  // namespace rdmactl
