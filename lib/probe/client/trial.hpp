// The test of one pairing, as a state machine. It names each stage and the request that goes with
// it, and is told how the stage ended. It has no socket, device or clock: driver.cpp has those.
#pragma once

#include <algorithm>

#include "probe/client/client.hpp"
#include "probe/client/diagnosis.hpp"
#include "probe/protocol/wire.hpp"

namespace rdmactl::probe {

inline constexpr uint32_t long_message = uint32_t{64} << 10;

struct TrialSpec {
    Pairing pairing;
    Stage last = Stage::interfaces;
    Duration silence{};  // how long to wait on a silent fabric
    Duration stop{};     // from now: no round trip begins later
    Duration limit{};    // from now: all waiting ends
    Qos qos;
    // The first is the trial's own flow, and the next few carry its stream. Empty if the path has
    // none.
    std::vector<uint32_t> labels;
    bool tries_flows = false;  // all of these, after the trial itself
};

// The messages that a request asks for.
struct Workload {
    const api::Tuning& tuning;
    uint32_t size = tuning.size.value_or(64);
    uint32_t count = tuning.iterations.value_or(100);
    uint32_t largest = std::max(size, long_message);
    uint32_t stream_size = std::max(tuning.size.value_or(long_message), 1U);
    uint32_t stream_batch = std::clamp(8 * long_message / stream_size, 1U, max_sink_batch);
};

class Trial {
  public:
    Trial(const TrialSpec& spec, const api::ProbeRequest& request, size_t cpus);

    bool is_running() const { return !failed_ && result.stage != Stage::finished; }
    // What to ask the responder at this stage, or once the trial no longer runs. A stage that asks
    // nothing is one for the device.
    std::optional<ControlRequest> request() const;

    // The labels of the connections that carry the stream, unless the trial's own does.
    std::vector<uint32_t> stream_labels() const;

    void on_created(const QpAddress& own, int mtu, bool requires_grh);
    void on_stage_end(const Result<ControlReply>& reply, bool deadline_passed);
    void on_responder_lost(const Finding& why, bool deadline_passed);

    const Workload workload;
    const uint32_t flow_label;
    const bool polls;  // both ends busy-poll while they are timed
    PkeyIndexes pkeys;
    OpenReply opened;
    TrialResult result;  // the driver adds what it measures

  private:
    bool on_opened(const ControlReply& reply);
    bool skips(Stage stage) const;

    const api::ProbeRequest& request_;
    const Stage last_;
    const std::vector<uint32_t> labels_;
    QpAddress own_;
    bool failed_ = false;
};

}  // namespace rdmactl::probe
