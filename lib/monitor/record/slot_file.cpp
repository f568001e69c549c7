#include "monitor/record/slot_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace rdmactl::monitor {
namespace {

constexpr int64_t week_s = int64_t{7} * 86400;
// So many events find room after the disk has filled up.
constexpr uint32_t reserved_slots = 256;
constexpr uint32_t slots_at_once = 64;
constexpr uint32_t most_slots_ever = (16U << 20) / slot_size;

struct FileHeader {
    int format = 1;
    int64_t whole_since = 0;
    RDMACTL_FIELDS(FileHeader, format, whole_since)
};

struct StoredKind : EventKind {
    RDMACTL_FIELDS(StoredKind, code, port, netdev)
};

off_t offset_of(uint32_t slot) {
    return static_cast<off_t>(slot * slot_size);
}

std::string padded(std::string text) {
    text.resize(slot_size - 1, ' ');
    return text + '\n';
}

// Takes `key`, the value and a comma off the start of the line.
std::string_view take_value(std::string_view& line, std::string_view key) {
    const auto comma = line.find(',');
    if (!line.starts_with(key) || comma == std::string_view::npos) return {};
    const auto value = line.substr(key.size(), comma - key.size());
    line.remove_prefix(comma + 1);
    return value;
}

}  // namespace

Result<SlotFile> SlotFile::open_to_read(const Root& root, const std::string& path,
                                        std::string_view mark) {
    Fd fd(open(root.path(path).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!fd) return fail_errno("cannot read " + path);
    SlotFile file(std::move(fd), path);
    TRY(file.scan(mark));
    return file;
}

Result<SlotFile> SlotFile::open_to_write(const Root& root, const std::string& path,
                                         size_t max_size) {
    TRY(root.make_directories(parent_of(path)));
    Fd fd(open(root.path(path).c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
               private_mode));
    if (!fd) return fail_errno("cannot write " + path);
    SlotFile file(std::move(fd), path);
    file.max_slots_ = max_size / slot_size;
    TRY(file.scan({}));
    TRY(file.write(0, to_json(FileHeader{.whole_since = file.whole_since_})));
    file.slots_ = std::max(file.slots_, 1U);
    return file;
}

Result<> SlotFile::scan(std::string_view mark) {
    std::string buffer(slots_at_once * slot_size, '\0');
    while (slots_ < most_slots_ever) {
        const auto size = pread(file_.get(), buffer.data(), buffer.size(), offset_of(slots_));
        if (size < 0) return fail_errno("cannot read " + path_);
        if (static_cast<size_t>(size) < slot_size) break;
        for (size_t at = 0; at + slot_size <= static_cast<size_t>(size); at += slot_size) {
            const auto line = std::string_view(buffer).substr(at, slot_size);
            const auto slot = slots_++;
            if (slot == 0) {
                const auto header = from_json<FileHeader>(line).value_or(FileHeader{});
                if (header.format > FileHeader{}.format)
                    return fail(Code::unsupported, path_ + " is from a later release of rdmactl");
                whole_since_ = header.whole_since;
            } else if (line[0] == ' ' || line[0] == '\0') {
                blank_.push_back(slot);
            } else if (const auto head = parse_head(line, slot); !head) {
                damaged_.push_back(slot);
            } else if (mentions(line, mark) || kinds_[head->kind].code == Code::recording) {
                heads_.push_back(*head);
            }
        }
    }
    std::ranges::reverse(blank_);
    return {};
}

std::optional<EventHead> SlotFile::parse_head(std::string_view line, uint32_t slot) {
    const auto id = parse_int<uint64_t>(take_value(line, R"({"id":)"));
    const auto began = parse_int<int64_t>(take_value(line, R"("began":)"));
    const auto end = take_value(line, R"("ended":)");
    const auto ended = end == "null" ? still_lasts : parse_int<int64_t>(end);
    const auto kind_size = line.find(R"(,"message":)");
    if (!id || !began || !ended || kind_size == std::string_view::npos) return std::nullopt;
    const auto text = line.substr(0, kind_size);
    auto known = kind_indexes_.find(text);
    if (known == kind_indexes_.end()) {
        const auto kind = from_json<StoredKind>(strf("{{{}}}", text));
        if (!kind) return std::nullopt;
        known = kind_indexes_.emplace(text, kinds_.size()).first;
        kinds_.push_back(*kind);
    }
    return EventHead{*id, *began, *ended, slot, known->second};
}

bool SlotFile::is_stale() const {
    struct stat status{};
    return fstat(file_.get(), &status) < 0 || status.st_nlink == 0 ||
           status.st_size < offset_of(slots_);
}

Result<StoredEvent> SlotFile::read(const EventHead& head) const {
    std::string line(slot_size, ' ');
    if (pread(file_.get(), line.data(), line.size(), offset_of(head.slot)) < 0)
        return fail_errno("cannot read " + path_);
    return from_json<StoredEvent>(trim(line));
}

Result<> SlotFile::write(uint32_t slot, std::string text) const {
    const auto line = padded(std::move(text));
    const auto size = pwrite(file_.get(), line.data(), line.size(), offset_of(slot));
    if (size == std::ssize(line)) return {};
    return fail_errno("cannot write " + path_, size < 0 ? errno : ENOSPC);
}

Result<> SlotFile::sync() const {
    return fdatasync(file_.get()) == 0 ? Result<>{} : fail_errno("cannot write " + path_);
}

Result<> SlotFile::put(const StoredEvent& event) {
    const auto json = fitted_json(event, slot_size - 1);
    if (const auto known = std::ranges::find(heads_, event.id, &EventHead::id);
        known != heads_.end()) {
        TRY(write(known->slot, json));
        *known = *parse_head(json, known->slot);
        return {};
    }
    if (const auto grown = grow(); !grown && blank_.empty()) return grown;
    if (blank_.empty()) TRY(make_room(event.began));
    TRY(write(blank_.back(), json));
    heads_.push_back(*parse_head(json, blank_.back()));
    blank_.pop_back();
    return {};
}

// With real blocks, which unlike fallocate() every file system has.
Result<> SlotFile::grow() {
    if (blank_.size() >= reserved_slots) return {};
    while (slots_ < max_slots_ && blank_.size() < reserved_slots + slots_at_once) {
        TRY(write(slots_, ""));
        blank_.insert(blank_.begin(), slots_++);
    }
    return {};
}

// The most frequent kind of event pays, by having its two oldest made into one. Other kinds go only
// when they are over a week old and no kind crowds them, or when there is nothing left to merge.
Result<> SlotFile::make_room(int64_t now) {
    if (!damaged_.empty()) {
        blank_.swap(damaged_);
        return {};
    }
    std::ranges::sort(heads_, {}, &EventHead::ended);
    std::vector<size_t> counts(kinds_.size());
    for (const auto& head : heads_) ++counts[head.kind];
    const auto most = std::ranges::max_element(counts);
    const auto kind = static_cast<uint32_t>(most - counts.begin());
    const auto first = std::ranges::find(heads_, kind, &EventHead::kind);
    const auto second = std::ranges::find(first + 1, heads_.end(), kind, &EventHead::kind);

    const bool can_merge = second != heads_.end() && second->ended != still_lasts;
    if (!can_merge || (*most <= heads_.size() / 4 && heads_[0].ended < now - week_s)) {
        whole_since_ = std::max(whole_since_, std::min(heads_[0].ended, now));
        TRY(write(0, to_json(FileHeader{.whole_since = whole_since_})));
        return drop(0);
    }
    // To merge two spans of recording would hide the gap between them.
    if (auto earlier = read(*first), later = read(*second);
        earlier && later && later->code != Code::recording) {
        absorb(*later, *earlier);
        TRY(put(*later));
    }
    return drop(first - heads_.begin());
}

Result<> SlotFile::drop(size_t index) {
    TRY(write(heads_[index].slot, ""));
    blank_.push_back(heads_[index].slot);
    heads_.erase(heads_.begin() + static_cast<ptrdiff_t>(index));
    return {};
}

}  // namespace rdmactl::monitor
