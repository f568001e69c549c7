// The recorder: a child of the daemon that watches the ports while the stack is started, and sends
// no traffic. It may hang in an adapter, so it tells the daemon how long each of its steps may
// take, and keeps its state in files, from which its successor goes on.
#pragma once

#include "health/notes.hpp"

namespace rdmactl::monitor {

// Each is a message of its own, which ends with a NUL.
struct RecorderReport {
    int64_t next_within_ms = 0;
    std::optional<health::StoredEvent> news;  // for the journal, as is the trouble
    std::optional<std::string> trouble;
    RDMACTL_FIELDS(RecorderReport, next_within_ms, news, trouble)
};

// Any byte on the socket makes it look at the devices. It returns when the socket ends.
void run_recorder(const Root& root, int socket);

}  // namespace rdmactl::monitor
