// The site's opensm.conf, and the copy of it that each instance runs from.
#pragma once

#include "config/config.hpp"

namespace rdmactl::sm {

inline constexpr int max_log_megabytes = 32;

class SiteFile {
  public:
    SiteFile() = default;
    explicit SiteFile(std::string_view text);
    // SM_CONFIG, which must exist, or else opensm's usual file if there is one.
    static Result<SiteFile> load(const Root& root, const config::Config& config);

    std::optional<uint64_t> number(std::string_view key) const;
    // The site's options, followed by those that an instance needs.
    std::string for_instance(int priority, const std::string& directory) const;

  private:
    std::string value(std::string_view key) const;

    std::vector<std::pair<std::string, std::string>> options_;
};

// What rdma.conf and the site's file say about how to run opensm.
struct Settings {
    config::Config config;
    SiteFile site;

    // Fails unless opensm could be started with them.
    static Result<Settings> load(const Root& root);
    const std::string& binary() const { return config.text(config::Key::sm_binary); }
    int priority(std::optional<int> requested) const;
};

}  // namespace rdmactl::sm
