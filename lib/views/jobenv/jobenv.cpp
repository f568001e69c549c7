#include "views/jobenv/jobenv.hpp"

#include <algorithm>

#include "health/observe.hpp"
#include "health/sources.hpp"
#include "health/verdict.hpp"
#include "probe/launch/launch.hpp"
#include "views/jobenv/libraries.hpp"

namespace rdmactl::jobenv {
namespace {

using Ports = std::vector<host::Port>;

// The libraries split their lists at the first two, and read the others as operators.
bool fits_in_a_list(const std::string& device) {
    return device.find_first_of(",:") == std::string::npos && !device.starts_with('^') &&
           printable(device) == device;
}

Ports working_ports(const health::Facts& facts, Findings& findings) {
    auto ports = facts.ports();
    std::erase_if(ports, [&](const host::Port& port) {
        if (health::port_fault(facts, port) || facts.leaves_out(port.device)) return true;
        if (!fits_in_a_list(port.device))
            findings.push_back(health::about(
                port.label(),
                warning_finding(
                    Code::job_setting,
                    strf("{} is left out, because no library can take that name in a list",
                         port.label()),
                    strf("rdma dev set {} name NAME", shell_quote(port.device)))));
        return !fits_in_a_list(port.device);
    });
    if (facts.path)
        std::erase_if(ports,
                      [&facts](const auto& port) { return passed_path(facts, port) == nullptr; });
    return ports;
}

// A slow or flapping port holds back the whole job, but is better than none.
Ports healthiest(const Ports& ports, const Findings& findings) {
    auto healthy = ports;
    std::erase_if(healthy, [&findings](const host::Port& port) {
        return std::ranges::any_of(findings, [&port](const Finding& one) {
            return one.is_error() && one.where == Where::local && one.port == port.label();
        });
    });
    return healthy.empty() ? ports : healthy;
}

// What the port would carry if it worked. sysfs makes up the rate of a port without a link.
double nominal_gbps(const health::Facts& facts, const host::Port& port, const Ports& working) {
    if (facts.hardware->device(port.device).software) return 0;
    double gbps = health::port_fault(facts, port) ? 0 : port.rate_gbps;
    for (const auto& other : working)
        if (other.transport == port.transport && !facts.hardware->device(other.device).software &&
            facts.hardware->device(other.device).board_id ==
                facts.hardware->device(port.device).board_id)
            gbps = std::max(gbps, other.rate_gbps);
    const auto subnet = facts.subnets.find(port.label());
    return gbps == 0 && subnet != facts.subnets.end() ? subnet->second.local.best_gbps : gbps;
}

// A job cannot mix link layers, and all its hosts must choose alike. So the fabric for jobs is the
// one that has the most bandwidth when every port in use works, and InfiniBand in a tie.
host::Transport transport_for_jobs(const health::Facts& facts, const Ports& working) {
    auto meant = working;
    // With a peer, only what has reached it counts.
    for (const auto& port : facts.path ? Ports{} : facts.ports())
        if (!port.is_active() && health::is_in_use(facts, port) && !facts.leaves_out(port.device) &&
            suits_all_libraries(port) && !facts.hardware->device(port.device).software)
            meant.push_back(port);
    const auto rank = [&](const Ports& alike) {
        double gbps = 0;
        for (const auto& port : alike) gbps += nominal_gbps(facts, port, working);
        return std::tuple(gbps, gbps > 0 && alike[0].transport == host::Transport::infiniband,
                          alike[0].transport != host::Transport::iwarp, alike.size());
    };
    return std::ranges::max(grouped(meant, [](auto& port) { return port.transport; }), {}, rank)[0]
        .transport;
}

// The other hosts of a job may still use these, so whoever runs it should know.
Strings rails_left_out(const health::Facts& facts, const Findings& findings, const Strings& used) {
    Strings labels;
    for (const auto& finding : findings)
        if (finding.port && finding.where != Where::peer && !contains(used, *finding.port) &&
            (finding.is_error() || check_of(finding.code) == Check::ports))
            add_new(labels, *finding.port);
    // By now another adapter may have the name.
    for (const auto& was : health::vanished_ports(facts))
        add_new(labels, contains(used, was.label()) ? was.pci : was.label());
    return labels;
}

}  // namespace

api::JobEnvironmentReply describe(const health::Facts& facts,
                                  std::optional<api::JobLibrary> library) {
    const auto assessment = health::assess(facts);
    api::JobEnvironmentReply reply{.verdict = assessment.verdict(),
                                   .findings = assessment.findings};
    auto ports = working_ports(facts, reply.findings);
    if (ports.empty()) {
        if (!has_error(reply.findings))
            reply.findings.insert(reply.findings.begin(),
                                  error_finding(Code::no_device, "no port is left for a job to use",
                                                "rdmactl status"));
        return reply;
    }
    if (library && library != api::JobLibrary::libfabric)
        std::erase_if(ports, [](const auto& port) { return !suits_all_libraries(port); });
    if (ports.empty()) {
        reply.findings = {error_finding(
            Code::unsupported,
            strf("{} needs InfiniBand or RoCE, and no such port works here", name_of(*library)),
            "rdmactl env libfabric")};
        return reply;
    }
    const auto transport = transport_for_jobs(facts, ports);
    std::erase_if(ports, [transport](const auto& port) { return port.transport != transport; });
    if (ports.empty()) {
        reply.findings.insert(
            reply.findings.begin(),
            error_finding(
                Code::port_down,
                strf("no {} port works, and the job's other hosts would choose that fabric",
                     transport == host::Transport::infiniband ? "InfiniBand" : "RoCE"),
                "Mend it. If jobs are not to use it, name its ports in IGNORE_PORTS."));
        return reply;
    }
    ports = healthiest(ports, reply.findings);
    reply.ok = true;
    reply.findings = as_warnings(std::move(reply.findings));
    for (const auto& port : ports) reply.ports.push_back(port.label());
    reply.left_out = rails_left_out(facts, assessment.findings, reply.ports);
    reply.settings = settings_for(facts, ports, library);
    for (const auto& setting : reply.settings)
        if (setting.value) reply.variables[setting.name] = *setting.value;
    return reply;
}

Result<api::JobEnvironmentReply> get_environment(const api::JobEnvironmentRequest& request,
                                                 const Call& call) {
    // A container may have been given only some of the devices.
    auto facts = health::gather({health::observation_source(), health::access_source()},
                                call.by(call.deadline.half()));
    if (request.peer && !facts.ports().empty()) {
        call.progress("probing " + *request.peer);
        facts.path = TRY(probe::launch({.hosts = {*request.peer},
                                        .tuning = {.events = true},
                                        .fallback = false,
                                        .check_host = false}));
    }
    return describe(facts, request.library);
}

}  // namespace rdmactl::jobenv
