#include "daemon/rdmactld/loop.hpp"

#include <sys/wait.h>

#include <system_error>

#include "daemon/rdmactld/journal.hpp"

namespace rdmactl::daemon {
namespace {

int invoke(void* data) noexcept {
    try {
        const auto copy = *static_cast<EventSource::Callback*>(data);
        copy();
    } catch (const std::exception& exception) {
        journal(LOG_ERR, exception.what());
    }
    return 0;
}

void check(int result) {
    if (result < 0) throw std::system_error(-result, std::generic_category(), "sd-event");
}

}  // namespace

EventSource EventSource::io(sd_event* loop, int fd, uint32_t events, Callback callback) {
    EventSource source(std::move(callback));
    check(sd_event_add_io(
        loop, Out(source.source_), fd, events,
        [](sd_event_source*, int, uint32_t, void* data) { return invoke(data); },
        source.callback_.get()));
    return source;
}

EventSource EventSource::timer(sd_event* loop, Duration delay, Callback callback) {
    constexpr uint64_t accuracy_us = 10'000;
    EventSource source(std::move(callback));
    uint64_t now = 0;
    check(sd_event_now(loop, CLOCK_MONOTONIC, &now));
    check(sd_event_add_time(
        loop, Out(source.source_), CLOCK_MONOTONIC, now + delay.count() * 1000, accuracy_us,
        [](sd_event_source*, uint64_t, void* data) { return invoke(data); },
        source.callback_.get()));
    return source;
}

EventSource EventSource::child(sd_event* loop, pid_t pid, Callback callback) {
    EventSource source(std::move(callback));
    check(sd_event_add_child(
        loop, Out(source.source_), pid, WEXITED,
        [](sd_event_source*, const siginfo_t*, void* data) { return invoke(data); },
        source.callback_.get()));
    return source;
}

}  // namespace rdmactl::daemon
