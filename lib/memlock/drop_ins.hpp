// Edits to our own drop-ins, for limits.d and for systemd: planned first, then made as one.
#pragma once

#include "memlock/services.hpp"

namespace rdmactl::memlock {

inline constexpr const char* unit_directory = "/etc/systemd/system";

// No size removes our setting.
using Size = std::optional<Bytes>;

std::string drop_in_of(const std::string& unit);

class Plan {
  public:
    explicit Plan(const Root& root) : tree_{root} {}

    const Tree& tree() const { return tree_; }
    // No domains means all that the file has.
    Result<> edit_limits(const Strings& domains, Size size);
    Result<> edit_unit(const std::string& unit, Size size);
    Result<> edit_manager(Size size);
    std::vector<api::FileChange> changes() const;
    Result<> apply(const Call& call, Findings& findings) const;

  private:
    Result<> edit_ini(const std::string& path, const std::string& section, const std::string& key,
                      Size size);
    Result<> edit(const std::string& path, const Strings& preamble,
                  const std::function<bool(std::string_view)>& replaces, const Strings& added);
    Result<> put(const std::string& path, const std::optional<std::string>& content) const;

    Tree tree_;
    std::map<std::string, std::optional<std::string>> before_;
    bool touches_systemd_ = false;
};

}  // namespace rdmactl::memlock
