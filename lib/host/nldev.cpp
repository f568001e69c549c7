#include "host/nldev.hpp"

#include <rdma/rdma_netlink.h>

#include <map>

#include "host/netlink.hpp"

namespace rdmactl::host {
namespace {

// With `visit` the request is a dump; without, it is acknowledged.
Result<> request(int command, const std::function<void(nlmsghdr*)>& fill,
                 const std::function<void(const Attributes&)>& visit = {}) {
    return ask_netlink(NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
                       visit ? NLM_F_DUMP : NLM_F_ACK, fill, [&visit](const nlmsghdr* message) {
                           if (visit) visit(Attributes::of(message));
                       });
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
