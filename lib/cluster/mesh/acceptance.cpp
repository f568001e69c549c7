#include "cluster/mesh/acceptance.hpp"

#include "base/nodeset.hpp"
#include "cluster/compare/compare.hpp"
#include "cluster/doctor/doctor.hpp"
#include "cluster/launch/protocol.hpp"

namespace rdmactl::mesh {
namespace {

struct ScanAnswer {
    std::optional<Error> error;
    api::FabricReply scan;
    RDMACTL_FIELDS(ScanAnswer, error, scan)
};

// What a check comes to. It has passed if there is no cause.
struct CheckOutcome {
    std::string detail;
    std::optional<Finding> cause;
};

CheckOutcome not_made(const Error& error) {
    return {"undecided",
            error_finding(Code::unknown, "it could not be made: " + error.message, error.remedy)};
}

CheckOutcome judge_doctor(const api::HostsDoctorReply& reply, const std::string& nodeset) {
    CheckOutcome outcome{std::string(name_of(reply.verdict))};
    if (reply.ok && reply.verdict == Verdict::healthy) return outcome;
    auto first = std::ranges::find_if(reply.findings, [](const api::HostsFinding& one) {
        return one.is_error() || drains(one.code) == Drains::undecided;
    });
    if (first == reply.findings.end()) first = reply.findings.begin();
    const bool has_one = first != reply.findings.end();
    outcome.cause =
        error_finding(has_one ? first->code : Code::unknown,
                      has_one ? strf("{}: {}", first->nodeset, first->message) : outcome.detail,
                      "rdmactl doctor --hosts " + shell_quote(nodeset));
    return outcome;
}

// A miscabled rail is left to the check of the cables.
CheckOutcome judge_comparison(api::CompareReply reply, const std::string& nodeset) {
    std::erase_if(reply.findings, [](const Finding& one) { return one.code == Code::miscabled; });
    reply.ok = reply.outliers.empty() && reply.silent_nodeset.empty();
    CheckOutcome outcome{cluster::comparison_state(reply)};
    const auto again = "rdmactl compare " + shell_quote(nodeset);
    if (!reply.outliers.empty()) {
        const auto& first = reply.outliers[0];
        outcome.cause =
            error_finding(Code::drift, strf("on {}, {}", first.nodeset, first.text()), again);
    } else if (!reply.ok) {
        outcome.cause = error_finding(Code::unknown, reply.findings.at(0).message, again);
    }
    return outcome;
}

CheckOutcome judge_scan(const api::FabricReply& scan) {
    if (!scan.fresh)
        return not_made({Code::not_permitted, "only root may scan an InfiniBand fabric",
                         "Run the burn-in as root."});
    CheckOutcome outcome{scan.counts.text()};
    if (scan.ok && scan.complete) return outcome;
    const auto first =
        scan.findings.empty() ? Finding{.message = "it is incomplete"} : Finding(scan.findings[0]);
    outcome.cause = error_finding(first.code, first.message, "rdmactl fabric scan");
    return outcome;
}

bool has_failing_flows(const api::MeshReply& reply) {
    const auto is_of_flows = [](const Finding& one) {
        return one.code == Code::flows_failing && one.is_error();
    };
    return std::ranges::any_of(reply.findings, is_of_flows) ||
           std::ranges::any_of(reply.suspects, is_of_flows, &api::Suspect::finding);
}

// On Ethernet the flows have tried the links between the switches, and LLDP shows the others.
CheckOutcome judge_ethernet(const api::MeshReply& reply, const Result<api::CompareReply>& compare) {
    size_t rails = 0;
    size_t heard = 0;
    for (const auto& host : reply.acceptance->hosts)
        for (const auto& rail : host.rails) {
            rails += rail.transport == host::Transport::infiniband ? 0 : 1;
            heard += rail.neighbours.empty() ? 0 : 1;
        }
    if (rails == 0) return {};
    if (!compare) return not_made(compare.error());
    CheckOutcome outcome{has_failing_flows(reply) ? "some flows failed"
                         : reply.flows.flows > 1  ? "no flow failed"
                                                  : "the links between switches were not tried"};
    if (reply.flows.incomplete > reply.flows.complete)
        outcome = not_made(
            {Code::timeout, "most probes could not try all flows", "Give it a longer --timeout."});
    if (heard > 0)
        outcome.detail +=
            strf("; LLDP names the far end of {} of {}", heard, count_of(rails, "rail"));
    const auto miscabled = std::ranges::find(compare->findings, Code::miscabled, &Finding::code);
    if (miscabled != compare->findings.end()) outcome.cause = *miscabled;
    return outcome;
}

std::optional<Finding> unread_labels(const api::Acceptance& record) {
    Strings hosts;
    for (const auto& host : record.hosts)
        if (std::ranges::any_of(host.rails, [](auto& rail) {
                return rail.adapter && rail.adapter->serial.empty();
            }))
            hosts.push_back(host.host);
    if (hosts.empty()) return std::nullopt;
    return warning_finding(Code::not_found,
                           strf("the record lacks serial numbers of {}", fold_nodeset(hosts)),
                           "Only root can read them, and some adapters have none.");
}

}  // namespace

std::string encode_scan(const Result<api::FabricReply>& scan) {
    ScanAnswer answer = scan ? ScanAnswer{.scan = *scan} : ScanAnswer{scan.error()};
    // The errors come first, and the verdict stands.
    while (to_json(answer).size() >= cluster::max_message_size)
        answer.scan.findings.resize(answer.scan.findings.size() / 2);
    return cluster::in_pieces(to_json(answer));
}

Result<api::FabricReply> scan_from(const cluster::Targets& targets, cluster::HostId host,
                                   const cluster::Progress& progress) {
    const auto& name = targets.names[host];
    cluster::Targets one{targets.via, name, {name}, {targets.addresses[host]}};
    if (targets.ruled_out.contains(host)) one.ruled_out[0] = targets.ruled_out.at(host);
    std::string json;
    const auto failures = TRY(cluster::ask_hosts(
        one, scan_agent_command, 20s,
        [&json](cluster::HostId, const std::string& text) { json = text; },
        [&](const std::string&) { progress("Checking the cables from " + name); }));
    if (!failures.empty()) return Failure(to_error(cluster::fold_failures(one.names, failures)[0]));
    auto answer = TRY(from_json<ScanAnswer>(json));
    if (answer.error) return Failure(*answer.error);
    return std::move(answer.scan);
}

FinalChecks run_final_checks(const cluster::Targets& targets, const api::Acceptance& burn_in,
                             Duration host_timeout, const cluster::Progress& progress) {
    FinalChecks checks{cluster::examine_hosts(targets, {}, progress),
                       cluster::compare_hosts(targets, std::nullopt, host_timeout, progress)};
    // The first of those that have the most rails, for each rail may be a subnet of its own.
    const auto infiniband_rails = [](const api::HostRecord& host) {
        return std::ranges::count(host.rails, host::Transport::infiniband,
                                  &api::RailRecord::transport);
    };
    const auto best = std::ranges::max_element(burn_in.hosts, {}, infiniband_rails);
    if (best != burn_in.hosts.end() && infiniband_rails(*best) > 0)
        checks.fabric =
            scan_from(targets,
                      static_cast<cluster::HostId>(std::ranges::find(targets.names, best->host) -
                                                   targets.names.begin()),
                      progress);
    return checks;
}

void add_final_checks(api::MeshReply& reply, FinalChecks checks) {
    auto& record = *reply.acceptance;
    const auto add = [&](const char* name, const CheckOutcome& outcome, bool has_failed = false) {
        record.checks.push_back(
            {name, outcome.cause || has_failed ? api::CheckState::failed : api::CheckState::ok,
             outcome.detail});
        if (!outcome.cause) return;
        auto& finding = reply.findings.emplace_back(*outcome.cause);
        finding.message = strf("the check \"{}\" did not pass: {}", name, finding.message);
        reply.ok = false;
    };
    add("doctor", checks.doctor ? judge_doctor(*checks.doctor, reply.nodeset)
                                : not_made(checks.doctor.error()));
    add("compare", checks.compare ? judge_comparison(*checks.compare, reply.nodeset)
                                  : not_made(checks.compare.error()));
    auto cables = judge_ethernet(reply, checks.compare);
    if (const auto& scan = checks.fabric) {
        const auto scanned = *scan ? judge_scan(**scan) : not_made(scan->error());
        cables.detail =
            cables.detail.empty() ? scanned.detail : strf("{}; {}", scanned.detail, cables.detail);
        if (scanned.cause) cables.cause = scanned.cause;
        if (*scan) record.fabric = **scan;
    }
    add("cables", cables, has_failing_flows(reply));
    if (auto unread = unread_labels(record)) reply.findings.push_back(std::move(*unread));
    if (checks.doctor) record.doctor = std::move(*checks.doctor);
    if (checks.compare) record.compare = std::move(*checks.compare);
}

}  // namespace rdmactl::mesh
