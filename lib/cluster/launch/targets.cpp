#include "cluster/launch/targets.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/files.hpp"
#include "base/nodeset.hpp"

namespace rdmactl::cluster {
namespace {

constexpr Duration query_time = 60s;
constexpr size_t descriptors_per_host = 3;

bool in_allocation() {
    return getenv("SLURM_JOB_ID") != nullptr;
}

Failure too_many_hosts() {
    return fail(Code::usage, strf("a nodeset may have at most {} hosts", max_hosts));
}

Result<Strings> expand(Via via, const std::string& nodeset, size_t least_hosts) {
    // The launchers build a whole range before they print any of it, which can take minutes and
    // gigabytes. The margin is for a set whose operands overlap or are taken from each other.
    constexpr size_t margin = 8;
    if (count_spelled_names(nodeset) > margin * max_hosts) return too_many_hosts();
    const auto text =
        TRY(query({via == Via::clush ? Strings{"nodeset", "--expand", nodeset}
                                     : Strings{"scontrol", "show", "hostnames", nodeset}},
                  Code::usage));
    Strings names;
    std::set<std::string> seen;
    for (const auto& name : split(text)) {
        if (!is_host_name(name))
            return fail(Code::usage, strf("'{}' is not a host name", name.substr(0, 60)));
        if (seen.insert(name).second) names.push_back(name);
        if (names.size() > max_hosts) return too_many_hosts();
    }
    if (names.size() < least_hosts)
        return fail(Code::usage,
                    strf("this needs {} or more, and '{}' has {}",
                         least_hosts == 1 ? "one host" : "two hosts", nodeset, names.size()));
    return names;
}

Result<> check_clush(size_t hosts) {
    const auto words = split(TRY(query({{"clush", "--version"}}, Code::refused)));
    if (words.size() > 1 && natural_less(words[1], "1.8.4"))
        return fail(
            Code::unsupported,
            strf("clush {} holds back its standard input, which mesh gives its orders through",
                 words[1]),
            "Install ClusterShell 1.8.4 or later, or use --via srun.");
    // In tree mode the gateways hold the connections.
    if (Root{}.exists("/etc/clustershell/topology.conf")) return {};
    const rlim_t needed = descriptors_per_host * hosts + 64;
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < needed)
        return fail(Code::nofile_low,
                    strf("clush needs {} open files for {} hosts, and the hard limit here is {}",
                         needed, hosts, limit.rlim_max),
                    "Raise nofile in limits.conf on this host, and log in again.");
    return {};
}

}  // namespace

Result<std::string> query(const Launch& launch, Code on_refusal) {
    const auto ran = TRY(capture(launch, Deadline(query_time)));
    // scontrol complains of a bad list and still exits 0.
    if (ran.status == 0 && (!ran.out.empty() || ran.err.empty())) return ran.out;
    return fail(on_refusal, strf("{} says: {}", launch.argv[0], trim(ran.err).substr(0, 500)));
}

Finding HostFailure::finding(const std::string& nodeset) const {
    const auto unreachable = [](const std::string& why, const std::string& remedy) {
        return Finding{Code::peer_unreachable, Severity::error, Where::peer,
                       "is unreachable: " + why, remedy};
    };
    switch (cause) {
    case Cause::not_installed:
        return error_finding(Code::not_installed, "does not have rdmactl installed",
                             strf("Install rdmactl on {}.", nodeset));
    case Cause::agent_ended: return error_finding(Code::system, "ended its part with " + detail);
    case Cause::other_version:
        return error_finding(Code::protocol, "has an rdmactl that " + detail,
                             "Install the same version on all hosts.");
    case Cause::not_in_slurm:
        return error_finding(Code::not_found, "is in no partition of Slurm",
                             "Check the name, or use --via clush.");
    case Cause::silent_in_slurm:
        return unreachable("it does not answer Slurm" + detail,
                           "scontrol show node " + shell_quote(nodeset));
    case Cause::out_of_service:
        return error_finding(Code::refused, "was not tested: Slurm has it " + detail,
                             "Use --via clush to test it all the same.");
    case Cause::unreachable: break;
    }
    return unreachable(
        detail,
        strf("Check that {} is up, and that this user can log in or run jobs there.", nodeset));
}

Result<Targets> find_targets(std::optional<Via> via, const std::optional<std::string>& nodeset,
                             size_t least_hosts) {
    const char* const allocated = getenv("SLURM_JOB_NODELIST");
    if (!nodeset && allocated == nullptr)
        return fail(Code::usage,
                    "outside a Slurm allocation, this needs a NODESET such as 'node[1-16]'");
    Targets targets{via.value_or(in_allocation() ? Via::srun : Via::clush),
                    nodeset ? *nodeset : allocated};
    if (targets.nodeset.empty() || targets.nodeset[0] == '-')
        return fail(Code::usage, strf("'{}' is not a nodeset", targets.nodeset));
    if (!find_program(name_of(targets.via)))
        return fail(Code::not_installed, strf("{} is not installed", name_of(targets.via)),
                    targets.via == Via::clush
                        ? "Install the package clustershell, or use --via srun."
                        : "Install Slurm's client programs, or use --via clush.");

    targets.addresses = targets.names = TRY(expand(targets.via, targets.nodeset, least_hosts));
    if (targets.via == Via::clush) {
        TRY(check_clush(targets.names.size()));
    } else {
        const auto states = TRY(query(
            {{"sinfo", "--all", "--Node", "--noheader", "--format=%N|%o|%T|%E"}}, Code::refused));
        apply_node_states(targets, states, in_allocation());
    }
    return targets;
}

Result<std::string> slurm_nodes() {
    return join(split(TRY(query({{"sinfo", "--all", "--noheader", "--format=%N"}}, Code::refused))),
                ",");
}

void apply_node_states(Targets& targets, std::string_view sinfo, bool in_allocation) {
    std::map<std::string, Strings> nodes;
    for (const auto line : lines_of(sinfo))
        if (auto fields = split(line, "|"); fields.size() >= 3) nodes[fields[0]] = fields;

    for (HostId host = 0; host < std::ssize(targets.names); ++host) {
        const auto node = nodes.find(targets.names[host]);
        if (node == nodes.end()) {
            targets.ruled_out[host] = {HostFailure::Cause::not_in_slurm};
            continue;
        }
        const auto& fields = node->second;
        if (is_host_name(fields[1])) targets.addresses[host] = fields[1];
        const auto& state = fields[2];
        const auto reason =
            fields.size() > 3 && fields[3] != "none" ? strf(" ({})", fields[3]) : "";
        // srun would wait for these. A job keeps the use of its own nodes while they drain.
        if (state.ends_with('*'))
            targets.ruled_out[host] = {HostFailure::Cause::silent_in_slurm, reason};
        else if (state.starts_with("down") ||
                 (!in_allocation && (state.starts_with("drain") || state.starts_with("fail"))))
            targets.ruled_out[host] = {HostFailure::Cause::out_of_service, state + reason};
    }
}

Launch launch_command(const Targets& targets, const Strings& hosts, Duration timeout,
                      const std::string& script) {
    const auto count = hosts.size();
    if (targets.via == Via::clush) {
        // All agents must run at once, and their lines must not wait in Python's buffer.
        return {.argv = {"clush", "-w", targets.nodeset, "--color=never",
                         strf("--fanout={}", count), "--command_timeout=0", "-O",
                         strf("fd_max={}", descriptors_per_host * count + 8192), "-O",
                         "verbosity=1", "sh -c " + single_quote(script)},
                .environment = {"PYTHONUNBUFFERED=1"}};
    }
    Strings argv{"srun", "--job-name=rdmactl-mesh", "--nodelist=" + fold_nodeset(hosts),
                 strf("--nodes={}", count), strf("--ntasks={}", count), "--ntasks-per-node=1",
                 "--label", "--input=all", "--mpi=none", "--chdir=/",
                 strf("--immediate={:.0f}", std::max(1.0, to_seconds(timeout) / 2)),
                 // Losing one host must not end the step.
                 "--no-kill", "--kill-on-bad-exit=0", "--wait=0"};
    if (in_allocation()) argv.emplace_back("--overlap");
    argv.insert(argv.end(), {"/bin/sh", "-c", script});
    return {.argv = argv};
}

}  // namespace rdmactl::cluster
