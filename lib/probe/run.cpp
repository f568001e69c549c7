#include "probe/run.hpp"

#include <poll.h>

#include <list>

#include "config/config.hpp"
#include "probe/client.hpp"
#include "probe/diagnosis.hpp"
#include "probe/forked.hpp"
#include "probe/traffic.hpp"

namespace rdmactl::probe {
namespace {

constexpr size_t max_result_size = size_t{16} << 20;

Result<> require(bool holds, std::string message) {
    if (holds) return {};
    return fail(Code::usage, std::move(message));
}

Result<> in_range(std::optional<int64_t> value, int64_t least, int64_t most,
                  std::string_view option) {
    return require(!value || (*value >= least && *value <= most),
                   strf("{} must be from {} to {}", option, least, most));
}

HostResult no_result(std::string message, std::string remedy) {
    return {{error_finding(Code::unknown, std::move(message), std::move(remedy))}};
}

struct Job {
    size_t host;
    Forked process;
    std::string output;
};

// False once the job has closed its end.
bool read_output(Job& job) {
    const auto count = read_some(job.process.socket(), job.output, max_result_size, Deadline(0ms));
    return count && *count > 0 && job.output.size() < max_result_size;
}

std::vector<HostResult> probe_hosts(const Caller& caller, const api::ProbeRequest& request,
                                    Deadline deadline) {
    const auto& hosts = request.hosts;
    std::vector<HostResult> results(
        hosts.size(), no_result("the time ran out before its turn", "Give it a longer --timeout."));
    // The children stop early enough to say what they found.
    const auto left = deadline.left();
    const Deadline work(left - std::min<Duration>(left / 4, 1s));
    std::list<Job> jobs;
    size_t next = 0;
    while (!deadline.passed()) {
        for (; next < hosts.size() && jobs.size() < max_hosts_at_once && !work.passed(); ++next) {
            auto process = Forked::start([&](int socket) {
                (void)write_all(
                    socket, api::to_json(probe_host(hosts[next], caller, request, work)), deadline);
            });
            results[next] = process ? no_result(
                                          "the probe hung in the resolver, the kernel or a "
                                          "device, or this host is overloaded",
                                          "journalctl -k -n 20")
                                    : no_result(process.error().message, "");
            if (process) jobs.push_back({next, std::move(*process)});
        }
        if (jobs.empty()) break;

        std::vector<pollfd> watched;
        watched.reserve(jobs.size());
        for (const auto& job : jobs) watched.push_back({job.process.socket(), POLLIN});
        if (poll(watched.data(), watched.size(), deadline.poll_timeout()) <= 0) continue;
        auto event = watched.begin();
        jobs.remove_if([&](Job& job) {
            if (event++->revents == 0 || read_output(job)) return false;
            results[job.host] = api::from_json<HostResult>(job.output)
                                    .value_or(no_result("the probe crashed", "journalctl -n 20"));
            return true;
        });
    }
    return results;
}

api::ProbeReply assemble(const Strings& hosts, std::vector<HostResult> results) {
    api::ProbeReply reply{.ok = true};
    for (size_t i = 0; i < hosts.size(); ++i) {
        auto& [findings, paths] = results[i];
        order_findings(findings);
        const bool ok = !has_error(findings) && !paths.empty();
        reply.ok = reply.ok && ok;
        reply.hosts.push_back({hosts[i], ok, findings});
        for (auto& finding : findings) {
            // A fault of this host is the same for all, and is then listed once.
            if (hosts.size() > 1 &&
                (finding.where != Where::local || finding.code == Code::unknown))
                finding.message = strf("{}: {}", hosts[i], finding.message);
            reply.findings.push_back(std::move(finding));
        }
        for (auto& path : paths) reply.paths.push_back(std::move(path));
    }
    order_findings(reply.findings);
    return reply;
}

}  // namespace

Result<> check_tuning(const api::Tuning& tuning, std::optional<int> port) {
    TRY(in_range(port, 1, UINT16_MAX, "--port"));
    TRY(in_range(tuning.ib_port, 1, UINT8_MAX, "--ib-port"));
    TRY(in_range(tuning.gid_index, 0, UINT8_MAX, "--gid-idx"));
    TRY(in_range(tuning.rx_depth, 1, 1 << 24, "--rx-depth"));
    TRY(in_range(tuning.iterations, 1, UINT32_MAX, "--iters"));
    TRY(in_range(tuning.sl, 0, 15, "--sl"));
    TRY(require(!tuning.mtu || is_mtu(*tuning.mtu), "--mtu must be 256, 512, 1024, 2048 or 4096"));
    const bool paged = tuning.odp || tuning.implicit_odp;
    TRY(require(paged || !tuning.prefetch, "--prefetch needs on-demand paging: add --odp"));
    TRY(require(!paged || !tuning.device_memory, "device memory (--dm) cannot be paged on demand"));
    return require(!tuning.cc_unprotected || !(paged || tuning.device_memory),
                   "--allow-cc-unprotected excludes on-demand paging and device memory");
}

Result<> check_request(const api::ProbeRequest& request) {
    TRY(check_tuning(request.tuning, request.port));
    TRY(require(request.hosts.empty() == request.loopback, "give either hosts or --loopback"));
    TRY(require(request.hosts.size() <= max_hosts,
                strf("at most {} hosts can be probed", max_hosts)));
    for (const auto& host : request.hosts)
        TRY(require(!host.empty() && printable(host) == host,
                    strf("'{}' is not the name of a host", host)));
    TRY(in_range(request.tuning.size, 0, max_message_size, "--size"));
    TRY(in_range(request.pkey, 1, UINT16_MAX, "--pkey"));
    TRY(in_range(request.tclass, 0, UINT8_MAX, "--tclass"));
    TRY(require(!request.max_rtt_us || *request.max_rtt_us > 0,
                "--max-rtt must be more than zero"));
    return require(request.timeout > 0, "--timeout must be more than zero");
}

Result<api::ProbeReply> run(const api::ProbeRequest& request) {
    TRY(check_request(request));
    const Deadline deadline(from_seconds(request.timeout));
    auto effective = request;
    if (request.loopback) effective.hosts = {"localhost"};
    // More pollers than CPUs would time the scheduler.
    if (effective.hosts.size() > usable_cpus()) effective.tuning.events = true;
    const auto for_all = [&effective](const Findings& findings) {
        return assemble(effective.hosts,
                        std::vector<HostResult>(effective.hosts.size(), {findings}));
    };

    auto survey = survey_host();
    if (survey.ports.empty()) return for_all(survey.findings);
    auto chosen = chosen_ports(survey.ports, request.tuning);
    if (!chosen) return for_all({to_finding(chosen.error())});
    const auto port = request.port
                          ? request.port
                          : config::Config::load(Root{}).number(config::Key::responder_port);
    const Caller caller{std::move(survey.ports), std::move(*chosen), static_cast<uint16_t>(*port)};
    return assemble(effective.hosts, probe_hosts(caller, effective, deadline));
}

}  // namespace rdmactl::probe
