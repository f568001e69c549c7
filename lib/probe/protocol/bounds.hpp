// What a probe may ask for, and how much of a responder its callers may occupy.
#pragma once

#include <cstdint>

#include "base/deadline.hpp"

namespace rdmactl::probe {

inline constexpr size_t max_sessions = 32;
inline constexpr size_t max_sessions_per_address = 4;
// Only for addresses that have none, so that a host with many addresses cannot take them all.
inline constexpr size_t sessions_for_newcomers = 12;
inline constexpr size_t max_pinned = size_t{256} << 20;
inline constexpr uint32_t max_message_size = uint32_t{16} << 20;
// Of the queues of a session's flows: each, and all together.
inline constexpr uint32_t max_flow_depth = 128;
inline constexpr size_t max_flow_requests = 2048;
inline constexpr Duration handshake_limit = 5s;
inline constexpr Duration session_limit = 60s;

// Control messages, to the responder and from it.
inline constexpr size_t max_request_size = size_t{4} << 10;
inline constexpr size_t max_control_reply_size = size_t{256} << 10;

inline constexpr size_t max_hosts = 4096;

// How long `pingpong` waits without progress.
inline constexpr Duration pingpong_timeout = 10s;

}  // namespace rdmactl::probe
