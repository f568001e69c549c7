#include "host/cm_defaults.hpp"

namespace rdmactl::host {
namespace {

constexpr std::pair<std::string_view, std::string_view> kernel_defaults[] = {
    {"default_roce_mode", "RoCE v2"}, {"default_roce_tos", "0"}};

std::string cm_directory(const std::string& device) {
    return strf("{}/{}", cm_configfs, device);
}

// A note here says that a device's directory is ours. It is written before the directory is made,
// and removed after that is gone.
constexpr std::string_view note_prefix = "/run/rdmactl/configfs-";

Result<> make_temporary_directory(const Root& root, const std::string& device) {
    std::ignore = root.replace(strf("{}{}", note_prefix, device), "");
    return root.make_directories(cm_directory(device));
}

Result<> remove_temporary_directory(const Root& root, const std::string& device) {
    TRY(root.remove(cm_directory(device)));
    return root.remove(strf("{}{}", note_prefix, device));
}

// Nothing while the file has the kernel's own default.
std::optional<std::string> custom_value(const Root& root, const std::string& file) {
    auto value = root.attribute(file);
    for (const auto& [name, usual] : kernel_defaults)
        if (name == base_name(file) && !value.empty() && value != usual) return value;
    return std::nullopt;
}

}  // namespace

std::vector<CmDefaults> read_cm_defaults(const Root& root, const std::vector<Device>& devices,
                                         CmDirectories directories) {
    std::vector<CmDefaults> found;
    if (!root.exists(cm_configfs)) return found;
    for (const auto& device : devices) {
        const auto directory = cm_directory(device.name);
        CmDefaults defaults{device.name, root.exists(directory)};
        if (!defaults.has_directory && directories == CmDirectories::existing) continue;
        for (const auto& port : device.ports) {
            if (port.transport != Transport::roce) continue;
            if (!root.exists(directory) && !make_temporary_directory(root, device.name)) continue;
            for (const auto& [name, usual] : kernel_defaults) {
                const auto path = strf("ports/{}/{}", port.port, name);
                if (const auto value = custom_value(root, strf("{}/{}", directory, path)))
                    defaults.values[path] = *value;
            }
        }
        if (!defaults.has_directory) std::ignore = remove_temporary_directory(root, device.name);
        if (defaults.has_directory || !defaults.values.empty()) found.push_back(defaults);
    }
    return found;
}

Result<> write_cm_defaults(const Root& root, const CmDefaults& defaults) {
    const auto directory = cm_directory(defaults.device);
    const bool stays = defaults.has_directory || root.exists(directory);
    auto written =
        stays ? root.make_directories(directory) : make_temporary_directory(root, defaults.device);
    for (const auto& [path, value] : defaults.values)
        if (const auto file = strf("{}/{}", directory, path); written && !custom_value(root, file))
            written = root.set_attribute(file, value + "\n");
    if (!stays) TRY(remove_temporary_directory(root, defaults.device));
    return written;
}

void remove_temporary_cm_directories(const Root& root) {
    const auto prefix = base_name(note_prefix);
    for (const auto& name : root.list(parent_of(note_prefix)))
        if (name.starts_with(prefix) && name != prefix)
            std::ignore = remove_temporary_directory(root, name.substr(prefix.size()));
}

}  // namespace rdmactl::host
