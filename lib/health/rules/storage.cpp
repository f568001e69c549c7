// Whether storage that is set up for RDMA has its transport and its listener.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using api::KnockOutcome;
using host::StorageKind;

Finding without_transport(const std::string& user, const Error& obstacle) {
    return error_finding(Code::storage_transport,
                         strf("{} needs RDMA, but {}", user, obstacle.message), obstacle.remedy);
}

Finding without_listener(const host::StorageUse& use, const api::Knock& knock) {
    constexpr const char* remedies[] = {
        "Set rdma=y under [nfsd] in that server's nfs.conf, or run `rdmactl doctor` there.",
        "Check the port of that NVMe target, or run `rdmactl doctor` there.",
        "Check that an RDMA port has that address, and link the subsystem to the port again."};
    const bool is_refused = knock.outcome == KnockOutcome::refused;
    return {Code::storage_transport, Severity::error,
            use.kind == StorageKind::nvme_target ? Where::local : Where::path,
            strf("{} is set up for RDMA, but {}", use.title, knock.reason),
            is_refused || use.kind == StorageKind::nvme_target
                ? row_of(remedies, use.kind)
                : "Name the server by its address on the fabric, and check the path with `rdmactl "
                  "doctor SERVER`."};
}

std::optional<Finding> fault_of_use(const StorageFacts& storage, const host::StorageUse& use) {
    if (const auto obstacle = storage.obstacles.find(use.module());
        obstacle != storage.obstacles.end())
        return without_transport(use.title, obstacle->second);
    for (const auto& knock : storage.knocks) {
        if (use.is_connected || knock.host != use.host || knock.port != use.port) continue;
        if (knock.outcome == KnockOutcome::untried)
            return warning_finding(Code::unknown, strf("could not check the server of {}: {}",
                                                       use.title, knock.reason));
        if (knock.outcome != KnockOutcome::listens) return without_listener(use, knock);
    }
    if (use.mounted_over.empty()) return std::nullopt;
    return error_finding(
        Code::storage_transport,
        strf("{} is set up for RDMA, but is mounted over {}", use.title, use.mounted_over),
        "Unmount all that comes from that server, and mount it again.");
}

Findings faulty_uses(const Facts& facts) {
    Findings findings;
    for (const auto& use : facts.storage->uses)
        if (auto fault = fault_of_use(*facts.storage, use)) {
            if (use.is_on_demand) fault->severity = Severity::warning;
            add_new(findings, *fault);
        }
    return findings;
}

Findings deaf_nfs_server(const Facts& facts) {
    const auto& storage = *facts.storage;
    if (!storage.nfs_port || storage.nfs_listeners.empty()) return {};
    if (const auto ports = storage.nfs_listeners.find("rdma");
        ports != storage.nfs_listeners.end() &&
        contains(ports->second, std::to_string(*storage.nfs_port)))
        return {};
    if (const auto obstacle = storage.obstacles.find("rpcrdma");
        obstacle != storage.obstacles.end())
        return {without_transport("the NFS server", obstacle->second)};
    return {error_finding(
        Code::storage_transport,
        strf("the NFS server is set up for RDMA on port {}, but does not listen there",
             *storage.nfs_port),
        fix_until_reboot(
            strf("modprobe rpcrdma && echo rdma {} >/proc/fs/nfsd/portlist", *storage.nfs_port)))};
}

}  // namespace

Rules storage_rules() {
    return {
        {has<&Facts::storage>, deaf_nfs_server},
        {has<&Facts::storage>, faulty_uses, Check::storage},
    };
}

}  // namespace rdmactl::health
