#include "monitor/recorder/timeline.hpp"

#include <random>

namespace rdmactl::monitor {
namespace {

constexpr int64_t hour_s = 3600;

}  // namespace

// Random, so that no counter has to outlive a crash. Any JSON reader can hold 52 bits.
uint64_t new_event_id() {
    std::random_device random;
    return std::uniform_int_distribution<uint64_t>(1, uint64_t{1} << 52)(random);
}

void Timeline::update(const StoredEvent& event, bool is_news) {
    if (!is_news && !updates_.empty() && updates_.back().event.id == event.id)
        updates_.back().event = event;
    else
        updates_.push_back({event, is_news});
}

void Timeline::begin(const std::string& subject, StoredEvent event, Moment now) {
    if (lasts(subject)) return;
    auto& [last, beginnings] = subjects_[subject];
    if (event.began == 0) event.began = now.unix_s;
    beginnings.add(0, now, hour_s);
    const bool repeats =
        beginnings.total() >= max_hourly_events && last.code == event.code && !last.cut_short;
    if (repeats) {
        event.id = last.id;
        absorb(event, last);
    } else {
        event.id = new_event_id();
        beginnings.add(1, now, hour_s);
    }
    last = std::move(event);
    update(last, !repeats);
}

void Timeline::end(const std::string& subject, int64_t when) {
    if (!lasts(subject)) return;
    auto& event = subjects_[subject].last;
    event.ended = std::max(when, event.began);  // the clock may have been set back
    update(event, event.count == 1 && !event.cut_short);
}

void Timeline::end_others(std::string_view prefix, int64_t when,
                          const std::function<bool(const std::string&)>& keeps) {
    for (const auto& [subject, entry] : subjects_)
        if (subject.starts_with(prefix) && !keeps(subject)) end(subject, when);
}

void Timeline::cut_short(int64_t when) {
    for (auto& [subject, entry] : subjects_) {
        if (!entry.last.ended) entry.last.cut_short = true;
        end(subject, when);
    }
}

bool Timeline::lasts(const std::string& subject) const {
    const auto found = subjects_.find(subject);
    return found != subjects_.end() && !found->second.last.ended;
}

bool Timeline::has(uint64_t id) const {
    return std::ranges::any_of(subjects_, [id](auto& entry) { return entry.second.last.id == id; });
}

void Timeline::reword(const std::string& subject, const std::string& message) {
    if (!lasts(subject)) return;
    auto& event = subjects_[subject].last;
    if (std::exchange(event.message, message) != message) update(event, false);
}

void Timeline::add_users(const std::string& subject, const PortUsers& users) {
    if (!lasts(subject)) return;
    if (auto& event = subjects_[subject].last; monitor::add_users(event, users))
        update(event, false);
}

void Timeline::expire(Moment now) {
    for (auto& [subject, entry] : subjects_) entry.beginnings.add(0, now, hour_s);
    std::erase_if(subjects_, [](const auto& entry) {
        return entry.second.last.ended && entry.second.beginnings.rises.empty();
    });
}

}  // namespace rdmactl::monitor
