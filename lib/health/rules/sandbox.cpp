// Whether a process is confined so tightly that a probe which passes proves little about its jobs.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

constexpr int64_t gibibyte = int64_t{1} << 30;

// Below these, even a small job that registers its memory in many pieces may fail.
struct Floor {
    std::string_view setting;
    int64_t least;
    bool is_size;
};
constexpr Floor floors[] = {{"LimitAS", gibibyte, true},       {"LimitDATA", gibibyte, true},
                            {"MemoryMax", gibibyte / 4, true}, {"LimitNOFILE", 128, false},
                            {"LimitNPROC", 64, false},         {"TasksMax", 64, false}};

Findings tight_limits(const Facts& facts) {
    Findings findings;
    for (const auto& [setting, value] : facts.sandbox->limits)
        for (const auto& floor : floors)
            if (setting == floor.setting && value < floor.least) {
                const auto text = [&floor](int64_t number) {
                    return floor.is_size ? format_size(number) : std::to_string(number);
                };
                findings.push_back(warning_finding(
                    Code::sandbox_tight,
                    strf("the process is held to {}={}, and RDMA programs often need more than {}",
                         setting, text(value), text(floor.least)),
                    "Raise that limit in its unit, its container or its login."));
            }
    return findings;
}

Findings tight_filters(const Facts& facts) {
    auto sandbox = *facts.sandbox;
    if (facts.partitions.empty())
        for (const auto* const of_ping : {"capset", "setuid"})
            std::erase(sandbox.denied_calls, of_ping);
    Findings findings;
    if (sandbox.outsider_reaches_peer)
        findings.push_back(
            error_finding(Code::sandbox_tight,
                          strf("the peer answers this host but not the process, which has {}",
                               join(sandbox.network_filters, " and ")),
                          "Let it reach the peer's addresses, on the management network and "
                          "on the fabric."));
    for (const auto& [setting, denied] :
         {std::pair("SystemCallFilter", &sandbox.denied_calls),
          std::pair("RestrictAddressFamilies", &sandbox.denied_families)})
        if (!denied->empty())
            findings.push_back(warning_finding(
                Code::sandbox_tight,
                strf("the unit's {}= denies {}, which programs for RDMA or IPoIB use", setting,
                     join(*denied)),
                "Allow what is named in a drop-in for the unit."));
    return findings;
}

}  // namespace

bool has_tight_memlock(const Facts& facts) {
    return facts.sandbox &&
           std::ranges::any_of(facts.sandbox->limits, [](const ProcessLimit& limit) {
               return limit.setting == "LimitMEMLOCK" && limit.value < gibibyte;
           });
}

Rules sandbox_rules() {
    return {
        {has<&Facts::sandbox>, tight_filters},
        {has<&Facts::sandbox>, tight_limits},
    };
}

}  // namespace rdmactl::health
