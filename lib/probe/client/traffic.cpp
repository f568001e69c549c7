#include "probe/client/traffic.hpp"

#include <algorithm>
#include <cstring>

namespace rdmactl::probe {
namespace {

using Clock = std::chrono::steady_clock;

// Lets even an emulated link finish a long message before it counts as silent.
constexpr uint32_t slowest_bytes_per_ms = 512;
constexpr uint64_t batches_in_flight = 4;

}  // namespace

void fill_randomly(std::span<std::byte> bytes) {
    uint64_t state = random_number() | 1;
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof state) {
        state ^= state << 13;  // xorshift
        state ^= state >> 7;
        state ^= state << 17;
        std::memcpy(&bytes[offset], &state, std::min(sizeof state, bytes.size() - offset));
    }
}

Result<> compare_echo(std::span<const std::byte> sent, std::span<const std::byte> echo) {
    const char* const remedy = "Suspect an adapter, its firmware or either host's memory.";
    if (echo.size() != sent.size())
        return fail(Code::data_corrupt,
                    strf("a message of {} bytes came back with {}", sent.size(), echo.size()),
                    remedy);
    if (std::memcmp(sent.data(), echo.data(), sent.size()) == 0) return {};
    const auto [ours, theirs] = std::ranges::mismatch(sent, echo);
    return fail(
        Code::data_corrupt,
        strf("a message of {} bytes came back changed: byte {} was {:#04x} and is {:#04x}",
             sent.size(), ours - sent.begin(), static_cast<int>(*ours), static_cast<int>(*theirs)),
        remedy);
}

Traffic::Traffic(Link& link, Duration timeout, Deadline deadline, Ping ping)
    : link_(link), timeout_(timeout), deadline_(deadline), ping_(std::move(ping)) {}

std::span<std::byte> Traffic::outgoing() const {
    const auto buffer = link_.endpoint().buffer();
    return buffer.first(buffer.size() / 2);
}

std::span<std::byte> Traffic::incoming() const {
    const auto buffer = link_.endpoint().buffer();
    return buffer.last(buffer.size() / 2);
}

Result<> Traffic::await(Wait wait) {
    // The first wait is short and reads no clock, which is all that a healthy round trip sees.
    constexpr Duration first_wait = 50ms;
    if (TRY((link_.*wait)(first_wait)) == Wake::done) return {};
    return await_patiently([&](Duration timeout) { return (link_.*wait)(timeout); }, last_size_);
}

Result<> Traffic::await_patiently(const std::function<Result<Wake>(Duration)>& wait,
                                  uint64_t bytes) {
    auto timeout = timeout_ + Duration(bytes / slowest_bytes_per_ms);
    for (bool pinged = false;; pinged = true) {
        const Wake wake = TRY(wait(std::min(timeout, deadline_.left())));
        if (wake == Wake::done) return {};
        if (deadline_.passed()) return fail(Code::timeout, "the time ran out");
        if (pinged && wake == Wake::silence)
            return Failure(Error{.code = Code::unknown, .number = ETIMEDOUT});
        const auto asked = Clock::now();
        TRY(ping_());
        timeout = std::max(timeout, 2 * std::chrono::ceil<Duration>(Clock::now() - asked));
    }
}

Result<> Traffic::prepare(uint32_t size) {
    TRY(link_.endpoint().copy_to_device(outgoing().first(size)));
    TRY(await(&Link::make_room));
    last_size_ = size;
    return {};
}

Result<> Traffic::check_echo(uint32_t size) {
    const auto sent = outgoing().first(size);
    const auto echo = incoming().first(size);
    TRY(link_.endpoint().copy_from_device(echo));
    TRY(compare_echo(sent, incoming().first(link_.received_size())));
    largest_passed_ = std::max(largest_passed_, size);
    // Otherwise these bytes could pass for the next echo, if the device did not write that.
    std::memset(echo.data(), 0, size);
    return link_.endpoint().copy_to_device(echo);
}

Result<> Traffic::greet(uint64_t token) {
    token = htobe64(token);
    std::memcpy(outgoing().data(), &token, nonce_size);
    for (const bool is_echo : {false, true}) {
        TRY(prepare(nonce_size));
        TRY(link_.send(nonce_size));
        TRY(await(&Link::receive));
        if (is_echo) break;
        TRY(link_.endpoint().copy_from_device(incoming().first(nonce_size)));
        std::memcpy(outgoing().data(), incoming().data(), nonce_size);
    }
    return check_echo(nonce_size);
}

Result<> Traffic::verify(uint32_t size) {
    fill_randomly(outgoing().first(size));
    TRY(prepare(size));
    TRY(link_.send(size));
    TRY(await(&Link::receive));
    return check_echo(size);
}

Result<> Traffic::time(uint64_t count, bool vary, Deadline stop, bool histogram, api::Path& path) {
    Histogram times;
    auto timed = timed_loop(path.size, count, vary, stop, times);
    path.iterations = times.count();
    path.rtt_us = times.summary();
    path.completion_cycles = link_.cycles();
    if (histogram) path.histogram = times.buckets();
    return timed;
}

Result<> Traffic::timed_loop(uint32_t size, uint64_t count, bool vary, Deadline stop,
                             Histogram& times) {
    if (vary) fill_randomly(outgoing().first(size));
    const auto stop_at = Clock::now() + stop.left();
    for (uint64_t number = 1; number <= count; ++number) {
        if (vary) std::memcpy(outgoing().data(), &number, std::min<size_t>(size, sizeof number));
        TRY(prepare(size));
        TRY(link_.prepare_to_wait());
        const auto start = Clock::now();
        TRY(link_.send(size));
        TRY(await(&Link::receive));
        const auto end = Clock::now();
        times.add(std::chrono::nanoseconds(end - start).count());
        TRY(check_echo(size));
        if (end > stop_at) break;
    }
    return {};
}

Result<double> Traffic::stream(uint32_t size, uint32_t batch, Deadline stop) {
    last_size_ = size * batch;  // what one reply is waited for
    uint64_t sent = 0;
    uint64_t confirmed = 0;
    const auto start = Clock::now();
    do {
        while (sent == 0 || (sent - confirmed < batches_in_flight * batch && !stop.passed())) {
            for (uint32_t i = 0; i < batch; ++i, ++sent) {
                TRY(await(&Link::make_room));
                TRY(link_.send(size));
            }
        }
        TRY(await(&Link::receive));
        TRY(link_.post_receives());
        confirmed += batch;
    } while (confirmed < sent);
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    return 8.0 * size * static_cast<double>(sent) / elapsed.count();
}

// Both ends have one buffer, so the messages that are in flight together are alike. Comparing each
// echo would be slower than the link; the last is compared.
Result<uint64_t> Traffic::burst(uint32_t size, Deadline stop) {
    constexpr uint64_t window = 16;
    fill_randomly(outgoing().first(size));
    TRY(prepare(size));
    last_size_ = size * window;  // what one echo may have to wait behind
    uint64_t sent = 0;
    for (uint64_t echoed = 0; echoed == 0 || echoed < sent; ++echoed) {
        for (; sent < window || (sent - echoed < window && !stop.passed()); ++sent) {
            TRY(await(&Link::make_room));
            TRY(link_.send(size));
        }
        TRY(await(&Link::receive));
    }
    TRY(check_echo(size));
    return sent;
}

Result<double> Traffic::load(uint32_t size, Deadline stop) {
    constexpr Duration burst_time = 10ms;
    const auto start = Clock::now();
    uint64_t echoed = 0;
    do {
        echoed += TRY(burst(size, stop.within(burst_time)));
    } while (!stop.passed());
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    return 8.0 * size * static_cast<double>(echoed) / elapsed.count();
}

}  // namespace rdmactl::probe
