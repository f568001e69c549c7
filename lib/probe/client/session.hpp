// The client's side of a session, as a state machine. It chooses each trial and shares out the
// time, and is told each result. `left` is always the time that the session still has.
#pragma once

#include <deque>

#include "probe/client/client.hpp"
#include "probe/client/trial.hpp"

namespace rdmactl::probe {

class ClientSession {
  public:
    explicit ClientSession(const api::ProbeRequest& request, Lane lane = {})
        : request_(request), lane_(lane) {}

    void on_hello(const ControlReply& reply, const Caller& caller, const HasRoute& has_route,
                  Duration left, const host::Ip& dialled = {});
    void on_result(TrialResult trial, Duration left);

    // Once there is none, the result is complete.
    const std::optional<TrialSpec>& next_trial() const { return next_; }
    const HostResult& result() const { return result_; }

  private:
    // A pairing to try. A later candidate of a path carries the fault of the first.
    struct Candidate {
        size_t plan = 0;
        size_t index = 0;
        Finding first_fault;
    };

    void start_next(Duration left);
    void schedule(Stage last, Duration silence, Duration left);
    void record(const TrialResult& trial);
    void queue_other_candidate(Candidate failed);
    void finish();

    const api::ProbeRequest& request_;
    const Lane lane_;
    Qos configured_;
    std::vector<PathPlan> plans_;
    Findings dead_at_peer_;
    std::deque<Candidate> queue_;
    std::vector<api::Path> paths_;  // one for each plan that has been tried
    std::optional<TrialSpec> next_;
    HostResult result_;

    // All trials of one candidate share its time. The last two are values of `left`.
    Candidate current_;
    Duration silence_{};
    Duration stop_at_{};
    Duration end_at_{};
    bool reconnected_ = false;
    bool started_late_ = false;
    std::optional<FlowResult> flows_;     // once they have been tried
    std::optional<TrialResult> stalled_;  // while a second trial shows whether small messages pass
};

}  // namespace rdmactl::probe
