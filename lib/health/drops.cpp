#include "health/drops.hpp"

#include "base/json.hpp"
#include "health/moment.hpp"

namespace rdmactl::health {
namespace {

constexpr int64_t day_s = 86400;
constexpr const char* boot_id_file = "/proc/sys/kernel/random/boot_id";

struct DropLog {
    int format = 1;
    std::string boot_id;
    Moment saved;
    std::map<std::string, Recent> ports;
    RDMACTL_FIELDS(DropLog, format, boot_id, saved, ports)
};

// Leaves out the drops that are over a day old. Those of an earlier boot are moved to this boot's
// uptime, which is the only use of the wall clock.
DropLog load_drops(const Root& root) {
    if (!root.exists(drops_file)) return {};
    auto log = from_json<DropLog>(root.read(drops_file).value_or("")).value_or(DropLog{});
    if (log.format != DropLog{}.format) return {};
    const auto now = Moment::now();
    const bool same_boot = log.boot_id == root.attribute(boot_id_file);
    const double since_saved_s = std::max(
        static_cast<double>(now.unix_s) - static_cast<double>(log.saved.unix_s), now.uptime_s);
    for (auto& [port, drops] : log.ports) {
        for (auto& rise : drops.rises)
            if (!same_boot) rise.uptime_s += now.uptime_s - since_saved_s - log.saved.uptime_s;
        drops.add(0, now, day_s);
    }
    std::erase_if(log.ports, [](const auto& entry) { return entry.second.rises.empty(); });
    return log;
}

}  // namespace

DropCounts drops_in_a_day(const Root& root) {
    DropCounts counts;
    for (const auto& [port, drops] : load_drops(root).ports) counts[port] = drops.total();
    return counts;
}

Result<> record_drops(const Root& root, const DropCounts& drops) {
    if (drops.empty()) return {};
    auto log = load_drops(root);
    log.boot_id = root.attribute(boot_id_file);
    log.saved = Moment::now();
    for (const auto& [port, count] : drops) log.ports[port].add(count, log.saved, day_s);
    return root.replace(drops_file, to_json(log));
}

}  // namespace rdmactl::health
