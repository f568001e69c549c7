// The two handshakes: our own, which docs/probing.md describes, and ibv_rc_pingpong's.
#pragma once

#include "base/json.hpp"
#include "probe/local/ports.hpp"
#include "probe/protocol/bounds.hpp"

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
struct Open {
    uint32_t port = 0;     // an index into the responder's survey
    uint32_t address = 0;  // and one into that port's addresses
    QpAddress caller;
    int mtu = 0;  // the most that the caller can use
    uint32_t size = 0;
    uint16_t pkey_index = 0;
    int sl = 0;
    int tclass = 0;
    RDMACTL_FIELDS(Open, port, address, caller, mtu, size, pkey_index, sl, tclass)
};

struct Opened {
    QpAddress responder;
    int mtu = 0;           // of the responder's port; the path has the smaller of the two
    uint16_t cm_port = 0;  // where iWARP connects
    uint64_t token = 0;    // the first RDMA message
    RDMACTL_FIELDS(Opened, responder, mtu, cm_port, token)
};

RDMACTL_ENUM(Verb, unknown, hello, open, ping, poll, sink, close)

struct Ask {
    Verb verb = Verb::unknown;
    double timeout = 0;  // hello: when the caller will have given up
    std::optional<Open> open;
    // poll: the messages to spin for. sink: the messages that earn one reply.
    uint32_t count = 0;
    bool failed = false;  // close: look for a cause
    RDMACTL_FIELDS(Ask, verb, timeout, open, count, failed)
};

struct Answer {
    std::optional<Error> error;      // ends the session
    std::optional<PortList> survey;  // the answer to hello
    std::optional<Opened> opened;
    Findings findings;  // why nothing was opened
    std::optional<Evidence> evidence;
    RDMACTL_FIELDS(Answer, error, survey, opened, findings, evidence)
};

inline constexpr size_t header_size = 12;
inline constexpr size_t nonce_size = sizeof(uint64_t);
inline constexpr uint32_t max_sink_batch = 32;

std::string frame(const Ask& ask);
std::string frame(const Answer& answer);
// The size of the body that follows a header.
Result<size_t> decode_header(std::string_view header, size_t most);
// These check every range, so their results can be acted on.
Result<Ask> decode_ask(std::string_view body);
Result<Answer> decode_answer(std::string_view body);

Result<Ask> read_ask(int socket, Deadline deadline);
Result<Answer> read_answer(int socket, Deadline deadline);

bool is_mtu(int bytes);
uint64_t random_number();

}  // namespace rdmactl::probe
