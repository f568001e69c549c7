#include "stack/losses.hpp"

#include <algorithm>

#include "host/modules.hpp"

namespace rdmactl::stack {
namespace {

constexpr const char* device_directory = "/sys/class/infiniband";

Findings lost_devices(const Saved& saved, const Call& call) {
    auto expected = saved.adapters;
    for (const auto& device : saved.running.devices) expected.push_back(device.name);
    if (expected.empty() && !saved.exclusive_netns) return {};
    Strings present;
    // A device may still have the kernel's name, and not yet udev's.
    wait_until(call.deadline.within(10s), [&] {
        present = call.root.list(device_directory);
        return std::ranges::all_of(expected, [&](auto& name) { return contains(present, name); });
    });
    Findings findings;
    for (const auto& name : expected)
        if (!contains(present, name))
            findings.push_back(warning_finding(
                Code::not_restored, strf("there is no device {} any more", name),
                "Look for it with `rdma dev`, and in the kernel's log. To give a device its name "
                "back: rdma dev set DEVICE name " +
                    shell_quote(name)));
    // One that was in another namespace could not be seen, and a new device starts in this one.
    if (saved.exclusive_netns && findings.empty())
        for (const auto& device : host::list_devices(call.root))
            if (!device.software && !contains(expected, device.name))
                findings.push_back(warning_finding(
                    Code::not_restored,
                    strf("{} is in the host's network namespace, where it was not before",
                         device.name),
                    strf("Move it back: rdma dev set {} netns NAME", shell_quote(device.name))));
    return findings;
}

Findings lost_parameters(const Saved& saved, const Root& root) {
    Findings findings;
    if (saved.parameters.empty()) return findings;
    const host::Kmod kmod(root);
    for (const auto& [module, before] : saved.parameters) {
        Strings lost;
        for (const auto& now : kmod.parameters(module))
            for (const auto& old : before)
                if (old != now && old.starts_with(now.substr(0, now.find('=') + 1)))
                    lost.push_back(old);
        if (!lost.empty())
            findings.push_back(warning_finding(
                Code::not_restored, strf("{} no longer has {}", module, join(lost, " ")),
                "Put what it needs in /etc/modprobe.d, then run: rdmactl restart"));
    }
    return findings;
}

}  // namespace

bool has_exclusive_netns(const Root& root) {
    return root.attribute("/sys/module/ib_core/parameters/netns_mode") == "N";
}

Findings find_losses(const Saved& saved, const Call& call) {
    Findings findings;
    if (saved.exclusive_netns && !has_exclusive_netns(call.root))
        findings.push_back(warning_finding(
            Code::not_restored,
            "RDMA devices were exclusive to one network namespace, and now every one sees them",
            "Put 'options ib_core netns_mode=0' in /etc/modprobe.d, then run: rdmactl restart"));
    append(findings, lost_devices(saved, call));
    append(findings, lost_parameters(saved, call.root));
    return findings;
}

}  // namespace rdmactl::stack
