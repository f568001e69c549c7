// Answers `history` from the record.
#pragma once

#include "api/history.hpp"
#include "varlink/call.hpp"

namespace rdmactl::monitor {

Result<api::HistoryReply> get_history(const api::HistoryRequest& request, const Call& call);

}  // namespace rdmactl::monitor
