#include "mad/smp.hpp"

#include <infiniband/mad.h>
#include <infiniband/umad.h>

#include <algorithm>
#include <utility>

namespace rdmactl::mad {
namespace {

// Management packets have no flow control, so switches drop a burst. opensm also sends four.
constexpr size_t max_in_flight = 4;
constexpr int attempts = 3;
constexpr Duration attempt_timeout = 700ms;
// For a packet whose loss is never reported.
constexpr Duration timeout = 3s;

struct Packet {
    alignas(ib_user_mad_t) std::array<uint8_t, sizeof(ib_user_mad_t) + IB_MAD_SIZE> bytes{};

    void* umad() { return bytes.data(); }
    uint8_t* mad() { return static_cast<uint8_t*>(umad_get_mad(umad())); }
};

struct Pending {
    size_t index = 0;
    Deadline expiry{timeout};
    int attempts_left = attempts;
};

Failure open_failure(const Root& root, const host::Port& port, int number) {
    if (root.list("/sys/class/infiniband_mad").empty())
        return fail(Code::module_not_loaded,
                    "ib_umad is not loaded, and subnet management needs it", "rdmactl start");
    if (geteuid() != 0)
        return fail(Code::not_permitted,
                    strf("only root may send management packets on {}", port.label()),
                    "Run it as root, or start rdmactld.socket.");
    return fail_errno(strf("cannot open the umad device of {}", port.label()), number);
}

}  // namespace

Result<Agent> Agent::open(const Root& root, const host::Port& port, uint64_t m_key,
                          Deadline deadline) {
    if (!root.is_live()) return fail(Code::unsupported, "an image has no fabric to ask");
    const int id = port.smi_device.empty() ? umad_open_port(port.device.c_str(), port.port)
                                           : umad_open_port(port.smi_device.c_str(), port.smi_port);
    if (id < 0) return open_failure(root, port, -id);
    Agent agent(id, m_key, deadline);
    agent.by_route_ = umad_register(id, IB_SMI_DIRECT_CLASS, 1, 0, nullptr);
    agent.by_lid_ = umad_register(id, IB_SMI_CLASS, 1, 0, nullptr);
    if (agent.by_route_ < 0 || agent.by_lid_ < 0)
        return fail(
            Code::unsupported, strf("{} may not send subnet management packets", port.label()),
            port.sm_disabled ? strf("Use a port of the physical function. On a multi-plane "
                                    "adapter, run: rdma dev add smi_{0} type SMI parent {0}",
                                    shell_quote(port.device))
                             : "Use a port of the physical function, not a virtual one.");
    return agent;
}

Agent::Agent(Agent&& other) noexcept
    : port_(std::exchange(other.port_, -1)),
      by_route_(other.by_route_),
      by_lid_(other.by_lid_),
      m_key_(other.m_key_),
      deadline_(other.deadline_),
      last_transaction_(other.last_transaction_) {}

Agent::~Agent() {
    if (port_ < 0) return;
    for (const int agent : {by_route_, by_lid_})
        if (agent >= 0) umad_unregister(port_, agent);
    umad_close_port(port_);
}

bool Agent::send(const Smp& smp, uint32_t transaction) {
    ib_portid_t target{};
    if (smp.route.size() + 1 >= std::size(target.drpath.p)) return false;
    target.lid = smp.lid;
    target.drpath.cnt = static_cast<int>(smp.route.size());
    std::ranges::copy(smp.route, &target.drpath.p[1]);

    ib_rpc_t call{};
    call.mgtclass = smp.lid != 0 ? IB_SMI_CLASS : IB_SMI_DIRECT_CLASS;
    call.method = smp.set ? IB_MAD_METHOD_SET : IB_MAD_METHOD_GET;
    call.attr = {smp.attribute, smp.modifier};
    call.dataoffs = IB_SMP_DATA_OFFS;
    call.datasz = IB_SMP_DATA_SIZE;
    call.mkey = m_key_;
    call.trid = transaction;

    Packet packet;
    auto payload = smp.set.value_or(Payload{});
    const int size = mad_build_pkt(packet.umad(), &call, &target, nullptr, payload.data());
    return size > 0 && umad_send(port_, smp.lid != 0 ? by_lid_ : by_route_, packet.umad(), size,
                                 static_cast<int>(attempt_timeout.count()), 0) == 0;
}

std::vector<std::optional<Payload>> Agent::ask_all(const std::vector<Smp>& smps) {
    std::vector<std::optional<Payload>> answers(smps.size());
    std::map<uint32_t, Pending> in_flight;
    const auto attempt = [&](Pending pending) {
        if (pending.attempts_left-- > 0 && send(smps[pending.index], ++last_transaction_))
            in_flight.emplace(last_transaction_, pending);
    };
    for (size_t next = 0; (next < smps.size() || !in_flight.empty()) && !deadline_.passed();) {
        if (next < smps.size() && in_flight.size() < max_in_flight) {
            attempt({.index = next++});
            continue;
        }
        Packet packet;
        int size = IB_MAD_SIZE;
        const int received = umad_recv(port_, packet.umad(), &size, 100);
        if (received < 0) {
            if (received != -ETIMEDOUT) deadline_.pause(1ms);  // an adapter that has gone
            std::erase_if(in_flight, [](const auto& each) { return each.second.expiry.passed(); });
            continue;
        }
        // The upper half of the transaction ID belongs to the kernel.
        const auto answered = in_flight.extract(
            static_cast<uint32_t>(mad_get_field64(packet.mad(), 0, IB_MAD_TRID_F)));
        if (!answered) continue;
        if (umad_status(packet.umad()) != 0)
            attempt(answered.mapped());
        else if (mad_get_field(packet.mad(), 0, IB_DRSMP_STATUS_F) == 0)
            std::copy_n(packet.mad() + IB_SMP_DATA_OFFS, IB_SMP_DATA_SIZE,
                        answers[answered.mapped().index].emplace().begin());
    }
    return answers;
}

}  // namespace rdmactl::mad
