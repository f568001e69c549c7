// The histories of many hosts, as one.
#pragma once

#include "api/history.hpp"
#include "cluster/launch/ask.hpp"

namespace rdmactl::cluster {

// It takes the request, in JSON, as its argument.
inline constexpr const char* history_agent_command = "history-agent";

using AskHistory = std::function<Result<api::HistoryReply>(const api::HistoryRequest&)>;
// What that command prints. It asks for fewer events until they fit in a message.
Result<std::string> encode_history(api::HistoryRequest request, const AskHistory& ask);

class HostHistories {
  public:
    HostHistories(Strings names, const api::HistoryRequest& request);

    void add(HostId host, const std::string& json);
    // Of a host that gave no answer, nothing is known: its whole span is a gap.
    api::HistoryReply merge(HostFailures failures) &&;

  private:
    Strings names_;
    bool has_since_;
    api::HistoryReply merged_;
    HostFindings findings_;
    HostFailures incompatible_;
};

Result<api::HistoryReply> gather_histories(const Targets& targets, api::HistoryRequest request,
                                           Duration timeout, const Progress& progress);

}  // namespace rdmactl::cluster
