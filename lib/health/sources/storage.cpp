// What the host's storage needs of RDMA. Only a probe can knock at its servers.

#include "health/sources.hpp"
#include "host/modules.hpp"

namespace rdmactl::health {
namespace {

// A file that is denied or damaged may hide storage that needs RDMA.
std::vector<Unread> unread_storage_files(const Root& root) {
    std::vector<Unread> unread;
    for (const char* const path : {"/etc/fstab", "/etc/nfs.conf", "/etc/nvme/discovery.conf"})
        if (const auto text = root.read_text(path); !text && text.error().code != Code::not_found)
            unread.push_back(
                {strf("the storage in {}", path), Check::storage, false, text.error()});
    return unread;
}

Facts read_storage(const Facts& known, const Call& call) {
    using config::Key;
    StorageFacts storage{.uses = host::read_storage_uses(call.root),
                         .nfs_port = host::configured_nfs_rdma_port(call.root),
                         .nfs_listeners = host::read_nfs_listeners(call.root)};
    if (!storage.nfs_port && known.settings().is_yes(Key::svcrdma_load))
        storage.nfs_port = known.settings().number(Key::nfsordma_port);
    Strings modules;
    for (const auto& use : storage.uses) add_new(modules, use.module());
    if (storage.nfs_port) add_new(modules, "rpcrdma");
    auto unread = unread_storage_files(call.root);
    if (modules.empty()) return {.storage = std::move(storage), .unread = std::move(unread)};

    const host::Kmod kmod(call.root);
    for (const auto& module : modules)
        if (auto obstacle = kmod.obstacle(module); obstacle && !kmod.is_present(module))
            storage.obstacles[module] = std::move(*obstacle);
    return {.storage = std::move(storage), .unread = std::move(unread)};
}

}  // namespace

Source storage_source() {
    return {"the storage", Check::storage, read_storage};
}

}  // namespace rdmactl::health
