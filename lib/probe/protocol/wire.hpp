// The two handshakes: our own, which docs/probing.md describes, and ibv_rc_pingpong's.
#pragma once

#include "base/json.hpp"
#include "probe/local/evidence.hpp"
#include "probe/protocol/bounds.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/protocol/trace.hpp"

namespace rdmactl::probe {

// Where a queue pair can be reached.
struct QpAddress {
    uint16_t lid = 0;
    uint32_t qpn = 0;
    uint32_t psn = 0;
    std::string gid = "::";  // as an IP address; unspecified means no global route header
    RDMACTL_FIELDS(QpAddress, lid, qpn, psn, gid)

    host::Ip ip() const { return host::Ip::parse(gid).value_or(host::Ip{}); }
    bool operator==(const QpAddress&) const = default;
};

inline constexpr uint16_t stock_port = 18515;
inline constexpr size_t stock_address_size = 52;
inline constexpr std::string_view stock_done{"done\0", 5};

std::string encode_stock(const QpAddress& address);
Result<QpAddress> decode_stock(std::string_view message);
// Tells the handshakes apart by the first byte.
bool is_stock(std::string_view opening);

// Asks for a queue pair that is connected to the caller's, in place of any earlier one.
struct OpenRequest {
    uint32_t port = 0;     // an index into the responder's list of ports
    uint32_t address = 0;  // and one into that port's addresses
    QpAddress caller;
    int mtu = 0;  // the most that the caller can use
    uint32_t size = 0;
    uint16_t pkey_index = 0;
    int sl = 0;
    int tclass = 0;
    // For a responder whose port requires a global route header although `caller` has no GID.
    std::string caller_gid = "::";
    bool bandwidth = false;  // will be measured
    uint32_t flow_label = 0;
    RDMACTL_FIELDS(OpenRequest, port, address, caller, mtu, size, pkey_index, sl, tclass,
                   caller_gid, bandwidth, flow_label)
};

struct OpenReply {
    QpAddress responder;
    int mtu = 0;             // of the responder's port; the path has the smaller of the two
    uint16_t cm_port = 0;    // where rdma_cm connects
    uint64_t token = 0;      // the first RDMA message
    bool echoes = false;     // a message on the connection to `cm_port`; 0.2.0 only accepts that
    bool has_flows = false;  // it heeds `flow_label`, and opens flows; 0.2.0 does not
    RDMACTL_FIELDS(OpenReply, responder, mtu, cm_port, token, echoes, has_flows)
};

// Asks for a further queue pair for each label, on the path of the last `open`.
struct FlowsRequest {
    std::vector<uint32_t> labels;
    uint32_t size = 0;   // of the largest message
    uint32_t depth = 0;  // of each queue
    bool is_for_stream = false;
    bool polls = false;  // while messages keep coming, if the responder has a CPU to spare
    RDMACTL_FIELDS(FlowsRequest, labels, size, depth, is_for_stream, polls)
};

// One end's queue pairs, in the order of the labels.
struct FlowEnds {
    std::vector<uint32_t> qpns;
    uint32_t psn = 0;
    RDMACTL_FIELDS(FlowEnds, qpns, psn)
};

RDMACTL_ENUM(ControlOp, unknown, hello, open, ping, poll, sink, close, listen, examine, open_flows,
             connect_flows, close_flows, trace)

struct ControlRequest {
    ControlOp verb = ControlOp::unknown;
    double timeout = 0;  // hello: when the caller will have given up
    std::optional<OpenRequest> open;
    // poll: how many messages to busy-poll for. sink: how many to receive for each one sent.
    uint32_t count = 0;
    bool failed = false;  // close: look for a cause
    std::string address;  // listen: at which of the port's IP addresses
    std::string caller;   // examine: the address from which the caller did not get through to it
    std::optional<FlowsRequest> flows;
    std::optional<FlowEnds> ends;
    std::optional<TraceRequest> trace;
    RDMACTL_FIELDS(ControlRequest, verb, timeout, open, count, failed, address, caller, flows, ends,
                   trace)
};

struct ControlReply {
    std::optional<Error> error;      // ends the session
    std::optional<PortList> survey;  // the answer to hello; 0.2.0 reads this key
    std::optional<OpenReply> opened;
    Findings findings;  // why nothing was opened
    std::optional<Evidence> evidence;
    std::optional<FlowEnds> ends;
    std::vector<Trace> traces;
    RDMACTL_FIELDS(ControlReply, error, survey, opened, findings, evidence, ends, traces)
};

inline constexpr size_t header_size = 12;
inline constexpr size_t nonce_size = sizeof(uint64_t);
inline constexpr uint32_t max_sink_batch = 32;

std::string frame(const std::string& body);
// The size of the body that follows a header.
Result<size_t> decode_header(std::string_view header, size_t most);
// These check every range, so their results can be acted on.
Result<ControlRequest> decode_request(std::string_view body);
Result<ControlReply> decode_reply(std::string_view body);

template <class Message>
Result<> send_message(int socket, const Message& message, Deadline deadline) {
    return send_in_small_frames(socket, frame(to_json(message)), deadline);
}
Result<ControlRequest> read_request(int socket, Deadline deadline);
Result<ControlReply> read_reply(int socket, Deadline deadline);

bool is_mtu(int bytes);
uint64_t random_number();

}  // namespace rdmactl::probe
