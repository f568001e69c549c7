// Whether a command is about this host or about an image.
#pragma once

#include "cli/options.hpp"

namespace rdmactl::cli {

using RootOption = std::optional<std::string>;

inline Option root_option(RootOption& target) {
    return option("--root", "DIR", target, "Use the image that is mounted here, and not this host");
}

inline Option dry_run_option(bool& target) {
    return flag("--dry-run", target, "Show what would change, and change nothing");
}

// A chroot may have the host's /run mounted, and so reach the host's daemon.
bool is_in_chroot();

// The directory of the image, or nothing for this host. Inside a chroot, that is the root directory
// itself, and so it is with `--root /` where nothing is booted.
Result<std::optional<std::string>> find_image(const RootOption& root);

}  // namespace rdmactl::cli
