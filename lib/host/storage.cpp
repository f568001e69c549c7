#include "host/storage.hpp"

#include <algorithm>

#include "host/processes.hpp"

namespace rdmactl::host {
namespace {

constexpr int nfs_rdma_port = 20049;
constexpr int nvme_rdma_port = 4420;

int port_or(const std::string& text, int usual) {
    const int port = parse_int<uint16_t>(text).value_or(0);
    return port != 0 ? port : usual;
}

// "server:/path" or "[fd00::1]:/path".
std::string server_of(std::string_view source) {
    return std::string(trim(source.substr(0, source.find(":/")), "[]"));
}

// The words of each line that is no comment. A file that cannot be read has none.
std::vector<Strings> word_lines(const Root& root, std::string_view path,
                                std::string_view separators = white_space) {
    const auto text = root.read_text(path).value_or("");
    std::vector<Strings> lines;
    for (const auto line : lines_of(text))
        if (auto words = split(line, separators); !words.empty() && !words[0].starts_with('#'))
            lines.push_back(std::move(words));
    return lines;
}

void add_nfs_mounts(const Root& root, std::vector<StorageUse>& uses) {
    auto mounts = read_mounts(root, "self");
    std::erase_if(mounts, [](const Mount& mount) { return !mount.type.starts_with("nfs"); });
    for (const auto& mount : mounts)
        if (is_over_rdma(mount.options))
            uses.push_back({.title = "the mount " + mount.point,
                            .host = option_value(mount.options, "addr"),
                            .port = port_or(option_value(mount.options, "port"), nfs_rdma_port)});
    for (const auto& words : word_lines(root, "/etc/fstab")) {
        if (words.size() < 4 || !words[2].starts_with("nfs")) continue;
        const auto options = split(words[3], ",");
        // Looking at the mount point itself would hang if its server is dead.
        const auto point = "/" + join(split(replace_all(words[1], "\\040", " "), "/"), "/");
        const auto mount = std::ranges::find(mounts, point, &Mount::point);
        const bool is_mounted = mount != mounts.end();
        if (!is_over_rdma(options) || (is_mounted && is_over_rdma(mount->options))) continue;
        uses.push_back({.title = point + " in /etc/fstab",
                        .host = server_of(words[0]),
                        .port = port_or(option_value(options, "port"), nfs_rdma_port),
                        .is_on_demand = !is_mounted && contains(options, "noauto") &&
                                        !contains(options, "x-systemd.automount"),
                        .mounted_over = is_mounted ? option_value(mount->options, "proto") : ""});
    }
}

void add_nvme_hosts(const Root& root, std::vector<StorageUse>& uses) {
    for (const auto& name : root.list("/sys/class/nvme")) {
        const auto path = "/sys/class/nvme/" + name;
        if (root.attribute(path + "/transport") != "rdma") continue;
        const auto address = split(root.attribute(path + "/address"), ",");
        uses.push_back({.kind = StorageKind::nvme_host,
                        .title = "the controller " + name,
                        .host = option_value(address, "traddr"),
                        .port = port_or(option_value(address, "trsvcid"), nvme_rdma_port),
                        .is_connected = root.attribute(path + "/state") == "live"});
    }
    for (const auto& words : word_lines(root, "/etc/nvme/discovery.conf", " \t\r=")) {
        const auto value = [&words](std::string_view brief, std::string_view full) {
            for (size_t i = 0; i + 1 < words.size(); ++i)
                if (words[i] == brief || words[i] == full) return words[i + 1];
            return std::string();
        };
        if (value("-t", "--transport") == "rdma")
            uses.push_back({.kind = StorageKind::nvme_host,
                            .title = "a line of /etc/nvme/discovery.conf",
                            .host = value("-a", "--traddr"),
                            .port = port_or(value("-s", "--trsvcid"), nvme_rdma_port)});
    }
}

void add_nvme_targets(const Root& root, std::vector<StorageUse>& uses) {
    const std::string ports = "/sys/kernel/config/nvmet/ports/";
    for (const auto& name : root.list(ports)) {
        const auto value = [&](const char* file) { return root.attribute(ports + name + file); };
        if (value("/addr_trtype") != "rdma" || root.list(ports + name + "/subsystems").empty())
            continue;
        const auto address = value("/addr_traddr");
        uses.push_back({.kind = StorageKind::nvme_target,
                        .title = "NVMe target port " + name,
                        .host = address,
                        .port = port_or(value("/addr_trsvcid"), nvme_rdma_port),
                        // The kernel links a subsystem to such a port only if it could listen.
                        .is_connected = address == "0.0.0.0" || address == "::"});
    }
}

}  // namespace

std::string option_value(const Strings& options, std::string_view name) {
    for (const auto& option : options)
        if (option.starts_with(name) && option.substr(name.size()).starts_with('='))
            return option.substr(name.size() + 1);
    return "";
}

bool is_over_rdma(const Strings& mount_options) {
    return option_value(mount_options, "proto").starts_with("rdma") ||
           contains(mount_options, "rdma") || contains(mount_options, "rdma6");
}

std::vector<StorageUse> read_storage_uses(const Root& root) {
    std::vector<StorageUse> uses;
    for (const auto add : {add_nfs_mounts, add_nvme_hosts, add_nvme_targets}) add(root, uses);
    std::erase_if(uses, [](const StorageUse& use) { return use.host.empty(); });
    return uses;
}

std::optional<int> configured_nfs_rdma_port(const Root& root) {
    Strings files{"/etc/nfs.conf"};
    for (const auto& name : root.list("/etc/nfs.conf.d"))
        if (name.ends_with(".conf")) files.push_back("/etc/nfs.conf.d/" + name);
    std::map<std::string, std::string> nfsd;
    for (const auto& file : files) {
        std::string section;
        for (const auto& words : word_lines(root, file, " \t\r=\"'")) {
            if (words[0].starts_with('['))
                section = to_lower(trim(join(words, ""), "[]"));
            else if (section == "nfsd" && words.size() > 1)
                nfsd[to_lower(words[0])] = to_lower(words[1]);
        }
    }
    const auto& rdma = nfsd["rdma"];
    if (contains(Strings{"1", "t", "true", "y", "yes", "on"}, rdma))
        return port_or(nfsd["rdma-port"], nfs_rdma_port);
    // Before nfs-utils 2.4, `rdma` was the port.
    if (port_or(rdma, 0) != 0) return port_or(rdma, 0);
    return std::nullopt;
}

std::map<std::string, Strings> read_nfs_listeners(const Root& root) {
    std::map<std::string, Strings> ports;
    const auto words = split(root.attribute("/proc/fs/nfsd/portlist"));
    for (size_t i = 0; i + 1 < words.size(); i += 2) add_new(ports[words[i]], words[i + 1]);
    return ports;
}

}  // namespace rdmactl::host
