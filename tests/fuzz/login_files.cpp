// The same bytes as a PAM stack, as sshd_config, as a unit and as systemd's own settings. Each file
// may include itself.

#include <cstdlib>

#include "fuzzed_tree.hpp"
#include "memlock/pam.hpp"
#include "memlock/units.hpp"

using namespace rdmactl;
using namespace rdmactl::memlock;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    static const FuzzedTree files{"/etc/pam.d/sshd", "/etc/ssh/sshd_config",
                                  "/etc/systemd/system.conf", "/etc/systemd/system/a.service"};
    const Tree tree{files.with(text)};

    if (!read_stack(tree.root, "sshd").calls.empty() && !mentions(text, "pam_limits")) std::abort();
    sshd_uses_pam(tree.root);
    const auto manager = read_manager(tree, Limit::of(new_default, new_default, {"the kernel"}));
    if (const auto [soft, hard] = read_unit(tree, "a.service", manager.limit).limit;
        soft.bytes > hard.bytes)
        std::abort();
    return 0;
}
