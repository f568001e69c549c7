#include "health/moment.hpp"

#include <ctime>

namespace rdmactl::health {

Moment Moment::now() {
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return {std::time(nullptr),
            static_cast<double>(uptime.tv_sec) + static_cast<double>(uptime.tv_nsec) / 1e9};
}

void Recent::add(uint64_t amount, Moment now, int64_t window_s) {
    std::erase_if(rises, [&](const Rise& rise) {
        return now.uptime_s - rise.uptime_s > static_cast<double>(window_s);
    });
    if (amount == 0) return;
    if (rises.empty() || now.uptime_s - rises.back().uptime_s >= 60)
        rises.push_back({now.uptime_s});
    rises.back().amount += amount;
}

uint64_t Recent::total() const {
    uint64_t sum = 0;
    for (const auto& rise : rises) sum += rise.amount;
    return sum;
}

}  // namespace rdmactl::health
