// The same bytes as a PAM stack, as sshd_config, as a unit and as systemd's own settings. Each file
// may include itself.

#include <cstdlib>
#include <filesystem>

#include "memlock/pam.hpp"
#include "memlock/units.hpp"

using namespace rdmactl;
using namespace rdmactl::memlock;

namespace {

struct FuzzedTree {
    FuzzedTree() {
        if (mkdtemp(directory.data()) == nullptr) std::abort();
        for (const auto* path : {"/etc/pam.d/sshd", "/etc/ssh/sshd_config",
                                 "/etc/systemd/system.conf", "/etc/systemd/system/a.service"})
            if (!Root(directory).make_link(path, "/input")) std::abort();
    }
    FuzzedTree(const FuzzedTree&) = delete;
    FuzzedTree& operator=(const FuzzedTree&) = delete;
    ~FuzzedTree() {
        std::error_code ignored;
        std::filesystem::remove_all(directory, ignored);
    }

    std::string directory = "/dev/shm/rdmactl-fuzz-XXXXXX";
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    static const FuzzedTree files;
    const Tree tree{Root(files.directory)};
    if (!tree.root.replace("/input", text)) std::abort();

    if (!read_stack(tree.root, "sshd").calls.empty() && !mentions(text, "pam_limits")) std::abort();
    sshd_uses_pam(tree.root);
    const auto manager = read_manager(tree, Limit::of(new_default, new_default, {"the kernel"}));
    if (const auto [soft, hard] = read_unit(tree, "a.service", manager.limit).limit;
        soft.bytes > hard.bytes)
        std::abort();
    return 0;
}
