#include "health/recording.hpp"

#include "base/json.hpp"
#include "host/marker.hpp"

namespace rdmactl::health {
namespace {

constexpr const char* recording_file = "/run/rdmactl/recorder/recording.json";

struct StoredRecording {
    int format = 1;
    Recording recording;
    RDMACTL_FIELDS(StoredRecording, format, recording)
};

}  // namespace

void PortHistory::expire(Moment now) {
    recent_drops.add(0, now);
    for (auto& [name, recent] : recent_errors) recent.add(0, now);
    std::erase_if(recent_errors, [](const auto& entry) { return entry.second.rises.empty(); });
}

host::Counters PortHistory::recent_rises() const {
    host::Counters rises;
    for (const auto& [name, recent] : recent_errors) rises[name] = recent.total();
    return rises;
}

host::Counters PortHistory::excessive_errors() const {
    return host::judge_counters(recent_rises(), {host::Per::quarter_hour}).excessive;
}

std::optional<Recording> load_recording(const Root& root) {
    if (!root.exists(recording_file) || !host::is_stack_up(root)) return std::nullopt;
    auto stored = from_json<StoredRecording>(root.read(recording_file).value_or(""));
    if (!stored || stored->format != StoredRecording{}.format ||
        stored->recording.stopped_s != host::read_marker(root).stopped_s)
        return std::nullopt;
    // The recorder may have stopped, and what it saw must not count for ever.
    for (auto& [label, port] : stored->recording.ports) port.expire(Moment::now());
    return std::move(stored->recording);
}

Result<> save_recording(const Root& root, const Recording& recording) {
    return root.replace(recording_file, to_json(StoredRecording{.recording = recording}));
}

}  // namespace rdmactl::health
