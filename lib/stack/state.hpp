// Everything that planning needs to know about the host, as plain values.
#pragma once

#include "host/catalogue.hpp"
#include "host/nldev.hpp"
#include "host/processes.hpp"
#include "stack/steps.hpp"

namespace rdmactl::stack {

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
    Findings saved_unread;  // a warning, if that file is damaged
    std::vector<host::LoadedModule> modules;
    std::vector<Wanted> wanted;
    Strings extra;                                 // EXTRA_MODULES, with aliases resolved
    Strings ethernet_modules;                      // loaded ones that carry Ethernet
    std::vector<UnlistedDriver> unlisted_drivers;  // loaded ones; see observe_drivers()
    std::vector<host::Device> devices;
    Strings netdevs;
    Strings bounced_netdevs;     // that go down for a moment when their RDMA driver leaves or comes
    Strings running_units;       // of the responder and the helpers
    std::string refused_list;    // the content of host::refused_file
    int responder_port = 0;      // that the socket unit is set to
    std::string groups_drop_in;  // the content of responder_groups_file
    std::vector<gid_t> device_groups;  // that may open the devices, where others may not
    Strings nfs_rdma_ports;
    bool nfsd_running = false;
    sm::PendingChanges sm;

    // Only observe_users() fills these in, since it reads all of /proc.
    std::vector<host::Holder> holders;
    std::vector<host::KernelEndpoint> endpoints;
    Blockers kernel_users;
    Strings cm_directories;  // in configfs
    sm::StopImpact sms;
    std::vector<SavedManager> managers;  // of sms.ours
};

std::vector<SoftDevice> soft_devices(const std::vector<host::Device>& devices);

}  // namespace rdmactl::stack
