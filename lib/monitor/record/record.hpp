// The record of events, for its one writer. What the disk cannot take goes to a small file in
// memory, and moves to the disk when it can.
#pragma once

#include "monitor/record/slot_file.hpp"

namespace rdmactl::monitor {

inline constexpr const char* record_file = "/var/lib/rdmactl/history.jsonl";
inline constexpr const char* spill_file = "/run/rdmactl/recorder/history.jsonl";
inline constexpr size_t max_record_size = size_t{14} << 20;
inline constexpr size_t max_spill_size = size_t{1} << 20;

class Record {
  public:
    explicit Record(Root root, size_t max_size = max_record_size)
        : root_(std::move(root)), max_size_(max_size) {}

    // Fails if the disk did not take it, even though it is kept until the reboot.
    Result<> put(const StoredEvent& event);
    void sync();

    using Filter = std::function<bool(const EventHead&, const EventKind&)>;
    // Those that pass, in the order in which they ended.
    std::vector<StoredEvent> find(const Filter& filter, size_t newest = SIZE_MAX);

  private:
    Result<> open_file(std::optional<SlotFile>& file, const char* path, size_t max_size);
    Result<> put_on_disk(const StoredEvent& event);

    Root root_;
    size_t max_size_;
    std::optional<SlotFile> disk_;
    std::optional<SlotFile> spill_;
};

}  // namespace rdmactl::monitor
