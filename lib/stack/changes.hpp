// The commands that change the stack. Each observes, plans, applies, and observes again.
#pragma once

#include "api/stack.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

Result<api::ChangeReply> start(const api::ChangeRequest& request, const Call& call);
Result<api::ChangeReply> stop(const api::StopRequest& request, const Call& call);
Result<api::ChangeReply> restart(const api::StopRequest& request, const Call& call);
Result<api::ChangeReply> reload(const api::ChangeRequest& request, const Call& call);
Result<api::ChangeReply> add_soft(const api::SoftRequest& request, const Call& call);
Result<api::ChangeReply> remove_soft(const api::SoftRequest& request, const Call& call);

Result<api::ChangeReply> listen_nfs(const Empty& request, const Call& call);

struct Arrivals {
    bool hardware = false;     // an interface or adapter, which may need a driver or a device
    bool rdma_device = false;  // which may need a subnet manager
    bool network = false;      // news that may have cost a rail a setting

    bool any() const { return hardware || rdma_device || network; }
    void add(const Arrivals& more) {
        *this = {hardware || more.hardware, rdma_device || more.rdma_device,
                 network || more.network};
    }
};

// Does nothing unless the stack is started.
Result<api::ChangeReply> reconcile(Arrivals arrivals, const Call& call);

// What is wrong with the host, as warnings: it may mend itself, as when a link comes up.
Findings remaining_faults(const Call& call);

}  // namespace rdmactl::stack
