#include "host/nldev.hpp"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <cstring>
#include <functional>
#include <map>

#include "base/handle.hpp"

namespace rdmactl::host {
namespace {

// The attributes of a message or a nest. A type repeats only in tables.
class Attributes {
  public:
    Attributes(const void* payload, size_t size) {
        const char* const end = static_cast<const char*>(payload) + size;
        for (const auto* attribute = static_cast<const nlattr*>(payload); mnl_attr_ok(
                 attribute, static_cast<int>(end - reinterpret_cast<const char*>(attribute)));
             attribute = mnl_attr_next(attribute))
            all_.push_back(attribute);
    }

    std::string text(int type) const {
        const nlattr* const found = find(type, MNL_TYPE_NUL_STRING);
        return found != nullptr ? mnl_attr_get_str(found) : "";
    }
    uint32_t u32(int type) const {
        const nlattr* const found = find(type, MNL_TYPE_U32);
        return found != nullptr ? mnl_attr_get_u32(found) : 0;
    }
    uint8_t u8(int type) const {
        const nlattr* const found = find(type, MNL_TYPE_U8);
        return found != nullptr ? mnl_attr_get_u8(found) : 0;
    }
    std::vector<Attributes> nests(int type) const {
        std::vector<Attributes> found;
        for (const nlattr* attribute : all_)
            if (mnl_attr_get_type(attribute) == type)
                found.emplace_back(mnl_attr_get_payload(attribute),
                                   mnl_attr_get_payload_len(attribute));
        return found;
    }

  private:
    const nlattr* find(int type, mnl_attr_data_type kind) const {
        for (const nlattr* attribute : all_)
            if (mnl_attr_get_type(attribute) == type && mnl_attr_validate(attribute, kind) == 0)
                return attribute;
        return nullptr;
    }

    std::vector<const nlattr*> all_;
};

using Visit = std::function<void(const Attributes&)>;

int on_message(const nlmsghdr* message, void* visit) noexcept {
    (*static_cast<Visit*>(visit))(
        {mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message)});
    return MNL_CB_OK;
}

// With `visit` the request is a dump; without, it is acknowledged.
Result<> request(int command, const std::function<void(nlmsghdr*)>& fill, Visit visit = {}) {
    const auto* const what = "RDMA netlink";
    const Owned<mnl_socket, mnl_socket_close> socket(mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC));
    if (!socket || mnl_socket_bind(socket.get(), 0, MNL_SOCKET_AUTOPID) < 0)
        return fail_errno(what);
    const timeval patience{.tv_sec = 10};
    setsockopt(mnl_socket_get_fd(socket.get()), SOL_SOCKET, SO_RCVTIMEO, &patience,
               sizeof patience);

    std::vector<char> buffer(32768);
    nlmsghdr* const header = mnl_nlmsg_put_header(buffer.data());
    header->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
    header->nlmsg_flags = NLM_F_REQUEST | (visit ? NLM_F_DUMP : NLM_F_ACK);
    fill(header);
    if (mnl_socket_sendto(socket.get(), header, header->nlmsg_len) < 0) return fail_errno(what);
    while (true) {
        const auto size = mnl_socket_recvfrom(socket.get(), buffer.data(), buffer.size());
        const int state =
            size < 0 ? MNL_CB_ERROR
                     : mnl_cb_run(buffer.data(), size, 0, 0, visit ? on_message : nullptr, &visit);
        if (state == MNL_CB_ERROR) return fail_errno(what);
        if (state == MNL_CB_STOP) return {};
    }
}

auto with_index(uint32_t index) {
    return
        [index](nlmsghdr* header) { mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_DEV_INDEX, index); };
}

Result<std::map<std::string, uint32_t>> device_indexes() {
    std::map<std::string, uint32_t> indexes;
    TRY(request(
        RDMA_NLDEV_CMD_GET, [](nlmsghdr*) {},
        [&indexes](const Attributes& device) {
            indexes[device.text(RDMA_NLDEV_ATTR_DEV_NAME)] = device.u32(RDMA_NLDEV_ATTR_DEV_INDEX);
        }));
    return indexes;
}

}  // namespace

Result<> add_link(const std::string& name, const std::string& type, const std::string& netdev) {
    const auto added = request(RDMA_NLDEV_CMD_NEWLINK, [&](nlmsghdr* header) {
        mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_DEV_NAME, name.c_str());
        mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_LINK_TYPE, type.c_str());
        mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_NDEV_NAME, netdev.c_str());
    });
    if (added) return {};
    const int number = added.error().number;
    return fail(Code::system,
                strf("the kernel would not make {} on {}: {}", name, netdev,
                     number == ENFILE ? "another device has that name" : errno_text(number)),
                "journalctl -k -n 20");
}

Result<> delete_link(const std::string& name) {
    const auto indexes = TRY(device_indexes());
    if (!indexes.contains(name)) return {};
    if (const auto deleted = request(RDMA_NLDEV_CMD_DELLINK, with_index(indexes.at(name)));
        !deleted)
        return fail_errno(strf("cannot remove {}", name), deleted.error().number);
    return {};
}

Result<std::vector<KernelEndpoint>> read_kernel_endpoints() {
    constexpr uint8_t listen_state = 8;  // RDMA_CM_LISTEN, which no user-space header has
    std::vector<KernelEndpoint> endpoints;
    for (const auto& device : TRY(device_indexes())) {
        TRY(request(RDMA_NLDEV_CMD_RES_CM_ID_GET, with_index(device.second),
                    [&](const Attributes& message) {
                        for (const auto& table : message.nests(RDMA_NLDEV_ATTR_RES_CM_ID))
                            for (const auto& entry : table.nests(RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY))
                                if (auto module = entry.text(RDMA_NLDEV_ATTR_RES_KERN_NAME);
                                    !module.empty())
                                    endpoints.push_back(
                                        {std::move(module), device.first,
                                         entry.u8(RDMA_NLDEV_ATTR_RES_STATE) == listen_state});
                    }));
    }
    return endpoints;
}

}  // namespace rdmactl::host
