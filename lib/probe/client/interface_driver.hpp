// Takes the steps between two IP interfaces that an ordinary program would, from `route` on.
#pragma once

#include "probe/client/control.hpp"
#include "probe/client/interface_diagnosis.hpp"
#include "probe/client/interface_plan.hpp"
#include "probe/verbs/cm.hpp"

namespace rdmactl::probe {

// The responder must have a queue pair open on the paired port.
class InterfaceDriver {
  public:
    InterfaceDriver(ControlConnection& control, uint64_t token, int tclass, Duration silence,
                    Deadline deadline)
        : control_(control),

          token_(token),
          tclass_(tclass),
          silence_(silence),
          deadline_(deadline) {}

    api::InterfacePath run(const InterfacePlan& plan);

  private:
    // False if an end could not even begin, which `path` then explains.
    bool attempt_once(InterfaceAttempt& attempt, api::InterfacePath& path);
    bool needs_another_try(const InterfaceAttempt& attempt) const;
    Result<> take_steps(CmConnection& cm, const OpenReply& listener, InterfaceAttempt& attempt);
    void try_ip(InterfaceAttempt& attempt) const;

    ControlConnection& control_;
    const uint64_t token_;
    const int tclass_;
    const Duration silence_;
    const Deadline deadline_;
    bool peer_examines_ = false;
    bool may_try_again_ = true;
    bool was_silent_ = false;
};

}  // namespace rdmactl::probe
