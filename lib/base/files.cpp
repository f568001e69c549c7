#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/text_file.hpp"

namespace rdmactl {
namespace {

constexpr std::string_view null_device = "/dev/null";
// A name below /dev/null fails every system call, as a loop of links should.
constexpr const char* link_loop = "/dev/null/too-many-links";

std::optional<std::string> read_link(const std::string& path) {
    std::array<char, PATH_MAX> target;
    const auto length = readlink(path.c_str(), target.data(), target.size());
    if (length < 0) return std::nullopt;
    return std::string(target.data(), length);
}

// Whoever may write in a directory can put a link there, and have root write where it leads.
bool is_trusted_link(const std::string& path) {
    const auto is_ours = [](const struct stat& status) {
        return status.st_uid == 0 || status.st_uid == geteuid();
    };
    struct stat link{};
    struct stat directory{};
    if (lstat(path.c_str(), &link) < 0 || lstat(parent_of(path).c_str(), &directory) < 0)
        return false;
    return (S_ISLNK(link.st_mode) && is_ours(link)) ||
           (S_ISDIR(directory.st_mode) && is_ours(directory) &&
            (directory.st_mode & (S_IWGRP | S_IWOTH)) == 0);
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

Result<std::string> read_all(int fd, size_t most, Deadline deadline) {
    std::string content;
    std::array<char, 16384> chunk;
    while (content.size() <= most) {
        const auto count = ::read(fd, chunk.data(), chunk.size());
        if (count == 0) return content;
        if (count > 0)
            content.append(chunk.data(), count);
        else if (errno == EAGAIN && !deadline.passed())
            deadline.pause(10ms);
        else if (errno != EINTR)
            return fail_errno("cannot read");
    }
    return fail(Code::too_large,
                strf("it is larger than {}", format_size(static_cast<int64_t>(most))));
}

Root::Root(std::string_view directory) : prefix_(directory) {
    while (prefix_.ends_with('/')) prefix_.pop_back();
}

std::string Root::path(std::string_view inside) const {
    if (is_live()) return std::string(inside);
    // An image has no devices of its own.
    const auto resolved = canonical(inside);
    return resolved == null_device ? resolved : prefix_ + resolved;
}

std::string Root::canonical(std::string_view inside) const {
    return resolve(inside, Links::any).value_or(link_loop);
}

Result<std::string> Root::resolve(std::string_view inside, Links links) const {
    constexpr int max_links = 40;  // the kernel's own bound
    std::string resolved;
    auto pending = split(inside, "/");
    std::ranges::reverse(pending);
    for (int followed = 0; !pending.empty();) {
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
        if (++followed > max_links) return fail_errno(strf("cannot follow {}", inside), ELOOP);
        if (const auto link = resolved + "/" + part;
            links == Links::trusted && is_live() && !is_trusted_link(link))
            return fail(
                Code::refused,
                strf("{} is a link that another user may have made, so it is not followed", link),
                strf("If it is as it should be, run `chown -h root {}`.", shell_quote(link)));
        if (target->starts_with('/')) resolved.clear();
        const auto parts = split(*target, "/");
        pending.insert(pending.end(), parts.rbegin(), parts.rend());
    }
    return resolved.empty() ? "/" : resolved;
}

// It follows no link, so nobody can turn the path elsewhere after it has been resolved.
Result<Fd> Root::descend(const std::string& resolved, Missing missing) const {
    constexpr int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    Fd directory(open((prefix_ + "/.").c_str(), O_PATH | flags));
    if (!directory) return fail_errno(strf("cannot open {}/", prefix_));
    std::string reached;
    for (const auto& part : split(resolved, "/")) {
        reached += "/" + part;
        Fd next(openat(directory.get(), part.c_str(), O_PATH | flags));
        if (!next && errno == ENOENT && missing == Missing::create) {
            if (mkdirat(directory.get(), part.c_str(), 0755) < 0 && errno != EEXIST)
                return fail_errno(strf("cannot create {}", reached));
            next.reset(openat(directory.get(), part.c_str(), O_RDONLY | flags));
            if (next) fchmod(next.get(), 0755);  // whatever the umask
        }
        if (!next) return fail_errno(strf("cannot open {}", reached));
        directory = std::move(next);
    }
    return directory;
}

Result<Fd> Root::open_directory(std::string_view path) const {
    return descend(TRY(resolve(path, Links::trusted)), Missing::fail);
}

Result<Fd> Root::open_to_read(std::string_view path) const {
    constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    const auto resolved = is_live() ? std::string(path) : TRY(resolve(path, Links::any));
    // An image may belong to another user, who could swap a directory for a link meanwhile.
    const bool is_confined = !is_live() && resolved != null_device;
    const auto directory = is_confined ? TRY(descend(parent_of(resolved), Missing::fail)) : Fd{};
    Fd file(is_confined
                ? openat(directory.get(), ("./" + base_name(resolved)).c_str(), flags | O_NOFOLLOW)
                : open(resolved.c_str(), flags));
    if (!file) return fail_errno("cannot open it");
    return file;
}

Result<> Root::require_unmasked(std::string_view path) const {
    if (canonical(path) != null_device) return {};
    return fail(Code::refused, strf("{} is masked by a link to /dev/null", path),
                strf("If that is no longer meant, remove the link {}{}.", prefix_, path));
}

bool Root::exists(std::string_view path) const {
    return access(this->path(path).c_str(), F_OK) == 0;
}

std::optional<std::string> Root::link(std::string_view path) const {
    return read_link(this->path(parent_of(path)) + "/" + base_name(path));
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
    return !is_public(path);
}

bool Root::is_public(std::string_view path) const {
    mode_t needed = S_IROTH;
    for (auto part = canonical(path); part.size() > 1; part = parent_of(part), needed = S_IXOTH)
        if (struct stat status{};
            stat(this->path(part).c_str(), &status) == 0 && (status.st_mode & needed) == 0)
            return false;
    return true;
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
    std::ranges::sort(names);
    return names;
}

Result<std::string> Root::read(std::string_view path, size_t most) const {
    const auto failed = [path](int number) {
        return fail_errno(strf("cannot read {}", path), number);
    };
    if (withholds(path)) return failed(EACCES);
    const auto file = open_to_read(path);
    if (!file) return failed(file.error().number);
    // The deadline is for a pipe whose writer is slow.
    auto content = read_all(file->get(), most, Deadline(5s));
    if (content) return content;
    if (content.error().code != Code::too_large) return failed(content.error().number);
    return fail(Code::too_large,
                strf("{} is larger than {}", path, format_size(static_cast<int64_t>(most))));
}

Result<std::string> Root::read_text(std::string_view path, size_t most) const {
    auto text = TRY(read(path, most));
    if (const auto checked = check_is_text(text, this->path(path)); !checked)
        return fail(checked.error().code, strf("{} {}", path, checked.error().message),
                    checked.error().remedy);
    return text;
}

Fd Root::open_attribute(std::string_view path) const {
    auto file = open_to_read(path);
    return file ? std::move(*file) : Fd{};
}

std::string read_again(const Fd& attribute) {
    std::array<char, 64> text{};
    const auto size = pread(attribute.get(), text.data(), text.size(), 0);
    return size > 0 ? std::string(trim({text.data(), static_cast<size_t>(size)})) : "";
}

std::string Root::attribute(std::string_view path) const {
    // One read, because the kernel hands over an attribute whole and some answer only EAGAIN.
    const auto file = open_to_read(path);
    std::array<char, 4096> value;
    const auto count = file ? ::read(file->get(), value.data(), value.size()) : 0;
    return count > 0 ? std::string(trim({value.data(), static_cast<size_t>(count)})) : "";
}

Result<> Root::set_attribute(std::string_view path, std::string_view value) const {
    const Fd file(open(this->path(path).c_str(), O_WRONLY | O_CLOEXEC));
    if (file && write(file.get(), value.data(), value.size()) >= 0) return {};
    const int number = errno;
    return fail_errno(strf("cannot write {}", path), number);
}

Result<> Root::replace(std::string_view path, std::string_view content, mode_t mode) const {
    TRY(require_unmasked(path));
    const auto resolved = TRY(resolve(path, Links::trusted));
    const auto directory = TRY(descend(parent_of(resolved), Missing::create));
    auto written = replace_at(directory.get(), base_name(resolved),
                              {.content = content, .mode = mode, .inherits = mode != private_mode});
    if (!written)
        written.error().message = strf("{} is unchanged: {}", path, written.error().message);
    return written;
}

Result<> Root::make_directories(std::string_view path) const {
    TRY(descend(TRY(resolve(path, Links::trusted)), Missing::create));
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
    const auto directory = TRY(open_directory(parent_of(path)));
    if (symlinkat(target.c_str(), directory.get(), base_name(path).c_str()) == 0) return {};
    return fail_errno(strf("cannot make {}", path));
}

Result<> Root::remove(std::string_view path) const {
    const auto directory = open_directory(parent_of(path));
    if (!directory)
        return directory.error().number == ENOENT ? Result<>{} : Failure(directory.error());
    const auto name = base_name(path);
    if (unlinkat(directory->get(), name.c_str(), 0) == 0 ||
        (errno == EISDIR && unlinkat(directory->get(), name.c_str(), AT_REMOVEDIR) == 0) ||
        errno == ENOENT)
        return {};
    return fail_errno(strf("cannot remove {}", path));
}

}  // namespace rdmactl
