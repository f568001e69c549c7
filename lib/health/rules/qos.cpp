// The RoCE audit: it follows a traffic class to its DSCP, its priority and PFC. Little of the
// switch's side can be seen from here, so these rules only warn.

#include <bit>

#include "base/nodeset.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using host::dscp_of;
using host::NetdevQos;
using host::Trust;

bool has_priority(std::optional<int> mask, int priority) {
    return (mask.value_or(0) >> priority & 1) != 0;
}

// The traffic class that jobs use. Libraries have different defaults, so none is assumed.
std::optional<int> class_of_jobs(const Facts& facts, const host::PortQos& qos) {
    if (qos.forced_class) return qos.forced_class;
    if (facts.settings().is_given(config::Key::roce_tclass))
        return facts.settings().number(config::Key::roce_tclass);
    return qos.cm_class > 0 ? qos.cm_class : std::nullopt;
}

bool is_tagged(const Facts& facts, const host::Port& port) {
    return facts.netdevs_of(port) != Strings{port.netdev};
}

// Absent where the VLAN's own map decides it, or the driver does not say what it trusts.
std::optional<int> priority_of(const NetdevQos& qos, int traffic_class, bool tagged) {
    if (qos.trust == Trust::dscp) return qos.priority_of(dscp_of(traffic_class));
    return qos.trust == Trust::pcp && !tagged ? std::optional(0) : std::nullopt;
}

std::string chain_text(int traffic_class, int priority) {
    return strf("traffic class {} is DSCP {}, which has priority {}", traffic_class,
                dscp_of(traffic_class), priority);
}

constexpr const char* pfc_caveat = "On mlx5, a change of PFC takes the link down for some seconds.";

std::optional<Finding> broken_chain(const NetdevQos& qos, std::optional<int> traffic_class,
                                    bool tagged, bool ignores_congestion) {
    const auto broken = [&qos](const std::string& why, Remedy remedy) {
        if (qos.negotiated)
            remedy =
                "The firmware takes these settings from the switch by DCBX, so mend them there.";
        return warning_finding(Code::qos_mismatch, strf("on {}, {}", qos.netdev, why),
                               std::move(remedy));
    };
    if (!qos.pfc_mask) return std::nullopt;
    const bool has_pfc = qos.pfc_mask != 0;
    // The key takes one priority, and would switch off any other.
    const auto by_key = [&]() -> Remedy {
        const auto mask = static_cast<unsigned>(*qos.pfc_mask);
        if (!std::has_single_bit(mask))
            return "Trust DSCP with `dcb app`, and switch global pause off with `ethtool -A`. "
                   "ROCE_PFC does both, for one priority.";
        return fix_by_keys({strf("ROCE_PFC={}", std::countr_zero(mask))}, Jobs::disturbed);
    };
    if (has_pfc && qos.trust == Trust::pcp && !tagged && !has_priority(qos.pfc_mask, 0))
        return broken(strf("PFC is on for {}, but the adapter trusts the VLAN tag, and traffic "
                           "without one has priority 0",
                           qos.pfc_text()),
                      by_key());
    if (has_pfc && qos.global_pause == true)
        return broken("PFC and global pause are both on, so a pause may stop every priority",
                      by_key());
    // The kernel's own drivers do not say whether ECN is on, but their counters can show it off.
    const auto* const switch_one_on =
        "Switch on PFC with ROCE_PFC, or ECN, as the switches expect.";
    if (!has_pfc && qos.global_pause != true && !qos.ecn_mask && ignores_congestion)
        return broken(
            "RoCE has neither PFC nor ECN: the adapter has ignored every notification of "
            "congestion",
            switch_one_on);
    const auto priority = traffic_class ? priority_of(qos, *traffic_class, tagged) : std::nullopt;
    if (!priority || has_priority(qos.pfc_mask, *priority)) return std::nullopt;
    if (has_pfc)
        return broken(strf("{}, but PFC is on only for {}", chain_text(*traffic_class, *priority),
                           qos.pfc_text()),
                      strf("Set ROCE_PFC to the priority that the switch expects, and run `rdmactl "
                           "reload`. {} Otherwise correct ROCE_TCLASS and the jobs.",
                           pfc_caveat));
    // RoCE without PFC is a valid design, as long as ECN slows the senders.
    if (qos.ecn_mask && !has_priority(qos.ecn_mask, *priority) && qos.global_pause != true)
        return broken(
            strf("{}, and that has neither PFC nor ECN", chain_text(*traffic_class, *priority)),
            switch_one_on);
    return std::nullopt;
}

std::optional<Finding> unlike_its_switch(const NetdevQos& qos,
                                         const host::LldpNeighbours& neighbours) {
    const auto neighbour = std::ranges::find(neighbours, qos.netdev, &host::LldpNeighbour::netdev);
    if (neighbour == neighbours.end() || !neighbour->pfc_mask || !qos.pfc_mask ||
        neighbour->pfc_mask == qos.pfc_mask)
        return std::nullopt;
    const auto state = [](std::optional<int> mask) {
        return mask == 0 ? "off" : "on for " + NetdevQos{.pfc_mask = mask}.pfc_text();
    };
    return warning_finding(
        Code::qos_mismatch,
        strf("PFC is {} on {}, and {} at the far end of its cable, {}", state(qos.pfc_mask),
             qos.netdev, state(neighbour->pfc_mask), neighbour->text()),
        strf("Correct the switch port, or set ROCE_PFC to match it and run `rdmactl reload`. {}",
             pfc_caveat));
}

// NFS, NVMe and libfabric connect through rdma_cm, and have no setting of their own.
std::optional<Finding> stray_cm_class(const Facts& facts, const host::Port& port,
                                      const host::PortQos& qos) {
    const auto wanted = class_of_jobs(facts, qos);
    // Any other class was chosen on purpose, perhaps for storage.
    if ((facts.setup && contains(facts.setup->ports, port.label())) || qos.forced_class ||
        qos.cm_class != 0 || dscp_of(wanted.value_or(0)) == 0)
        return std::nullopt;
    return warning_finding(Code::qos_mismatch,
                           strf("programs that connect through rdma_cm use traffic class 0 on {}, "
                                "and ROCE_TCLASS is {}",
                                port.label(), *wanted),
                           "Name the port in ROCE_PORTS, and run `rdmactl reload`.");
}

std::string settings_text(const NetdevQos& qos) {
    Strings parts;
    if (qos.pfc_mask) parts.push_back(qos.pfc_mask == 0 ? "PFC off" : "PFC on " + qos.pfc_text());
    if (qos.trust)
        parts.push_back(qos.trust == Trust::dscp ? "trusts DSCP" : "trusts the VLAN tag");
    if (!qos.moved_dscps().empty()) parts.push_back("DSCP priorities " + qos.map_text());
    if (qos.global_pause)
        parts.emplace_back(*qos.global_pause ? "global pause on" : "global pause off");
    return join(parts);
}

Findings unlike_ports(const Facts& facts) {
    std::map<std::string, std::map<std::string, Strings>> models;  // the netdevs of each setting
    for (const auto& port : facts.ports()) {
        const auto& device = facts.hardware->device(port.device);
        if (!facts.qos.contains(port.label()) || port_fault(facts, port)) continue;
        for (const auto& qos : facts.qos.at(port.label()).netdevs)
            if (qos.pfc_mask)
                models[strf("{} {} {}", device.driver, device.board_id, port.rate_gbps)]
                      [settings_text(qos)]
                          .push_back(qos.netdev);
    }
    Findings findings;
    for (const auto& [model, settings] : models) {
        Strings parts;
        for (const auto& [text, netdevs] : settings)
            parts.push_back(strf("{}: {}", fold_nodeset(netdevs), text));
        if (parts.size() > 1)
            findings.push_back(warning_finding(
                Code::qos_mismatch,
                "ports that are alike differ in their QoS. " + join(parts, "; "),
                strf("Give them the same settings with ROCE_PFC, or name one that jobs do "
                     "not use in IGNORE_PORTS. {}",
                     pfc_caveat)));
    }
    return findings;
}

}  // namespace

std::string describe_qos(const Facts& facts, const host::Port& port) {
    const auto found = facts.qos.find(port.label());
    if (found == facts.qos.end() || found->second.netdevs.empty()) return "";
    const auto& qos = found->second.netdevs[0];
    const auto traffic_class = class_of_jobs(facts, found->second);
    auto text = settings_text(qos);
    if (!qos.pfc_mask) return text;
    if (qos.pfc_mask == 0 && qos.global_pause != true && !qos.ecn_mask)
        text += ", ECN not reported by the driver";
    if (!traffic_class) return text + "; set ROCE_TCLASS to have the jobs' class followed";
    const auto priority = priority_of(qos, *traffic_class, is_tagged(facts, port));
    return priority ? strf("{}; {}", text, chain_text(*traffic_class, *priority)) : text;
}

Findings qos_faults(const Facts& facts) {
    Findings findings;
    if (is_unmet(facts, config::Key::roce_pfc)) return findings;
    for (const auto& port : facts.ports()) {
        const auto qos = facts.qos.find(port.label());
        if (qos == facts.qos.end() || port_fault(facts, port)) continue;
        for (const auto& netdev : qos->second.netdevs) {
            if (auto unlike = unlike_its_switch(netdev, facts.neighbours))
                findings.push_back(about(port.label(), std::move(*unlike)));
            if (auto broken = broken_chain(netdev, class_of_jobs(facts, qos->second),
                                           is_tagged(facts, port), qos->second.ignores_congestion))
                findings.push_back(about(port.label(), std::move(*broken)));
        }
        if (auto stray = stray_cm_class(facts, port, qos->second))
            findings.push_back(about(port.label(), std::move(*stray)));
    }
    // Where a chain is broken, that is the difference.
    return findings.empty() ? unlike_ports(facts) : findings;
}

Rules qos_rules() {
    return {
        {has<&Facts::hardware>, qos_faults},
    };
}

}  // namespace rdmactl::health
