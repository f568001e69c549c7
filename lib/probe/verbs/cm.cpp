#include "probe/verbs/cm.hpp"

#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "host/modules.hpp"

namespace rdmactl::probe {
namespace {

constexpr size_t cm_message_size = 8192;  // two packets at the largest MTU
constexpr int invalid_service_id = 8;     // among InfiniBand's reasons for a rejection

rdma_conn_param parameters_for(uint32_t qp_number) {
    return {.responder_resources = 1,
            .initiator_depth = 1,
            .retry_count = 7,
            .rnr_retry_count = 7,
            .qp_num = qp_number};
}

// Makes a call of librdmacm that may block with no limit of its own, and gives its errno or 0.
int call_within(Duration limit, const std::function<int()>& call) {
    struct sigaction interrupt{};
    struct sigaction before{};
    interrupt.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupt, &before);
    const auto left = std::max(limit, 1ms);
    // It repeats, in case the first signal comes before the call.
    itimerval timer{.it_interval = {0, 10'000}, .it_value = {left / 1s, left % 1s / 1us}};
    setitimer(ITIMER_REAL, &timer, nullptr);
    const int number = call() == 0 ? 0 : errno;
    timer = {};
    setitimer(ITIMER_REAL, &timer, nullptr);
    sigaction(SIGALRM, &before, nullptr);
    return number == EINTR ? ETIMEDOUT : number;
}

// rdma_cm takes any one interface that has the address, whether or not that has a device.
Failure cannot_bind(const Address& address) {
    auto failure =
        fail_errno(strf("cannot bind the RDMA connection manager to the address {} of {}",
                        address.text, address.netdev));
    for (const auto& other : host::read_addresses().value_or(std::vector<host::InterfaceAddress>{}))
        if (other.subnet.address == address.ip() && other.netdev != address.netdev)
            return fail(Code::duplicate_address,
                        strf("the address {} of {} is on {} too, where rdma_cm cannot use it",
                             address.text, address.netdev, other.netdev),
                        strf("Take it off {}.", other.netdev));
    return failure;
}

bool becomes_readable(int fd, int control, Deadline deadline) {
    std::array<pollfd, 2> watched{{{fd, POLLIN}, {control, POLLIN}}};
    return poll(watched.data(), watched.size(), deadline.poll_timeout()) > 0 &&
           watched[0].revents != 0;
}

}  // namespace

Result<CmConnection> CmConnection::open() {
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
    if (struct stat node{}; stat("/dev/infiniband/rdma_cm", &node) == 0 &&
                            strf("{}:{}", major(node.st_rdev), minor(node.st_rdev)) !=
                                Root{}.attribute("/sys/class/misc/rdma_cm/dev"))
        return fail_errno("cannot open /dev/infiniband/rdma_cm", ENXIO);
    CmConnection made;
    made.channel_.reset(rdma_create_event_channel());
    if (!made.channel_) return fail_errno("cannot open the RDMA connection manager");
    if (rdma_create_id(made.channel_.get(), Out(made.id_), nullptr, RDMA_PS_TCP) != 0)
        return fail_errno("cannot use the RDMA connection manager");
    return made;
}

Result<CmConnection> CmConnection::bind(const PortAdvert& port, const Address& address) {
    auto made = TRY(open());
    auto own = address.ip().with_port(0, address.netdev);
    auto* const id = made.id_.get();
    if (rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&own)) != 0 || id->verbs == nullptr)
        return cannot_bind(address);
    if (const std::string chosen = ibv_get_device_name(id->verbs->device); chosen != port.device)
        return fail(Code::refused,
                    strf("{} was not probed: the connection manager gives its address {} to {}",
                         port.label(), address.text, chosen),
                    "Give each interface one RDMA device.");
    return made;
}

Result<CmConnection::Event> CmConnection::expect(rdma_cm_event_type type, Deadline deadline,
                                                 int control) {
    if (!becomes_readable(channel_->fd, control, deadline))
        return fail_errno("rdma_cm got no answer", ETIMEDOUT);
    Event event;
    if (rdma_get_cm_event(channel_.get(), Out(event)) != 0)
        return fail_errno("cannot read from the RDMA connection manager");
    if (event->event == type) return event;
    if (event->event != RDMA_CM_EVENT_REJECTED)
        return fail_errno(strf("rdma_cm reported {}", rdma_event_str(event->event)),
                          event->status < 0 ? -event->status : ECONNABORTED);
    const std::span said(static_cast<const uint8_t*>(event->param.conn.private_data),
                         event->param.conn.private_data_len);
    refused_by_listener_ = std::ranges::any_of(said, [](uint8_t byte) { return byte != 0; });
    // iWARP gives TCP's errno in place of a reason.
    no_listener_ = !refused_by_listener_ &&
                   (event->status == invalid_service_id || event->status == -ECONNREFUSED);
    return fail_errno("the other end rejected the rdma_cm request", ECONNREFUSED);
}

Result<uint16_t> CmConnection::listen() {
    if (rdma_listen(id_.get(), 1) != 0)
        return fail_errno("cannot listen for an rdma_cm connection");
    return ntohs(rdma_get_src_port(id_.get()));
}

Result<> CmConnection::await_request(uint64_t token, int control, Deadline deadline) {
    Id listener;  // it can be destroyed only after its event
    const auto request = TRY(expect(RDMA_CM_EVENT_CONNECT_REQUEST, deadline, control));
    listener = std::exchange(id_, Id(request->id));
    const auto& offered = request->param.conn;
    token = htobe64(token);
    if (offered.private_data_len < sizeof token ||
        std::memcmp(offered.private_data, &token, sizeof token) != 0)
        return fail(Code::protocol, "a stranger took the rdma_cm connection");
    return {};
}

Result<> CmConnection::accept(uint32_t qp_number, int control, Deadline deadline) {
    auto parameters = parameters_for(qp_number);
    if (rdma_accept(id_.get(), &parameters) != 0)
        return fail_errno("cannot accept the rdma_cm connection");
    return established(deadline, control);
}

Result<> CmConnection::resolve_address(const sockaddr_storage& to, int tclass, Deadline deadline) {
    auto tos = static_cast<uint8_t>(tclass);
    if (tos != 0 &&
        rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos) != 0)
        return fail_errno("cannot set the traffic class");
    auto target = to;
    if (rdma_resolve_addr(id_.get(), nullptr, reinterpret_cast<sockaddr*>(&target),
                          deadline.poll_timeout()) != 0)
        return fail_errno("rdma_cm cannot resolve the address");
    TRY(expect(RDMA_CM_EVENT_ADDR_RESOLVED, deadline));
    return {};
}

Result<> CmConnection::resolve_route(Duration patience, Deadline deadline) {
    const auto resolve = [&] { return rdma_resolve_route(id_.get(), deadline.poll_timeout()); };
    if (const int number = call_within(patience, resolve))
        return fail_errno("rdma_cm cannot resolve the route", number);
    TRY(expect(RDMA_CM_EVENT_ROUTE_RESOLVED, deadline));
    return {};
}

Result<> CmConnection::connect(uint32_t qp_number, uint64_t token, Deadline deadline) {
    auto parameters = parameters_for(qp_number);
    token = htobe64(token);
    parameters.private_data = &token;
    parameters.private_data_len = sizeof token;
    // Soft-iWARP makes its TCP connection inside the system call.
    if (const int number =
            call_within(deadline.left(), [&] { return rdma_connect(id_.get(), &parameters); }))
        return fail_errno("cannot make the rdma_cm connection", number);
    return {};
}

Result<> CmConnection::established(Deadline deadline, int control) {
    TRY(expect(RDMA_CM_EVENT_ESTABLISHED, deadline, control));
    return {};
}

Result<uint32_t> CmConnection::create_queue_pair() {
    ibv_qp_init_attr wanted{
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC};
    auto* const id = id_.get();
    if (rdma_create_qp(id, nullptr, &wanted) != 0) return fail_errno("cannot create a queue pair");
    queue_pair_.reset(id);
    buffer_.resize(cm_message_size);
    mr_.reset(rdma_reg_msgs(id, buffer_.data(), buffer_.size()));
    if (!mr_) return fail_errno("cannot register memory");
    if (ibv_req_notify_cq(id->recv_cq, 0) != 0 ||
        rdma_post_recv(id, nullptr, buffer_.data(), buffer_.size(), mr_.get()) != 0)
        return fail_errno("cannot post a receive");
    return id->qp->qp_num;
}

Result<> CmConnection::send() {
    if (rdma_post_send(id_.get(), nullptr, buffer_.data(), buffer_.size(), mr_.get(), 0) != 0)
        return fail_errno("cannot post a send");
    return {};
}

Result<> CmConnection::receive(Deadline deadline, int control) {
    if (!becomes_readable(id_->recv_cq_channel->fd, control, deadline))
        return fail_errno("no message came", ETIMEDOUT);
    ibv_wc completion{};
    if (rdma_get_recv_comp(id_.get(), &completion) <= 0) return fail_errno("cannot receive");
    if (completion.status == IBV_WC_SUCCESS) return {};
    return fail(Code::unknown,
                strf("the receive ended with {}", ibv_wc_status_str(completion.status)));
}

}  // namespace rdmactl::probe
