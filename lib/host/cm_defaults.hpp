// rdma_cm's defaults for RoCE connections. They are in configfs, which `root` must have writable,
// and unloading rdma_cm or the adapter's driver resets them.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::host {

// A device's files exist only while it has a directory here, and each directory pins rdma_cm.
inline constexpr const char* cm_configfs = "/sys/kernel/config/rdma_cm";

struct CmDefaults {
    std::string device;
    bool has_directory = false;
    // Those that are not the kernel's own, by their path in the directory.
    std::map<std::string, std::string> values;
    RDMACTL_FIELDS(CmDefaults, device, has_directory, values)
};

// A value stays in force without its directory, and can be read only by making that for a moment.
enum class CmDirectories { existing, make_missing };

// Of each device that has a directory or a value.
std::vector<CmDefaults> read_cm_defaults(const Root& root, const std::vector<Device>& devices,
                                         CmDirectories directories);
// It leaves alone a value that somebody has set meanwhile.
Result<> write_cm_defaults(const Root& root, const CmDefaults& defaults);
// The default traffic class of one port. Absent if it cannot be read.
std::optional<int> read_cm_class(const Root& root, const Port& port, CmDirectories directories);
Result<> write_cm_class(const Root& root, const Port& port, int traffic_class);
// Removes the directories that any of these had made for a moment when their process was killed.
void remove_temporary_cm_directories(const Root& root);

}  // namespace rdmactl::host
