#include "probe/verbs/endpoint.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>

namespace rdmactl::probe {
namespace {

// ibv_rc_pingpong's values: seven retries 67 ms apart, and endless ones while the peer has no
// receive posted.
constexpr uint8_t ack_timeout = 14;
constexpr uint8_t retries = 7;
constexpr uint8_t rnr_timer = 12;
constexpr uint8_t hop_limit = 64;
// Beyond this, copying a payload into the work request is slower than letting the device fetch it.
constexpr uint32_t max_useful_inline = 220;

using DeviceList = Owned<ibv_device*, ibv_free_device_list>;

Failure lacks(const std::string& device, std::string_view capability, std::string_view option) {
    return fail(Code::unsupported, strf("{} does not support {}", device, capability),
                strf("Leave out {}.", option));
}

// Providers differ in the sign of what they return.
Result<> succeeded(int status, std::string_view what) {
    if (status == 0) return {};
    return fail_errno(what, status == -1 ? errno : std::abs(status));
}

}  // namespace

Strings verbs_devices() {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count));
    Strings names;
    for (int i = 0; list && i < count; ++i) names.emplace_back(ibv_get_device_name(list.get()[i]));
    return names;
}

Result<uint8_t> narrow_gid_index(int index, const std::string& device) {
    if (index <= UINT8_MAX) return static_cast<uint8_t>(index);
    return fail(
        Code::unsupported,
        strf("the address has GID index {} on {}, and verbs can use only 0 to 255", index, device),
        "Choose another GID with -g, or remove addresses from the port's interfaces.");
}

Result<Endpoint> Endpoint::open(const EndpointSpec& spec) {
    Endpoint made;
    made.spec_ = spec;
    made.psn_ = random_number() & 0xffffff;
    TRY(made.open_device());
    TRY(made.check_capabilities());
    TRY(made.allocate());
    TRY(made.register_buffer());
    TRY(made.create_cq());
    made.qp_ = TRY(made.create_initialised_qp());
    return made;
}

Result<Endpoint::QueuePair> Endpoint::create_initialised_qp() {
    auto qp = TRY(create_qp());
    // No access flags: the peer can never read or write our memory.
    ibv_qp_attr init{.qp_state = IBV_QPS_INIT};
    init.pkey_index = spec_.pkey_index;
    init.port_num = spec_.port;
    int mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT;
    if (context_->device->transport_type != IBV_TRANSPORT_IWARP) mask |= IBV_QP_PKEY_INDEX;
    TRY(succeeded(ibv_modify_qp(qp.get(), &init, mask), "cannot initialise the queue pair"));
    return qp;
}

Result<> Endpoint::open_device() {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count));
    int number = ENODEV;
    for (int i = 0; list && i < count; ++i) {
        if (spec_.device != ibv_get_device_name(list.get()[i])) continue;
        context_.reset(ibv_open_device(list.get()[i]));
        number = errno;
    }
    if (!context_) return fail_errno(strf("libibverbs cannot open {}", spec_.device), number);
    return succeeded(ibv_query_port(context_.get(), spec_.port, &port_), "cannot query the port");
}

Result<> Endpoint::check_capabilities() {
    ibv_device_attr_ex device{};
    TRY(succeeded(ibv_query_device_ex(context_.get(), nullptr, &device),
                  "cannot query the device"));
    const auto& name = spec_.device;
    const auto& tuning = spec_.tuning;

    constexpr uint32_t both_ways = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV;
    const auto& odp = device.odp_caps;
    const bool has_odp = (odp.general_caps & IBV_ODP_SUPPORT) != 0 &&
                         (odp.per_transport_caps.rc_odp_caps & both_ways) == both_ways;
    if (tuning.implicit_odp && (!has_odp || (odp.general_caps & IBV_ODP_SUPPORT_IMPLICIT) == 0))
        return lacks(name, "implicit on-demand paging", "-O");
    if (tuning.odp && !has_odp) return lacks(name, "on-demand paging for RC messages", "-o");
    timestamp_mask_ = device.completion_timestamp_mask;
    if (tuning.timestamps && timestamp_mask_ == 0)
        return lacks(name, "completion timestamps", "-t");
    if (tuning.device_memory && device.max_dm_size == 0) return lacks(name, "device memory", "-j");
    if (tuning.device_memory && device.max_dm_size < spec_.buffer_size)
        return lacks(name, strf("more than {} bytes of device memory", device.max_dm_size), "-j");
    if (spec_.receive_depth > device.orig_attr.max_qp_wr)
        return lacks(name, strf("more than {} posted receives", device.orig_attr.max_qp_wr), "-r");
    if (port_.max_msg_sz != 0 && tuning.size > port_.max_msg_sz)
        return lacks(name, strf("messages of more than {} bytes", port_.max_msg_sz), "-s");
    return {};
}

Result<> Endpoint::allocate() {
    pd_.reset(ibv_alloc_pd(context_.get()));
    if (!pd_) return fail_errno("cannot allocate a protection domain");
    const size_t size = spec_.buffer_size;

    if (spec_.tuning.cc_unprotected) {
#ifdef RDMACTL_HAVE_CC_UNPROTECTED
        base_pd_ = std::move(pd_);
        ibv_parent_domain_init_attr parent{.pd = base_pd_.get()};
        parent.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC;
        pd_.reset(ibv_alloc_parent_domain(context_.get(), &parent));
        if (!pd_) return lacks(spec_.device, "unprotected memory for confidential guests", "-U");
        void* const start = ibv_alloc_buf(pd_.get(), size, &shared_buffer_);
        if (start == nullptr) return fail_errno("cannot allocate unprotected memory");
        memory_.reset(static_cast<std::byte*>(start),
                      [handle = shared_buffer_](std::byte*) { ibv_free_buf(handle); });
        return {};
#else
        return fail(Code::unsupported,
                    "-U needs ibv_alloc_buf from rdma-core 64, and rdmactl was built with an older "
                    "libibverbs",
                    "Leave out -U, or build rdmactl against rdma-core 64 or later.");
#endif
    }

    // Fresh pages hold nothing that a peer should not see, and go back to the kernel at once.
    void* const start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return fail(Code::system, strf("cannot allocate {} bytes: {}", size, errno_text(errno)));
    memory_.reset(static_cast<std::byte*>(start), [size](std::byte* data) { munmap(data, size); });
    return {};
}

Result<> Endpoint::register_buffer() {
    const auto& tuning = spec_.tuning;
    const size_t size = spec_.buffer_size;
    unsigned access = IBV_ACCESS_LOCAL_WRITE;
    if (tuning.odp || tuning.implicit_odp) access |= IBV_ACCESS_ON_DEMAND;
    // An optional flag, which libibverbs and drivers drop if they lack it.
    if (spec_.relaxed_ordering && !tuning.device_memory) access |= IBV_ACCESS_RELAXED_ORDERING;

    if (tuning.device_memory) {
        ibv_alloc_dm_attr wanted{.length = size};
        device_memory_ = {ibv_alloc_dm(context_.get(), &wanted), ibv_free_dm};
        if (!device_memory_)
            return fail(Code::system, strf("cannot allocate device memory: {}", errno_text(errno)));
        mr_.reset(ibv_reg_dm_mr(pd_.get(), device_memory_.get(), 0, size,
                                access | IBV_ACCESS_ZERO_BASED));
    } else if (tuning.implicit_odp) {
        mr_.reset(ibv_reg_mr(pd_.get(), nullptr, SIZE_MAX, access));
#ifdef RDMACTL_HAVE_CC_UNPROTECTED
    } else if (tuning.cc_unprotected) {
        mr_.reset(ibv_reg_buf_mr(pd_.get(), shared_buffer_, memory_.get(), size,
                                 static_cast<int>(access)));
#endif
    } else {
        mr_.reset(ibv_reg_mr(pd_.get(), memory_.get(), size, access));
    }
    if (!mr_) {
        const int number = errno;
        return fail_errno(strf("cannot register {} of memory with {}",
                               format_size(static_cast<int64_t>(size)), spec_.device),
                          number);
    }

    // Prefetching is advice, and the pages fault in without it.
    ibv_sge all{reinterpret_cast<uintptr_t>(memory_.get()), static_cast<uint32_t>(size), mr_->lkey};
    if (tuning.prefetch && ibv_advise_mr(pd_.get(), IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                                         IBV_ADVISE_MR_FLAG_FLUSH, &all, 1) == EOPNOTSUPP)
        return lacks(spec_.device, "prefetching", "-P");
    return {};
}

Result<> Endpoint::create_cq() {
    // Even a poller gets a channel, to sleep on once the peer has gone quiet.
    channel_.reset(ibv_create_comp_channel(context_.get()));
    if (!channel_) return fail_errno("cannot create a completion channel");
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);

    const int entries = spec_.queue_pairs * (spec_.send_depth + spec_.receive_depth);
    if (spec_.tuning.timestamps || base_pd_) {
        ibv_cq_init_attr_ex wanted{.cqe = static_cast<uint32_t>(entries),
                                   .channel = channel_.get()};
        wanted.wc_flags = IBV_WC_EX_WITH_BYTE_LEN;
        if (spec_.tuning.timestamps) wanted.wc_flags |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
        if (base_pd_) {
            wanted.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD;
            wanted.parent_domain = pd_.get();
        }
        extended_cq_ = ibv_create_cq_ex(context_.get(), &wanted);
        cq_.reset(ibv_cq_ex_to_cq(extended_cq_));
    } else {
        cq_.reset(ibv_create_cq(context_.get(), entries, nullptr, channel_.get(), 0));
    }
    if (!cq_) return fail_errno("cannot create a completion queue");
    return {};
}

Result<Endpoint::QueuePair> Endpoint::create_qp() {
    const bool worth_inline = spec_.inline_size <= max_useful_inline && !device_memory_;
    // No query tells how much a device can send inline.
    for (const uint32_t inline_size : {worth_inline ? spec_.inline_size : 0U, 0U}) {
        ibv_qp_init_attr_ex wanted{.send_cq = cq_.get(), .recv_cq = cq_.get()};
        wanted.cap = {static_cast<uint32_t>(spec_.send_depth),
                      static_cast<uint32_t>(spec_.receive_depth), 1, 1, inline_size};
        wanted.qp_type = IBV_QPT_RC;
        wanted.comp_mask = IBV_QP_INIT_ATTR_PD;
        wanted.pd = pd_.get();
        if (spec_.tuning.new_send) {
            wanted.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
            wanted.send_ops_flags = IBV_QP_EX_WITH_SEND;
        }
        QueuePair qp(ibv_create_qp_ex(context_.get(), &wanted));
        if (!qp) continue;
        max_inline_ = device_memory_ ? 0 : wanted.cap.max_inline_data;
        return qp;
    }
    if (errno == EOPNOTSUPP && spec_.tuning.new_send)
        return lacks(spec_.device, "the ibv_wr_* way of posting sends", "-N");
    return fail_errno("cannot create a queue pair");
}

// Entries move when an address changes, so the index that was listed earlier is only the first
// guess.
int Endpoint::present_gid_index(const Address& address) const {
    const auto wanted = address.ip().bytes;
    const bool v2 = address.type == host::GidType::roce_v2;
    const auto holds = [&](int index) {
        ibv_gid_entry entry{};
        return ibv_query_gid_ex(context_.get(), spec_.port, index, &entry, 0) == 0 &&
               std::memcmp(entry.gid.raw, wanted.data(), wanted.size()) == 0 &&
               (entry.gid_type == IBV_GID_TYPE_ROCE_V2) == v2;
    };
    if (address.gid_index <= UINT8_MAX && holds(address.gid_index)) return address.gid_index;
    for (int index = 0; index < std::min(port_.gid_tbl_len, UINT8_MAX + 1); ++index)
        if (holds(index)) return index;
    return address.gid_index;
}

Result<> Endpoint::connect(ibv_qp* qp, const QpPath& path, Deadline deadline) {
    if (requires_grh() && path.to.ip().is_unspecified())
        return fail(
            Code::no_address,
            strf("the other end sent no GID, and {}/{} needs one", spec_.device, spec_.port),
            "Start the other end with -g and the index of its GID; see rdmactl status.");
    ibv_qp_attr ready{.qp_state = IBV_QPS_RTR};
    ready.path_mtu = static_cast<ibv_mtu>(std::countr_zero(static_cast<unsigned>(path.mtu)) - 7);
    ready.dest_qp_num = path.to.qpn;
    ready.rq_psn = path.to.psn;
    ready.max_dest_rd_atomic = 1;
    ready.min_rnr_timer = rnr_timer;
    ready.ah_attr.dlid = path.to.lid;
    ready.ah_attr.sl = path.sl;
    ready.ah_attr.port_num = spec_.port;
    if (const auto gid = path.to.ip(); !gid.is_unspecified()) {
        ready.ah_attr.is_global = 1;
        std::memcpy(ready.ah_attr.grh.dgid.raw, gid.bytes.data(), gid.bytes.size());
        ready.ah_attr.grh.sgid_index =
            TRY(narrow_gid_index(present_gid_index(path.from), spec_.device));
        ready.ah_attr.grh.hop_limit = hop_limit;
        ready.ah_attr.grh.traffic_class = path.tclass;
        ready.ah_attr.grh.flow_label = path.flow_label;
    }
    // On RoCE the kernel waits a second for the next hop's address, and one lost ARP is no fault.
    int status = 0;
    do {
        status =
            ibv_modify_qp(qp, &ready,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    } while (status == ETIMEDOUT && !deadline.passed());
    TRY(succeeded(status, "cannot connect the queue pair"));

    ibv_qp_attr sending{.qp_state = IBV_QPS_RTS};
    sending.sq_psn = psn_;
    sending.max_rd_atomic = 1;
    sending.timeout = ack_timeout;
    sending.retry_cnt = retries;
    sending.rnr_retry = retries;
    return succeeded(ibv_modify_qp(qp, &sending,
                                   IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
                     "cannot make the queue pair ready to send");
}

QpAddress Endpoint::address(const host::Ip& gid) const {
    return {port_.lid, qp_->qp_num, psn_, gid.text()};
}

Result<> Endpoint::copy_to_device(std::span<const std::byte> part) const {
    if (!device_memory_) return {};
    return succeeded(ibv_memcpy_to_dm(device_memory_.get(), part.data() - memory_.get(),
                                      part.data(), part.size()),
                     "cannot write device memory");
}

Result<> Endpoint::copy_from_device(std::span<std::byte> part) const {
    if (!device_memory_) return {};
    return succeeded(ibv_memcpy_from_dm(part.data(), device_memory_.get(),
                                        part.data() - memory_.get(), part.size()),
                     "cannot read device memory");
}

}  // namespace rdmactl::probe
