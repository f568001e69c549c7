#include "host/nldev.hpp"

#include <rdma/rdma_netlink.h>

#include <map>

#include "host/netlink.hpp"

namespace rdmactl::host {
namespace {

// Headers before Linux 5.13 lack these.
constexpr int dump_contexts = RDMA_NLDEV_CMD_STAT_DEL + 4;
constexpr int context_table = RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE + 3;
constexpr int context_entry = context_table + 1;
// And those before Linux 6.11 these.
constexpr int new_device = dump_contexts + 4;
constexpr int device_type = context_table + 13;
constexpr uint8_t smi_type = 1;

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

// Sends a command about a device, with the name that it or a new one is to have.
Result<> give_name(int command, const std::string& device, const std::string& name) {
    const auto indexes = TRY(device_indexes());
    if (!indexes.contains(device)) return fail(Code::no_device, "there is no device " + device);
    const auto done = request(command, [&](nlmsghdr* header) {
        with_index(indexes.at(device))(header);
        mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_DEV_NAME, name.c_str());
        if (command == new_device) mnl_attr_put_u8(header, device_type, smi_type);
    });
    return done ? done : fail_errno("the kernel refused", done.error().number);
}

// `dumps` has the command that lists each kind of resource.
Result<std::vector<Holding>> dump_holdings(const std::map<std::string, int>& dumps,
                                           const Strings& silent) {
    std::map<std::pair<std::string, uint32_t>, std::vector<int>> wanted;
    TRY(request(
        RDMA_NLDEV_CMD_RES_GET, [](nlmsghdr*) {},
        [&](const Attributes& device) {
            for (const auto& summary : device.nests(RDMA_NLDEV_ATTR_RES_SUMMARY))
                for (const auto& entry : summary.nests(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY))
                    if (const auto dump =
                            dumps.find(entry.text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME));
                        dump != dumps.end() &&
                        entry.u64(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR) > 0)
                        wanted[{device.text(RDMA_NLDEV_ATTR_DEV_NAME),
                                device.u32(RDMA_NLDEV_ATTR_DEV_INDEX)}]
                            .push_back(dump->second);
        }));
    std::vector<Holding> all;
    for (const auto& [device, commands] : wanted) {
        if (contains(silent, device.first)) continue;
        Holdings holdings;
        for (const int command : commands) {
            const auto dumped = request(
                command, with_index(device.second),
                [&holdings](const Attributes& message) { add_holdings(holdings, message); });
            // EINVAL is for a device that has just left, and for contexts before Linux 5.13.
            if (!dumped && dumped.error().number != EINVAL) return Failure(dumped.error());
        }
        for (auto& [owner, holding] : holdings)
            all.emplace_back(std::move(holding)).device = device.first;
    }
    return all;
}

}  // namespace

Result<> rename_device(const std::string& name, const std::string& new_name) {
    return give_name(RDMA_NLDEV_CMD_SET, name, new_name);
}

Result<> add_smi_device(const std::string& name, const std::string& parent) {
    return give_name(new_device, parent, name);
}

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

void add_holdings(Holdings& holdings, const Attributes& message) {
    constexpr uint8_t last_management_qp = 1;  // IB_QPT_SMI and IB_QPT_GSI, which every port has
    const auto owner_of = [&holdings](const Attributes& entry) -> Holding& {
        const auto pid = static_cast<pid_t>(entry.u32(RDMA_NLDEV_ATTR_RES_PID));
        const auto module = entry.text(RDMA_NLDEV_ATTR_RES_KERN_NAME);
        return holdings.try_emplace({pid, module}, Holding{"", pid, module}).first->second;
    };
    for (const auto& table : message.nests(RDMA_NLDEV_ATTR_RES_QP))
        for (const auto& qp : table.nests(RDMA_NLDEV_ATTR_RES_QP_ENTRY))
            if (qp.u8(RDMA_NLDEV_ATTR_RES_TYPE) > last_management_qp) ++owner_of(qp).qps;
    for (const auto& table : message.nests(RDMA_NLDEV_ATTR_RES_MR))
        for (const auto& region : table.nests(RDMA_NLDEV_ATTR_RES_MR_ENTRY))
            // A region that covers the whole address space, on demand, pins nothing.
            if (const auto size = region.u64(RDMA_NLDEV_ATTR_RES_MRLEN);
                size > 0 && size < INT64_MAX)
                owner_of(region).registered_bytes += size;
    // The kernel does not list the QPs that a program makes through mlx5's DEVX, as UCX does.
    for (const auto& table : message.nests(context_table))
        for (const auto& context : table.nests(context_entry)) owner_of(context);
    for (const auto& table : message.nests(RDMA_NLDEV_ATTR_RES_PD))
        for (const auto& domain : table.nests(RDMA_NLDEV_ATTR_RES_PD_ENTRY)) owner_of(domain);
}

Result<std::vector<Holding>> read_holdings(const Strings& silent) {
    const std::map<std::string, int> dumps{{"qp", RDMA_NLDEV_CMD_RES_QP_GET},
                                           {"mr", RDMA_NLDEV_CMD_RES_MR_GET},
                                           {"ctx", dump_contexts}};
    return dump_holdings(dumps, silent);
}

Result<std::vector<Holding>> read_owners() {
    return dump_holdings({{"pd", RDMA_NLDEV_CMD_RES_PD_GET}}, {});
}

}  // namespace rdmactl::host
