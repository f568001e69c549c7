// The verdict on a made-up host.
#pragma once

#include "fake_host.hpp"
#include "health/sources.hpp"
#include "health/verdict.hpp"

namespace rdmactl {

inline health::Facts facts_of(const TempTree& tree, const std::string& settings = "") {
    health::Facts facts{.config = config::Config{}};
    facts.config->add_file("rdma.conf", settings);
    health::gather_here(facts, {health::hardware_source()}, {.root = tree.root()});
    health::gather_here(facts, {health::counters_source()}, {.root = tree.root()});
    return facts;
}

// Each finding as "code", or "code?" for a warning.
inline Strings codes_in(const health::Facts& facts) {
    Strings names;
    for (const auto& finding : health::evaluate(facts))
        names.push_back(strf("{}{}", name_of(finding.code), finding.is_error() ? "" : "?"));
    return names;
}

}  // namespace rdmactl
