#include "fabric/enable.hpp"

#include "mad/fabric.hpp"
#include "sm/rules.hpp"

namespace rdmactl::fabric {

Result<api::EnablePortReply> enable_port(const api::EnablePortRequest& request, const Call& call) {
    api::EnablePortReply reply{.dry_run = request.dry_run};
    for (const auto& port : TRY(sm::named_ports(host::read_ports(call.root), {request.port}))) {
        auto fabric = TRY(mad::Fabric::open(call.root, port, call.deadline));
        if (port.physical_state != "Disabled") continue;
        if (!request.dry_run) TRY(fabric.enable_local_port());
        reply.ports.push_back(port.label());
        reply.changed = true;
    }
    return reply;
}

}  // namespace rdmactl::fabric
