// Where the recorder keeps what it has found: the record, the recording that the rules read, and
// its own state.
#pragma once

#include "monitor/record/coverage.hpp"
#include "monitor/record/record.hpp"
#include "monitor/recorder/tracker.hpp"

namespace rdmactl::monitor {

class LogBook {
  public:
    // Takes up the state of the last recorder of this boot, and ends what earlier boots left open.
    explicit LogBook(Root root);

    Tracking& state() { return state_; }

    void begin_recording(double stopped_s, Moment now);
    void end_recording(Moment now);
    // Notes that the recorder is still watching. A pause or a step of the clock starts a new span.
    void keep_watch(Moment now);
    // For a recorder that leaves while the recording goes on.
    void leave(Moment now);

    // Fails if the disk did not take the events.
    Result<> store(const std::vector<EventUpdate>& updates);
    void save_state();

  private:
    void end_span();
    void note_trouble(const StoredEvent& event);

    Root root_;
    Record record_;
    LifeSigns life_signs_;
    Tracking state_;
    std::optional<StoredEvent> span_;
    Moment watched_;
    double span_stored_s_ = 0;
    std::optional<health::EndedTrouble> last_trouble_;
    std::optional<Code> last_trouble_code_;
};

}  // namespace rdmactl::monitor
