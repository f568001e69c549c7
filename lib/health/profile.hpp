// The lasting facts of a host, and how two sets of them differ. `diff`, the baseline and `compare`
// all rest on this.
#pragma once

#include "health/facts.hpp"

namespace rdmactl::health {

inline constexpr const char* baseline_file = "/var/lib/rdmactl/baseline.json";
inline constexpr int baseline_format = 1;

api::Profile profile_of(const Facts& facts);

// For each adapter of `from`, the same one in `to`, or null. Names may swap at a boot and PCI
// addresses may shift, so the GUID decides first, then the slot, and then the name.
std::vector<const api::AdapterProfile*> match_adapters(const api::Profile& from,
                                                       const api::Profile& to);
// "mlx5_0", or "mlx4_0/2" for an adapter that has several.
std::string port_name(const api::AdapterProfile& adapter, int port);
// A trait that only one of them has is no difference.
api::Differences differences(const api::Profile& from, const api::Profile& to);
// What one of them has, and the other's reader lacked the privilege to see.
std::vector<Unread> hidden_traits(const api::Profile& from, const api::Profile& to);
// Each trait by its full name, such as "mlx5_0 firmware".
std::vector<std::pair<std::string, std::string>> list_traits(const api::Profile& profile);

Result<api::Baseline> load_baseline(const Root& root);

}  // namespace rdmactl::health
