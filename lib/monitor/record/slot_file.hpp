// One file of the record: lines of JSON, all padded to one length. An event is written in place, in
// room that was taken earlier. So a crash can damage only the event that was being written, a full
// disk stops nothing for a while, and a search need read only the start of each line.
#pragma once

#include "monitor/record/events.hpp"

namespace rdmactl::monitor {

inline constexpr size_t slot_size = 2048;
inline constexpr int64_t still_lasts = INT64_MAX;

struct EventKind {
    Code code = Code::unknown;
    std::string port;
    std::string netdev;
};

// The start of an event's line.
struct EventHead {
    uint64_t id = 0;
    int64_t began = 0;
    int64_t ended = 0;
    uint32_t slot = 0;
    uint32_t kind = 0;  // an index into SlotFile::kinds()
};

class SlotFile {
  public:
    // With a `mark`, it indexes only the recording's spans and the lines that hold that text.
    static Result<SlotFile> open_to_read(const Root& root, const std::string& path,
                                         std::string_view mark = {});
    // Makes the file if there is none. It grows to `max_size` bytes at most.
    static Result<SlotFile> open_to_write(const Root& root, const std::string& path,
                                          size_t max_size);

    const std::vector<EventHead>& heads() const { return heads_; }
    const std::vector<EventKind>& kinds() const { return kinds_; }
    size_t damaged_slots() const { return damaged_.size(); }
    // Events from before this time may have been dropped.
    int64_t whole_since() const { return whole_since_; }
    // Whether somebody has removed, replaced or cut the file.
    bool is_stale() const;

    Result<StoredEvent> read(const EventHead& head) const;
    // Replaces the event that has the same id, or adds it.
    Result<> put(const StoredEvent& event);
    Result<> sync() const;

  private:
    SlotFile(Fd file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

    Result<> scan(std::string_view mark);
    std::optional<EventHead> parse_head(std::string_view line, uint32_t slot);
    Result<> write(uint32_t slot, std::string text) const;
    Result<> grow();
    Result<> make_room(int64_t now);
    Result<> drop(size_t index);

    Fd file_;
    std::string path_;
    uint32_t slots_ = 0;  // the first is the header
    uint32_t max_slots_ = 0;
    int64_t whole_since_ = 0;
    std::vector<EventHead> heads_;
    std::vector<EventKind> kinds_;
    std::map<std::string, uint32_t, std::less<>> kind_indexes_;  // by their text in a line
    std::vector<uint32_t> blank_;
    std::vector<uint32_t> damaged_;
};

}  // namespace rdmactl::monitor
