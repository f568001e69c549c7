#include "sm/rules.hpp"

#include <algorithm>

#include "host/firmware.hpp"

namespace rdmactl::sm {
namespace {

bool is_infiniband(const host::Port& port) {
    return port.link_layer == host::LinkLayer::infiniband;
}

Failure not_infiniband(const host::Port& port, std::string_view preamble = {}) {
    return fail(
        Code::not_infiniband,
        strf("{}{} is {} port, and only InfiniBand needs a subnet manager", preamble, port.label(),
             port.transport == host::Transport::iwarp ? "an iWARP"
             : port.transport == host::Transport::efa ? "an EFA"
                                                      : "a RoCE"),
        "Ethernet ports work without one. To test this one: rdmactl probe HOST");
}

}  // namespace

Result<> check_tie(const api::Manager& ours, const api::Manager& master) {
    if (ours.priority != master.priority || !outranks(ours, master)) return {};
    const auto join_as_standby =
        ours.priority > 0 ? strf("To join as standby, add --priority {}.", ours.priority - 1)
                          : "To join as standby, first raise the master's priority.";
    const auto or_higher =
        ours.priority < max_priority ? strf(" or --priority {}", ours.priority + 1) : "";
    return fail(Code::sm_conflict,
                strf("opensm would take mastership from {} ({}): both have priority {}, and the "
                     "lower GUID, our {}, wins a tie",
                     master.guid, master.node, ours.priority, ours.guid),
                strf("{} To take over, add --force{}.", join_as_standby, or_higher));
}

Result<> check_key(const api::Manager& ours, const api::Manager& other) {
    if (other.key == ours.key || other.guid == ours.guid || other.state == api::SmState::inactive)
        return {};
    return fail(
        Code::sm_conflict,
        strf("the subnet manager {} ({}) {}, so ours would ignore it and both would be master",
             other.guid, other.node,
             other.key == 0 ? "has no SM_Key, or hides it because our M_Key is wrong"
                            : "has another SM_Key"),
        "Give opensm.conf the same sm_key and m_key here as on that host. To change a key, first "
        "stop every other manager.");
}

std::optional<api::Manager> heir_of(const api::Manager& ours,
                                    const std::vector<api::Manager>& managers,
                                    const Strings& leaving) {
    const auto heir = std::ranges::find_if(managers, [&](const api::Manager& other) {
        return may_succeed(other, ours) && !contains(leaving, other.guid);
    });
    return heir == managers.end() ? std::nullopt : std::optional(*heir);
}

Findings check_prefixes(const std::vector<ManagedSubnet>& subnets) {
    for (auto one = subnets.begin(); one != subnets.end(); ++one)
        for (auto other = one + 1; other != subnets.end(); ++other) {
            const bool same_subnet = one->master_guid == other->master_guid;
            if (same_subnet == (one->prefix == other->prefix)) continue;
            return {warning_finding(
                Code::subnet_prefix,
                same_subnet ? strf("{} and {} are on one subnet, and give it different prefixes",
                                   one->port, other->port)
                            : strf("{} and {} are on different subnets with the same prefix, "
                                   "{:#018x}, so MPI may take them for one",
                                   one->port, other->port, one->prefix),
                same_subnet ? "Give both the same subnet_prefix."
                            : "Put the guid and the subnet_prefix of each port in a file of its "
                              "own: opensm.conf.0, opensm.conf.1.")};
        }
    return {};
}

Result<> check_all_answer(const std::vector<host::Port>& ports) {
    return host::require_answers(ports, "opensm would hang on it, whichever port it is to manage");
}

Result<> check_priority(std::optional<int> priority) {
    if (!priority || (*priority >= 0 && *priority <= max_priority)) return {};
    return fail(Code::usage, strf("a priority is 0 to {}, not {}", max_priority, *priority));
}

Result<std::vector<host::Port>> named_ports(const std::vector<host::Port>& ports,
                                            const Strings& names) {
    for (const auto& name : names) {
        const auto named = [&name](const host::Port& port) { return port.is_named(name); };
        const auto first = std::ranges::find_if(ports, named);
        if (first == ports.end())
            return fail(Code::no_device, strf("this host has no port '{}'", name),
                        "rdmactl status");
        // A device may have one port of each kind.
        if (std::ranges::none_of(ports,
                                 [&](const auto& p) { return named(p) && is_infiniband(p); }))
            return not_infiniband(*first);
    }
    auto chosen = ports;
    std::erase_if(chosen, [&names](const host::Port& port) {
        const auto names_it = [&port](const std::string& name) { return port.is_named(name); };
        if (!is_infiniband(port) || port.role == host::PortRole::smi) return true;
        return names.empty() ? port.role != host::PortRole::fabric
                             : std::ranges::none_of(names, names_it);
    });
    // If none may send management packets, they stay, so that the caller learns why.
    const auto may_not_send = [](const host::Port& port) {
        return port.smp_access != host::SmpAccess::allowed && port.smi_device.empty();
    };
    if (names.empty() && !std::ranges::all_of(chosen, may_not_send))
        std::erase_if(chosen, may_not_send);
    return chosen;
}

Result<std::vector<host::Port>> ports_to_start(const std::vector<host::Port>& ports,
                                               const Strings& names, const Strings& running) {
    if (ports.empty())
        return fail(Code::no_device,
                    "this host has no InfiniBand port: it has no adapter, or the stack is stopped",
                    "rdmactl start");
    auto chosen = TRY(named_ports(ports, names));
    if (const auto other = std::ranges::find_if(ports, is_infiniband);
        chosen.empty() && other != ports.end())
        return fail(Code::no_device,
                    strf("this host has no InfiniBand port on the fabric: the role of {} is {}",
                         other->label(), name_of(other->role)),
                    "rdmactl status");
    if (chosen.empty()) return not_infiniband(ports[0], "this host has no InfiniBand port: ");
    if (names.empty()) {
        std::ranges::stable_sort(chosen, {}, &host::Port::device);
        const auto linked = std::ranges::find_if(
            chosen, [](const host::Port& port) { return port.state > host::PortState::down; });
        const auto first = linked == chosen.end() ? chosen[0] : *linked;
        std::erase_if(chosen,
                      [&](const host::Port& port) { return !contains(running, port.guid); });
        if (chosen.empty()) chosen.push_back(first);
    }
    std::ranges::sort(chosen, {}, &host::Port::guid);
    return chosen;
}

}  // namespace rdmactl::sm
