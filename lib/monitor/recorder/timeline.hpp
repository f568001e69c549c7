// The events that are going on, or have just ended. Each has a subject, such as the link of one
// port, and a subject has one event at a time.
#pragma once

#include "health/moment.hpp"
#include "monitor/record/events.hpp"

namespace rdmactl::monitor {

using health::Moment;

// Beyond so many events of one subject within an hour, the last one counts the rest.
inline constexpr uint64_t max_hourly_events = 20;

struct EventUpdate {
    StoredEvent event;
    bool is_news = false;  // it has begun or ended, and is no mere repeat
};

class Timeline {
  public:
    // Does nothing if the subject has an event that lasts. The event begins `now`, unless it says
    // otherwise, and one that has an end is over at once.
    void begin(const std::string& subject, StoredEvent event, Moment now);
    void end(const std::string& subject, int64_t when);
    // All whose subject starts with the prefix, but for those that `keeps`.
    void end_others(std::string_view prefix, int64_t when,
                    const std::function<bool(const std::string&)>& keeps);
    // The recording ends, and nobody knows whether they do.
    void cut_short(int64_t when);

    bool lasts(const std::string& subject) const;
    bool has(uint64_t id) const;
    void reword(const std::string& subject, const std::string& message);
    void add_users(const std::string& subject, const PortUsers& users);
    // Forgets the subjects that have been quiet for an hour.
    void expire(Moment now);

    // What has changed since the last call, in order.
    std::vector<EventUpdate> take_updates() { return std::exchange(updates_, {}); }

  private:
    struct Subject {
        StoredEvent last;
        health::Recent beginnings;
        RDMACTL_FIELDS(Subject, last, beginnings)
    };

    void update(const StoredEvent& event, bool is_news);

    std::map<std::string, Subject> subjects_;
    std::vector<EventUpdate> updates_;

  public:
    RDMACTL_FIELDS(Timeline, subjects_)
};

// For StoredEvent::id.
uint64_t new_event_id();

}  // namespace rdmactl::monitor
