#include "probe/protocol/trace.hpp"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
// After the C library's, since it needs struct timespec.
#include <linux/errqueue.h>

#include <cstring>

namespace rdmactl::probe {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint16_t traceroute_port = 33434;
constexpr uint32_t tries_until_answered = 3;
// IPV6_FLOWINFO_SEND, whose header clashes with the C library's.
constexpr int send_flow_label = 33;

struct IcmpAnswer {
    host::Ip from;
    bool has_expired = false;        // and was not refused
    std::optional<uint16_t> number;  // of the datagram, if the router has quoted that much
};

// One flow's datagrams, of which at most one is on its way.
//
// A large one must not be fragmented. But the socket that sends it so would also let a router's
// refusal lower the host's MTU for that peer, which would break all flows of Soft-RoCE. So a second
// socket takes the answers, and the kernel prefers it because it is connected.
class Tracer {
  public:
    Tracer(const Side& from, const host::Ip& to, int tclass, uint32_t label, uint16_t to_port)
        : is_ipv4_(to.is_ipv4()), target_(to.with_port(to_port, from.address.netdev)) {
        const auto& netdev = from.address.netdev;
        auto source =
            from.address.ip().with_port(label == 0 ? 0 : api::source_port_of(label), netdev);
        auto* const address = reinterpret_cast<sockaddr*>(&source);
        for (Fd* const each : {&receiver_, &sender_}) {
            each->reset(socket(source.ss_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
            const int on = 1;
            setsockopt(each->get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
            setsockopt(each->get(), SOL_SOCKET, SO_BINDTODEVICE, netdev.c_str(), netdev.size());
            socklen_t size = sizeof source;
            if (bind(each->get(), address, size) < 0 ||
                getsockname(each->get(), address, &size) < 0)
                receiver_.reset();
        }
        if (connect(fd(), target(), sizeof target_) < 0) receiver_.reset();
        set(receiver_, IP_RECVERR, IPV6_RECVERR, 1);
        set(receiver_, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_INTERFACE);
        set(sender_, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);
        set(sender_, IP_TOS, IPV6_TCLASS, tclass);
        // An adapter puts the label into the IPv6 header too, where switches may hash it.
        if (!is_ipv4_ && !from.port.software) {
            set(sender_, 0, send_flow_label, 1);
            reinterpret_cast<sockaddr_in6&>(target_).sin6_flowinfo = htonl(label);
        }
    }

    int fd() const { return receiver_.get(); }
    bool is_waiting(Duration wait) const { return sent_at_ && Clock::now() - *sent_at_ < wait; }

    void send(int ttl, uint32_t size, TracedHop& hop) {
        while (read_answer()) {  // those that came too late
        }
        set(sender_, IP_TTL, IPV6_UNICAST_HOPS, ttl);
        std::string payload(std::max<size_t>(size, sizeof number_), '\0');
        std::memcpy(payload.data(), &++number_, sizeof number_);
        sent_at_ = Clock::now();
        sendto(sender_.get(), payload.data(), payload.size(), 0, target(), sizeof target_);
        ++hop.sent;
        ++hop.missed;
    }

    // Gives the answer to the last datagram, if that has come.
    std::optional<IcmpAnswer> receive(TracedHop& hop) {
        const auto answer = read_answer();
        if (!answer || !sent_at_ || answer->number.value_or(number_) != number_)
            return std::nullopt;
        const auto rtt = std::chrono::ceil<std::chrono::microseconds>(Clock::now() -
                                                                      *std::exchange(sent_at_, {}));
        if (!answer->has_expired) return answer;
        hop.rtt_us = std::min<uint32_t>(hop.address.empty() ? UINT32_MAX : hop.rtt_us, rtt.count());
        hop.address = answer->from.text();
        --hop.missed;
        return answer;
    }

    void forget() { sent_at_.reset(); }

  private:
    const sockaddr* target() const { return reinterpret_cast<const sockaddr*>(&target_); }

    void set(const Fd& socket, int ipv4_option, int ipv6_option, int value) const {
        setsockopt(socket.get(), is_ipv4_ ? IPPROTO_IP : IPPROTO_IPV6,
                   is_ipv4_ ? ipv4_option : ipv6_option, &value, sizeof value);
    }

    std::optional<IcmpAnswer> read_answer() const {
        uint16_t number = 0;
        iovec quoted{&number, sizeof number};
        alignas(cmsghdr) std::array<char, 512> control{};
        msghdr message{.msg_iov = &quoted,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
        const auto size = recvmsg(fd(), &message, MSG_ERRQUEUE);
        const cmsghdr* const header = CMSG_FIRSTHDR(&message);
        if (size < 0 || header == nullptr) return std::nullopt;
        sock_extended_err error{};
        sockaddr_storage router{};
        std::memcpy(&error, CMSG_DATA(header), sizeof error);
        std::memcpy(&router, CMSG_DATA(header) + sizeof error, sizeof(sockaddr_in6));
        return IcmpAnswer{host::Ip::of(router),
                          error.ee_type == (is_ipv4_ ? ICMP_TIME_EXCEEDED : ICMP6_TIME_EXCEEDED),
                          size == sizeof number ? std::optional(number) : std::nullopt};
    }

    bool is_ipv4_;
    sockaddr_storage target_;
    Fd receiver_;
    Fd sender_;  // closed first
    uint16_t number_ = 0;
    std::optional<Clock::time_point> sent_at_;
};

// Sends each tracer's datagrams for one hop. `on_answer` may end that early, by giving false.
Trace probe_hop(std::vector<Tracer>& tracers, int ttl, const TraceRequest& request,
                Deadline deadline, const std::function<bool(const IcmpAnswer&)>& on_answer) {
    const Duration wait(request.wait_ms);
    Trace hops(tracers.size());
    std::vector<pollfd> watched;
    for (auto& tracer : tracers) {
        tracer.forget();
        watched.push_back({tracer.fd()});
    }
    const auto needs_more = [&](size_t i) {
        return tracers[i].fd() >= 0 &&
               (request.probes > 0
                    ? hops[i].sent < request.probes
                    : hops[i].address.empty() && hops[i].sent < tries_until_answered);
    };
    for (auto next_send = Clock::now(); !deadline.passed();) {
        std::optional<size_t> due;
        bool is_busy = false;
        for (size_t i = 0; i < tracers.size(); ++i) {
            const bool waits = tracers[i].is_waiting(wait);
            is_busy = is_busy || waits || needs_more(i);
            if (!waits && needs_more(i) && (!due || hops[i].sent < hops[*due].sent)) due = i;
        }
        if (!is_busy) return hops;
        if (due && Clock::now() >= next_send) {
            tracers[*due].send(ttl, request.size, hops[*due]);
            next_send = Clock::now() + between_datagrams;
        }
        poll(watched.data(), watched.size(), due ? 1 : 5);
        for (size_t i = 0; i < tracers.size(); ++i)
            if (const auto answer =
                    watched[i].revents != 0 ? tracers[i].receive(hops[i]) : std::nullopt;
                answer && !on_answer(*answer))
                return hops;
    }
    return {};
}

// With datagrams to another port, on several flows, since some may be dead.
uint32_t count_routers(const Side& from, const host::Ip& to, int tclass, TraceRequest request,
                       Deadline deadline) {
    constexpr int flows = 8;
    constexpr uint32_t most_silent = 2;
    std::vector<Tracer> tracers;
    tracers.reserve(flows);
    for (int i = 0; i < flows; ++i) tracers.emplace_back(from, to, tclass, 0, traceroute_port);
    request.size = 0;
    request.probes = 1;
    uint32_t routers = 0;
    bool has_arrived = false;
    for (uint32_t ttl = 1; ttl <= std::min(routers + most_silent, max_routers) && !has_arrived;
         ++ttl)
        probe_hop(tracers, static_cast<int>(ttl), request, deadline, [&](const IcmpAnswer& answer) {
            has_arrived = answer.from == to;
            if (has_arrived || answer.has_expired) routers = has_arrived ? ttl - 1 : ttl;
            return !has_arrived && !answer.has_expired;
        });
    return routers;
}

}  // namespace

std::vector<Trace> trace_flows(const Side& from, const host::Ip& to, int tclass,
                               const TraceRequest& request) {
    const Deadline deadline{Duration(request.limit_ms)};
    const auto route = host::find_route(from.address.ip(), to);
    if (!route || route->gateway.is_unspecified()) return {};
    const auto routers =
        request.routers > 0 ? request.routers : count_routers(from, to, tclass, request, deadline);
    std::vector<Tracer> tracers;
    tracers.reserve(request.labels.size());
    for (const auto label : request.labels)
        tracers.emplace_back(from, to, tclass, label, roce_port);
    std::vector<Trace> traces(tracers.size());
    for (uint32_t ttl = 1; ttl <= routers; ++ttl) {
        const auto hops = probe_hop(tracers, static_cast<int>(ttl), request, deadline,
                                    [](const IcmpAnswer&) { return true; });
        // Half a trace would look like flows that end on the way.
        if (hops.empty()) return {};
        for (size_t i = 0; i < hops.size(); ++i) traces[i].push_back(hops[i]);
    }
    return traces;
}

}  // namespace rdmactl::probe
