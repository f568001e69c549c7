// Everything that planning needs to know about the host, as plain values.
#pragma once

#include <map>

#include "api/stack.hpp"
#include "host/catalogue.hpp"
#include "host/devices.hpp"
#include "host/marker.hpp"
#include "host/modules.hpp"
#include "host/nldev.hpp"
#include "host/processes.hpp"
#include "sm/sm.hpp"
#include "stack/saved.hpp"

namespace rdmactl::stack {

inline constexpr const char* daemon_unit = "rdmactld.service";
inline constexpr const char* responder_socket = "rdmactl-responder.socket";
inline constexpr const char* responder_service = "rdmactl-responder.service";
inline constexpr const char* responder_groups_file =
    "/run/systemd/system/rdmactl-responder.service.d/groups.conf";

struct Wanted {
    host::WantedModule module;
    bool present = false;
    bool built_in = false;
    std::optional<Error> obstacle;
};

struct HostState {
    host::Marker marker;
    bool held = false;
    Saved saved;            // by an earlier stop, and not yet brought back
    Findings saved_unread;  // if its file is of no use
    std::vector<host::LoadedModule> modules;
    std::vector<Wanted> wanted;
    Strings extra;                                 // EXTRA_MODULES, with aliases resolved
    Strings carriers;                              // loaded modules that carry Ethernet
    std::vector<UnlistedDriver> unlisted_drivers;  // loaded ones; see observe_drivers()
    std::vector<host::Device> devices;
    Strings netdevs;
    Strings running_units;             // of the responder and the helpers
    std::string refused_list;          // the content of host::refused_file
    int responder_port = 0;            // that the socket unit is set to
    std::string groups_drop_in;        // the content of responder_groups_file
    std::vector<gid_t> device_groups;  // that may open the devices, where others may not
    Strings nfs_rdma_ports;
    bool nfsd_running = false;
    sm::PendingChanges sm;

    // Only observe_users() fills these in, since it reads all of /proc.
    std::vector<host::Holder> holders;
    std::vector<host::KernelEndpoint> endpoints;
    api::Blockers kernel_users;
    Strings cm_directories;  // in configfs
    sm::StopImpact sms;
    std::vector<SavedManager> managers;  // of sms.ours
};

std::vector<SoftDevice> soft_devices(const std::vector<host::Device>& devices);

}  // namespace rdmactl::stack
