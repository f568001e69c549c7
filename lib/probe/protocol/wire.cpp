#include "probe/protocol/wire.hpp"

#include <sys/random.h>

#include <algorithm>
#include <cctype>

namespace rdmactl::probe {
namespace {

constexpr std::string_view magic = "RDMACTL";
constexpr char wire_version = 1;
constexpr uint32_t max_24_bits = 0xffffff;
constexpr size_t max_ports = 256;
constexpr size_t max_addresses = 256;

Result<> valid(bool holds, std::string_view what) {
    if (holds) return {};
    return fail(Code::protocol, strf("the other end sent an invalid {}", what));
}

Result<> check(const QpAddress& address) {
    return valid(address.qpn <= max_24_bits && address.psn <= max_24_bits &&
                     host::Ip::parse(address.gid).has_value(),
                 "queue pair address");
}

Result<> check(const OpenRequest& open) {
    if (open.size > max_message_size)
        return fail(Code::too_large, strf("a responder takes messages of at most {}",
                                          format_size(max_message_size)));
    TRY(valid(open.size >= nonce_size, "message size"));
    TRY(valid(is_mtu(open.mtu), "MTU"));
    TRY(valid(open.sl >= 0 && open.sl <= 15, "service level"));
    TRY(valid(open.tclass >= 0 && open.tclass <= 255, "traffic class"));
    TRY(valid(host::Ip::parse(open.caller_gid).has_value(), "GID"));
    TRY(valid(open.flow_label <= api::max_flow_label, "flow label"));
    return check(open.caller);
}

bool are_within(const std::vector<uint32_t>& numbers, uint32_t most) {
    return !numbers.empty() && numbers.size() <= api::max_flows &&
           std::ranges::max(numbers) <= most;
}

Result<> check(const FlowsRequest& flows) {
    return valid(are_within(flows.labels, api::max_flow_label) && flows.size >= nonce_size &&
                     flows.size * uint64_t{flows.labels.size()} <= max_message_size &&
                     flows.depth >= 2 && flows.depth <= max_flow_depth &&
                     flows.depth * flows.labels.size() <= max_flow_requests,
                 "list of flows");
}

Result<> check(const FlowEnds& ends) {
    return valid(are_within(ends.qpns, max_24_bits) && ends.psn <= max_24_bits,
                 "list of queue pairs");
}

Result<> check(const TraceRequest& trace) {
    return valid(are_within(trace.labels, api::max_flow_label) && trace.size <= max_trace_size &&
                     trace.probes <= max_trace_probes && trace.routers <= max_routers &&
                     trace.wait_ms >= 0 && trace.limit_ms >= 0,
                 "trace");
}

// The addresses go into findings, and from there to other hosts.
Result<> check(const std::vector<Trace>& traces) {
    const auto is_valid = [](const Trace& trace) {
        return trace.size() <= max_routers && std::ranges::all_of(trace, [](const TracedHop& hop) {
                   return hop.address.empty() || host::Ip::parse(hop.address);
               });
    };
    return valid(traces.size() <= api::max_flows && std::ranges::all_of(traces, is_valid), "trace");
}

Result<> check(const PortList& list) {
    TRY(valid(list.ports.size() <= max_ports, "list of ports"));
    for (const auto& port : list.ports) {
        TRY(valid(port.addresses.size() <= max_addresses, "list of addresses"));
        TRY(valid(!port.interfaces || port.interfaces->size() <= max_addresses,
                  "list of interfaces"));
        for (const auto& address : port.addresses)
            TRY(valid(host::Ip::parse(address.text) && address.prefix >= 0 && address.prefix <= 128,
                      "address"));
    }
    return {};
}

template <class Message>
Result<Message> decode_body(std::string_view body) {
    auto message = from_json<Message>(body);
    if (message) return message;
    return fail(Code::protocol,
                strf("the other end sent an invalid message: {}", message.error().message));
}

Result<std::string> read_body(int socket, size_t most, Deadline deadline) {
    std::string header;
    TRY(read_up_to(socket, header, header_size, deadline));
    std::string body;
    TRY(read_up_to(socket, body, TRY(decode_header(header, most)), deadline));
    return body;
}

}  // namespace

std::string encode_stock(const QpAddress& address) {
    auto message = strf("{:04x}:{:06x}:{:06x}:", address.lid, address.qpn, address.psn);
    for (const auto byte : address.ip().bytes) message += strf("{:02x}", byte);
    return message + '\0';
}

Result<QpAddress> decode_stock(std::string_view message) {
    constexpr std::string_view shape{"xxxx:xxxxxx:xxxxxx:xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
                                     stock_address_size};
    const auto fits = [](unsigned char wanted, unsigned char got) {
        return wanted == 'x' ? std::isxdigit(got) != 0 : got == wanted;
    };
    if (!std::equal(shape.begin(), shape.end(), message.begin(), message.end(), fits))
        return fail(Code::protocol, "the other end does not speak ibv_rc_pingpong's protocol");
    const auto hex = [message](size_t offset, size_t digits) {
        return *parse_int<uint32_t>(message.substr(offset, digits), 16);
    };
    host::Ip gid;
    for (size_t i = 0; i < gid.bytes.size(); ++i) gid.bytes[i] = hex(19 + 2 * i, 2);
    return QpAddress{static_cast<uint16_t>(hex(0, 4)), hex(5, 6), hex(12, 6), gid.text()};
}

bool is_stock(std::string_view opening) {
    return !opening.empty() && std::isxdigit(static_cast<unsigned char>(opening[0])) != 0;
}

std::string frame(const std::string& body) {
    std::string message = std::string(magic) + wire_version;
    for (int shift = 24; shift >= 0; shift -= 8) message += static_cast<char>(body.size() >> shift);
    return message + body;
}

Result<size_t> decode_header(std::string_view header, size_t most) {
    if (header.size() != header_size || !header.starts_with(magic))
        return fail(Code::protocol, "the other end does not speak rdmactl's protocol");
    if (const char version = header[magic.size()]; version != wire_version)
        return fail(Code::protocol,
                    strf("the two ends speak versions {} and {} of the protocol", int{wire_version},
                         static_cast<uint8_t>(version)),
                    "Install the same release of rdmactl on both hosts.");
    size_t size = 0;
    for (const unsigned char byte : header.substr(magic.size() + 1)) size = size << 8 | byte;
    if (size > most)
        return fail(Code::too_large, strf("a control message may have at most {} bytes", most));
    return size;
}

Result<ControlRequest> decode_request(std::string_view body) {
    auto request = TRY(decode_body<ControlRequest>(body));
    TRY(valid(request.verb != ControlOp::unknown &&
                  (request.verb == ControlOp::open) == request.open.has_value(),
              "request"));
    TRY(valid(
        request.verb != ControlOp::sink || (request.count >= 1 && request.count <= max_sink_batch),
        "batch"));
    TRY(valid(request.verb != ControlOp::examine || host::Ip::parse(request.caller), "address"));
    TRY(valid((request.verb == ControlOp::open_flows) == request.flows.has_value() &&
                  (request.verb == ControlOp::connect_flows) == request.ends.has_value() &&
                  (request.verb == ControlOp::trace) == request.trace.has_value(),
              "request"));
    if (request.open) TRY(check(*request.open));
    if (request.flows) TRY(check(*request.flows));
    if (request.ends) TRY(check(*request.ends));
    if (request.trace) TRY(check(*request.trace));
    return request;
}

Result<ControlReply> decode_reply(std::string_view body) {
    auto reply = TRY(decode_body<ControlReply>(body));
    if (reply.survey) TRY(check(*reply.survey));
    if (reply.ends) TRY(check(*reply.ends));
    TRY(check(reply.traces));
    if (reply.opened) {
        TRY(valid(is_mtu(reply.opened->mtu), "MTU"));
        TRY(check(reply.opened->responder));
    }
    return reply;
}

Result<ControlRequest> read_request(int socket, Deadline deadline) {
    return decode_request(TRY(read_body(socket, max_request_size, deadline)));
}

Result<ControlReply> read_reply(int socket, Deadline deadline) {
    return decode_reply(TRY(read_body(socket, max_control_reply_size, deadline)));
}

bool is_mtu(int bytes) {
    return contains(std::array{256, 512, 1024, 2048, 4096}, bytes);
}

uint64_t random_number() {
    uint64_t number = 0;
    // This size cannot be read in part, and fails only when interrupted before the pool is ready.
    while (getrandom(&number, sizeof number, 0) < 0 && errno == EINTR) {
    }
    return number;
}

}  // namespace rdmactl::probe
