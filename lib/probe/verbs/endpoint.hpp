// A reliable-connected queue pair, and everything on the device that it needs.
#pragma once

#include <infiniband/verbs.h>

#include <span>

#include "api/probe.hpp"
#include "base/handle.hpp"
#include "probe/protocol/wire.hpp"

namespace rdmactl::probe {

// Names in libibverbs' order. Call it only when sysfs shows a device, for it loads ib_core.
Strings verbs_devices();

// Verbs keep a GID index in one byte, though a table may be longer. Code::unsupported beyond that.
Result<uint8_t> narrow_gid_index(int index, const std::string& device);

// For connect(): three of the kernel's one-second tries to find the next hop.
inline constexpr Duration neighbour_timeout = 2500ms;

struct EndpointSpec {
    std::string device;
    int port = 1;
    int pkey_index = 0;
    size_t buffer_size = 0;
    size_t receive_offset = 0;  // messages are sent from the start of the buffer, and land here
    uint32_t inline_size = 0;   // worth sending inline, if the device can
    int send_depth = 32;
    int receive_depth = 0;
    int queue_pairs = 1;            // that the completion queue must have room for
    bool relaxed_ordering = false;  // of PCIe writes; full bandwidth needs it on some hosts
    api::Tuning tuning;             // only its flags, such as odp, and its size
};

// What a queue pair needs to reach the other end.
struct QpPath {
    QpAddress to;
    Address from;  // used only if `to` has a GID
    int mtu = 1024;
    int sl = 0;
    int tclass = 0;
    uint32_t flow_label = 0;
};

class Endpoint {
  public:
    // Errors keep their errno for explain(); a missing capability is Code::unsupported.
    static Result<Endpoint> open(const EndpointSpec& spec);
    // With the number ETIMEDOUT when the next hop does not answer ARP or neighbour discovery.
    Result<> connect(const QpPath& path, Deadline deadline) {
        return connect(qp_.get(), path, deadline);
    }

    QpAddress address(const host::Ip& gid) const;
    int active_mtu() const { return 128 << port_.active_mtu; }
    // As on RoCE, and on some InfiniBand ports such as virtual functions. sysfs does not show it.
    bool requires_grh() const { return (port_.flags & IBV_QPF_GRH_REQUIRED) != 0; }
    uint32_t qp_number() const { return qp_->qp_num; }

    std::span<std::byte> buffer() const { return {memory_.get(), spec_.buffer_size}; }
    // With device memory the buffer is only a copy, and these bring a part of it up to date.
    Result<> copy_to_device(std::span<const std::byte> part) const;
    Result<> copy_from_device(std::span<std::byte> part) const;

  private:
    friend class Link;
    friend class FlowSet;
    using QueuePair = Owned<ibv_qp, ibv_destroy_qp>;

    Result<> connect(ibv_qp* qp, const QpPath& path, Deadline deadline);
    Result<> open_device();
    Result<> check_capabilities();
    Result<> allocate();
    Result<> register_buffer();
    Result<> create_cq();
    Result<QueuePair> create_qp();
    Result<QueuePair> create_initialised_qp();
    int present_gid_index(const Address& address) const;

    EndpointSpec spec_;
    ibv_port_attr port_{};
    uint32_t psn_ = 0;
    uint32_t max_inline_ = 0;
    uint64_t timestamp_mask_ = 0;
    ibv_cq_ex* extended_cq_ = nullptr;

    Owned<ibv_context, ibv_close_device> context_;
    Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    Owned<ibv_pd, ibv_dealloc_pd> base_pd_;  // under pd_, when that is a parent domain
    Owned<ibv_pd, ibv_dealloc_pd> pd_;
    std::unique_ptr<ibv_dm, int (*)(ibv_dm*)> device_memory_{nullptr, nullptr};
    std::shared_ptr<std::byte> memory_;
#ifdef RDMACTL_HAVE_CC_UNPROTECTED
    ibv_buf* shared_buffer_ = nullptr;
#endif
    Owned<ibv_mr, ibv_dereg_mr> mr_;
    Owned<ibv_cq, ibv_destroy_cq> cq_;
    QueuePair qp_;
};

}  // namespace rdmactl::probe
