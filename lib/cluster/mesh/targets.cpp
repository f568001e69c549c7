#include "cluster/mesh/targets.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/nodeset.hpp"

namespace rdmactl::mesh {
namespace {

constexpr Duration query_time = 60s;
constexpr size_t descriptors_per_host = 3;

bool in_allocation() {
    return getenv("SLURM_JOB_ID") != nullptr;
}

Result<std::string> query(const Strings& argv, Code on_refusal) {
    const auto ran = TRY(capture({.argv = argv}, Deadline(query_time)));
    // scontrol complains of a bad list and still exits 0.
    if (ran.status == 0 && (!ran.out.empty() || ran.err.empty())) return ran.out;
    return fail(on_refusal, strf("{} says: {}", argv[0], trim(ran.err).substr(0, 500)));
}

Failure too_many_hosts() {
    return fail(Code::usage, strf("a nodeset may have at most {} hosts", max_hosts));
}

Result<Strings> expand(Via via, const std::string& nodeset) {
    // The launchers build a whole range before they print any of it, which can take minutes and
    // gigabytes. The margin is for a set whose operands overlap or are taken from each other.
    constexpr size_t margin = 8;
    if (count_spelled_names(nodeset) > margin * max_hosts) return too_many_hosts();
    const auto text =
        TRY(query(via == Via::clush ? Strings{"nodeset", "--expand", nodeset}
                                    : Strings{"scontrol", "show", "hostnames", nodeset},
                  Code::usage));
    Strings names;
    std::set<std::string> seen;
    for (const auto& name : split(text)) {
        if (!is_host_name(name))
            return fail(Code::usage, strf("'{}' is not a host name", name.substr(0, 60)));
        if (seen.insert(name).second) names.push_back(name);
        if (names.size() > max_hosts) return too_many_hosts();
    }
    if (names.size() < 2)
        return fail(Code::usage,
                    strf("this needs two hosts or more, and '{}' has {}", nodeset, names.size()));
    return names;
}

Result<> check_clush(size_t hosts) {
    const auto words = split(TRY(query({"clush", "--version"}, Code::refused)));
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

// Whatever the login shell is, this runs in sh.
std::string agent_script(std::string_view command) {
    return strf("exec 2>&1; echo {}$SLURMD_NODENAME; rdmactl {}; echo {}$?", node_prefix, command,
                exit_prefix);
}

std::optional<std::string_view> after(std::string_view text, std::string_view marker) {
    const size_t at = text.find(marker);
    if (at == std::string_view::npos) return std::nullopt;
    return text.substr(at + marker.size());
}

}  // namespace

Result<Targets> find_targets(std::optional<Via> via, const std::optional<std::string>& nodeset) {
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

    targets.addresses = targets.names = TRY(expand(targets.via, targets.nodeset));
    if (targets.via == Via::clush) {
        TRY(check_clush(targets.names.size()));
    } else {
        const auto states = TRY(query(
            {"sinfo", "--all", "--Node", "--noheader", "--format=%N|%o|%T|%E"}, Code::refused));
        apply_node_states(targets, states, in_allocation());
    }
    return targets;
}

void apply_node_states(Targets& targets, std::string_view sinfo, bool in_allocation) {
    std::map<std::string, Strings> nodes;
    for (const auto line : lines_of(sinfo))
        if (auto fields = split(line, "|"); fields.size() >= 3) nodes[fields[0]] = fields;

    for (HostId host = 0; host < std::ssize(targets.names); ++host) {
        const auto& name = targets.names[host];
        const auto node = nodes.find(name);
        if (node == nodes.end()) {
            targets.ruled_out[host] = error_finding(Code::not_found, "is in no partition of Slurm",
                                                    "Check the name, or use --via clush.");
            continue;
        }
        const auto& fields = node->second;
        if (is_host_name(fields[1])) targets.addresses[host] = fields[1];
        const auto& state = fields[2];
        const auto reason =
            fields.size() > 3 && fields[3] != "none" ? strf(" ({})", fields[3]) : "";
        // srun would wait for these. A job keeps the use of its own nodes while they drain.
        if (state.ends_with('*'))
            targets.ruled_out[host] = {Code::peer_unreachable, Severity::error, Where::peer,
                                       "is unreachable: it does not answer Slurm" + reason,
                                       "scontrol show node " + name};
        else if (state.starts_with("down") ||
                 (!in_allocation && (state.starts_with("drain") || state.starts_with("fail"))))
            targets.ruled_out[host] = error_finding(
                Code::refused, strf("was not tested: Slurm has it {}{}", state, reason),
                "Use --via clush to test it all the same.");
    }
}

Launch launch_command(const Targets& targets, const Strings& hosts, Duration timeout,
                      std::string_view command) {
    const auto count = hosts.size();
    if (targets.via == Via::clush) {
        // All agents must run at once, and their lines must not wait in
        // Python's buffer.
        return {.argv = {"clush", "-w", targets.nodeset, "--color=never",
                         strf("--fanout={}", count), "--command_timeout=0", "-O",
                         strf("fd_max={}", descriptors_per_host * count + 8192), "-O",
                         "verbosity=1", "sh -c " + single_quote(agent_script(command))},
                .environment = {"PYTHONUNBUFFERED=1"}};
    }
    Strings argv{"srun", "--job-name=rdmactl-mesh", "--nodelist=" + fold_nodeset(hosts),
                 strf("--nodes={}", count), strf("--ntasks={}", count), "--ntasks-per-node=1",
                 "--label", "--input=all", "--mpi=none", "--chdir=/",
                 strf("--immediate={:.0f}", std::max(1.0, to_seconds(timeout) / 2)),
                 // Losing one host must not end the step.
                 "--no-kill", "--kill-on-bad-exit=0", "--wait=0"};
    if (in_allocation()) argv.emplace_back("--overlap");
    argv.insert(argv.end(), {"/bin/sh", "-c", agent_script(command)});
    return {.argv = argv};
}

std::optional<LostHost> parse_lost_host(std::string_view line) {
    std::optional<std::string_view> rest;
    if (line.starts_with("clush: ") && mentions(line, ": exited with exit code "))
        rest = after(line, "clush: ");
    else if (line.starts_with("srun: error: Task launch for "))
        rest = after(line, " failed on node ");
    const auto reason = rest ? after(*rest, ": ") : std::nullopt;
    if (!reason) return std::nullopt;
    return LostHost{std::string(rest->substr(0, rest->find(": "))), std::string(*reason)};
}

LineSorter::LineSorter(const Targets& targets) : via_(targets.via) {
    for (HostId host = 0; host < std::ssize(targets.names); ++host)
        hosts_[targets.names[host]] = host;
}

std::optional<HostId> LineSorter::find(const std::string& name) const {
    const auto host = hosts_.find(name);
    return host == hosts_.end() ? std::nullopt : std::optional(host->second);
}

LineSorter::Line LineSorter::sort(const std::string& line) {
    const size_t colon = line.find(": ");
    const std::string label(trim(std::string_view(line).substr(0, colon)));
    const auto text = colon == std::string::npos ? "" : line.substr(colon + 2);
    if (via_ == Via::srun && text.starts_with(node_prefix))
        if (const auto host = find(text.substr(node_prefix.size())))
            tasks_.try_emplace(label, *host);
    const auto& labels = via_ == Via::srun ? tasks_ : hosts_;
    const auto host = labels.find(label);
    return host == labels.end() ? Line{std::nullopt, line} : Line{host->second, text};
}

Finding unreachable(const std::string& host, std::string_view why) {
    return {Code::peer_unreachable, Severity::error, Where::peer, strf("is unreachable: {}", why),
            strf("Check that {} is up, and that this user can log in or run jobs there.", host)};
}

Finding agent_ended(const std::string& host, int status, const std::string& last_line) {
    constexpr int not_found_status = 127;
    if (status == not_found_status)
        return error_finding(Code::not_installed, "does not have rdmactl installed",
                             strf("Install rdmactl on {}.", host));
    return error_finding(Code::system, strf("ended its part with status {}{}{}", status,
                                            last_line.empty() ? "" : ": ", last_line));
}

}  // namespace rdmactl::mesh
