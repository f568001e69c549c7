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

std::string class_file(const Port& port) {
    return strf("{}/ports/{}/default_roce_tos", cm_directory(port.device), port.port);
}

Result<> with_directory(const Root& root, const std::string& device,
                        const std::function<Result<>()>& work) {
    if (root.exists(cm_directory(device))) return work();
    if (!root.exists(cm_configfs))
        return fail(Code::not_found, strf("there is no {}", cm_configfs));
    auto done = make_temporary_directory(root, device).and_then(work);
    TRY(remove_temporary_directory(root, device));
    return done;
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
    if (defaults.has_directory) TRY(root.make_directories(directory));
    return with_directory(root, defaults.device, [&]() -> Result<> {
        for (const auto& [path, value] : defaults.values)
            if (const auto file = strf("{}/{}", directory, path); !custom_value(root, file))
                TRY(root.set_attribute(file, value + "\n"));
        return {};
    });
}

std::optional<int> read_cm_class(const Root& root, const Port& port, CmDirectories directories) {
    std::optional<int> value;
    const auto read = [&]() -> Result<> {
        value = parse_int<uint8_t>(root.attribute(class_file(port)));
        return {};
    };
    std::ignore =
        directories == CmDirectories::existing ? read() : with_directory(root, port.device, read);
    return value;
}

Result<> write_cm_class(const Root& root, const Port& port, int traffic_class) {
    return with_directory(root, port.device, [&] {
        return root.set_attribute(class_file(port), strf("{}\n", traffic_class));
    });
}

void remove_temporary_cm_directories(const Root& root) {
    const auto prefix = base_name(note_prefix);
    for (const auto& name : root.list(parent_of(note_prefix)))
        if (name.starts_with(prefix) && name != prefix)
            std::ignore = remove_temporary_directory(root, name.substr(prefix.size()));
}

}  // namespace rdmactl::host
