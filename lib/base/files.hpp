// File access through a root directory: the running host, a mounted image or a test's tree.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/deadline.hpp"
#include "base/handle.hpp"
#include "base/text.hpp"

namespace rdmactl {

inline constexpr size_t max_file_size = size_t{4} << 20;

std::string base_name(std::string_view path);
std::string parent_of(std::string_view path);
// The name, in the same directory, under which a file's next content is written.
std::string temporary_name(std::string_view path);

// Paths are absolute as seen from inside the root, and symbolic links never lead out of it.
class Root {
  public:
    Root() = default;
    explicit Root(std::string_view directory);

    bool is_live() const { return prefix_.empty(); }
    // The same, but it reads a file only if anyone could. With it, root can answer another user
    // and quote nothing that they may not see. The kernel's files and our own state are exempt.
    Root for_anyone() const;
    Root with_full_access() const { return Root(prefix_); }
    // The path to hand to a system call.
    std::string path(std::string_view inside) const;
    // The path inside the root with every link followed. It need not exist.
    std::string canonical(std::string_view inside) const;

    bool exists(std::string_view path) const;
    std::optional<std::string> link(std::string_view path) const;
    // Entry names in byte order, without "." and "..".
    Result<Strings> entries(std::string_view directory) const;
    // The same, but empty if the directory cannot be read.
    Strings list(std::string_view directory) const {
        return entries(directory).value_or(Strings{});
    }
    // Never blocks on a FIFO. A missing file is Code::not_found, a longer one Code::too_large.
    Result<std::string> read(std::string_view path, size_t most = max_file_size) const;
    // A sysfs or procfs value without surrounding space; empty if it cannot be read.
    std::string attribute(std::string_view path) const;

    // Writes to an existing sysfs or procfs file.
    Result<> set_attribute(std::string_view path, std::string_view value) const;
    // Creates or replaces a file so that a crash or a full disk leaves the old one whole. Keeps
    // its owner, mode, extended attributes and any link to it; `mode` is for a new file.
    Result<> replace(std::string_view path, std::string_view content, mode_t mode = 0644) const;
    Result<> make_directories(std::string_view path) const;
    Result<> make_link(std::string_view path, const std::string& target) const;
    // Removing what is already gone succeeds.
    Result<> remove(std::string_view path) const;

    // Holds an exclusive lock until the descriptor is closed. Code::busy at the deadline.
    Result<Fd> lock(std::string_view path, Deadline deadline) const;

  private:
    std::string unfollowed(std::string_view inside) const;
    bool withholds(std::string_view path) const;

    std::string prefix_;
    bool public_only_ = false;
};

}  // namespace rdmactl
