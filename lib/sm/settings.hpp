// How opensm is run: its program, and the copy of the site's opensm.conf that each instance gets.
#pragma once

#include "config/partitions.hpp"
#include "mad/manager.hpp"

namespace rdmactl::sm {

inline constexpr int max_log_megabytes = 32;

// What rdma.conf and the site's file say about how to run opensm.
struct Settings {
    config::Config config;
    config::OpensmConf site;

    // For the instance on a port. Fails unless opensm could be started with them.
    static Result<Settings> load(const Root& root, std::string_view port_guid = {});
    const std::string& binary() const { return config.text(config::Key::sm_binary); }
    int priority(std::optional<int> requested) const;
    // How an opensm with these settings would appear to the other managers.
    mad::Manager as_manager(const std::string& guid, int priority) const {
        return {.guid = guid, .priority = priority, .key = site.sm_key()};
    }
    // The site's options, followed by those that an instance needs.
    std::string instance_conf(int priority, const std::string& directory) const;
};

// SM_PORTS, or else the ports that the site's files name.
Result<Strings> configured_ports(const Root& root);

inline bool logs_sweeps(const config::OpensmConf& site) {
    constexpr uint64_t log_info = 0x02;
    return (site.number("log_flags").value_or(log_info) & log_info) != 0;
}

}  // namespace rdmactl::sm
