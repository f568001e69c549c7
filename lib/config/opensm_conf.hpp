// The site's opensm.conf.
#pragma once

#include "config/config.hpp"

namespace rdmactl::config {

class OpensmConf {
  public:
    OpensmConf() = default;
    explicit OpensmConf(std::string_view text);
    // SM_CONFIG, which must exist, or else opensm's usual file if there is one.
    static Result<OpensmConf> load(const Root& root, const Config& config);

    const auto& options() const { return options_; }
    std::string value(std::string_view key) const;
    std::optional<uint64_t> number(std::string_view key) const;

  private:
    std::vector<std::pair<std::string, std::string>> options_;
};

}  // namespace rdmactl::config
