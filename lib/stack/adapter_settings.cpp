#include "stack/adapter_settings.hpp"

namespace rdmactl::stack {
namespace {

// A function may have several devices, and nothing then tells which is which.
DeviceNames names_by_address(std::vector<host::Device> devices) {
    std::erase_if(devices, [](const host::Device& device) {
        return device.pci.empty() ||
               std::ranges::count(device.ports, host::PortRole::smi, &host::Port::role) > 0;
    });
    DeviceNames names;
    for (const auto& alike : grouped(devices, [](auto& device) { return device.pci; }))
        if (alike.size() == 1) names[alike[0].pci] = alike[0].name;
    return names;
}

}  // namespace

AdapterSettings read_adapter_settings(const Root& root, const std::vector<host::Device>& devices) {
    AdapterSettings settings{names_by_address(devices)};
    for (const auto& port : host::ports_of(devices)) {
        if (!port.smi_device.empty())
            settings.smi_devices.push_back({port.smi_device, port.device});
        if (const auto value = host::read_forced_class(root, port))
            settings.forced_classes.push_back({port.device, port.port, *value});
    }
    return settings;
}

std::vector<std::pair<std::string, std::string>> plan_renames(const std::vector<host::Device>& now,
                                                              const DeviceNames& wanted) {
    std::map<std::string, std::string> left;
    for (const auto& [address, name] : names_by_address(now))
        if (wanted.contains(address) && wanted.at(address) != name) left[name] = wanted.at(address);
    const auto is_kept_by_another = [&](const auto& rename) {
        return !left.contains(rename.second) &&
               std::ranges::count(now, rename.second, &host::Device::name) > 0;
    };
    while (std::erase_if(left, is_kept_by_another) > 0) {
    }
    std::vector<std::pair<std::string, std::string>> renames;
    while (!left.empty()) {
        const auto free = std::ranges::find_if(
            left, [&left](const auto& rename) { return !left.contains(rename.second); });
        if (free != left.end()) {
            renames.emplace_back(*free);
            left.erase(free);
            continue;
        }
        // They form a circle, so one steps aside.
        auto aside = left.extract(left.begin());
        renames.emplace_back(aside.key(), strf("renaming{}", renames.size()));
        aside.key() = renames.back().second;
        left.insert(std::move(aside));
    }
    return renames;
}

}  // namespace rdmactl::stack
