// The profiles of made-up GPU hosts, as their agents would print them through clush.
#pragma once

#include "cluster/compare/compare.hpp"
#include "cluster/launch/protocol.hpp"

namespace rdmactl::cluster {

inline api::Profile simulated_profile(int host, int adapters = 8,
                                      const std::string& machine = "DGX") {
    api::Profile profile{.machine = machine, .identity = {{"host name", strf("gpu{}", host)}}};
    for (int key = 0; key < 40; ++key) profile.traits[strf("SOME_SETTING_{}", key)] = "unset";
    for (int i = 0; i < adapters; ++i) {
        const auto guid = strf("{:#018x}", host * adapters + i + 1);
        profile.adapters.push_back(
            {strf("mlx5_{}", i),
             strf("0000:{:02x}:00.0", i),
             guid,
             "MT_0000000838",
             {{"firmware", "28.39.1002"},
              {"driver version", "24.07"},
              {"model", "MT_0000000838"},
              {"PCIe link", "32 GT/s x16"},
              {"NUMA node", "0"},
              {"IOMMU", "identity"}},
             {{1,
               guid,
               strf("eth{}", i),
               true,
               400,
               {{"link layer", "roce"},
                {"state", "active"},
                {"rate", "400 Gb/s"},
                {"MTU", "4200"},
                {"PFC", "priority 3"},
                {"trust", "dscp"},
                {"DSCP priorities", "default"},
                {"global pause", "off"}},
               {{"addresses", strf("10.{}.{}.{}/16", i, host / 256, host % 256)}}}}});
    }
    return profile;
}

inline api::CompareReply compare_simulated(int hosts,
                                           const std::function<api::Profile(int)>& profile_of,
                                           std::optional<HostId> like = {}) {
    Targets targets;
    for (int host = 0; host < hosts; ++host) targets.names.push_back(strf("gpu{}", host));
    AgentOutput output(targets);
    HostProfiles profiles;
    for (int host = 0; host < hosts; ++host)
        for (const auto& line : split(encode_profile({profile_of(host)}), "\n"))
            if (const auto event = output.take(strf("gpu{}: {}", host, line)))
                profiles.add(event->host, event->json);
    return profiles.compare(targets.names, {}, like);
}

}  // namespace rdmactl::cluster
