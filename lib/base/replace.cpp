#include "base/replace.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <climits>
#include <random>

#include "base/deadline.hpp"
#include "base/handle.hpp"
#include "base/text.hpp"

namespace rdmactl {
namespace {

// Extended attributes hold ACLs and SELinux labels.
Result<> copy_metadata(int directory, const std::string& name, int to) {
    const Fd from(
        openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    struct stat status{};
    if (!from || fstat(from.get(), &status) < 0) return fail_errno("cannot open it");
    if (fchown(to, status.st_uid, status.st_gid) < 0) return fail_errno("cannot keep the owner");
    if (fchmod(to, status.st_mode & 07777) < 0) return fail_errno("cannot keep the mode");
    std::string names(XATTR_LIST_MAX, '\0');
    std::string value(XATTR_SIZE_MAX, '\0');
    names.resize(std::max<ssize_t>(flistxattr(from.get(), names.data(), names.size()), 0));
    for (const auto& attribute : split(names, std::string_view("\0", 1))) {
        const auto length = fgetxattr(from.get(), attribute.c_str(), value.data(), value.size());
        if (length >= 0 && fsetxattr(to, attribute.c_str(), value.data(), length, 0) < 0)
            return fail_errno(strf("cannot keep the attribute {}", attribute));
    }
    return {};
}

Result<> write_and_rename(int directory, const std::string& temporary, const std::string& name,
                          const Replacement& replacement) {
    struct stat old{};
    const bool exists = fstatat(directory, name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && !S_ISREG(old.st_mode)) return fail(Code::refused, "it is not a regular file");

    const Fd file(openat(directory, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         private_mode));
    if (!file) return fail_errno("cannot create a file beside it");
    TRY(write_all(file.get(), replacement.content, Deadline(10s)));
    if (exists && replacement.inherits)
        TRY(copy_metadata(directory, name, file.get()));
    else if (fchmod(file.get(), replacement.mode) < 0)
        return fail_errno("cannot set the mode");
    if (fsync(file.get()) < 0) return fail_errno("cannot flush");
    if (renameat(directory, temporary.c_str(), directory, name.c_str()) < 0)
        return fail_errno("cannot rename");
    // One may be allowed to write in a directory, and not to open it.
    if (const Fd entries(openat(directory, ".", O_RDONLY | O_CLOEXEC));
        entries && fsync(entries.get()) < 0)
        return fail_errno("cannot flush its directory");
    return {};
}

}  // namespace

std::string temporary_name(std::string_view name) {
    return strf(".{}.rdmactl-new", name.substr(0, NAME_MAX - 32));
}

Result<> replace_at(int directory, const std::string& name, const Replacement& replacement) {
    const auto temporary =
        temporary_name(name) +
        (replacement.has_other_writers ? strf("-{:x}", std::random_device()()) : "");
    unlinkat(directory, temporary.c_str(), 0);
    auto written = write_and_rename(directory, temporary, name, replacement);
    if (!written) unlinkat(directory, temporary.c_str(), 0);
    return written;
}

}  // namespace rdmactl
