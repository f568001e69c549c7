#include "probe/verbs/cm.hpp"

#include <poll.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "host/modules.hpp"

namespace rdmactl::probe {
namespace {

rdma_conn_param parameters_for(const Endpoint& endpoint) {
    rdma_conn_param parameters{.responder_resources = 1, .initiator_depth = 1};
    parameters.qp_num = endpoint.qp_number();
    return parameters;
}

// Soft-iWARP makes its TCP connection inside the system call, which only a signal can cut short.
int connect_by(Deadline deadline, rdma_cm_id* id, rdma_conn_param& parameters) {
    struct sigaction interrupt{};
    struct sigaction before{};
    interrupt.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupt, &before);
    const auto left = std::max(deadline.left(), 1ms);
    // It repeats, in case the first signal comes before the call.
    itimerval timer{.it_interval = {0, 10'000}, .it_value = {left / 1s, left % 1s / 1us}};
    setitimer(ITIMER_REAL, &timer, nullptr);
    const int number = rdma_connect(id, &parameters) == 0 ? 0 : errno;
    timer = {};
    setitimer(ITIMER_REAL, &timer, nullptr);
    sigaction(SIGALRM, &before, nullptr);
    return number == EINTR ? ETIMEDOUT : number;
}

}  // namespace

Result<CmConnection> CmConnection::bind(const PortAdvert& port, const Address& address) {
    // librdmacm would load it, and a probe changes nothing.
    if (!Root{}.exists("/sys/class/misc/rdma_cm"))
        return Failure(host::Kmod({})
                           .obstacle("rdma_ucm")
                           .value_or(Error{Code::module_not_loaded,
                                           "rdma_cm needs the module rdma_ucm, which is not loaded",
                                           fix_until_reboot("rdmactl start")}));
    // librdmacm would wait seconds for the node, and lose the errno.
    if (access("/dev/infiniband/rdma_cm", R_OK | W_OK) < 0)
        return fail_errno("cannot open /dev/infiniband/rdma_cm");
    CmConnection made;
    made.channel_.reset(rdma_create_event_channel());
    if (!made.channel_) return fail_errno("cannot open the RDMA connection manager");
    auto own = address.ip().with_port(0, address.netdev);
    rdma_cm_id* id = nullptr;
    if (rdma_create_id(made.channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0)
        return fail_errno("cannot use the RDMA connection manager");
    made.id_.reset(id);
    if (rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&own)) != 0 || id->verbs == nullptr)
        return fail_errno("cannot bind the RDMA connection manager to the port's address");
    if (const std::string chosen = ibv_get_device_name(id->verbs->device); chosen != port.device)
        return fail(Code::refused,
                    strf("{} was not probed: the connection manager gives its address {} to {}",
                         port.label(), address.text, chosen),
                    "Give each interface one RDMA device.");
    return made;
}

Result<CmConnection::Event> CmConnection::expect(rdma_cm_event_type type, Deadline deadline,
                                                 int control) {
    std::array<pollfd, 2> watched{{{channel_->fd, POLLIN}, {control, POLLIN}}};
    if (poll(watched.data(), watched.size(), deadline.poll_timeout()) <= 0 ||
        watched[0].revents == 0)
        return fail_errno("the rdma_cm connection got no answer", ETIMEDOUT);
    Event event;
    if (rdma_get_cm_event(channel_.get(), Out(event)) != 0)
        return fail_errno("cannot read from the RDMA connection manager");
    if (event->event == type) return event;
    return fail(Code::unknown, strf("the rdma_cm connection failed: {}, {}",
                                    rdma_event_str(event->event), errno_text(-event->status)));
}

Result<uint16_t> CmConnection::listen() {
    if (rdma_listen(id_.get(), 1) != 0)
        return fail_errno("cannot listen for an rdma_cm connection");
    return ntohs(rdma_get_src_port(id_.get()));
}

Result<> CmConnection::accept(const Endpoint& endpoint, uint64_t token, int control,
                              Deadline deadline) {
    {
        const auto request = TRY(expect(RDMA_CM_EVENT_CONNECT_REQUEST, deadline, control));
        accepted_.reset(request->id);
        const auto& offered = request->param.conn;
        token = htobe64(token);
        if (offered.private_data_len < sizeof token ||
            std::memcmp(offered.private_data, &token, sizeof token) != 0)
            return fail(Code::protocol, "a stranger took the rdma_cm connection");
    }
    id_.reset();
    auto parameters = parameters_for(endpoint);
    if (rdma_accept(accepted_.get(), &parameters) != 0)
        return fail_errno("cannot accept the rdma_cm connection");
    return established(deadline, control);
}

Result<> CmConnection::connect(const Endpoint& endpoint, const sockaddr_storage& to, uint64_t token,
                               int tclass, Deadline deadline) {
    auto tos = static_cast<uint8_t>(tclass);
    if (tos != 0 &&
        rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos) != 0)
        return fail_errno("cannot set the traffic class");
    auto target = to;
    if (rdma_resolve_addr(id_.get(), nullptr, reinterpret_cast<sockaddr*>(&target),
                          deadline.poll_timeout()) != 0)
        return fail_errno("cannot resolve the peer's address");
    TRY(expect(RDMA_CM_EVENT_ADDR_RESOLVED, deadline));
    if (rdma_resolve_route(id_.get(), deadline.poll_timeout()) != 0)
        return fail_errno("cannot resolve the route to the peer");
    TRY(expect(RDMA_CM_EVENT_ROUTE_RESOLVED, deadline));

    awaits_response_ = id_->verbs->device->transport_type == IBV_TRANSPORT_IB;
    auto parameters = parameters_for(endpoint);
    token = htobe64(token);
    parameters.private_data = &token;
    parameters.private_data_len = sizeof token;
    if (const int number = connect_by(deadline, id_.get(), parameters))
        return fail_errno("cannot make the rdma_cm connection", number);
    return {};
}

Result<> CmConnection::established(Deadline deadline, int control) {
    TRY(expect(awaits_response_ ? RDMA_CM_EVENT_CONNECT_RESPONSE : RDMA_CM_EVENT_ESTABLISHED,
               deadline, control));
    if (awaits_response_ && rdma_establish(id_.get()) != 0)
        return fail_errno("cannot confirm the rdma_cm connection");
    return {};
}

}  // namespace rdmactl::probe
