// The agents of a mesh test, as a state machine. The launcher's lines and the time go in, and
// orders come out. It starts no process and reads no clock: run.cpp does that.
#pragma once

#include "cluster/launch/protocol.hpp"
#include "cluster/mesh/agent.hpp"
#include "cluster/mesh/rail_log.hpp"
#include "cluster/mesh/rounds.hpp"

namespace rdmactl::mesh {

using cluster::Targets;
using cluster::Via;

struct MeshOptions {
    RoundOptions rounds;
    api::ProbeRequest probe;
    // How long to wait for the next host to start, and for a report beyond the probe's timeout.
    Duration host_timeout = 30s;
    Duration duration{};  // of a burn-in
};

class AgentPool {
  public:
    enum class State { must_launch, starting, idle, probing };

    // Reports and lost hosts go to `results`, and in a burn-in the reports go to `log` too.
    AgentPool(const Targets& targets, const MeshOptions& options, Results& results,
              RailLog* log = nullptr);

    State state() const { return state_; }
    std::string start_progress() const;
    // The lines that all agents are to get.
    std::string take_orders() { return std::exchange(orders_, {}); }
    // When on_output() is due even if nothing has come.
    Duration timeout() const;

    // From must_launch to starting: gives the hosts for a new run of the launcher.
    Result<Strings> launch(Duration now);
    void set_up(const Schedule& schedule);
    // From idle to probing.
    void begin(const Round& round, Duration now);
    // After a new launch in the middle of a round: the probes that were still to be reported.
    Round unfinished_round();
    // While starting or probing. An error is a fault of the launcher, and not of a host.
    Result<> on_output(const Strings& lines, bool launcher_runs, Duration now);

  private:
    struct AgentState {
        std::optional<uint64_t> token;  // once it has greeted us
        bool announced_as_leaving = false;
    };
    // The probes of one caller that it has not reported yet.
    struct PendingProbes {
        Duration due;
        std::map<int, HostId> peers;  // by order
    };

    Result<> check_start(bool launcher_runs);
    Result<> drop_overdue();
    void check_round();
    void announce_leavers();
    void drop(HostId host, const cluster::HostFailure& why);
    void on_event(const cluster::AgentEvent& event);
    void on_report(HostId host, const Result<Report>& report);
    std::vector<HostId> silent_hosts() const;
    Duration report_due() const;
    Failure launcher_failure(std::string_view what) const;

    const Targets& targets_;
    const MeshOptions& options_;
    Results& results_;
    RailLog* log_;
    cluster::AgentOutput output_;
    State state_ = State::must_launch;
    Duration now_{};
    Duration deadline_{};  // for the next host to start, or for a round's stragglers
    std::string orders_;

    int launches_ = 0;  // since the last that started
    int restarts_ = 0;
    size_t launched_ = 0;
    size_t silent_ = 0;
    bool step_failed_ = false;  // so srun must run again
    std::vector<AgentState> agents_;

    int order_ = 0;
    bool retests_flows_ = false;
    Duration round_began_{};
    size_t stragglers_ = 0;  // how many the round may leave behind
    Duration next_overdue_check_{};
    std::map<HostId, PendingProbes> pending_;
};

}  // namespace rdmactl::mesh
