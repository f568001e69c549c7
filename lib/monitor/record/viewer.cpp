#include "monitor/record/viewer.hpp"

#include "host/processes.hpp"

namespace rdmactl::monitor {
namespace {

// Whether the /proc that the process `pid` has would show all processes to these groups.
bool shows_everyone(const Root& root, std::string_view pid, const Strings& groups) {
    const auto mounts = host::read_mounts(root, pid);
    const auto proc =
        std::ranges::find(mounts.rbegin(), mounts.rend(), "/proc", &host::Mount::point);
    if (proc == mounts.rend() || proc->type != "proc") return false;
    const auto value_of = [&proc](std::string_view key) {
        for (const auto& option : proc->options)
            if (option.starts_with(key)) return option.substr(key.size());
        return std::string();
    };
    const auto hiding = value_of("hidepid=");
    return hiding.empty() || (hiding != "ptraceable" && contains(groups, value_of("gid=")));
}

}  // namespace

Viewer Viewer::of(const Call& call) {
    if (call.uid == 0) return {};
    const auto& root = call.root;
    const auto pid = std::to_string(call.pid);
    const auto status = root.attribute(strf("/proc/{}/status", pid));
    auto groups = host::proc_row(status, "Groups:");
    groups.push_back(host::proc_row(status, "Gid:")[1]);
    std::erase(groups, "");
    // The caller may have gone, and left its number to another. It may also have a /proc of its
    // own, as in a container or under ProtectProc=.
    const bool is_like_init = host::proc_row(status, "Uid:")[1] == std::to_string(call.uid) &&
                              host::proc_row(status, "NSpid:")[1].empty();
    return {call.uid,
            is_like_init && shows_everyone(root, "1", groups) && shows_everyone(root, pid, groups)};
}

api::Event Viewer::view(health::StoredEvent event) const {
    if (!sees_others &&
        std::erase_if(event.users, [this](const auto& user) { return user.uid != uid; }) > 0)
        event.has_more_users = true;
    return {.code = event.code,
            .port = event.port.empty() ? std::nullopt : std::optional(event.port),
            .began = event.began,
            .ended = event.ended,
            .message = uid == 0 ? event.whole_message() : event.message,
            .users = std::move(event.users),
            .has_more_users = event.has_more_users,
            .count = event.count,
            .cut_short = event.cut_short};
}

}  // namespace rdmactl::monitor
