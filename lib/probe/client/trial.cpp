#include "probe/client/trial.hpp"

namespace rdmactl::probe {

Trial::Trial(const TrialSpec& spec, const api::ProbeRequest& request, size_t cpus)
    : workload{request.tuning},
      flow_label(spec.labels.empty() ? 0 : spec.labels[0]),
      // Two pollers on one CPU would time the scheduler.
      polls(!request.tuning.events &&
            (cpus > 1 || spec.pairing.local.address.text != spec.pairing.peer.address.text)),
      result{.pairing = spec.pairing,
             .path = {.sl = spec.qos.sl, .tclass = spec.qos.tclass, .size = workload.size}},
      request_(request),
      last_(spec.last),
      labels_(spec.labels) {
    const auto common =
        common_partition(spec.pairing.local.port, spec.pairing.peer.port, request.pkey);
    pkeys = common.value_or(PkeyIndexes{});
    failed_ = !common;
    if (failed_) result.findings = {on_path(common.error())};
}

std::optional<ControlRequest> Trial::request() const {
    if (result.stage == Stage::create) return std::nullopt;
    if (!is_running()) return {{.verb = ControlOp::close, .failed = failed_}};
    switch (result.stage) {
    case Stage::open:
        return {{.verb = ControlOp::open,
                 .open = OpenRequest{.port = result.pairing.peer_port,
                                     .address = result.pairing.peer_address,
                                     .caller = own_,
                                     .mtu = result.path.mtu,
                                     .size = workload.largest,
                                     .pkey_index = pkeys.peer,
                                     .sl = result.path.sl,
                                     .tclass = result.path.tclass,
                                     .caller_gid = result.pairing.local.address.text,
                                     .bandwidth = request_.bandwidth,
                                     .flow_label = flow_label}}};
    case Stage::poll_for_timing: return {{.verb = ControlOp::poll, .count = workload.count}};
    case Stage::sink: return {{.verb = ControlOp::sink, .count = workload.stream_batch}};
    case Stage::poll_for_stream: return {{.verb = ControlOp::poll, .count = UINT32_MAX}};
    default: return std::nullopt;
    }
}

// One connection does not fill a fast link. The options that choose how memory and sends work apply
// only to the trial's own.
std::vector<uint32_t> Trial::stream_labels() const {
    constexpr uint32_t connections = 4;
    const auto& tuning = request_.tuning;
    const auto count = std::min({connections, request_.flows.value_or(connections),
                                 max_message_size / workload.stream_size});
    if (!opened.has_flows || count < 2 || tuning.odp || tuning.implicit_odp ||
        tuning.device_memory || tuning.new_send || tuning.cc_unprotected)
        return {};
    std::vector<uint32_t> labels(count);
    for (size_t i = 0; i < count && !labels_.empty(); ++i) labels[i] = labels_[i % labels_.size()];
    return labels;
}

void Trial::on_created(const QpAddress& own, int mtu, bool requires_grh) {
    own_ = own;
    // On InfiniBand the LID is enough, unless a port or -g asks for a global route header. The
    // responder says that its port does by replying with a GID.
    if (result.pairing.local.port.transport == host::Transport::infiniband &&
        !request_.tuning.gid_index && !requires_grh)
        own_.gid = "::";
    result.local_mtu = mtu;
    result.path.mtu = std::min(mtu, request_.tuning.mtu.value_or(mtu));
}

void Trial::on_stage_end(const Result<ControlReply>& reply, bool deadline_passed) {
    failed_ = !reply || (result.stage == Stage::open && !on_opened(*reply));
    if (!reply) {
        const auto& error = reply.error();
        if (error.code == Code::data_corrupt) result.findings = {on_path(error)};
        if (error.code == Code::unsupported && result.stage == Stage::connect)
            result.findings = {to_finding(error)};
        result.silent = error.number == ETIMEDOUT;
        result.out_of_time = error.code == Code::timeout && deadline_passed;
        result.local.failure = error.message;
    }
    if (failed_) return;
    do {
        result.stage = static_cast<Stage>(static_cast<int>(result.stage) + 1);
    } while (result.stage != Stage::finished && skips(result.stage));
}

void Trial::on_responder_lost(const Finding& why, bool deadline_passed) {
    result.responder_lost = true;
    // A trial that has passed is not failed for want of time to close it.
    if (failed_ || !deadline_passed) result.findings = {why};
}

bool Trial::on_opened(const ControlReply& reply) {
    if (!reply.opened) {
        result.findings = at_peer(reply.findings);
        return false;
    }
    opened = *reply.opened;
    // The traffic goes to the port that was paired, whatever else the reply may name.
    if (!opened.responder.ip().is_unspecified())
        opened.responder.gid = result.pairing.peer.address.text;
    result.peer_mtu = opened.mtu;
    result.path.mtu = std::min(result.path.mtu, opened.mtu);
    return request_.tuning.mtu <= result.path.mtu;
}

bool Trial::skips(Stage stage) const {
    const bool asks_to_poll = stage == Stage::poll_for_timing || stage == Stage::poll_for_stream;
    const bool streams = stage >= Stage::sink && stage <= Stage::stream;
    return stage > last_ || (asks_to_poll && !polls) || (streams && !request_.bandwidth) ||
           (stage == Stage::sink && request_.load) ||
           (streams && stage != Stage::stream && !stream_labels().empty()) ||
           (stage == Stage::interfaces && !request_.rdma_cm);
}

}  // namespace rdmactl::probe
