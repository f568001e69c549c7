#include "health/notes.hpp"

namespace rdmactl::health {

Result<> leave_note(const Root& root, const Note& note) {
    constexpr size_t max_notes = 256;
    if (root.list(notes_directory).size() >= max_notes)
        return fail(Code::busy, "the recorder takes no notes", "journalctl -u rdmactld -n 20");
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return root.replace(strf("{}/{:020}-{}", notes_directory, now.count(), getpid()), to_json(note),
                        private_mode);
}

void take_notes(const Root& root, const std::function<void(const Note&)>& visit) {
    for (const auto& name : root.list(notes_directory)) {
        if (name.starts_with('.')) continue;  // it is still being written
        const auto path = strf("{}/{}", notes_directory, name);
        if (const auto note = from_json<Note>(root.read(path).value_or(""));
            note && note->format == Note{}.format)
            visit(*note);
        std::ignore = root.remove(path);
    }
}

}  // namespace rdmactl::health
