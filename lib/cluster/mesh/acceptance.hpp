// The checks that an acceptance needs besides the burn-in: `doctor`, `compare` and the cables.
#pragma once

#include "api/mesh.hpp"
#include "cluster/launch/targets.hpp"

namespace rdmactl::mesh {

// It prints the reply of ScanFabric, or else its error, with encode_scan().
inline constexpr const char* scan_agent_command = "scan-agent";
std::string encode_scan(const Result<api::FabricReply>& scan);

// Has one of the hosts scan its InfiniBand fabric. A later scan counts errors from this one.
Result<api::FabricReply> scan_from(const cluster::Targets& targets, cluster::HostId host,
                                   const cluster::Progress& progress);

struct FinalChecks {
    Result<api::HostsDoctorReply> doctor;
    Result<api::CompareReply> compare;
    std::optional<Result<api::FabricReply>> fabric;  // if any rail is InfiniBand
};

FinalChecks run_final_checks(const cluster::Targets& targets, const api::Acceptance& burn_in,
                             Duration host_timeout, const cluster::Progress& progress);

// Adds them to the reply's record. Each one that did not pass becomes an error of the reply.
void add_final_checks(api::MeshReply& reply, FinalChecks checks);

}  // namespace rdmactl::mesh
