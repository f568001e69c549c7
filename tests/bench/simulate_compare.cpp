// Compares 4,096 made-up hosts, of which three have old firmware, and prints the reply.

#include <cstdio>

#include "tests/bench/simulated_profiles.hpp"

int main() try {
    using namespace rdmactl;
    const auto reply = cluster::compare_simulated(4096, [](int host) {
        auto profile = cluster::simulated_profile(host);
        if (host % 1500 == 7) profile.adapters[3].traits["firmware"] = "28.36.1010";
        return profile;
    });
    std::puts(to_json(reply).c_str());
    return 0;
} catch (const std::exception& exception) {
    std::fputs(exception.what(), stderr);
    return 1;
}
