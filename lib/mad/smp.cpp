#include "mad/smp.hpp"

#include <infiniband/mad.h>
#include <infiniband/umad.h>

#include <algorithm>
#include <utility>

#include "host/firmware.hpp"

namespace rdmactl::mad {
namespace {

// SMPs have no flow control, so switches drop a burst. opensm also sends four.
constexpr size_t max_smps_in_flight = 4;
// Queries of counters have flow control, so those to silent nodes need not hold up the rest.
constexpr size_t max_queries_in_flight = 8;
constexpr Duration query_is_overdue = 20ms;
constexpr size_t max_overdue = 256;
constexpr size_t retries = 2;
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
    size_t attempts = 0;
    uint64_t m_key = 0;
    Deadline overdue{timeout};
};

int send_packet(int port, int agent, ib_rpc_t call, ib_portid_t target, Payload payload) {
    // PortCounters begin where an SMP's data does.
    call.dataoffs = call.mgtclass == IB_SA_CLASS ? IB_SA_DATA_OFFS : IB_SMP_DATA_OFFS;
    call.datasz = IB_SMP_DATA_SIZE;
    Packet packet;
    const int size = mad_build_pkt(packet.umad(), &call, &target, nullptr, payload.data());
    if (size <= 0) return EMSGSIZE;
    const int wait_ms = static_cast<int>(attempt_timeout.count());
    return umad_send(port, agent, packet.umad(), size, wait_ms, 0) == 0 ? 0 : errno;
}

// The data of each reply that is no refusal.
template <class Data, class Replies>
std::vector<std::optional<Data>> data_of(Replies replies) {
    std::vector<std::optional<Data>> answers(replies.size());
    for (size_t i = 0; i < replies.size(); ++i)
        if (replies[i] && mad_get_field(replies[i]->data(), 0, IB_DRSMP_STATUS_F) == 0)
            std::copy_n(replies[i]->begin() + IB_SMP_DATA_OFFS, std::tuple_size_v<Data>,
                        answers[i].emplace().begin());
    return answers;
}

// An MCMemberRecord, of the InfiniBand specification's section 15.2.5.17.
MulticastGroup group_in(std::span<const uint8_t> record) {
    constexpr size_t mtu_at = 38;
    constexpr size_t rate_at = 42;
    constexpr unsigned value_bits = 0x3f;  // the others say how a query compares it
    constexpr double rates[] = {0,   0,   2.5, 10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200};
    const unsigned rate = record[rate_at] & value_bits;
    return {true, 128 << std::min(record[mtu_at] & value_bits, 5U),
            rate < std::size(rates) ? rates[rate] : 0};
}

// A full member's key reaches limited members too. Each entry may cost a command of the firmware,
// and the first is nearly always the one.
int default_pkey_index(const host::Port& port) {
    if (Root{}.attribute(port.sysfs() + "/pkeys/0") == "0xffff") return 0;
    const auto pkeys = host::read_pkeys({}, port);
    for (const uint16_t key : {0xffff, 0x7fff})
        if (const auto found = std::ranges::find(pkeys, key); found != pkeys.end())
            return static_cast<int>(found - pkeys.begin());
    return 0;
}

Failure may_not_send(const host::Port& port) {
    if (port.smp_access == host::SmpAccess::omni_path)
        return fail(Code::unsupported,
                    strf("{} is an Omni-Path port, and takes no InfiniBand management packets",
                         port.label()),
                    "Manage that fabric with opafm, and check it with opareport.");
    const auto* const others =
        "Use a port of the physical function, or the other half of a Socket Direct card.";
    return fail(
        Code::unsupported, strf("{} may not send subnet management packets", port.label()),
        port.sm_disabled
            ? strf("{0} On a multi-plane adapter, run: rdma dev add smi_{1} type SMI parent {1}",
                   others, shell_quote(port.device))
            : others);
}

Failure open_failure(const host::Port& port, int number) {
    if (geteuid() != 0)
        return fail(Code::not_permitted,
                    strf("only root may send management packets on {}", port.label()),
                    "Run it as root, or start rdmactld.socket.");
    return fail_errno(strf("cannot open the umad device of {}", port.label()), number);
}

}  // namespace

Result<Agent> Agent::open(const Root& root, const host::Port& port, std::vector<uint64_t> m_keys,
                          Deadline deadline) {
    if (!root.is_live()) return fail(Code::unsupported, "an image has no fabric to ask");
    if (port.is_silent()) return Failure(host::silence_error(port));
    if (port.smp_access != host::SmpAccess::allowed && port.smi_device.empty())
        return may_not_send(port);
    // Once libibumad has missed the module, it fails for the rest of the process's life.
    if (root.exists(port.sysfs()) && root.list("/sys/class/infiniband_mad").empty())
        return fail(Code::module_not_loaded,
                    "ib_umad is not loaded, and subnet management needs it",
                    fix_until_reboot("rdmactl start"));
    const int id = port.smi_device.empty() ? umad_open_port(port.device.c_str(), port.port)
                                           : umad_open_port(port.smi_device.c_str(), port.smi_port);
    if (id < 0) return open_failure(port, -id);
    Agent agent(id, port, std::move(m_keys), deadline);
    agent.by_route_ = umad_register(id, IB_SMI_DIRECT_CLASS, 1, 0, nullptr);
    agent.by_lid_ = umad_register(id, IB_SMI_CLASS, 1, 0, nullptr);
    if (agent.by_route_ < 0 || agent.by_lid_ < 0) return may_not_send(port);
    const auto driver = base_name(root.link(port.device_sysfs() + "/device/driver").value_or(""));
    if (driver != "mlx5_core" || !agent.is_refused()) return agent;
    host::note_refused_smps(root, port);
    return may_not_send(port);
}

// mlx5 lets any port register, and refuses only the sending. For the local port that looks the same
// as a wrong M_Key, and for the next hop it does not. Nobody waits for the answers.
bool Agent::is_refused() {
    const auto send = [this](const Route& route) {
        return send_smp({IB_ATTR_NODE_INFO, route}, ++last_transaction_, working_key_);
    };
    return send({}) != 0 && send(Route(1, where_.port)) == EPERM;
}

Agent::Agent(Agent&& other) noexcept
    : port_(std::exchange(other.port_, -1)),
      general_port_(other.general_port_),
      by_route_(other.by_route_),
      by_lid_(other.by_lid_),
      for_counters_(other.for_counters_),
      for_administrator_(other.for_administrator_),
      pkey_index_(other.pkey_index_),
      where_(std::move(other.where_)),
      m_keys_(std::move(other.m_keys_)),
      working_key_(other.working_key_),
      deadline_(other.deadline_),
      packets_sent_(other.packets_sent_),
      last_transaction_(other.last_transaction_) {}

Agent::~Agent() {
    if (port_ < 0) return;
    for (const int agent : {for_counters_, for_administrator_})
        if (agent >= 0) umad_unregister(general_port_, agent);
    if (general_port_ >= 0 && general_port_ != port_) umad_close_port(general_port_);
    for (const int agent : {by_route_, by_lid_})
        if (agent >= 0) umad_unregister(port_, agent);
    umad_close_port(port_);
}

int Agent::send_smp(const Smp& smp, uint32_t transaction, uint64_t m_key) const {
    ib_portid_t target{.lid = smp.lid};
    if (smp.route.size() + 1 >= std::size(target.drpath.p)) return EMSGSIZE;
    target.drpath.cnt = static_cast<int>(smp.route.size());
    std::ranges::copy(smp.route, &target.drpath.p[1]);
    const ib_rpc_t call{.mgtclass = smp.lid != 0 ? IB_SMI_CLASS : IB_SMI_DIRECT_CLASS,
                        .method = smp.set ? IB_MAD_METHOD_SET : IB_MAD_METHOD_GET,
                        .attr = {smp.attribute, smp.modifier},
                        .mkey = m_key,
                        .trid = transaction};
    return send_packet(port_, smp.lid != 0 ? by_lid_ : by_route_, call, target,
                       smp.set.value_or(Payload{}));
}

Answers Agent::ask_all(const std::vector<Smp>& smps) {
    const auto send = [&](size_t index, uint32_t transaction, uint64_t m_key) {
        return send_smp(smps[index], transaction, m_key);
    };
    return data_of<Payload>(exchange(port_, smps.size(), {max_smps_in_flight}, send));
}

void Agent::open_general_services() {
    if (general_port_ >= 0) return;
    general_port_ =
        where_.smi_device.empty() ? port_ : umad_open_port(where_.device.c_str(), where_.port);
    pkey_index_ = default_pkey_index(where_);
}

CountersAnswers Agent::ask_counters(const std::vector<CountersQuery>& queries) {
    open_general_services();
    if (for_counters_ < 0)
        for_counters_ = umad_register(general_port_, IB_PERFORMANCE_CLASS, 1, 0, nullptr);
    const auto send = [&](size_t index, uint32_t transaction, uint64_t /*m_key*/) {
        const auto& [lid, port, attribute] = queries[index];
        Payload payload{};
        mad_set_field(payload.data(), 0, IB_PC_PORT_SELECT_F, port);
        const ib_rpc_t call{.mgtclass = IB_PERFORMANCE_CLASS,
                            .method = IB_MAD_METHOD_GET,
                            .attr = {attribute},
                            .trid = transaction};
        ib_portid_t target{.lid = lid, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY};
        target.pkey_idx = pkey_index_;
        return send_packet(general_port_, for_counters_, call, target, payload);
    };
    return data_of<CountersPayload>(
        exchange(general_port_, queries.size(), {max_queries_in_flight, query_is_overdue}, send));
}

std::vector<std::optional<MulticastGroup>> Agent::ask_groups(const std::vector<host::Ip>& mgids) {
    constexpr int version = 2;
    constexpr uint32_t no_records = 3 << 8;
    constexpr uint32_t too_many_records = 4 << 8;
    open_general_services();
    if (for_administrator_ < 0)
        for_administrator_ = umad_register(general_port_, IB_SA_CLASS, version, 0, nullptr);
    ib_portid_t target{.lid = where_.sm_lid, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY};
    target.sl = parse_int<uint8_t>(Root{}.attribute(where_.sysfs() + "/sm_sl")).value_or(0);
    target.pkey_idx = pkey_index_;
    const auto send = [&](size_t index, uint32_t transaction, uint64_t /*m_key*/) {
        Payload record{};
        std::ranges::copy(mgids[index].bytes, record.begin());
        const ib_rpc_t call{.mgtclass = IB_SA_CLASS,
                            .method = IB_MAD_METHOD_GET,
                            .attr = {IB_SA_ATTR_MCRECORD},
                            .trid = transaction,
                            .mask = 1};  // by the MGID alone
        return send_packet(general_port_, for_administrator_, call, target, record);
    };
    std::vector<std::optional<MulticastGroup>> groups;
    for (auto& reply : exchange(general_port_, mgids.size(), {max_queries_in_flight}, send)) {
        auto& group = groups.emplace_back();
        if (!reply) continue;
        const auto status = mad_get_field(reply->data(), 0, IB_MAD_STATUS_F);
        if (status == 0) group = group_in(std::span(*reply).subspan(IB_SA_DATA_OFFS));
        if (status == no_records || status == too_many_records)
            group = MulticastGroup{.exists = status == too_many_records};
    }
    return groups;
}

std::vector<std::optional<Agent::Mad>> Agent::exchange(int port, size_t count, Window window,
                                                       const Send& send) {
    std::vector<std::optional<Mad>> answers(count);
    std::map<uint32_t, Pending> in_flight;
    const auto attempt = [&](Pending pending) {
        // A driver may refuse at once a packet for its own port that has the wrong key.
        int error = 0;
        do {
            // The key that last worked, or after a silence the next.
            const size_t last =
                std::ranges::find(m_keys_, pending.attempts == 0 ? working_key_ : pending.m_key) -
                m_keys_.begin();
            pending.m_key = m_keys_[(last + (pending.attempts == 0 ? 0 : 1)) % m_keys_.size()];
            if (pending.attempts++ >= m_keys_.size() + retries) return;
            error = send(pending.index, ++last_transaction_, pending.m_key);
        } while (error == EINVAL && pending.attempts < m_keys_.size());
        if (error != 0) return;
        pending.expiry = Deadline(timeout);
        if (pending.attempts == 1 && window.overdue) pending.overdue = Deadline(*window.overdue);
        in_flight.emplace(last_transaction_, pending);
        ++packets_sent_;
    };
    const auto has_room = [&] {
        if (in_flight.size() < window.size) return true;
        const auto is_due = [](const auto& entry) { return !entry.second.overdue.passed(); };
        return window.overdue && in_flight.size() < max_overdue &&
               std::cmp_less(std::ranges::count_if(in_flight, is_due), window.size);
    };
    for (size_t next = 0; (next < count || !in_flight.empty()) && !deadline_.passed();) {
        if (next < count && has_room()) {
            attempt({.index = next++});
            continue;
        }
        Packet packet;
        int size = IB_MAD_SIZE;
        const int received = umad_recv(port, packet.umad(), &size,
                                       static_cast<int>(window.overdue.value_or(100ms).count()));
        if (received < 0) {
            if (received != -ETIMEDOUT) deadline_.pause(1ms);  // an adapter that has gone
            // The local port drops a packet with the wrong key, and the kernel reports nothing.
            for (const auto& [transaction, pending] : std::map(in_flight))
                if (pending.expiry.passed() && in_flight.erase(transaction) > 0 &&
                    pending.attempts < m_keys_.size())
                    attempt(pending);
            continue;
        }
        // The upper half of the transaction ID belongs to the kernel.
        const auto answered = in_flight.extract(
            static_cast<uint32_t>(mad_get_field64(packet.mad(), 0, IB_MAD_TRID_F)));
        if (!answered) continue;
        if (umad_status(packet.umad()) == 0) working_key_ = answered.mapped().m_key;
        if (umad_status(packet.umad()) != 0)
            attempt(answered.mapped());
        else
            std::copy_n(packet.mad(), IB_MAD_SIZE,
                        answers[answered.mapped().index].emplace().begin());
    }
    return answers;
}

}  // namespace rdmactl::mad
