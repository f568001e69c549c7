// Preloaded, makes every port behave like an InfiniBand virtual function: it reports
// IBV_QPF_GRH_REQUIRED, and refuses an address without a GRH as the kernel would.

#include <cerrno>

#include "interpose.hpp"

namespace {

decltype(verbs_context::query_port) query_port;

int query_flagged_port(ibv_context* context, uint8_t port, ibv_port_attr* attributes, size_t size) {
    const int status = query_port(context, port, attributes, size);
    attributes->flags |= IBV_QPF_GRH_REQUIRED;
    return status;
}

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* const context = open_interposed(device, [](ibv_context_ops&) {});
    if (context == nullptr) return nullptr;
    verbs_context* const extended = verbs_get_ctx(context);
    query_port = extended->query_port;
    extended->query_port = query_flagged_port;
    return context;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    if ((attr_mask & IBV_QP_AV) != 0 && attr->ah_attr.is_global == 0) return EINVAL;
    const auto modify =
        reinterpret_cast<decltype(&ibv_modify_qp)>(dlsym(RTLD_NEXT, "ibv_modify_qp"));
    return modify(qp, attr, attr_mask);
}
