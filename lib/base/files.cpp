#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <climits>

namespace rdmactl {
namespace {

constexpr Duration write_limit = 10s;
// A name below /dev/null fails every system call, as a loop of links should.
constexpr const char* link_loop = "/dev/null/too-many-links";

std::optional<std::string> read_link(const std::string& path) {
    std::array<char, PATH_MAX> target;
    const auto length = readlink(path.c_str(), target.data(), target.size());
    if (length < 0) return std::nullopt;
    return std::string(target.data(), length);
}

// Extended attributes hold ACLs and SELinux labels.
Result<> copy_metadata(const std::string& from, const struct stat& status, int to) {
    if (fchown(to, status.st_uid, status.st_gid) < 0) return fail_errno("cannot keep the owner");
    if (fchmod(to, status.st_mode & 07777) < 0) return fail_errno("cannot keep the mode");
    std::string names(XATTR_LIST_MAX, '\0');
    std::string value(XATTR_SIZE_MAX, '\0');
    names.resize(std::max<ssize_t>(listxattr(from.c_str(), names.data(), names.size()), 0));
    for (const auto& name : split(names, std::string_view("\0", 1))) {
        const auto length = getxattr(from.c_str(), name.c_str(), value.data(), value.size());
        if (length >= 0 && fsetxattr(to, name.c_str(), value.data(), length, 0) < 0)
            return fail_errno(strf("cannot keep the attribute {}", name));
    }
    return {};
}

Result<> write_and_rename(int directory, const std::string& temporary, const std::string& target,
                          std::string_view content, mode_t mode) {
    const Fd file(
        openat(directory, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return fail_errno("cannot create a file beside it");
    TRY(write_all(file.get(), content, Deadline(write_limit)));
    struct stat old{};
    if (stat(target.c_str(), &old) == 0) {
        // Administrators mask a file by linking it to /dev/null, which must not be replaced.
        if (!S_ISREG(old.st_mode)) return fail(Code::refused, "it is not a regular file");
        TRY(copy_metadata(target, old, file.get()));
    } else if (fchmod(file.get(), mode) < 0) {
        return fail_errno("cannot set the mode");
    }
    if (fsync(file.get()) < 0) return fail_errno("cannot flush");
    if (renameat(directory, temporary.c_str(), directory, base_name(target).c_str()) < 0)
        return fail_errno("cannot rename");
    if (fsync(directory) < 0) return fail_errno("cannot flush its directory");
    return {};
}

}  // namespace

std::string base_name(std::string_view path) {
    return std::string(path.substr(path.rfind('/') + 1));
}

std::string parent_of(std::string_view path) {
    const auto slash = path.rfind('/');
    if (slash == std::string_view::npos) return ".";
    return slash == 0 ? "/" : std::string(path.substr(0, slash));
}

// Readers of drop-in directories skip hidden names. The name is fixed so that what a killed writer
// left goes with the next write; changes run one at a time.
std::string temporary_name(std::string_view path) {
    return strf(".{}.rdmactl-new", base_name(path));
}

Root::Root(std::string_view directory) : prefix_(directory) {
    while (prefix_.ends_with('/')) prefix_.pop_back();
}

std::string Root::path(std::string_view inside) const {
    return is_live() ? std::string(inside) : prefix_ + canonical(inside);
}

std::string Root::unfollowed(std::string_view inside) const {
    return path(parent_of(inside)) + "/" + base_name(inside);
}

std::string Root::canonical(std::string_view inside) const {
    constexpr int max_links = 40;  // the kernel's own bound
    std::string resolved;
    auto pending = split(inside, "/");
    std::reverse(pending.begin(), pending.end());
    for (int links = 0; !pending.empty();) {
        const auto part = std::move(pending.back());
        pending.pop_back();
        if (part == ".") continue;
        if (part == "..") {
            if (!resolved.empty()) resolved.erase(resolved.rfind('/'));
            continue;
        }
        const auto target = read_link(prefix_ + resolved + "/" + part);
        if (!target) {
            resolved += "/" + part;
            continue;
        }
        if (++links > max_links) return link_loop;
        if (target->starts_with('/')) resolved.clear();
        const auto parts = split(*target, "/");
        pending.insert(pending.end(), parts.rbegin(), parts.rend());
    }
    return resolved.empty() ? "/" : resolved;
}

bool Root::exists(std::string_view path) const {
    return access(this->path(path).c_str(), F_OK) == 0;
}

std::optional<std::string> Root::link(std::string_view path) const {
    return read_link(unfollowed(path));
}

Root Root::for_anyone() const {
    auto root = *this;
    root.public_only_ = true;
    return root;
}

bool Root::withholds(std::string_view path) const {
    if (!public_only_) return false;
    for (const auto* const exempt : {"/proc/", "/sys/", "/run/rdmactl/", "/var/lib/rdmactl/"})
        if (path.starts_with(exempt)) return false;
    mode_t needed = S_IROTH;
    for (auto part = canonical(path); part.size() > 1; part = parent_of(part), needed = S_IXOTH)
        if (struct stat status{};
            stat(this->path(part).c_str(), &status) == 0 && (status.st_mode & needed) == 0)
            return true;
    return false;
}

Result<Strings> Root::entries(std::string_view directory) const {
    if (withholds(directory)) return fail_errno(strf("cannot read {}", directory), EACCES);
    Strings names;
    const Owned<DIR, closedir> stream(opendir(path(directory).c_str()));
    if (const int number = errno; !stream)
        return fail_errno(strf("cannot read {}", directory), number);
    while (const dirent* entry = readdir(stream.get())) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    std::sort(names.begin(), names.end());
    return names;
}

Result<std::string> Root::read(std::string_view path, size_t most) const {
    const auto failed = [path](int number) {
        return fail_errno(strf("cannot read {}", path), number);
    };
    if (withholds(path)) return failed(EACCES);
    const Fd file(open(this->path(path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!file) return failed(errno);
    std::string content;
    std::array<char, 16384> chunk;
    const Deadline deadline(5s);  // for a pipe whose writer is slow
    while (content.size() <= most) {
        const auto count = ::read(file.get(), chunk.data(), chunk.size());
        if (count == 0) return content;
        if (count > 0)
            content.append(chunk.data(), count);
        else if (errno == EAGAIN && !deadline.passed())
            deadline.pause(10ms);
        else if (errno != EINTR)
            return failed(errno);
    }
    return fail(Code::too_large,
                strf("{} is larger than {}", path, format_size(static_cast<int64_t>(most))));
}

std::string Root::attribute(std::string_view path) const {
    // One read, because the kernel hands over an attribute whole and some answer only EAGAIN.
    const Fd file(open(this->path(path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    std::array<char, 4096> value;
    const auto count = file ? ::read(file.get(), value.data(), value.size()) : 0;
    return count > 0 ? std::string(trim({value.data(), static_cast<size_t>(count)})) : "";
}

Result<> Root::set_attribute(std::string_view path, std::string_view value) const {
    const Fd file(open(this->path(path).c_str(), O_WRONLY | O_CLOEXEC));
    if (file && write(file.get(), value.data(), value.size()) >= 0) return {};
    const int number = errno;
    return fail_errno(strf("cannot write {}", path), number);
}

Result<> Root::replace(std::string_view path, std::string_view content, mode_t mode) const {
    const auto inside = canonical(path);
    if (inside == link_loop) return fail_errno(strf("cannot write {}", path), ELOOP);
    TRY(make_directories(parent_of(inside)));
    const auto target = prefix_ + inside;
    const Fd directory(open(parent_of(target).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory) return fail_errno(strf("cannot open {}", parent_of(inside)));

    const auto temporary = temporary_name(target);
    unlinkat(directory.get(), temporary.c_str(), 0);
    auto written = write_and_rename(directory.get(), temporary, target, content, mode);
    if (!written) {
        unlinkat(directory.get(), temporary.c_str(), 0);
        written.error().message = strf("{} is unchanged: {}", path, written.error().message);
    }
    return written;
}

Result<> Root::make_directories(std::string_view path) const {
    std::string inside;
    for (const auto& part : split(path, "/")) {
        inside += "/" + part;
        if (exists(inside)) continue;
        const auto real = this->path(inside);
        if (mkdir(real.c_str(), 0755) == 0)
            chmod(real.c_str(), 0755);  // whatever the umask
        else if (errno != EEXIST)
            return fail_errno(strf("cannot create {}", inside));
    }
    return {};
}

Result<Fd> Root::lock(std::string_view path, Deadline deadline) const {
    Fd file(open(this->path(path).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file) return fail_errno(strf("cannot open {}", path));
    if (wait_until(deadline, [&file] { return flock(file.get(), LOCK_EX | LOCK_NB) == 0; }))
        return file;
    return fail(Code::busy, strf("another process holds {}", path));
}

Result<> Root::make_link(std::string_view path, const std::string& target) const {
    TRY(make_directories(parent_of(path)));
    if (symlink(target.c_str(), unfollowed(path).c_str()) == 0) return {};
    return fail_errno(strf("cannot make {}", path));
}

Result<> Root::remove(std::string_view path) const {
    if (::remove(unfollowed(path).c_str()) == 0 || errno == ENOENT) return {};
    return fail_errno(strf("cannot remove {}", path));
}

}  // namespace rdmactl
