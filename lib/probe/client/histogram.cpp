#include "probe/client/histogram.hpp"

#include <algorithm>
#include <bit>

namespace rdmactl::probe {
namespace {

double microseconds(uint64_t nanoseconds) {
    return static_cast<double>(nanoseconds) / 1000;
}

}  // namespace

size_t Histogram::bucket_of(uint64_t nanoseconds) {
    const uint64_t value = std::min(nanoseconds, (uint64_t{1} << value_bits) - 1);
    const unsigned width = std::max<unsigned>(std::bit_width(value), precision_bits + 1);
    const size_t shift = width - precision_bits - 1;
    return (shift << precision_bits) + (value >> shift);
}

uint64_t Histogram::start_of(size_t bucket) {
    const size_t shift = std::max<size_t>(bucket >> precision_bits, 1) - 1;
    return (bucket - (shift << precision_bits)) << shift;
}

void Histogram::add(uint64_t nanoseconds) {
    ++counts_[bucket_of(nanoseconds)];
    ++count_;
    sum_ += nanoseconds;
    min_ = std::min(min_, nanoseconds);
    max_ = std::max(max_, nanoseconds);
}

double Histogram::percentile(unsigned percent) const {
    const uint64_t rank = (count_ * percent + 99) / 100;
    size_t bucket = 0;
    for (uint64_t seen = counts_[0]; seen < rank; seen += counts_[bucket]) ++bucket;
    return microseconds(std::clamp((start_of(bucket) + start_of(bucket + 1)) / 2, min_, max_));
}

api::RoundTrips Histogram::summary() const {
    if (count_ == 0) return {};
    return {microseconds(min_), percentile(50), percentile(99), microseconds(max_),
            microseconds(sum_ / count_)};
}

std::vector<api::Bucket> Histogram::buckets() const {
    std::vector<api::Bucket> filled;
    for (size_t i = 0; i < counts_.size(); ++i)
        if (counts_[i] > 0)
            filled.push_back(
                {microseconds(start_of(i)), microseconds(start_of(i + 1)), counts_[i]});
    return filled;
}

}  // namespace rdmactl::probe
