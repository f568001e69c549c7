#include "views/snapshot/redact.hpp"

#include "base/account.hpp"
#include "base/nodeset.hpp"
#include "health/traits.hpp"
#include "views/snapshot/redactor.hpp"

namespace rdmactl::snapshot {
namespace {

using Visitor = std::function<void(std::string_view field, std::string& text)>;

// What a vendor or a distribution wrote. A version may look like an address, and must stay whole.
constexpr std::string_view product_fields[] = {
    "architecture", "board_id", "distribution",   "driver",  "driver version", "driver_versions",
    "firmware",     "IOMMU",    "iommu",          "kernel",  "machine",        "model",
    "pam",          "part",     "physical_state", "product", "rdmactl",        "vendor"};
constexpr std::string_view device_fields[] = {"device",       "driver", "leaves_by",   "master",
                                              "idle_members", "netdev", "peer_netdev", "smi_device",
                                              "vlans",        "vrf"};

// A line that could not be understood may hold anything, even in digits, so only its place stays.
void drop_quoted_line(Code code, std::string& message, Remedy& remedy) {
    const auto quote = message.find(": ");
    if ((code != Code::bad_config && code != Code::unknown_key) || quote == std::string::npos)
        return;
    message = message.substr(0, quote) + ": the rest is left out";
    remedy = "rdmactl config check";
}

// The keys of a map count as belonging to the field "key", and its values to their keys.
template <class T>
void for_each_string(T& value, std::string_view field, const Visitor& visit) {
    if constexpr (std::is_same_v<T, std::string>) {
        visit(field, value);
    } else if constexpr (Record<T>) {
        if constexpr (requires { value.remedy; })
            drop_quoted_line(value.code, value.message, value.remedy);
        if constexpr (std::is_same_v<T, Error>)
            if (value.code == Code::bad_config) value.details.clear();
        for_each_field(value,
                       [&visit](auto name, auto& member) { for_each_string(member, name, visit); });
    } else if constexpr (is_a<T, std::optional>) {
        if (value) for_each_string(*value, field, visit);
    } else if constexpr (is_a<T, std::vector>) {
        for (auto& element : value) for_each_string(element, field, visit);
    } else if constexpr (is_a<T, std::map>) {
        for (auto& [key, element] : std::exchange(value, {})) {
            auto new_key = key;
            visit("key", new_key);
            for_each_string(element, field == "driver_versions" ? field : std::string_view(key),
                            visit);
            value.emplace(std::move(new_key), std::move(element));
        }
    }
}

void add_devices(const health::Facts& facts, Redactor& redactor) {
    const auto hardware = facts.hardware.value_or(health::DeviceFacts{});
    for (const auto& device : hardware.devices) redactor.add_device(device.name);
    for (const auto& port : host::ports_of(hardware.devices))
        for (const auto& interface : port.interfaces.value_or(host::PortInterfaces{}))
            redactor.add_device(interface.name);
    for (const auto& [name, interface] : hardware.interfaces) {
        redactor.add_device(name);
        for (const auto& [member, has_link] : interface.members) redactor.add_device(member);
    }
    for (const auto& adapter : facts.baseline.value_or(api::Baseline{}).profile.adapters)
        redactor.add_device(adapter.name);
}

// Rewrites MONITOR_PEERS without its ranges, which no single name would match.
void spell_out_peers(Snapshot& snapshot, Redactor& redactor) {
    const auto key = config::Key::monitor_peers;
    Strings values{snapshot.facts.settings().text(key)};
    if (const auto& baseline = snapshot.facts.baseline; baseline)
        for (const auto& [name, value] : baseline->profile.identity)
            if (name == config::info(key).name && value != "unset") values.push_back(value);
    for (const auto& value : values) {
        const auto hosts = expand_nodeset(value, config::max_list_items).value_or(Strings{});
        for (const auto& host : hosts) redactor.add_host(host);
        for_each_string(snapshot, "", [&](auto, std::string& text) {
            if (text == value && !hosts.empty()) text = join(hosts, " ");
        });
    }
}

}  // namespace

Strings local_names(const Root& root) {
    constexpr unsigned first_ordinary_id = 1000;
    Strings names;
    for (const auto& account : local_accounts(root))
        if (account.uid >= first_ordinary_id) names.push_back(account.name);
    for (const auto& group : local_groups(root))
        if (group.gid >= first_ordinary_id) names.push_back(group.name);
    return names;
}

void redact(Snapshot& snapshot, const Strings& more_users) {
    Redactor redactor;
    const auto all = snapshot.all_facts();
    if (all.platform) redactor.add_host(all.platform->host);
    add_devices(all, redactor);
    spell_out_peers(snapshot, redactor);
    // No rule reads these, and they name hosts in folded sets.
    if (snapshot.facts.history) snapshot.facts.history->announced.clear();
    for_each_string(snapshot, "", [&redactor](std::string_view field, const std::string& text) {
        if (field == "host" || field == "host name" || field == "node" || field == "system")
            redactor.add_host(text);
        if (field == "user") redactor.add_user(text);
        if (contains(device_fields, field)) redactor.add_device(text);
    });
    if (const auto& history = snapshot.facts.history) {
        for (const auto& [name, peer] : history->peers) redactor.add_host(name);
        for (const auto& finding : history->fabric.value_or(api::FabricReply{}).findings)
            for (const auto& end : finding.ends) redactor.add_host(end.name);
    }
    for (const auto& name : more_users) redactor.add_user(name);

    for_each_string(snapshot, "", [&redactor](std::string_view field, std::string& text) {
        if (field == "serial" || field == "chassis")
            text = "withheld";
        else if (field == "line")  // of the kernel's log
            text = redactor.rewrite_known(text);
        else if (!contains(product_fields, field))
            text = redactor.rewrite(text);
    });
    snapshot.redacted = true;
}

void drop_stand_ins(api::Profile& profile) {
    profile.identity.erase(health::key_of(health::Trait::host_name));
    for (auto* const traits : {&profile.traits, &profile.identity})
        std::erase_if(*traits, [](const auto& trait) {
            return !contains(product_fields, trait.first) && holds_stand_in(trait.second);
        });
    for (auto& adapter : profile.adapters) {
        adapter.guid.clear();
        if (holds_stand_in(adapter.slot)) adapter.slot.clear();
        for (auto& port : adapter.ports) port.identity.clear();
    }
}

}  // namespace rdmactl::snapshot
