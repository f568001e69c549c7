#include "monitor/recorder/log_book.hpp"

#include <cmath>

namespace rdmactl::monitor {
namespace {

constexpr const char* state_file = "/run/rdmactl/recorder/state.json";
// After a crash, so much of the last span is taken for a gap.
constexpr double span_storing_s = 30;

// Whether it may have harmed a job.
bool is_trouble(Code code) {
    return check_of(code).has_value();
}

bool is_loss(std::optional<Code> code) {
    return code == Code::packet_loss;
}

}  // namespace

LogBook::LogBook(Root root) : root_(std::move(root)), record_(root_), life_signs_(root_) {
    if (auto saved = from_json<Tracking>(root_.read(state_file).value_or(""));
        saved && saved->format == Tracking{}.format)
        state_ = std::move(*saved);

    auto spans = record_.find([](auto&, auto& kind) { return kind.code == Code::recording; }, 1);
    if (const auto sign = read_sign_of_life(root_);
        sign && !spans.empty() && spans[0].began == sign->span_began) {
        spans[0].ended = sign->last.unix_s;
        std::ignore = record_.put(spans[0]);
    }
    life_signs_.give({});
    const auto watched = spans.empty() ? 0 : spans[0].ended.value_or(0);
    watched_.unix_s = watched;
    for (auto& event : record_.find([this](const EventHead& head, auto&) {
             return head.ended == still_lasts && !state_.timeline.has(head.id);
         })) {
        event.ended = std::max(event.began, watched);
        event.cut_short = true;
        std::ignore = record_.put(event);
    }
    const auto recent = Moment::now().unix_s - health::recent_s;
    for (const auto& event : record_.find(
             [recent](const EventHead& head, const EventKind& kind) {
                 return head.ended >= recent && is_trouble(kind.code);
             },
             max_hourly_events))
        note_trouble(event);
}

void LogBook::note_trouble(const StoredEvent& event) {
    if (!event.ended || event.cut_short || !is_trouble(event.code)) return;
    // A dead link loses packets too, and is the better thing to mention.
    if (last_trouble_ && is_loss(event.code) && !is_loss(last_trouble_code_) &&
        *event.ended - last_trouble_->ended < health::recent_s)
        return;
    last_trouble_ = {event.message, event.began, *event.ended};
    last_trouble_code_ = event.code;
}

void LogBook::begin_recording(double stopped_s, Moment now) {
    state_.began = now;
    state_.stopped_s = stopped_s;
    state_.were_down.clear();
    // A link that went down at the very end was taken down by the shutdown.
    constexpr int64_t shutdown_s = 3;
    for (const auto& event : record_.find([this](const EventHead& head, const EventKind& kind) {
             return (kind.code == Code::port_down || kind.code == Code::no_device) &&
                    head.ended == watched_.unix_s && head.ended - head.began >= shutdown_s;
         }))
        if (event.cut_short) state_.were_down.push_back(event.port);
}

void LogBook::end_recording(Moment now) {
    leave(now);
    state_.timeline.cut_short(watched_.unix_s);
    state_.began.reset();
    state_.has_looked = false;
    state_.ports.clear();
}

void LogBook::keep_watch(Moment now) {
    const double elapsed_s = now.uptime_s - watched_.uptime_s;
    const bool has_paused = !span_ || elapsed_s > max_silence_s;
    if (has_paused || std::abs(static_cast<double>(now.unix_s - watched_.unix_s) - elapsed_s) > 2) {
        end_span();
        span_ = {.id = new_event_id(),
                 .began = now.unix_s - (has_paused ? 0 : static_cast<int64_t>(elapsed_s) + 1),
                 .code = Code::recording};
        span_stored_s_ = -span_storing_s;
    }
    watched_ = now;
    span_->ended = now.unix_s;
    life_signs_.give(SignOfLife{span_->began, now});
    if (now.uptime_s - span_stored_s_ < span_storing_s) return;
    span_stored_s_ = now.uptime_s;
    std::ignore = record_.put(*span_);
}

void LogBook::end_span() {
    if (span_) std::ignore = record_.put(*std::exchange(span_, {}));
}

void LogBook::leave(Moment now) {
    if (span_) keep_watch(now);
    end_span();
    record_.sync();
    life_signs_.give({});
}

Result<> LogBook::store(const std::vector<EventUpdate>& updates) {
    Result<> stored;
    for (const auto& [event, is_news] : updates) {
        note_trouble(event);
        if (auto put = record_.put(event); !put) stored = std::move(put);
    }
    if (std::ranges::any_of(updates, &EventUpdate::is_news)) record_.sync();
    return stored;
}

void LogBook::save_state() {
    std::ignore = root_.replace(state_file, to_json(state_), private_mode);
    if (!state_.began) return;
    health::Recording recording{
        state_.stopped_s, root_.link("/proc/self/ns/net").value_or(""), {}, last_trouble_};
    for (const auto& [label, port] : state_.ports) recording.ports[label] = port.history;
    std::ignore = health::save_recording(root_, recording);
}

}  // namespace rdmactl::monitor
