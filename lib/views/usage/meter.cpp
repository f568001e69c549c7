#include "views/usage/meter.hpp"

#include <algorithm>

#include "base/debug.hpp"
#include "config/config.hpp"
#include "host/ethtool.hpp"
#include "host/firmware.hpp"

namespace rdmactl::usage {
namespace {

constexpr std::string_view device_directory = "/sys/class/infiniband";

}  // namespace

bool Meter::has_changed() const {
    for (const auto& port : ports_)
        for (const auto& [file, text] : port.link_files)
            if (read_again(file) != text) return true;
    return names_ != root_.list(device_directory);
}

Meter::WatchedPort Meter::watch(const host::Device& device, const host::Port& port) const {
    WatchedPort watched{.netdev = port.netdev, .directory = device.sysfs()};
    if (port.is_silent()) return watched;
    const auto netdev = "/sys/class/net/" + port.netdev;
    // A software device makes up its rate, and may stay active without a carrier.
    for (const auto& path : {port.sysfs() + "/state",
                             device.software ? netdev + "/carrier" : port.sysfs() + "/rate"}) {
        auto& [file, text] = watched.link_files.emplace_back(root_.open_attribute(path), "");
        text = read_again(file);
    }
    const auto add = [&](const std::string& directory, std::string_view prefix) {
        for (const auto& file : root_.list(directory))
            if (const auto name = strf("{}{}", prefix, file);
                is_shown(name) && !refused_.contains({port.device, port.port, name}))
                watched.counter_files.emplace(name, root_.open_attribute(directory + "/" + file));
    };
    add(port.sysfs() + "/counters", "");
    add(port.sysfs() + "/hw_counters", "");
    if (device.software) {
        add(netdev + "/statistics", host::netdev_prefix);
    } else if (port.link_layer == host::LinkLayer::ethernet && silent_.empty()) {
        watched.counts_fec = host::read_uncorrectable_blocks(port.netdev).has_value();
        // An adapter's RDMA traffic passes by its interface's count of bytes.
        for (const auto& statistic : host::read_statistic_names(port.netdev)) {
            if (const auto name = strf("{}{}", host::netdev_prefix, statistic);
                is_shown(name) && !name.ends_with("_bytes"))
                watched.statistic_indexes[name] = watched.statistics;
            ++watched.statistics;
        }
    }
    return watched;
}

void Meter::scan() {
    if (auto names = root_.list(device_directory); names_ != names) {
        refused_.clear();
        names_ = std::move(names);
    }
    std::map<std::pair<std::string, int>, std::pair<host::Counters, PortRates>> earlier;
    for (auto& port : std::exchange(ports_, {}))
        earlier[{port.rates.device, port.rates.port}] = {std::move(port.last), port.rates};
    devices_ =
        host::read_devices(root_, config::Config::load(root_).list(config::Key::ignore_ports));
    silent_.clear();
    for (const auto& port : host::ports_of(devices_))
        if (port.is_silent()) add_new(silent_, port.device);
    for (const auto& device : devices_)
        for (const auto& port : device.ports) {
            if (port.role != host::PortRole::fabric && port.role != host::PortRole::ignored)
                continue;
            auto& watched = ports_.emplace_back(watch(device, port));
            std::tie(watched.last, watched.rates) = earlier[{port.device, port.port}];
            watched.rates.device = port.device;
            watched.rates.port = port.port;
            watched.rates.state = port.state;
            watched.rates.line_gbps =
                port.is_active() && !device.software ? std::optional(port.rate_gbps) : std::nullopt;
        }
}

host::Counters Meter::read_counters(WatchedPort& port) {
    host::Counters counters;
    std::optional<host::PendingRead> pending(std::in_place, root_, port.directory);
    std::erase_if(port.counter_files, [&](const auto& entry) {
        const auto value = parse_int<uint64_t>(read_again(entry.second));
        if (value) counters[*port.readable.insert(entry.first).first] = *value;
        // One that has worked may be failing only for the length of a reset.
        if (value || port.readable.contains(entry.first)) return false;
        refused_.emplace(port.rates.device, port.rates.port, entry.first);
        return true;
    });
    pending.reset();  // what follows may wait for another adapter
    if (const auto blocks =
            port.counts_fec ? host::read_uncorrectable_blocks(port.netdev) : std::nullopt)
        counters[strf("{}{}", host::netdev_prefix, host::uncorrectable_blocks)] = *blocks;
    if (port.statistic_indexes.empty()) return counters;
    if (const auto values = host::read_statistics(port.netdev); values.size() == port.statistics)
        for (const auto& [name, index] : port.statistic_indexes) counters[name] = values[index];
    else
        port.link_files[0].second.clear();  // they have moved, so the next reading scans again
    return counters;
}

Usage Meter::read_ports() {
    if (!silent_.empty() || !host::find_silent_devices(root_, devices_).empty() || has_changed())
        scan();
    const auto now = std::chrono::steady_clock::now();
    Usage usage{std::chrono::duration<double>(now - std::exchange(last_read_, now)).count()};
    for (auto& port : ports_) {
        auto counters = read_counters(port);
        advance(port.rates, port.last, counters, usage.interval_s);
        port.last = std::move(counters);
        usage.ports.push_back(port.rates);
    }
    for (const auto& device : devices_)
        if (const auto answers = host::require_answers(device.ports, "it is left out"); !answers)
            usage.findings.push_back(to_finding(answers.error(), Severity::warning));
    return usage;
}

Usage Meter::read() {
    const DebugTimer timer("a refresh");
    auto usage = read_ports();
    if (usage.ports.empty()) return usage;  // RDMA netlink would load ib_core
    if (const auto holdings = host::read_holdings(silent_))
        usage.users = name_users(root_, *holdings, user_names_);
    else
        usage.findings.push_back(warning_finding(
            Code::unknown, "could not list the users: " + holdings.error().message));
    return usage;
}

}  // namespace rdmactl::usage
