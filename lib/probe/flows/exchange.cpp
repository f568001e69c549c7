#include "probe/flows/exchange.hpp"

#include <cstring>
#include <numeric>

#include "probe/client/traffic.hpp"

namespace rdmactl::probe {
namespace {

// A host that is not scheduled delays all flows alike, so a message counts as late only if one that
// was sent well after it has come back first.
constexpr auto passed_by = 5ms;
constexpr auto long_passed_by = 40ms;
constexpr auto between_witnesses = 20ms;

// Soft-RoCE's timer runs on from earlier messages, so a retransmission may come at almost any time.
bool is_overdue(const FlowRecord& flow, std::chrono::duration<double, std::micro> age) {
    return flow.answered > 0 && age.count() > 10'000 + 2 * flow.least_rtt_us;
}

// Soft-RoCE repeats at full speed what its host refuses to send, so few flows may get stuck on
// that.
constexpr uint32_t most_unanswered = 6;
constexpr uint32_t most_unanswered_witnesses = 2;

constexpr uint32_t batches_of_a_flow = 2;
constexpr uint32_t echoes_of_a_flow = 4;

}  // namespace

FlowExchange::FlowExchange(FlowSet& flows, const FlowsRequest& request, uint64_t token)
    : set_(flows), size_(request.size), token_(htobe64(token)) {
    for (const auto label : request.labels) flows_.push_back({{.label = label}});
}

FlowExchange::Chosen FlowExchange::all() const {
    Chosen every(flows_.size());
    std::iota(every.begin(), every.end(), 0);
    return every;
}

bool FlowExchange::is_stuck() const {
    return unanswered_ >= most_unanswered;
}

FlowRecords FlowExchange::records() const {
    FlowRecords all;
    for (const auto& [record, sent_at] : flows_) {
        auto& now = all.emplace_back(record);
        if (!sent_at) continue;
        now.silent_s =
            std::max(0.0, std::chrono::duration<double>(latest_answered_ - *sent_at).count());
        if (now.answered > 0 && latest_answered_ - *sent_at > long_passed_by) ++now.very_late;
        // An adapter takes half a second to send it again, which need not be waited for.
        if (is_overdue(now, latest_answered_ - *sent_at) && now.late++ == 0)
            now.until_late = now.answered;
    }
    return all;
}

// The token goes from the flow's own buffer, where the nonce then arrives.
Result<> FlowExchange::send(size_t index, bool as_witness) {
    auto& flow = flows_[index];
    flow.record.is_waiting = true;
    flow.record.is_witness = as_witness;
    unanswered_ += flow.record.is_greeted ? 1 : 0;
    const auto greeting = set_.incoming(index).first(nonce_size);
    if (!flow.record.is_greeted) std::memcpy(greeting.data(), &token_, nonce_size);
    flow.sent_at = latest_sent_ = Clock::now();
    return set_.send(index, flow.record.is_greeted ? set_.outgoing().first(size_) : greeting);
}

// Only an answer on another flow shows that a silence is the flow's, and not a host's.
Result<> FlowExchange::send_witness() {
    const auto rank = [](const Flow& flow) {
        return std::tuple(!flow.record.is_lively(), flow.record.late, flow.record.least_rtt_us);
    };
    const auto best = std::ranges::min_element(flows_, {}, rank);
    return best->record.is_lively() && unanswered_ < most_unanswered + most_unanswered_witnesses
               ? send(best - flows_.begin(), true)
               : Result<>{};
}

void FlowExchange::take(const FlowSet::Event& event) {
    auto& [record, sent_at] = flows_[event.flow];
    if (!sent_at) return;
    const auto sent = *std::exchange(sent_at, {});
    const auto rtt = Clock::now() - sent;
    record.is_waiting = false;
    if (is_overdue(record, rtt) && latest_answered_ > sent + passed_by && record.late++ == 0)
        record.until_late = record.answered + 1;
    if (record.answered > 0 && latest_answered_ - sent > long_passed_by) ++record.very_late;
    latest_answered_ = std::max(latest_answered_, sent);
    quickest_ = std::min(quickest_, rtt);
    if (!std::exchange(record.is_greeted, true)) {
        std::memcpy(set_.outgoing().data(), set_.incoming(event.flow).data(), nonce_size);
        return;
    }
    const double rtt_us = std::chrono::duration<double, std::micro>(rtt).count();
    unanswered_ = 0;
    ++record.answered;
    for (double* const least : {&record.least_rtt_us, &record.recent_rtt_us})
        if (*least == 0 || rtt_us < *least) *least = rtt_us;
}

Result<> FlowExchange::run(const Pass& pass, Deadline deadline) {
    std::vector<uint32_t> goals;
    goals.reserve(flows_.size());
    for (auto& flow : flows_) {
        goals.push_back(flow.record.answered + pass.rounds);
        flow.record.recent_rtt_us = 0;
    }
    for (size_t turn = 0; !deadline.passed() && !pass.is_enough();) {
        const auto now = Clock::now();
        const auto fresh_for = std::clamp<Clock::duration>(8 * quickest_, 2ms, 20ms);
        size_t fresh = 0;
        bool is_awaited = false;
        std::optional<size_t> due;
        for (size_t i = 0; i < pass.flows.size(); ++i) {
            const size_t place = (turn + i) % pass.flows.size();
            const auto& [record, sent_at] = flows_[pass.flows[place]];
            fresh += sent_at && now - *sent_at < fresh_for ? 1 : 0;
            is_awaited =
                is_awaited || (sent_at && !record.is_witness && now - *sent_at < pass.patience);
            if (!due && !sent_at && record.answered < goals[pass.flows[place]] && !is_stuck())
                due = place;
        }
        if (due && fresh < pass.side_by_side) {
            TRY(send(pass.flows[*due], false));
            turn = *due + 1;
            continue;
        }
        if (!due && !is_awaited) break;
        if (pass.sends_witnesses && now - latest_sent_ > between_witnesses) TRY(send_witness());
        if (const auto event = TRY(set_.next(std::chrono::ceil<Duration>(fresh_for)));
            event.wake == Wake::done)
            take(event);
    }
    return {};
}

uint32_t stream_depth(uint32_t batch) {
    return 2 * (batch > 0 ? batches_of_a_flow * batch : echoes_of_a_flow);
}

namespace {

// Keeps every flow busy until `stop`, and then waits for what is on its way.
Result<> keep_sending(FlowSet& flows, Stream& stream, Deadline stop, const AwaitMessage& await) {
    const uint32_t batch = std::max(stream.batch, 1U);
    size_t awaited = 0;
    const auto send_batch = [&](size_t flow) -> Result<> {
        for (uint32_t i = 0; i < batch; ++i)
            TRY(flows.send(flow, flows.outgoing().first(stream.size)));
        stream.sent += batch;
        ++awaited;
        return {};
    };
    for (uint32_t i = 0; i < (stream.batch > 0 ? batches_of_a_flow : echoes_of_a_flow); ++i)
        for (size_t flow = 0; flow < flows.size(); ++flow) TRY(send_batch(flow));
    for (; awaited > 0; --awaited)
        if (const auto event = TRY(await()); !stop.passed()) TRY(send_batch(event.flow));
    return {};
}

}  // namespace

// The messages that are in flight together are alike. Comparing each echo would be slower than the
// link, so the last of each flow is compared.
Result<double> stream_on_flows(FlowSet& flows, Stream& stream, Deadline stop,
                               const AwaitMessage& await) {
    constexpr Duration burst_time = 10ms;
    const auto payload = flows.outgoing().first(stream.size);
    const auto start = std::chrono::steady_clock::now();
    if (stream.batch > 0) TRY(keep_sending(flows, stream, stop, await));
    while (stream.batch == 0 && (stream.sent == 0 || !stop.passed())) {
        fill_randomly(payload);
        TRY(keep_sending(flows, stream, stop.within(burst_time), await));
        for (size_t flow = 0; flow < flows.size(); ++flow)
            TRY(compare_echo(payload, flows.incoming(flow).first(stream.size)));
    }
    const std::chrono::duration<double, std::nano> elapsed =
        std::chrono::steady_clock::now() - start;
    return 8.0 * stream.size * static_cast<double>(stream.sent) / elapsed.count();
}

}  // namespace rdmactl::probe
