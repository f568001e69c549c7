#include "host/functions.hpp"

#include <linux/devlink.h>

#include "host/firmware.hpp"
#include "host/netlink.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::host {
namespace {

struct DevlinkState {
    bool has_fatal_error = false;
    bool rdma_is_off = false;
    RDMACTL_FIELDS(DevlinkState, has_fatal_error, rdma_is_off)
};

// A driver that lacks the reporter or the parameter refuses, which leaves the default.
DevlinkState ask_devlink(const std::string& address) {
    const auto get = [&address](int command, int key, const char* name, const auto& take) {
        const auto fill = [&](nlmsghdr* request) {
            mnl_attr_put_strz(request, DEVLINK_ATTR_BUS_NAME, "pci");
            mnl_attr_put_strz(request, DEVLINK_ATTR_DEV_NAME, address.c_str());
            mnl_attr_put_strz(request, key, name);
        };
        std::ignore = ask_family(DEVLINK_GENL_NAME, command, fill, take);
    };
    DevlinkState state;
    get(DEVLINK_CMD_HEALTH_REPORTER_GET, DEVLINK_ATTR_HEALTH_REPORTER_NAME, "fw_fatal",
        [&state](const Attributes& answer) {
            for (const auto& reporter : answer.nests(DEVLINK_ATTR_HEALTH_REPORTER))
                state.has_fatal_error = reporter.u8(DEVLINK_ATTR_HEALTH_REPORTER_STATE) != 0;
        });
    get(DEVLINK_CMD_PARAM_GET, DEVLINK_ATTR_PARAM_NAME, "enable_rdma",
        [&state](const Attributes& answer) {
            for (const auto& parameter : answer.nests(DEVLINK_ATTR_PARAM))
                for (const auto& values : parameter.nests(DEVLINK_ATTR_PARAM_VALUES_LIST))
                    for (const auto& value : values.nests(DEVLINK_ATTR_PARAM_VALUE))
                        state.rdma_is_off = !value.has(DEVLINK_ATTR_PARAM_VALUE_DATA);
        });
    return state;
}

// Nothing while the driver holds the function's lock, for which a reader waits unkillably.
std::optional<DevlinkState> read_devlink_state(const Root& root, const Adapter& adapter) {
    if (!root.is_live()) return DevlinkState{};
    if (PendingRead::age(root, adapter.sysfs())) return std::nullopt;
    const auto state =
        varlink::isolate<DevlinkState>("the question to devlink", Deadline(brief_silence), [&] {
            const PendingRead pending(root, adapter.sysfs());
            return ask_devlink(adapter.address);
        });
    return state ? std::optional(*state) : std::nullopt;
}

// This directory is there even if the device in it belongs to another network namespace.
bool has_rdma_device(const Root& root, const Adapter& adapter) {
    return root.exists(adapter.sysfs() + "/infiniband");
}

// Many Ethernet adapters cannot do RDMA, though their driver can.
bool is_able(const Root& root, const Adapter& adapter, const std::vector<Adapter>& all) {
    const auto model_of = [&root](const Adapter& one) {
        return root.attribute(one.sysfs() + "/modalias");
    };
    return adapter.always_has_rdma || std::ranges::any_of(all, [&](const Adapter& other) {
               return other.bus_driver == adapter.bus_driver && has_rdma_device(root, other) &&
                      model_of(other) == model_of(adapter);
           });
}

// A module takes its functions one at a time while it loads, and lets them go so while it leaves.
bool is_in_transit(const Root& root, const std::string& module) {
    const auto state = root.attribute(strf("/sys/module/{}/initstate", module));
    return state == "coming" || state == "going";
}

std::optional<DevicelessFunction> examine_function(const Root& root, const Adapter& adapter) {
    DevicelessFunction found{adapter.address, adapter.bus_driver, DriverState::unbound};
    if (!adapter.is_bound) return found;
    // Virtual functions come and go, so only the driver's own word counts for one.
    const bool is_virtual = root.link(adapter.sysfs() + "/physfn").has_value();
    const auto entries = root.entries(adapter.sysfs());
    bool serves_others = !entries || contains(*entries, "net");
    // An auxiliary device is named DRIVER.KIND.N.
    for (const auto& entry : entries.value_or(Strings{})) {
        const auto words = split(entry, ".");
        if (words.size() != 3 || words[0] != adapter.bus_driver) continue;
        serves_others = true;
        if (contains(Strings{"rdma", "roce", "iwarp", "ib"}, words[1]) && !is_virtual &&
            !root.link(strf("{}/{}/driver", adapter.sysfs(), entry)))
            return DevicelessFunction{adapter.address, adapter.bus_driver,
                                      DriverState::rdma_unbound, entry};
    }
    if (is_virtual && serves_others) return std::nullopt;  // there may be hundreds

    const auto devlink = read_devlink_state(root, adapter);
    if (devlink && devlink->rdma_is_off) return std::nullopt;
    found.state = !devlink                   ? DriverState::busy
                  : devlink->has_fatal_error ? DriverState::given_up
                                             : DriverState::unknown;
    if ((is_virtual || serves_others) && found.state != DriverState::given_up) return std::nullopt;
    return found;
}

}  // namespace

std::vector<DevicelessFunction> find_deviceless(const Root& root,
                                                const std::vector<Adapter>& adapters) {
    std::vector<DevicelessFunction> found;
    for (const auto& adapter : adapters) {
        // An unbound function is no reason for udev to load the RDMA module.
        const auto& needed = adapter.is_bound ? adapter.module : adapter.bus_driver;
        if (has_rdma_device(root, adapter) || !root.exists("/sys/module/" + needed) ||
            is_in_transit(root, adapter.module) || is_in_transit(root, adapter.bus_driver) ||
            !is_able(root, adapter, adapters))
            continue;
        if (auto function = examine_function(root, adapter)) found.push_back(std::move(*function));
    }
    return found;
}

bool is_lent(const Root& root, const std::string& address) {
    const Adapter adapter{address};
    const auto driver = base_name(root.link(adapter.sysfs() + "/driver").value_or(""));
    return has_rdma_device(root, adapter) || mentions(driver, "vfio") || driver == "pci-stub" ||
           std::ranges::any_of(root.list(adapter.sysfs() + "/net"), [&](const std::string& name) {
               return root.exists(strf("{}/net/{}/bonding_slave", adapter.sysfs(), name));
           });
}

bool is_borrowed(const Root& root, const Device& device) {
    // In a virtual machine only the PCI ID tells. These are NVIDIA's, Broadcom's and Intel's.
    constexpr std::pair<std::string_view, std::string_view> virtual_ids[] = {
        {"0x15b3", "0x1002 0x1004 0x1012 0x1014 0x1016 0x1018 0x101a 0x101c 0x101e 0xa2d3"},
        {"0x14e4", "0x16c1 0x16cb 0x16d3 0x16dc 0x16e1 0x16e5 0x1806 0x1807 0x1819"},
        {"0x8086", "0x1889 0x37cd"}};
    if (device.virtual_function || mentions(device.pci, ".sf.")) return true;
    const auto id = [&](std::string_view file) {
        return root.attribute(strf("{}/device/{}", device.sysfs(), file));
    };
    return std::ranges::any_of(virtual_ids, [&id](const auto& row) {
        return id("vendor") == row.first && contains(split(row.second), id("device"));
    });
}

}  // namespace rdmactl::host
