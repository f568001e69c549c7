// How root's other processes tell the recorder what they have done or seen. A note is a file, so
// it waits for a recorder that is busy or not running.
#pragma once

#include "api/history.hpp"
#include "base/files.hpp"

namespace rdmactl::health {

inline constexpr const char* notes_directory = "/run/rdmactl/notes";

// An event as the record has it. The members up to `netdev` must stay first, and in this order,
// because a search of the record reads no further.
struct StoredEvent {
    uint64_t id = 0;
    int64_t began = 0;
    std::optional<int64_t> ended;
    Code code = Code::unknown;
    std::string port;
    std::string netdev;
    std::string message;
    std::string confidential;  // what root alone sees, after the message
    uint64_t count = 1;
    bool cut_short = false;
    std::vector<api::PortUser> users;
    bool has_more_users = false;
    RDMACTL_FIELDS(StoredEvent, id, began, ended, code, port, netdev, message, confidential, count,
                   cut_short, users, has_more_users)

    std::string whole_message() const {
        return confidential.empty() ? message : strf("{}: {}", message, confidential);
    }
};

// By a name that is the same for as long as the trouble is.
using Troubles = std::map<std::string, StoredEvent>;

struct Note {
    int format = 1;
    std::optional<StoredEvent> event;           // one that is over
    std::optional<Troubles> monitors_troubles;  // all that it has now
    bool forgets_trouble = false;               // the drops and errors so far no longer count
    RDMACTL_FIELDS(Note, format, event, monitors_troubles, forgets_trouble)
};

Result<> leave_note(const Root& root, const Note& note);
// Visits each, the oldest first, and removes it afterwards.
void take_notes(const Root& root, const std::function<void(const Note&)>& visit);

}  // namespace rdmactl::health
