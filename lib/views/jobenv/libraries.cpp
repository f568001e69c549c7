#include "views/jobenv/libraries.hpp"

#include <algorithm>
#include <set>

#include "host/network.hpp"

namespace rdmactl::jobenv {
namespace {

using config::Key;

class SettingsWriter {
  public:
    SettingsWriter(const health::Facts& facts, const std::vector<host::Port>& ports)
        : facts_(facts), ports_(ports) {}

    void add_nccl() {
        constexpr size_t most = 32;
        add("NCCL_IB_HCA", "=" + port_list(most),
            "The ports that work. The second = keeps mlx5_1 from also meaning mlx5_10.");
        add("NCCL_IB_GID_INDEX", std::nullopt,
            "GID indexes move, and NCCL 2.21 and later find the right one on each port.");
        if (const auto* const gid = gid_of(ports_[0])) {
            add("NCCL_IB_ROCE_VERSION_NUM", gid->type == host::GidType::roce_v2 ? "2" : "1",
                "The RoCE version of the ports' addresses.");
            add("NCCL_IB_ADDR_FAMILY", gid->is_ipv4() ? "AF_INET" : "AF_INET6",
                "The family of the ports' addresses.");
            if (const auto range = subnet_of(ports_[0]);
                needs_steering() &&
                all_ports([&](auto& port) { return range && subnet_of(port) == range; }))
                add("NCCL_IB_ADDR_RANGE", range,
                    "The ports have several addresses, and the probe passed from this subnet.");
        }
        add_qos("NCCL_IB_TC", "NCCL_IB_SL");
    }

    void add_ucx() {
        add("UCX_NET_DEVICES", port_list(ports_.size()),
            "The ports that work, and no interface for TCP to fall back on.");
        const auto* const gid = gid_of(ports_[0]);
        if (gid != nullptr && needs_steering() && all_ports([&](auto& port) {
                return gid_of(port) != nullptr && gid_of(port)->index == gid->index;
            }))
            add("UCX_IB_GID_INDEX", std::to_string(gid->index),
                "The ports have several addresses, and the probe passed from this one.");
        else
            add("UCX_IB_GID_INDEX", "auto",
                "GID indexes move, and UCX finds the right one on each port.");
        if (are_rails_apart())
            add("UCX_IB_ROCE_LOCAL_SUBNET", "y",
                "Each rail is a subnet of its own, so connect only within one.");
        if (facts_.hardware->device(ports_[0].device).driver == "rdma_rxe")
            add("UCX_UD_VERBS_ETH_DGID_CHECK", "n",
                "On Soft-RoCE this check drops the datagrams with which UCX connects.");
        add_qos("UCX_IB_TRAFFIC_CLASS", "UCX_IB_SL");
    }

    void add_open_mpi() {
        add("OMPI_MCA_pml", "ucx", "Send through UCX, and fail rather than fall back to TCP.");
        add("OMPI_MCA_btl", "^openib",
            "Open MPI 4's own verbs transport would open the other ports too.");
        if (all_ports([this](auto& port) {
                return facts_.hardware->device(port.device).driver.starts_with("mlx");
            }))
            return;
        add("OMPI_MCA_pml_ucx_tls", "any",
            "By default Open MPI takes only some of UCX's transports.");
        add("OMPI_MCA_pml_ucx_devices", "any",
            "By default Open MPI uses UCX only on Mellanox adapters.");
    }

    void add_libfabric() {
        if (ports_[0].transport == host::Transport::efa)
            return add("FI_PROVIDER", "efa", "The provider of these adapters.");
        add("FI_PROVIDER", "verbs", "Use RDMA, and fail rather than fall back to TCP.");
        add("FI_VERBS_GID_IDX", std::nullopt,
            "GID indexes move, and connections find theirs by the address.");
        for (const auto& port : ports_)
            // A name that is printed with escapes would match no interface.
            if (const auto netdev = addressed_netdev(port);
                netdev && printable(*netdev) == *netdev) {
                add("FI_VERBS_IFACE", netdev,
                    "The interface of the first port that works. Before 2.6, libfabric takes only "
                    "one.");
                return add("FI_VERBS_DEVICE_NAME", std::nullopt,
                           "It would have to agree with the interface.");
            }
        add("FI_VERBS_DEVICE_NAME", ports_[0].device,
            "The first port that works. Connections also need an IP address on its IPoIB "
            "interface.");
        add("FI_VERBS_IFACE", std::nullopt,
            "No port that works has an interface with an address and a printable name.");
    }

    std::vector<api::JobSetting> settings;

  private:
    void add(std::string name, std::optional<std::string> value, std::string reason) {
        settings.push_back({std::move(name), std::move(value), std::move(reason)});
    }

    void add_qos(const char* class_variable, const char* level_variable) {
        const bool is_roce = ports_[0].transport == host::Transport::roce;
        const auto key = is_roce ? Key::roce_tclass : Key::ib_sl;
        if (const auto value = facts_.settings().number(key);
            value && facts_.settings().is_given(key))
            add(is_roce ? class_variable : level_variable, std::to_string(*value),
                strf("{} in rdma.conf.", config::info(key).name));
    }

    template <class Condition>
    bool all_ports(Condition holds) const {
        return std::ranges::all_of(ports_, holds);
    }

    std::string port_list(size_t most) const {
        Strings names;
        for (const auto& port : ports_)
            if (names.size() < most) names.push_back(strf("{}:{}", port.device, port.port));
        return join(names, ",");
    }

    // Of a RoCE port: the one that the probe used, or else the one that the libraries prefer.
    const host::Gid* gid_of(const host::Port& port) const {
        if (port.transport != host::Transport::roce || port.gids.empty()) return nullptr;
        const auto* const path = passed_path(facts_, port);
        return &*std::ranges::max_element(port.gids, {}, [path](const host::Gid& gid) {
            return std::tuple(!gid.is_link_local(),
                              path != nullptr && path->local.address == gid.address,
                              gid.type == host::GidType::roce_v2, gid.is_ipv4());
        });
    }

    std::optional<std::string> subnet_of(const host::Port& port) const {
        if (const auto* const gid = gid_of(port))
            for (const auto& text : facts_.hardware->interface(gid->netdev).addresses)
                if (const auto subnet = host::Subnet::parse(text);
                    subnet && subnet->address.text() == gid->address)
                    return subnet->text();
        return std::nullopt;
    }

    // Whether a library's own choice of address may not be the one that the probe has proved.
    bool needs_steering() const {
        return facts_.path && !all_ports([this](const host::Port& port) {
                   return std::ranges::all_of(port.gids, [&](const host::Gid& gid) {
                       return gid.is_link_local() || gid.address == gid_of(port)->address;
                   });
               });
    }

    bool are_rails_apart() const {
        std::set<std::string> subnets;
        for (const auto& port : ports_) {
            const auto* const path = passed_path(facts_, port);
            const auto subnet = host::Subnet::parse(subnet_of(port).value_or(""));
            if (path == nullptr || !subnet ||
                !subnet->contains(host::Ip::parse(path->peer.address).value_or(host::Ip{})))
                return false;
            subnets.insert(subnet->text());
        }
        return subnets.size() > 1;
    }

    std::optional<std::string> addressed_netdev(const host::Port& port) const {
        if (const auto* const gid = gid_of(port); gid != nullptr && !gid->netdev.empty())
            return gid->netdev;
        for (const auto& netdev : facts_.netdevs_of(port))
            for (const auto& text : facts_.hardware->interface(netdev).addresses)
                if (!host::Subnet::parse(text).value_or(host::Subnet{}).address.is_link_local())
                    return netdev;
        return std::nullopt;
    }

    const health::Facts& facts_;
    const std::vector<host::Port>& ports_;
};

}  // namespace

bool suits_all_libraries(const host::Port& port) {
    return port.transport == host::Transport::roce || port.transport == host::Transport::infiniband;
}

const api::Path* passed_path(const health::Facts& facts, const host::Port& port) {
    if (!facts.path) return nullptr;
    const api::Path* found = nullptr;
    std::set<std::string> reached;
    for (const auto& path : facts.path->paths)
        if (path.ok && path.local.device == port.device && path.local.port == port.port) {
            found = &path;
            reached.insert(path.host);
        }
    return reached.size() >= facts.path->hosts.size() ? found : nullptr;
}

std::vector<api::JobSetting> settings_for(const health::Facts& facts,
                                          const std::vector<host::Port>& ports,
                                          std::optional<api::JobLibrary> library) {
    using enum api::JobLibrary;
    const auto wants = [&](api::JobLibrary one) {
        return library.value_or(one) == one && (one == libfabric || suits_all_libraries(ports[0]));
    };
    SettingsWriter writer(facts, ports);
    if (wants(nccl)) writer.add_nccl();
    if (wants(ucx) || wants(openmpi)) writer.add_ucx();
    if (wants(openmpi)) writer.add_open_mpi();
    if (wants(libfabric)) writer.add_libfabric();
    return std::move(writer.settings);
}

}  // namespace rdmactl::jobenv
