// A connection through rdma_cm. iWARP has no other kind. Elsewhere it only shows that one can be
// made, and leaves the queue pair as it is.
#pragma once

#include <rdma/rdma_cma.h>

#include "probe/verbs/endpoint.hpp"

namespace rdmactl::probe {

class CmConnection {
  public:
    // Code::refused if the connection manager gives the address to another device, and
    // Code::module_not_loaded if a program would first have to load it.
    static Result<CmConnection> bind(const PortAdvert& port, const Address& address);

    // Gives the port number.
    Result<uint16_t> listen();
    // Takes the request that carries `token`. Gives up when `control` becomes readable.
    Result<> accept(const Endpoint& endpoint, uint64_t token, int control, Deadline deadline);

    // Starts to connect; established() tells the outcome, and may be called again after a timeout.
    Result<> connect(const Endpoint& endpoint, const sockaddr_storage& to, uint64_t token,
                     int tclass, Deadline deadline);
    Result<> established(Deadline deadline, int control = -1);

  private:
    using Id = Owned<rdma_cm_id, rdma_destroy_id>;
    using Event = Owned<rdma_cm_event, rdma_ack_cm_event>;

    Result<Event> expect(rdma_cm_event_type type, Deadline deadline, int control = -1);

    Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
    Id id_;
    Id accepted_;
    // librdmacm confirms the peer's response only for its own queue pairs, so we must do that.
    bool awaits_response_ = false;
};

}  // namespace rdmactl::probe
