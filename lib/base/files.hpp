// File access through a root directory: the running host, a mounted image or a test's tree.
#pragma once

#include <sys/types.h>

#include "base/deadline.hpp"
#include "base/handle.hpp"
#include "base/replace.hpp"
#include "base/text.hpp"

namespace rdmactl {

inline constexpr size_t max_file_size = size_t{4} << 20;

std::string base_name(std::string_view path);
std::string parent_of(std::string_view path);
// To its end. The descriptor must not block. Code::too_large if there is more than `most`.
Result<std::string> read_all(int fd, size_t most, Deadline deadline);

// The present value of a short attribute of sysfs. Empty if it cannot be read.
std::string read_again(const Fd& attribute);

// Paths are absolute as seen from inside the root, and symbolic links never lead out of it. On the
// running host, nothing is written through a link that another user may have planted.
class Root {
  public:
    Root() = default;
    explicit Root(std::string_view directory);

    bool is_live() const { return prefix_.empty(); }
    // The same, but it reads a file only if anyone could. With it, root can answer another user
    // and quote nothing that they may not see. The kernel's files and our own state are exempt, so
    // whatever loads private state must ask is_for_anyone(), and leave out what is private.
    Root for_anyone() const;
    bool is_for_anyone() const { return public_only_; }
    // Whether every user may read it, or could if it existed.
    bool is_public(std::string_view path) const;
    Root with_full_access() const { return Root(prefix_); }
    // The path to hand to a system call.
    std::string path(std::string_view inside) const;
    // The path inside the root with every link followed. It need not exist.
    std::string canonical(std::string_view inside) const;

    bool exists(std::string_view path) const;
    // Administrators mask a file by linking it to /dev/null. It then reads as empty, and replacing
    // it fails as this does.
    Result<> require_unmasked(std::string_view path) const;
    std::optional<std::string> link(std::string_view path) const;
    // Entry names in byte order, without "." and "..".
    Result<Strings> entries(std::string_view directory) const;
    // The same, but empty if the directory cannot be read.
    Strings list(std::string_view directory) const {
        return entries(directory).value_or(Strings{});
    }
    // Never blocks on a FIFO. A missing file is Code::not_found, a longer one Code::too_large.
    Result<std::string> read(std::string_view path, size_t most = max_file_size) const;
    // The same for a file that people edit: one that is not text is Code::bad_config.
    Result<std::string> read_text(std::string_view path, size_t most = max_file_size) const;
    // A sysfs or procfs value without surrounding space; empty if it cannot be read.
    std::string attribute(std::string_view path) const;

    // For read_again(). It does not keep the file's device from leaving.
    Fd open_attribute(std::string_view path) const;

    // Writes to an existing sysfs or procfs file.
    Result<> set_attribute(std::string_view path, std::string_view value) const;
    // Creates or replaces a file in one step, and keeps any link to it. With public_mode, a file
    // that is there also keeps its owner, mode and extended attributes.
    Result<> replace(std::string_view path, std::string_view content,
                     mode_t mode = public_mode) const;
    // For the *at() system calls. It stays the same directory, whatever becomes of the path.
    Result<Fd> open_directory(std::string_view path) const;
    Result<> make_directories(std::string_view path) const;
    Result<> make_link(std::string_view path, const std::string& target) const;
    // Removing what is already gone succeeds.
    Result<> remove(std::string_view path) const;

    // Holds an exclusive lock until the descriptor is closed. Code::busy at the deadline.
    Result<Fd> lock(std::string_view path, Deadline deadline) const;

  private:
    enum class Links { any, trusted };
    enum class Missing { fail, create };

    Result<std::string> resolve(std::string_view inside, Links links) const;
    Result<Fd> descend(const std::string& resolved, Missing missing) const;
    Result<Fd> open_to_read(std::string_view path) const;
    bool withholds(std::string_view path) const;

    std::string prefix_;
    bool public_only_ = false;
};

}  // namespace rdmactl
