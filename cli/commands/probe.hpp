// What `probe` shares with `pingpong`.
#pragma once

#include "api/probe.hpp"
#include "cli/command.hpp"

namespace rdmactl::cli {

// ibv_rc_pingpong's options, but for -p and -c. The defaults are for the help text.
struct TuningDefaults {
    std::string_view device, size, mtu, rx_depth, iterations, sl;
};
std::vector<Option> tuning_options(api::Tuning& tuning, const TuningDefaults& defaults);
Option flows_option(std::optional<uint32_t>& flows);

// One row for each path, and one for each host that has none.
std::string paths_table(const api::ProbeReply& reply);
std::string draw_histogram(const std::vector<api::Bucket>& buckets);

}  // namespace rdmactl::cli
