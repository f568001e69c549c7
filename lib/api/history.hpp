// What happened on a host, when, and to whom.
#pragma once

#include "api/method.hpp"
#include "finding/finding.hpp"

namespace rdmactl::api {

struct PortUser {
    int pid = 0;
    uint32_t uid = 0;
    std::string user;
    std::string command;
    std::optional<std::string> job_id;
    std::optional<std::string> container;
    RDMACTL_FIELDS(PortUser, pid, uid, user, command, job_id, container)
};

// "alice (a.out, pid 812, job 42)". One process stands for those that differ only in their pid.
std::string users_text(const std::vector<PortUser>& users);

// Times are seconds since 1970.
struct Event {
    Code code = Code::unknown;
    std::optional<std::string> port;  // DEVICE/N
    int64_t began = 0;
    std::optional<int64_t> ended;  // absent while it lasts
    std::string message;
    std::vector<PortUser> users;
    bool has_more_users = false;  // than the record has room for, or than the caller may see
    uint64_t count = 1;           // of like events that this one stands for
    bool cut_short = false;       // the recording ended, and the event may have gone on
    std::string host;
    RDMACTL_FIELDS(Event, code, port, began, ended, message, users, has_more_users, count,
                   cut_short, host)
};

// A time in which nothing was recorded.
struct Gap {
    int64_t began = 0;
    int64_t ended = 0;
    std::string host;
    RDMACTL_FIELDS(Gap, began, ended, host)
};

inline constexpr size_t max_events = 1000;
inline constexpr int64_t default_span_s = 86400;

struct HistoryRequest {
    std::optional<int64_t> since;  // by default a day before `until`, or for a job all there is
    std::optional<int64_t> until;
    std::optional<std::string> port;  // as IGNORE_PORTS takes it
    std::optional<std::string> job;   // only the events at which it was using the port
    uint64_t limit = max_events;
    RDMACTL_FIELDS(HistoryRequest, since, until, port, job, limit)
};

struct HistoryReply {
    bool ok = true;
    int64_t since = 0;
    int64_t until = 0;
    std::string nodeset;
    std::vector<Event> events;  // the oldest first
    std::vector<Gap> gaps;
    uint64_t omitted = 0;  // over the limit; these are the oldest of the most frequent kinds
    Findings findings;
    RDMACTL_FIELDS(HistoryReply, ok, since, until, nodeset, events, gaps, omitted, findings)
};

inline constexpr Method<HistoryRequest, HistoryReply> get_history{
    "GetHistory", Access::anyone, 20s, "What has happened to this host's ports, and to whom."};

}  // namespace rdmactl::api
