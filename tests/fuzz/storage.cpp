// The same bytes as fstab, as the table of mounts, as nfs.conf and as nvme-cli's discovery.conf.

#include "host/storage.hpp"

#include <cstdlib>

#include "fuzzed_tree.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const FuzzedTree files{"/etc/fstab", "/proc/self/mountinfo", "/etc/nfs.conf",
                                  "/etc/nvme/discovery.conf", "/proc/fs/nfsd/portlist"};
    const auto root = files.with({reinterpret_cast<const char*>(data), size});
    for (const auto& use : host::read_storage_uses(root))
        if (use.host.empty() || use.port < 1 || use.port > UINT16_MAX) std::abort();
    if (host::configured_nfs_rdma_port(root) == 0) std::abort();
    host::read_nfs_listeners(root);
    return 0;
}
