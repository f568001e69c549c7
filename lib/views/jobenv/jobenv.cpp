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

// A job cannot mix link layers. The one with the most bandwidth is the fabric for jobs.
Ports widest_transport(const health::Facts& facts, const Ports& ports) {
    return std::ranges::max(
        grouped(ports, [](const auto& port) { return port.transport; }), {},
        [&facts](const Ports& alike) {
            double gbps = 0;
            for (const auto& port : alike)
                gbps += facts.hardware->device(port.device).software ? 0 : port.rate_gbps;
            return std::tuple(gbps, alike[0].transport != host::Transport::iwarp, alike.size());
        });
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
    ports = widest_transport(facts, healthiest(ports, reply.findings));
    reply.ok = true;
    reply.findings = as_warnings(std::move(reply.findings));
    for (const auto& port : ports) reply.ports.push_back(port.label());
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
