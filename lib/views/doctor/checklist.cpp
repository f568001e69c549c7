#include "views/doctor/checklist.hpp"

#include "base/nodeset.hpp"
#include "base/times.hpp"
#include "health/rules.hpp"
#include "health/verdict.hpp"
#include "memlock/memlock.hpp"
#include "views/doctor/traffic_rows.hpp"
#include "views/status/status.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

std::string modules(const Facts& facts) {
    if (!facts.modules) return "";
    return strf("{} loaded",
                std::ranges::count(*facts.modules, true, &health::ModuleFacts::loaded));
}

std::string adapter(const Facts& facts) {
    std::map<std::string, Strings> by_driver;
    for (const auto& device : facts.hardware.value_or(health::DeviceFacts{}).devices)
        by_driver[device.driver].push_back(device.name);
    Strings parts;
    parts.reserve(by_driver.size());
    for (const auto& [driver, names] : by_driver)
        parts.push_back(strf("{} ({})", fold_nodeset(names), driver));
    return join(parts);
}

std::string device_nodes(const Facts& facts) {
    if (!facts.access || facts.access->nodes.empty() || facts.access->user.empty()) return "";
    return facts.access->user + " can open them";
}

std::string provider(const Facts& facts) {
    if (facts.image)
        return strf("it has {}, which was not run",
                    facts.image->library.empty() ? "a libibverbs" : facts.image->library);
    return facts.verbs && !facts.verbs->devices.empty() ? "libibverbs drives the devices" : "";
}

std::string ports(const Facts& facts) {
    const auto all = facts.ports();
    const auto active = std::ranges::count_if(all, &host::Port::is_active);
    return active == 0 ? "" : strf("{} of {} active", active, all.size());
}

std::string addresses(const Facts& facts) {
    Strings found;
    for (const auto& port : facts.ports())
        for (const auto& gid : port.gids)
            if (port.is_active() && port.transport == host::Transport::roce &&
                !gid.is_link_local() && !contains(found, gid.address))
                found.push_back(gid.address);
    return join(found);
}

std::string subnet_manager(const Facts& facts) {
    return join(api::summaries(status::describe(facts).sm));
}

std::string link_quality(const Facts& facts) {
    return ports(facts).empty() ? "" : "no errors are rising";
}

std::string cgroup(const Facts& facts) {
    return facts.cgroup_limits ? "rdma.max leaves room" : "";
}

std::string login_limit(const Facts& facts) {
    return facts.memlock ? "a login gets " + memlock::format_limit(facts.memlock->login.soft_bytes)
                         : "";
}

std::string monitor(const Facts& facts) {
    return facts.is_monitored() ? status::describe(facts).monitor->summary() : "";
}

std::string history(const Facts& facts) {
    if (!facts.recording || !facts.now) return "";
    const auto& trouble = facts.recording->last_trouble;
    if (!trouble || facts.now->unix_s - trouble->ended > health::recent_s)
        return "it is being recorded";
    const auto length = trouble->ended - trouble->began;
    return strf("{} ago{}: {}; see `rdmactl history`",
                format_duration(
                    std::max<double>(0, static_cast<double>(facts.now->unix_s - trouble->ended))),
                length > 0 ? ", for " + format_duration(static_cast<double>(length)) : "",
                trouble->message);
}

std::string rdma_conf(const Facts& facts) {
    return facts.config ? "valid" : "";
}

std::string ipoib(const Facts& facts) {
    Strings working;
    bool was_asked = true;
    for (const auto& port : facts.ports())
        for (const auto& one : port.interfaces.value_or(host::PortInterfaces{}))
            if (one.pkey && one.carrier && !one.addresses.empty()) add_new(working, one.name);
    for (const auto& [port, partitions] : facts.partitions)
        was_asked =
            was_asked && std::ranges::all_of(partitions, &health::PartitionFacts::was_asked);
    if (working.empty()) return "";
    return strf("{}: carrier{}", fold_nodeset(working),
                was_asked ? ", address and broadcast group" : " and address");
}

std::string why_not_ipoib(const Facts& facts) {
    const auto has_ipoib = [](const host::Port& port) {
        return port.transport == host::Transport::infiniband && port.is_active() && port.interfaces;
    };
    return ipoib(facts).empty() && std::ranges::any_of(facts.ports(), has_ipoib)
               ? "no interface has an address"
               : "";
}

std::string sandbox(const Facts& facts) {
    if (!facts.sandbox || !facts.sandbox->has_unread_filter) return "";
    return "its limits leave room; its system call filter was not tried";
}

std::string responder(const Facts& facts) {
    const auto port = facts.service.value_or(health::ServiceFacts{}).responder_port;
    return port ? strf("on TCP port {}", *port) : "";
}

template <class Describe>
std::string distinct_over_adapters(const Facts& facts, Describe describe) {
    Strings values;
    for (const auto& [name, adapter] : facts.pci.value_or(host::PciTree{}).adapters)
        if (const std::string value = describe(adapter); !value.empty() && !contains(values, value))
            values.push_back(value);
    return join(values);
}

std::string pcie(const Facts& facts) {
    return distinct_over_adapters(facts, [](const host::PciEndpoint& adapter) {
        return adapter.function().link.is_known() ? adapter.function().link.text() : "";
    });
}

std::string acs(const Facts& facts) {
    return health::could_use_gpudirect(facts) ? "no harmful redirection" : "";
}

std::string why_not_acs(const Facts& facts) {
    const auto is_hidden = [](const auto& gpu) {
        return gpu.path.size() > 1 && !gpu.path[0].acs_control;
    };
    return health::could_use_gpudirect(facts) && std::ranges::any_of(facts.pci->gpus, is_hidden)
               ? "only root's own doctor may read it"
               : "";
}

std::string iommu(const Facts& facts) {
    return distinct_over_adapters(facts, [](const auto& adapter) { return adapter.iommu; });
}

std::string gpudirect(const Facts& facts) {
    if (!health::could_use_gpudirect(facts)) return "";
    return facts.pci->has_peer_memory       ? "through nvidia_peermem"
           : facts.pci->has_open_gpu_driver ? "through dma-buf"
                                            : "";
}

std::string firmware(const Facts& facts) {
    Strings versions;
    for (const auto& device : facts.hardware.value_or(health::DeviceFacts{}).devices)
        if (!device.software && !device.firmware.empty() && !contains(versions, device.firmware))
            versions.push_back(device.firmware);
    return join(versions);
}

std::string cables(const Facts& facts) {
    size_t all = 0;
    size_t measured = 0;
    for (const auto& [port, its_cables] : facts.cables) {
        all += its_cables.size();
        measured += std::ranges::count_if(its_cables, [](const host::Cable& cable) {
            return cable.temperature_limits || cable.rx_limits;
        });
    }
    if (all == 0) return "";
    return measured == 0 ? "none has readings to judge"
                         : strf("{} of {} have readings, all within their limits", measured, all);
}

std::string why_not_cables(const Facts& facts) {
    return facts.cables_are_hidden == true ? "only root may read their modules" : "";
}

std::string kernel_log(const Facts& facts) {
    return facts.adapter_events ? "no adapter has logged a fault" : "";
}

std::string why_not_kernel_log(const Facts& facts) {
    return facts.adapter_events ? "" : "only root's own doctor may read it";
}

std::string settings(const Facts& facts) {
    if (!facts.setup || health::SetupKeys::of(facts.settings(), {}).empty()) return "";
    return facts.setup->ports.empty() ? "rdma.conf's apply to no port; see ROCE_PORTS"
                                      : strf("rdma.conf's are in effect on {}",
                                             count_of(facts.setup->ports.size(), "port"));
}

std::string rails(const Facts& facts) {
    return facts.rails && !facts.rails->empty() ? "each keeps to its own address" : "";
}

std::string qos(const Facts& facts) {
    for (const auto& port : facts.ports())
        if (auto text = health::describe_qos(facts, port); port.is_active() && !text.empty())
            return text;
    return "";
}

std::string why_not_qos(const Facts& facts) {
    const auto is_known = [](const auto& port) {
        return std::ranges::any_of(port.second.netdevs,
                                   [](auto& one) { return one.pfc_mask.has_value(); });
    };
    return facts.qos.empty() || std::ranges::any_of(facts.qos, is_known)
               ? ""
               : "the driver does not report PFC";
}

std::string baseline(const Facts& facts) {
    return facts.baseline ? "as saved at " + local_time(facts.baseline->saved_at) : "";
}

std::string job_settings(const Facts& facts) {
    return facts.job_variables.empty() ? "" : "they name ports and GIDs that work";
}

enum class Traffic { needs_it, may_pass };

struct Row {
    Check check;
    std::string_view name;
    Traffic traffic;
    // What was seen, for a check that has no finding. Empty if it did not apply.
    std::string (*detail)(const Facts&);
    // Why it applies and yet could not be checked, which is neither a pass nor a fault.
    std::string (*obstacle)(const Facts&) = [](const Facts&) { return std::string(); };
};

constexpr Row rows[] = {
    {Check::modules, "modules", Traffic::needs_it, modules},
    {Check::adapter, "adapter", Traffic::needs_it, adapter},
    {Check::device_nodes, "device nodes", Traffic::needs_it, device_nodes},
    {Check::provider, "provider", Traffic::needs_it, provider},
    {Check::ports, "ports", Traffic::needs_it, ports},
    {Check::addresses, "addresses", Traffic::needs_it, addresses},
    {Check::subnet_manager, "subnet manager", Traffic::needs_it, subnet_manager},
    {Check::ipoib, "IPoIB", Traffic::may_pass, ipoib, why_not_ipoib},
    {Check::link_quality, "link quality", Traffic::may_pass, link_quality},
    {Check::cgroup, "cgroup", Traffic::needs_it, cgroup},
    {Check::sandbox, "sandbox", Traffic::may_pass, sandbox},
    {Check::memlock, "memlock", Traffic::may_pass, login_limit},
    {Check::loopback, "loopback", Traffic::needs_it, traffic_rows::loopback,
     traffic_rows::why_not_loopback},
    {Check::path, "path", Traffic::needs_it, traffic_rows::path, traffic_rows::why_not_path},
    {Check::monitor, "monitor", Traffic::may_pass, monitor},
    {Check::history, "history", Traffic::may_pass, history},
    {Check::rdma_conf, "rdma.conf", Traffic::may_pass, rdma_conf},
    {Check::rdma_cm, "rdma_cm", Traffic::may_pass, traffic_rows::rdma_cm,
     traffic_rows::why_not_rdma_cm},
    {Check::storage, "storage", Traffic::may_pass, traffic_rows::storage,
     traffic_rows::why_not_storage},
    {Check::responder, "responder", Traffic::may_pass, responder},
    {Check::pcie, "PCIe", Traffic::may_pass, pcie},
    {Check::acs, "ACS", Traffic::may_pass, acs, why_not_acs},
    {Check::iommu, "IOMMU", Traffic::may_pass, iommu},
    {Check::gpudirect, "GPUDirect", Traffic::may_pass, gpudirect},
    {Check::firmware, "firmware", Traffic::may_pass, firmware},
    {Check::cables, "cables", Traffic::may_pass, cables, why_not_cables},
    {Check::kernel_log, "kernel log", Traffic::may_pass, kernel_log, why_not_kernel_log},
    {Check::settings, "settings", Traffic::may_pass, settings},
    {Check::rails, "rails", Traffic::may_pass, rails},
    {Check::qos, "QoS", Traffic::may_pass, qos, why_not_qos},
    {Check::baseline, "baseline", Traffic::may_pass, baseline},
    {Check::job_settings, "job settings", Traffic::may_pass, job_settings},
};
static_assert(is_in_enum_order(rows, &Row::check) && std::size(rows) == enum_size<Check>);

}  // namespace

api::DoctorReply checklist(const Facts& facts) {
    const auto assessment = health::assess(facts);
    api::DoctorReply reply{.ok = !has_error(assessment.findings),
                           .verdict = assessment.verdict(),
                           .complete = assessment.complete,
                           .findings = assessment.findings};
    for (const auto& row : rows) {
        auto& result = reply.checks.emplace_back(api::CheckResult{std::string(row.name)});
        if (const auto findings = assessment.of(row.check); !findings.empty()) {
            result.verdict =
                has_error(findings) ? api::CheckState::failed : api::CheckState::warning;
            result.detail = name_of(findings[0].code);
        } else if (const auto obstacle = row.obstacle(facts); !obstacle.empty()) {
            result.detail = strf("not checked: {}", obstacle);
        } else if (result.detail = row.detail(facts); result.detail.empty()) {
            continue;
        } else if (const auto keys = health::doubtful_keys(facts, row.check); !keys.empty()) {
            result.detail = strf("not proved: rdma.conf may hide {}", join(keys));
        } else {
            result.verdict = api::CheckState::ok;
        }
    }
    return reply;
}

bool is_traffic_hopeless(const Facts& facts) {
    if (facts.access && facts.access->sysfs_hides_devices) return true;
    return std::ranges::any_of(health::assess(facts).graded, [&facts](const health::Graded& one) {
        if (one.check == Check::loopback && facts.loopback && health::is_vague(one)) return false;
        return one.is_error() && row_of(rows, one.check).traffic == Traffic::needs_it;
    });
}

}  // namespace rdmactl::doctor
