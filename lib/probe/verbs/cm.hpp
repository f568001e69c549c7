// A connection through rdma_cm. On iWARP it carries the probe's own queue pair. Otherwise it has
// one of its own, which librdmacm sets up as it does for any program.
#pragma once

#include <rdma/rdma_cma.h>

#include "probe/verbs/endpoint.hpp"

namespace rdmactl::probe {

// Errors have the number ETIMEDOUT for a silence, and ECONNREFUSED if the other end has rejected
// the connection.
class CmConnection {
  public:
    // Code::module_not_loaded if a program would first have to load the connection manager.
    static Result<CmConnection> open();
    // Also Code::refused, if the connection manager gives the address to another device.
    static Result<CmConnection> bind(const PortAdvert& port, const Address& address);

    // Gives the port number.
    Result<uint16_t> listen();
    // Takes the request that carries `token`. Like every wait that has a `control`, it gives up
    // when that becomes readable.
    Result<> await_request(uint64_t token, int control, Deadline deadline);
    Result<> accept(uint32_t qp_number, int control, Deadline deadline);

    Result<> resolve_address(const sockaddr_storage& to, int tclass, Deadline deadline);
    // librdmacm first asks ibacm, if that runs. After `patience` it is made to ask the kernel.
    Result<> resolve_route(Duration patience, Deadline deadline);
    // Starts to connect; established() tells the outcome, and may be called again after a timeout.
    Result<> connect(uint32_t qp_number, uint64_t token, Deadline deadline);
    Result<> established(Deadline deadline, int control = -1);

    // After a rejection: whether the other end said that nobody listens on that port, and whether
    // a listener gave a reason of its own.
    bool found_no_listener() const { return no_listener_; }
    bool was_refused_by_listener() const { return refused_by_listener_; }

    // Once there is a route or a request. It has one receive posted, and this gives its number.
    Result<uint32_t> create_queue_pair();
    bool has_queue_pair() const { return mr_ != nullptr; }
    // One message of several packets.
    Result<> send();
    Result<> receive(Deadline deadline, int control = -1);

  private:
    using Id = Owned<rdma_cm_id, rdma_destroy_id>;
    using Event = Owned<rdma_cm_event, rdma_ack_cm_event>;

    Result<Event> expect(rdma_cm_event_type type, Deadline deadline, int control = -1);

    Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
    Id id_;
    std::vector<std::byte> buffer_;
    Owned<ibv_mr, ibv_dereg_mr> mr_;
    Owned<rdma_cm_id, rdma_destroy_qp> queue_pair_;  // of id_
    bool no_listener_ = false;
    bool refused_by_listener_ = false;
};

}  // namespace rdmactl::probe
