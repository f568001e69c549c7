#include "host/processes.hpp"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/netlink.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/account.hpp"

namespace rdmactl::host {
namespace {

// A container host's mount tables and a large job's memory map are long.
constexpr size_t max_table_size = size_t{64} << 20;

// mountinfo writes a space as \040.
std::string unescape(std::string_view text) {
    std::string plain;
    while (!text.empty()) {
        const auto code = text[0] == '\\' && text.size() >= 4
                              ? parse_int<uint8_t>(text.substr(1, 3), 8)
                              : std::nullopt;
        plain += code ? static_cast<char>(*code) : text[0];
        text.remove_prefix(code ? 4 : 1);
    }
    return plain;
}

struct Node {
    std::string name;
    std::string device;
    std::string directory = "infiniband";  // the last part of its usual path
};

class HolderScan {
  public:
    explicit HolderScan(const Root& root) : root_(root) {
        for (const auto* directory : {"/sys/class/infiniband_verbs", "/sys/class/infiniband_mad"})
            for (const auto& name : root.list(directory)) add_node(strf("{}/{}", directory, name));
        add_node("/sys/class/misc/rdma_cm");
        // Omni-Path jobs open these and need no verbs. Each has its device's first name.
        for (const auto& name : root.list("/sys/class/hfi1_user"))
            nodes_[root.attribute(strf("/sys/class/hfi1_user/{}/dev", name))] = {name, name, "dev"};
    }

    // A main thread that has exited shows nothing, and a thread may have descriptors of its own.
    Holder scan(const std::string& pid) {
        Holder holder;
        auto last = pid;
        scan_task(pid, holder);
        for (const auto& thread : root_.list(strf("/proc/{}/task", pid))) {
            if (thread == pid || share_descriptors(thread, pid) || share_descriptors(thread, last))
                continue;
            scan_task(strf("{}/task/{}", pid, last = thread), holder);
        }
        return holder;
    }

  private:
    bool share_descriptors(const std::string& one, const std::string& other) const {
        return root_.is_live() &&
               syscall(SYS_kcmp, parse_int<pid_t>(one).value_or(0),
                       parse_int<pid_t>(other).value_or(0), KCMP_FILES, 0, 0) == 0;
    }

    void scan_task(const std::string& pid, Holder& holder) {
        const auto directory = strf("/proc/{}/fd", pid);
        for (const auto& fd : root_.list(directory)) {
            // By number, since a container may give the node any path. DONT_SYNC keeps a file on
            // a dead NFS server from hanging the scan.
            struct statx status{};
            if (statx(AT_FDCWD, root_.path(directory + "/" + fd).c_str(), AT_STATX_DONT_SYNC,
                      STATX_TYPE, &status) < 0)
                continue;
            if (S_ISSOCK(status.stx_mode) && rdma_sockets(pid).contains(status.stx_ino))
                note(holder, {"netlink", ""});
            if (!S_ISCHR(status.stx_mode)) continue;
            const auto node =
                nodes_.find(strf("{}:{}", status.stx_rdev_major, status.stx_rdev_minor));
            if (node != nodes_.end()) note(holder, node->second);
        }
        // A mapping keeps the device open after its descriptor has been closed.
        if (holder.nodes.empty()) {
            const auto maps = root_.read(strf("/proc/{}/maps", pid), max_table_size).value_or("");
            for (const auto& [number, node] : nodes_)
                if (mentions(maps, strf("/{}/{}\n", node.directory, node.name))) note(holder, node);
        }
    }

    void add_node(const std::string& sysfs) {
        if (const auto number = root_.attribute(sysfs + "/dev"); !number.empty())
            nodes_[number] = {base_name(sysfs), root_.attribute(sysfs + "/ibdev")};
    }

    static void note(Holder& holder, const Node& node) {
        add_new(holder.nodes, node.name);
        if (!node.device.empty()) add_new(holder.devices, node.device);
    }

    // The inodes of the RDMA netlink sockets in the process's namespace. Each pins ib_core.
    const std::set<uint64_t>& rdma_sockets(const std::string& pid) {
        const auto [entry, added] =
            sockets_.try_emplace(root_.link(strf("/proc/{}/ns/net", pid)).value_or(pid));
        const auto table = added ? root_.read(strf("/proc/{}/net/netlink", pid)).value_or("") : "";
        for (const auto line : lines_of(table))
            if (const auto words = split(line);
                words.size() > 2 && parse_int<int>(words[1]) == NETLINK_RDMA)
                entry->second.insert(parse_int<uint64_t>(words.back()).value_or(0));
        return entry->second;
    }

    const Root& root_;
    std::map<std::string, Node> nodes_;
    std::map<std::string, std::set<uint64_t>> sockets_;
};

std::string owner_of(const Root& root, const std::string& pid) {
    const auto uids = proc_row(root.attribute(strf("/proc/{}/status", pid)), "Uid:");
    const auto uid = parse_int<uid_t>(uids[0]);
    return uid ? user_name(*uid) : "";
}

// Its place in the hierarchy that systemd keeps, from the top down.
Strings unit_path(const Root& root, std::string_view pid) {
    const auto unified = read_cgroup(root, pid);
    return split(unified.empty() ? read_cgroup(root, pid, "name=systemd") : unified, "/");
}

// The first unit under the slices. Whatever is below that may be delegated.
std::string system_unit_of(const Root& root, std::string_view pid) {
    const auto path = unit_path(root, pid);
    // In a container without a cgroup namespace, every path begins with the container's own.
    const auto top = std::ranges::mismatch(path, unit_path(root, "1")).in1;
    const auto unit = std::find_if(
        top, path.end(), [](const std::string& part) { return !part.ends_with(".slice"); });
    return unit != path.end() ? *unit : "";
}

}  // namespace

Strings list_processes(const Root& root) {
    auto names = root.list("/proc");
    std::erase_if(names, [](const std::string& name) { return !parse_int<pid_t>(name); });
    return names;
}

Strings one_per_namespace(const Root& root, std::string_view kind) {
    Strings pids;
    std::set<std::string> seen;
    for (const auto& pid : list_processes(root))
        if (const auto id = root.link(strf("/proc/{}/ns/{}", pid, kind));
            id && seen.insert(*id).second)
            pids.push_back(pid);
    return pids;
}

std::string read_cgroup(const Root& root, std::string_view pid, std::string_view controller) {
    const auto text = root.attribute(strf("/proc/{}/cgroup", pid));
    const auto wanted = strf(":{}:", controller);
    for (const auto line : lines_of(text))
        if (const auto colon = line.find(':');
            colon != std::string_view::npos && line.substr(colon).starts_with(wanted))
            return std::string(line.substr(colon + wanted.size()));
    return "";
}

std::string unit_of(const Root& root, std::string_view pid) {
    std::string unit;
    for (const auto& part : unit_path(root, pid))
        if (part.ends_with(".service") || part.ends_with(".scope")) unit = part;
    return unit;
}

std::optional<std::string> own_service(const Root& root) {
    auto unit = unit_of(root, "self");
    if (!unit.ends_with(".service") || mentions(read_cgroup(root, "self"), "/user@")) return {};
    return unit;
}

Strings proc_row(std::string_view text, std::string_view key) {
    Strings words;
    for (const auto line : lines_of(text))
        if (line.starts_with(key)) words = split(line.substr(key.size()));
    words.resize(std::max<size_t>(words.size(), 2));
    return words;
}

std::vector<Mount> read_mounts(const Root& root, std::string_view pid) {
    std::vector<Mount> mounts;
    const auto text = root.read(strf("/proc/{}/mountinfo", pid), max_table_size).value_or("");
    for (const auto line : lines_of(text)) {
        const auto dash = line.find(" - ");
        if (dash == std::string_view::npos) continue;
        const auto before = split(line.substr(0, dash), " ");
        const auto after = split(line.substr(dash + 3), " ");
        if (before.size() >= 5 && after.size() >= 3)
            mounts.push_back({unescape(before[3]), unescape(before[4]), after[0],
                              unescape(after[1]), split(after[2], ",")});
    }
    return mounts;
}

bool is_holder(const Root& root, pid_t pid) {
    return !HolderScan(root).scan(std::to_string(pid)).nodes.empty();
}

std::vector<Holder> find_holders(const Root& root) {
    std::vector<Holder> holders;
    HolderScan scan(root);
    for (const auto& pid : list_processes(root)) {
        auto holder = scan.scan(pid);
        if (holder.nodes.empty()) continue;
        holder.pid = *parse_int<pid_t>(pid);
        holder.user = owner_of(root, pid);
        holder.command = root.attribute(strf("/proc/{}/comm", pid));
        holder.unit = unit_of(root, pid);
        holder.system_unit = system_unit_of(root, pid);
        holders.push_back(std::move(holder));
    }
    return holders;
}

}  // namespace rdmactl::host
