#include "monitor/record/record.hpp"

#include <span>

namespace rdmactl::monitor {

Result<> Record::open_file(std::optional<SlotFile>& file, const char* path, size_t max_size) {
    if (file && !file->is_stale()) return {};
    file.reset();
    file = TRY(SlotFile::open_to_write(root_, path, max_size));
    return {};
}

// What has spilled goes first, since a reader takes it for the newer.
Result<> Record::put_on_disk(const StoredEvent& event) {
    TRY(open_file(disk_, record_file, max_size_));
    if (root_.exists(spill_file) && open_file(spill_, spill_file, max_spill_size)) {
        for (const auto& head : spill_->heads())
            if (const auto spilled = spill_->read(head)) TRY(disk_->put(*spilled));
        TRY(disk_->sync());
        TRY(root_.remove(spill_file));
        spill_.reset();
    }
    return disk_->put(event);
}

Result<> Record::put(const StoredEvent& event) {
    auto stored = put_on_disk(event);
    if (!stored && open_file(spill_, spill_file, max_spill_size)) std::ignore = spill_->put(event);
    return stored;
}

void Record::sync() {
    if (disk_) std::ignore = disk_->sync();
}

std::vector<StoredEvent> Record::find(const Filter& filter, size_t newest) {
    if (root_.exists(record_file)) std::ignore = open_file(disk_, record_file, max_size_);
    if (root_.exists(spill_file)) std::ignore = open_file(spill_, spill_file, max_spill_size);
    std::vector<std::pair<EventHead, const SlotFile*>> found;
    for (const auto* const file : {&disk_, &spill_}) {
        if (!*file) continue;
        for (const auto& head : (*file)->heads()) {
            if (file == &spill_)
                std::erase_if(found, [&head](auto& one) { return one.first.id == head.id; });
            if (filter(head, (*file)->kinds()[head.kind])) found.emplace_back(head, &**file);
        }
    }
    std::ranges::sort(found, {}, [](const auto& one) { return one.first.ended; });
    std::vector<StoredEvent> events;
    for (const auto& [head, file] : std::span(found).last(std::min(found.size(), newest)))
        if (auto event = file->read(head)) events.push_back(std::move(*event));
    return events;
}

}  // namespace rdmactl::monitor
