// Round-trip times in constant memory, however many there are.
#pragma once

#include <array>

#include "api/probe.hpp"

namespace rdmactl::probe {

// The minimum, maximum and mean are exact, and percentiles are within 0.4%.
class Histogram {
  public:
    void add(uint64_t nanoseconds);

    uint64_t count() const { return count_; }
    api::RoundTrips summary() const;
    std::vector<api::Bucket> buckets() const;

  private:
    // Each doubling has 128 buckets, up to 2^41 ns, which is over half an hour.
    static constexpr unsigned precision_bits = 7;
    static constexpr unsigned value_bits = 41;

    static size_t bucket_of(uint64_t nanoseconds);
    static uint64_t start_of(size_t bucket);
    double percentile(unsigned percent) const;

    std::array<uint32_t, (value_bits - precision_bits + 1) << precision_bits> counts_{};
    uint64_t count_ = 0;
    uint64_t sum_ = 0;
    uint64_t min_ = UINT64_MAX;
    uint64_t max_ = 0;
};

}  // namespace rdmactl::probe
