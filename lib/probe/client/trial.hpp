// Trying one pairing against a responder.
#pragma once

#include "base/handle.hpp"
#include "probe/client/diagnosis.hpp"
#include "probe/protocol/wire.hpp"

namespace rdmactl::probe {

// The caller's end of a session. An error here is a finding about the responder, and ends it.
class Responder {
  public:
    Responder(Fd socket, Deadline deadline);

    int socket() const { return socket_.get(); }
    const std::optional<Finding>& loss() const { return loss_; }

    Result<> tell(const Ask& ask);
    Result<Answer> hear();
    Result<Answer> ask(const Ask& ask);

  private:
    Failure lose(const Error& error);

    Fd socket_;
    Deadline deadline_;
    std::optional<Finding> loss_;
};

struct Schedule {
    Duration timeout;   // with a silent fabric
    Deadline stop;      // for starting more round trips
    Deadline deadline;  // for all waiting
};

struct Tried {
    api::Path path;
    Stage stage = Stage::connecting;
};

Tried try_pairing(Responder& responder, const Pairing& pairing, const api::ProbeRequest& request,
                  const Schedule& schedule);

api::PathEnd path_end(const Side& side);
// A warning, if the time did not suffice for the round trips that were asked for.
Findings shortfall(uint64_t made, uint64_t wanted);

}  // namespace rdmactl::probe
