// How opensm is run: its program, and the copy of the site's opensm.conf that each instance gets.
#pragma once

#include "config/opensm_conf.hpp"
namespace rdmactl::sm {

inline constexpr int max_log_megabytes = 32;

// The site's options, followed by those that an instance needs.
std::string instance_conf(const config::OpensmConf& site, int priority,
                          const std::string& directory);

// What rdma.conf and the site's file say about how to run opensm.
struct Settings {
    config::Config config;
    config::OpensmConf site;

    // Fails unless opensm could be started with them.
    static Result<Settings> load(const Root& root);
    const std::string& binary() const { return config.text(config::Key::sm_binary); }
    int priority(std::optional<int> requested) const;
};

}  // namespace rdmactl::sm
