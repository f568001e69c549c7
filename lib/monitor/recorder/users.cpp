#include "monitor/recorder/users.hpp"

#include <set>

namespace rdmactl::monitor {
namespace {

// Longer than the time between two readings of a port's counters.
constexpr double kept_s = 60;

std::optional<api::PortUser> as_port_user(const usage::AdapterUser& process) {
    if (!process.pid || !process.uid ||
        contains(Strings{"rdmactld.service", "rdmactl-responder.service"}, process.unit))
        return std::nullopt;
    return api::PortUser{
        *process.pid,   *process.uid,     process.user.value_or(""), process.command.value_or(""),
        process.job_id, process.container};
}

}  // namespace

void RecentUsers::refresh(double now_s) {
    refreshed_s_ = now_s;
    const auto owners = host::read_owners();
    if (!owners) return;
    std::set<std::pair<std::string, pid_t>> present;
    std::map<pid_t, std::optional<api::PortUser>> described;
    for (const auto& owner : *owners) {
        if (owner.pid == 0) continue;
        const auto& key = *present.emplace(owner.device, owner.pid).first;
        if (uses_.contains(key) && !uses_[key].left_s) continue;
        if (!described.contains(owner.pid))
            described[owner.pid] = as_port_user(usage::describe_process(root_, owner.pid, names_));
        uses_[key] = {described[owner.pid]};
    }
    for (auto& [key, use] : uses_)
        if (!present.contains(key) && !use.left_s) use.left_s = now_s;
    std::erase_if(uses_, [now_s](const auto& entry) {
        return entry.second.left_s && now_s - *entry.second.left_s > kept_s;
    });
    // A name may be given to another number.
    if (uses_.empty()) names_.clear();
}

void RecentUsers::notice_exits(double now_s) {
    for (auto& [key, use] : uses_)
        if (!use.left_s && !root_.exists(strf("/proc/{}", key.second))) use.left_s = now_s;
}

PortUsers RecentUsers::of(const Strings& devices, double since_s) const {
    PortUsers users;
    for (const auto& [key, use] : uses_)
        if (use.user && contains(devices, key.first) && use.left_s.value_or(since_s) >= since_s)
            users.push_back(*use.user);
    return users;
}

}  // namespace rdmactl::monitor
