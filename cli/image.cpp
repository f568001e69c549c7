#include "cli/image.hpp"

#include <sys/stat.h>

#include "base/files.hpp"
#include "varlink/message.hpp"

namespace rdmactl::cli {
namespace {

bool is_same_directory(const char* one, const char* other) {
    struct stat first{};
    struct stat second{};
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

}  // namespace

bool is_in_chroot() {
    // Only root may look there, and only root could change the host.
    if (struct stat init{}; stat("/proc/1/root", &init) < 0) return !Root{}.exists("/proc/self");
    return !is_same_directory("/proc/1/root", "/");
}

Result<std::optional<std::string>> find_image(const RootOption& root) {
    if (root && !is_same_directory(root->c_str(), "/")) {
        if (struct stat status{}; root->empty() || stat((*root + "/.").c_str(), &status) < 0)
            return fail(Code::usage, strf("--root: '{}' is not a directory", *root));
        return root;
    }
    const bool is_booted =
        Root{}.exists("/run/systemd/system") || Root{}.exists(varlink::socket_path);
    return is_in_chroot() || (root && !is_booted) ? std::optional<std::string>("/.") : std::nullopt;
}

}  // namespace rdmactl::cli
