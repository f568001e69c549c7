#include "doctor/checklist.hpp"

#include "health/rules.hpp"
#include "memlock/memlock.hpp"
#include "status/status.hpp"

namespace rdmactl::doctor {
namespace {

using health::Check;
using health::Facts;

std::string modules(const Facts& facts) {
    if (!facts.modules) return "";
    return strf("{} loaded",
                std::ranges::count(*facts.modules, true, &health::ModuleFacts::loaded));
}

std::string adapter(const Facts& facts) {
    Strings names;
    for (const auto& device : facts.hardware.value_or(health::DeviceFacts{}).devices)
        names.push_back(strf("{} ({})", device.name, device.driver));
    return join(names);
}

std::string device_nodes(const Facts& facts) {
    if (!facts.access || facts.access->nodes.empty() || facts.access->user.empty()) return "";
    return facts.access->user + " can open them";
}

std::string provider(const Facts& facts) {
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

template <auto member>
std::string round_trip(const Facts& facts) {
    const auto& reply = facts.*member;
    if (!reply) return "";
    double slowest = 0;
    for (const auto& path : reply->paths) slowest = std::max(slowest, path.rtt_us.p50);
    return strf("{}, round trip {:.1f} µs", count_of(reply->paths.size(), "path"), slowest);
}

std::string monitor(const Facts& facts) {
    return facts.is_monitored() ? status::describe(facts).monitor->summary() : "";
}

std::string rdma_conf(const Facts& facts) {
    return facts.config ? "valid" : "";
}

// A host's name often leads to its management network, where rdma_cm finds no device.
std::string rdma_cm(const Facts& facts) {
    Strings addresses;
    for (const auto& path : facts.path.value_or(api::ProbeReply{}).paths)
        if (path.rdma_cm_address) addresses.push_back(*path.rdma_cm_address);
    return addresses.empty() ? "" : "programs must connect to " + join(addresses, " or ");
}

std::string responder(const Facts& facts) {
    const auto port = facts.service.value_or(health::ServiceFacts{}).responder_port;
    return port ? strf("on TCP port {}", *port) : "";
}

enum class Traffic { needs_it, may_pass };

struct Row {
    Check check;
    std::string_view name;
    Traffic traffic;
    // What was seen, for a check that has no finding. Empty if it did not apply.
    std::string (*detail)(const Facts&);
};

constexpr Row rows[] = {
    {Check::modules, "modules", Traffic::needs_it, modules},
    {Check::adapter, "adapter", Traffic::needs_it, adapter},
    {Check::device_nodes, "device nodes", Traffic::needs_it, device_nodes},
    {Check::provider, "provider", Traffic::needs_it, provider},
    {Check::ports, "ports", Traffic::needs_it, ports},
    {Check::addresses, "addresses", Traffic::needs_it, addresses},
    {Check::subnet_manager, "subnet manager", Traffic::needs_it, subnet_manager},
    {Check::link_quality, "link quality", Traffic::may_pass, link_quality},
    {Check::cgroup, "cgroup", Traffic::needs_it, cgroup},
    {Check::memlock, "memlock", Traffic::may_pass, login_limit},
    {Check::loopback, "loopback", Traffic::needs_it, round_trip<&Facts::loopback>},
    {Check::path, "path", Traffic::needs_it, round_trip<&Facts::path>},
    {Check::monitor, "monitor", Traffic::may_pass, monitor},
    {Check::rdma_conf, "rdma.conf", Traffic::may_pass, rdma_conf},
    {Check::rdma_cm, "rdma_cm", Traffic::may_pass, rdma_cm},
    {Check::responder, "responder", Traffic::may_pass, responder},
};
static_assert(is_in_enum_order(rows, &Row::check) && std::size(rows) == enum_size<Check>);

}  // namespace

api::DoctorReply checklist(const Facts& facts) {
    api::DoctorReply reply{.findings = health::evaluate(facts)};
    reply.ok = !has_error(reply.findings);
    reply.complete = facts.unread.empty();
    for (const auto& row : rows) {
        auto& result = reply.checks.emplace_back(api::CheckResult{std::string(row.name)});
        if (const auto findings = health::evaluate(facts, row.check); !findings.empty()) {
            result.verdict = has_error(findings) ? api::Verdict::failed : api::Verdict::warning;
            result.detail = name_of(findings[0].code);
        } else if (result.detail = row.detail(facts); !result.detail.empty()) {
            result.verdict = api::Verdict::ok;
        }
    }
    return reply;
}

bool is_traffic_hopeless(const Facts& facts) {
    return std::ranges::any_of(rows, [&facts](const Row& row) {
        return row.traffic == Traffic::needs_it && has_error(health::evaluate(facts, row.check));
    });
}

}  // namespace rdmactl::doctor
