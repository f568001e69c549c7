#include "health/profile.hpp"

#include <algorithm>
#include <set>

#include "health/privacy.hpp"
#include "health/rules.hpp"
#include "health/traits.hpp"
#include "host/network.hpp"

namespace rdmactl::health {
namespace {

using api::AdapterProfile;
using api::Traits;

std::string or_none(const std::string& text) {
    return text.empty() ? "none" : text;
}

// Where the members of a bond disagree, each value is given.
template <class Describe>
void add_qos_trait(Traits& traits, Trait trait, const host::PortQos& qos, Describe describe) {
    Strings values;
    for (const auto& netdev : qos.netdevs)
        if (const std::string value = describe(netdev); !value.empty() && !contains(values, value))
            values.push_back(value);
    if (!values.empty()) traits[key_of(trait)] = join(values, " and ");
}

void add_qos_traits(Traits& traits, const host::PortQos& qos) {
    using Qos = const host::NetdevQos&;
    add_qos_trait(traits, Trait::pfc, qos,
                  [](Qos one) { return one.pfc_mask ? one.pfc_text() : ""; });
    add_qos_trait(traits, Trait::trust, qos, [](Qos one) {
        return std::string(one.trust ? name_of(*one.trust) : one.pfc_mask ? "default" : "");
    });
    add_qos_trait(traits, Trait::dscp_priorities, qos,
                  [](Qos one) { return one.pfc_mask ? one.map_text() : ""; });
    add_qos_trait(traits, Trait::global_pause, qos, [](Qos one) {
        return !one.global_pause ? "" : *one.global_pause ? "on" : "off";
    });
    add_qos_trait(traits, Trait::ecn, qos, [](Qos one) {
        return one.ecn_mask ? host::NetdevQos{.pfc_mask = one.ecn_mask}.pfc_text() : "";
    });
    traits[key_of(Trait::forced_class)] =
        qos.forced_class ? std::to_string(*qos.forced_class) : "none";
    if (qos.cm_class) traits[key_of(Trait::cm_class)] = std::to_string(*qos.cm_class);
}

// IPv6 makes addresses of its own, and changes them, so only its subnets are kept.
std::string lasting_addresses(const Strings& addresses) {
    std::set<std::string> kept;
    for (const auto& text : addresses)
        if (const auto subnet = host::Subnet::parse(text);
            subnet && !subnet->address.is_link_local())
            kept.insert(subnet->address.is_ipv4() ? text : subnet->text());
    return or_none(join({kept.begin(), kept.end()}));
}

// Without their names, which depend on the slot.
void add_ipoib_traits(api::PortProfile& profile, const host::PortInterfaces& interfaces) {
    std::set<std::string> described;
    Strings addresses;
    for (const auto& one : interfaces) {
        if (!one.pkey || !one.mode || one.is_member) continue;
        append(addresses, Strings(one.addresses));
        // A lease is often missing for a while after the carrier has come back.
        if (one.carrier && one.has_static_address)
            add_new(profile.ipoib_partitions, one.partition());
        described.insert(strf("{:#06x} {}", *one.pkey,
                              !one.up        ? "off"
                              : !one.carrier ? "without a carrier"
                              : one.addresses.empty()
                                  ? "without an address"
                                  : strf("{} with MTU {}", name_of(*one.mode), one.mtu)));
    }
    profile.traits[key_of(Trait::ipoib)] = or_none(join({described.begin(), described.end()}));
    profile.identity[key_of(Trait::ipoib_addresses)] = lasting_addresses(addresses);
}

api::PortProfile port_profile(const Facts& facts, const host::Port& port) {
    const auto fault = port_fault(facts, port);
    api::PortProfile profile{port.port, port.guid, port.netdev, !fault, fault ? 0 : port.rate_gbps};
    auto& traits = profile.traits;
    traits[key_of(Trait::link_layer)] = name_of(port.transport);
    traits[key_of(Trait::state)] = fault ? name_of(fault->code) : "active";
    if (const auto qos = facts.qos.find(port.label()); qos != facts.qos.end())
        add_qos_traits(traits, qos->second);
    profile.neighbours = facts.neighbours_of(port);
    // One for each member of a bond, so that one which has not been heard is no difference.
    for (const auto& one : profile.neighbours)
        profile.identity[(one.netdev == port.netdev ? "" : one.netdev + " ") +
                         key_of(Trait::neighbour)] = one.text();
    // A port that does not work has no rate, MTU or P_Keys worth comparing.
    if (fault) return profile;

    traits[key_of(Trait::rate)] = strf("{} Gb/s", port.rate_gbps);
    std::set<std::string> mtus;
    Strings addresses;
    for (const auto& netdev : facts.netdevs_of(port)) {
        const auto& interface = facts.hardware->interface(netdev);
        if (interface.mtu > 0) mtus.insert(std::to_string(interface.mtu));
        append(addresses, Strings(interface.addresses));
    }
    traits[key_of(Trait::mtu)] = or_none(join({mtus.begin(), mtus.end()}));
    profile.identity[key_of(Trait::addresses)] = lasting_addresses(addresses);
    if (port.transport == host::Transport::infiniband && port.interfaces)
        add_ipoib_traits(profile, *port.interfaces);
    if (const auto pkeys = facts.pkeys.find(port.label()); pkeys != facts.pkeys.end()) {
        Strings texts;
        for (const auto pkey : pkeys->second) texts.push_back(strf("{:#06x}", pkey));
        traits[key_of(Trait::pkeys)] = or_none(join(texts));
    }
    return profile;
}

void add_pci_traits(Traits& traits, const host::PciEndpoint& adapter) {
    if (adapter.function().link.is_known())
        traits[key_of(Trait::pcie_link)] = adapter.function().link.text();
    traits[key_of(Trait::numa_node)] =
        adapter.numa_node ? std::to_string(*adapter.numa_node) : "none";
    if (!adapter.iommu.empty()) traits[key_of(Trait::iommu)] = adapter.iommu;
    if (adapter.path.size() > 1 && adapter.path[0].acs_control)
        traits[key_of(Trait::acs_redirect)] =
            std::ranges::any_of(adapter.path, redirects) ? "on" : "off";
}

AdapterProfile adapter_profile(const Facts& facts, const host::Device& device) {
    AdapterProfile adapter{device.name, device.pci, device.node_guid,
                           device.board_id.empty() ? device.driver : device.board_id};
    for (const auto& port : device.ports)
        if (port.role == host::PortRole::fabric) adapter.ports.push_back(port_profile(facts, port));
    if (adapter.slot.empty())
        adapter.slot = device.software && !device.ports.empty()
                           ? strf("{} on {}", device.driver, device.ports[0].netdev)
                           : device.name;
    adapter.traits[key_of(Trait::model)] = or_none(adapter.model);
    if (!device.software) adapter.traits[key_of(Trait::firmware)] = or_none(device.firmware);
    if (facts.platform && !device.software) {
        const auto version = facts.platform->driver_versions.find(device.driver);
        adapter.traits[key_of(Trait::driver_version)] =
            version == facts.platform->driver_versions.end() ? "the kernel's own" : version->second;
    }
    if (facts.pci && facts.pci->adapters.contains(device.name))
        add_pci_traits(adapter.traits, facts.pci->adapters.at(device.name));
    return adapter;
}

void add_settings(api::Profile& profile, const config::Config& config) {
    using config::Key;
    // These give one host a special job, so `compare` must not expect them to be alike.
    constexpr Key duties[] = {Key::sm_start,      Key::sm_ports,         Key::sm_priority,
                              Key::sm_config,     Key::sm_fast_takeover, Key::monitor_peers,
                              Key::monitor_fabric};
    for (const auto& key : config::all_keys())
        if (!key.obsolete && config.is_certain(key.key))
            (contains(duties, key.key) ? profile.identity : profile.traits)[std::string(key.name)] =
                config.text(key.key).empty() ? "unset" : config.text(key.key);
}

Traits identity_of(const AdapterProfile& adapter) {
    Traits identity{{key_of(Trait::slot), adapter.slot}, {key_of(Trait::guid), adapter.guid}};
    std::erase_if(identity, [](const auto& trait) { return trait.second.empty(); });
    return identity;
}

void add_differences(api::Differences& found, const std::string& part, const Traits& from,
                     const Traits& to) {
    for (const auto& [name, value] : from)
        if (const auto other = to.find(name); other != to.end() && other->second != value)
            found.push_back({part.empty() ? name : part + " " + name, value, other->second});
}

void add_differences(api::Differences& found, const AdapterProfile& from,
                     const AdapterProfile& to) {
    add_differences(found, to.name, identity_of(from), identity_of(to));
    add_differences(found, to.name, from.traits, to.traits);
    for (const auto& was : from.ports) {
        const auto now = std::ranges::find(to.ports, was.port, &api::PortProfile::port);
        if (now == to.ports.end()) {
            found.push_back({strf("port {}/{}", to.name, was.port), "present", std::nullopt});
            continue;
        }
        add_differences(found, port_name(to, was.port), was.traits, now->traits);
        add_differences(found, port_name(to, was.port), was.identity, now->identity);
    }
    for (const auto& now : to.ports)
        if (std::ranges::count(from.ports, now.port, &api::PortProfile::port) == 0)
            found.push_back({strf("port {}/{}", to.name, now.port), std::nullopt, "present"});
}

}  // namespace

api::Profile profile_of(const Facts& facts) {
    api::Profile profile;
    if (const auto& platform = facts.platform) {
        profile.machine = platform->product.empty() ? platform->architecture : platform->product;
        profile.virtualized = platform->virtualized;
        profile.identity[key_of(Trait::host_name)] = platform->host;
        profile.traits = {{key_of(Trait::kernel), platform->kernel},
                          {key_of(Trait::distribution), platform->distribution},
                          {key_of(Trait::rdmactl), platform->rdmactl}};
    }
    if (facts.pci) {
        for (const auto& [name, adapter] : facts.pci->adapters)
            if (adapter.path.size() > 1 && !adapter.path[0].acs_control)
                profile.acs_is_hidden = true;
        if (!facts.pci->gpus.empty())
            profile.machine += strf(" with GPU {:04x}", facts.pci->gpus[0].function().device);
        profile.traits[key_of(Trait::gpus)] = std::to_string(facts.pci->gpus.size());
        profile.traits[key_of(Trait::gpu_peer_memory)] =
            facts.pci->has_peer_memory ? "loaded" : "not loaded";
    }
    if (facts.config) add_settings(profile, *facts.config);
    if (facts.service)
        profile.traits[key_of(Trait::start_at_boot)] = facts.service->enabled ? "yes" : "no";
    if (const auto& limit = facts.login_limit; limit && limit->user.empty() && limit->soft_bytes)
        profile.traits[key_of(Trait::login_memlock)] = format_size(*limit->soft_bytes);
    // Virtual functions come and go with the containers and guests that borrow them.
    for (const auto& device : facts.hardware.value_or(DeviceFacts{}).devices)
        if (auto adapter = adapter_profile(facts, device);
            !device.virtual_function && !adapter.ports.empty())
            profile.adapters.push_back(std::move(adapter));
    return profile;
}

std::vector<const AdapterProfile*> match_adapters(const api::Profile& from,
                                                  const api::Profile& to) {
    std::vector<const AdapterProfile*> matches(from.adapters.size());
    for (const auto key : {&AdapterProfile::guid, &AdapterProfile::slot, &AdapterProfile::name})
        for (size_t i = 0; i < matches.size(); ++i)
            for (const auto& adapter : to.adapters)
                if (const auto& wanted = from.adapters[i].*key;
                    matches[i] == nullptr && adapter.*key == wanted && !wanted.empty() &&
                    wanted != host::zero_guid && !contains(matches, &adapter))
                    matches[i] = &adapter;
    return matches;
}

std::string port_name(const AdapterProfile& adapter, int port) {
    return adapter.ports.size() == 1 ? adapter.name : strf("{}/{}", adapter.name, port);
}

api::Differences differences(const api::Profile& from, const api::Profile& to) {
    api::Differences found;
    const auto matches = match_adapters(from, to);
    for (size_t i = 0; i < matches.size(); ++i)
        if (const auto& was = from.adapters[i]; matches[i] == nullptr)
            found.push_back({"adapter " + was.name, was.slot, std::nullopt});
        else
            add_differences(found, was, *matches[i]);
    for (const auto& now : to.adapters)
        if (!contains(matches, &now))
            found.push_back({"adapter " + now.name, std::nullopt, now.slot});
    add_differences(found, "", from.identity, to.identity);
    add_differences(found, "", from.traits, to.traits);
    return found;
}

std::vector<Unread> hidden_traits(const api::Profile& from, const api::Profile& to) {
    const auto has_acs = [](const api::Profile& profile) {
        return std::ranges::any_of(profile.adapters, [](const AdapterProfile& adapter) {
            return adapter.traits.contains(key_of(Trait::acs_redirect));
        });
    };
    if (has_acs(from) == has_acs(to) || !(has_acs(from) ? to : from).acs_is_hidden) return {};
    return {{.source = "ACS",
             .check = Check::acs,
             .error = {Code::not_permitted,
                       "only root's own commands can read it, and one side is not from those",
                       "Take that side again with sudo."}}};
}

std::vector<std::pair<std::string, std::string>> list_traits(const api::Profile& profile) {
    std::vector<std::pair<std::string, std::string>> all;
    const auto add = [&all](const std::string& prefix, const Traits& traits) {
        for (const auto& [name, value] : traits)
            if (value != "unset") all.emplace_back(prefix + name, value);
    };
    for (const auto& adapter : profile.adapters) {
        add(adapter.name + " ", identity_of(adapter));
        add(adapter.name + " ", adapter.traits);
        for (const auto& port : adapter.ports)
            for (const auto* traits : {&port.traits, &port.identity})
                add(port_name(adapter, port.port) + " ", *traits);
    }
    add("", profile.identity);
    add("", profile.traits);
    return all;
}

Result<api::Baseline> load_baseline(const Root& root) {
    auto baseline = root.read(baseline_file).and_then([](const std::string& text) {
        return from_json<api::Baseline>(text);
    });
    if (baseline && baseline->format == baseline_format && baseline->profile.adapters.empty())
        baseline = fail(Code::protocol, "it has no adapter");
    if (baseline && baseline->format == baseline_format)
        return root.is_for_anyone() ? public_baseline(*baseline, config::Config::load_public(root))
                                    : *baseline;
    if (!baseline && baseline.error().number == EACCES)
        return fail(Code::not_permitted, strf("only root and rdmactld may read {}", baseline_file),
                    "Run the command again with sudo.");
    if (!baseline && baseline.error().code == Code::not_found)
        return fail(Code::not_found, "no baseline is saved", "rdmactl baseline save");
    return fail(Code::protocol,
                strf("{} cannot be used: {}", baseline_file,
                     baseline ? strf("it has format {}, and this release reads {}",
                                     baseline->format, baseline_format)
                              : baseline.error().message),
                "rdmactl baseline save");
}

}  // namespace rdmactl::health
