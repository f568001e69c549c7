// The site's opensm.conf.
#pragma once

#include "config/config.hpp"

namespace rdmactl::config {

class OpensmConf {
  public:
    OpensmConf() = default;
    explicit OpensmConf(std::string_view text);
    // The main file is SM_CONFIG, which must exist, or else opensm's usual one if there is one. As
    // on Red Hat, files beside it that end in .0, .1 and so on are for the ports that they name.
    static Result<std::vector<OpensmConf>> load_all(const Root& root, const Config& config);
    // The first file that names this port, or else the main one.
    static Result<OpensmConf> load(const Root& root, const Config& config,
                                   std::string_view port_guid);

    const auto& options() const { return options_; }
    std::string value(std::string_view key) const;
    std::optional<uint64_t> number(std::string_view key) const;

    std::string guid() const;  // of the port that it names, or empty
    uint64_t sm_key() const { return number("sm_key").value_or(1); }

  private:
    std::vector<std::pair<std::string, std::string>> options_;
};

// Where our opensm on a port keeps its LIDs and keys, and where the distribution's does.
std::string opensm_cache(std::string_view port_guid);
inline constexpr std::string_view stock_opensm_cache = "/var/cache/opensm";

// The M_Keys to try from this port, in opensm's order: the one that it last installed, and the
// site's.
std::vector<uint64_t> management_keys(const Root& root, const OpensmConf& site,
                                      std::string_view port_guid);

}  // namespace rdmactl::config
