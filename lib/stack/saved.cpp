#include "stack/saved.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "host/marker.hpp"
#include "stack/ipoib_settings.hpp"

namespace rdmactl::stack {
namespace {

constexpr size_t max_saved_size = size_t{64} << 20;

// 0.2.0 kept its settings in the marker, and an upgrade may find its stack stopped.
struct MarkerOfOldRelease {
    Saved saved;
    RDMACTL_FIELDS(MarkerOfOldRelease, saved)
};

}  // namespace

Result<Saved> read_saved(const Root& root) {
    const auto text = root.read(saved_file, max_saved_size);
    if (!text && text.error().code == Code::not_found)
        return from_json<MarkerOfOldRelease>(root.read(host::marker_file).value_or(""))
            .value_or(MarkerOfOldRelease{})
            .saved;
    if (!text) return Failure(text.error());
    auto saved = from_json<Saved>(*text);
    if (!saved) return fail(Code::not_restored, strf("{} is damaged", saved_file));
    if (saved->format > saved_format)
        return fail(Code::not_restored, strf("{} is from a later release", saved_file));
    return saved;
}

Result<> write_saved(const Root& root, const Saved& saved) {
    const auto text = to_json(saved);
    return text == to_json(Saved{}) ? root.remove(saved_file)
                                    : root.replace(saved_file, text + "\n", private_mode);
}

Saved merged(const Saved& earlier, Saved live) {
    add_all_new(live.drivers, earlier.drivers, &UnlistedDriver::name);
    live.ipoib = merged_ipoib(earlier.ipoib, live.ipoib);
    for (const auto& old : earlier.cm_defaults) {
        for (auto& now : live.cm_defaults) {
            if (now.device != old.device) continue;
            now.has_directory = now.has_directory || old.has_directory;
            now.values.insert(old.values.begin(), old.values.end());
        }
    }
    add_all_new(live.cm_defaults, earlier.cm_defaults, &host::CmDefaults::device);
    live.exclusive_netns = live.exclusive_netns || earlier.exclusive_netns;

    auto& running = live.running;
    add_all_new(running.modules, earlier.running.modules);
    add_all_new(running.devices, earlier.running.devices,
                [](const SoftDevice& device) { return std::pair(device.type, device.netdev); });
    add_all_new(running.managers, earlier.running.managers, &SavedManager::guid);

    // The devices of a restart that was killed may have other names by now.
    auto& settings = live.adapter_settings;
    for (const auto& [address, name] : earlier.adapter_settings.names)
        std::erase(live.adapters, std::exchange(settings.names[address], name));
    add_all_new(settings.smi_devices, earlier.adapter_settings.smi_devices, &SmiDevice::name);
    add_all_new(settings.forced_classes, earlier.adapter_settings.forced_classes,
                [](const ForcedClass& one) { return std::pair(one.device, one.port); });
    add_all_new(live.adapters, earlier.adapters);
    for (const auto& [module, parameters] : earlier.parameters)
        add_all_new(live.parameters[module], parameters);
    return live;
}

Saved still_missing(Saved saved, const api::Steps& steps) {
    using api::Action;
    const auto drop = [&steps](auto& entries, Action action, auto subject_of) {
        for (const auto& step : steps)
            if (step.action == action &&
                (step.outcome == api::Outcome::done || step.outcome == api::Outcome::unchanged))
                std::erase_if(entries, [&](const auto& entry) {
                    return std::invoke(subject_of, entry) == step.subject;
                });
    };
    drop(saved.drivers, Action::load, &UnlistedDriver::name);
    drop(saved.ipoib, Action::restore_link, &host::IpoibInterface::name);
    drop(saved.cm_defaults, Action::restore_defaults, &host::CmDefaults::device);
    drop(saved.running.modules, Action::load, std::identity{});
    drop(saved.running.devices, Action::add_device, &SoftDevice::name);
    drop(saved.running.managers, Action::start_sm, &SavedManager::port);
    return saved;
}

}  // namespace rdmactl::stack
