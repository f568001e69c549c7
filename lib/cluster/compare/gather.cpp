// Fetches each host's profile through clush or srun.

#include <unistd.h>

#include "base/nodeset.hpp"
#include "cluster/compare/compare.hpp"
#include "cluster/mesh/launcher_process.hpp"
#include "health/profile.hpp"

namespace rdmactl::cluster {
namespace {

constexpr size_t max_quoted = 300;

struct ProfileAnswer {
    int format = 0;
    api::Profile profile;
    Findings unread;
    RDMACTL_FIELDS(ProfileAnswer, format, profile, unread)
};

}  // namespace

std::string encode_profile(const api::ProfileReply& reply) {
    return mesh::in_pieces(
        to_json(ProfileAnswer{health::baseline_format, reply.profile, reply.findings}));
}

HostProfiles::HostProfiles(const mesh::Targets& targets)
    : targets_(targets), sorter_(targets), hosts_(targets.names.size()), awaited_(hosts_.size()) {
    for (const auto& [host, why] : targets.ruled_out) settle(hosts_[host], why);
}

Strings HostProfiles::awaited() const {
    Strings names;
    for (size_t i = 0; i < hosts_.size(); ++i)
        if (!hosts_[i].profile && !hosts_[i].failure) names.push_back(targets_.names[i]);
    return names;
}

void HostProfiles::begin_launch() {
    sorter_ = mesh::LineSorter(targets_);
    has_lost_a_host_ = false;
    for (auto& host : hosts_) host.pieces.clear();
}

void HostProfiles::settle(Host& host, std::optional<Finding> failure) {
    host.failure = std::move(failure);
    std::string().swap(host.pieces);
    --awaited_;
}

void HostProfiles::take(const std::string& line) {
    const auto lost = mesh::parse_lost_host(line);
    const auto [id, text] =
        lost ? mesh::LineSorter::Line{sorter_.find(lost->host)} : sorter_.sort(line);
    if (!id) complaint_ = line.substr(0, max_quoted);
    if (!id || hosts_[*id].profile || hosts_[*id].failure) return;
    auto& host = hosts_[*id];
    if (lost) {
        has_lost_a_host_ = true;
        settle(host,
               mesh::unreachable("it", host.last_line.empty() ? lost->reason : host.last_line));
    } else if (text.starts_with(mesh::piece_prefix)) {
        if (host.pieces.size() < mesh::max_report_size)
            host.pieces += text.substr(mesh::piece_prefix.size());
    } else if (text.starts_with(mesh::report_prefix)) {
        auto answer =
            from_json<ProfileAnswer>(host.pieces + text.substr(mesh::report_prefix.size()));
        if (!answer || answer->format != health::baseline_format)
            return settle(host,
                          error_finding(Code::protocol,
                                        "has an rdmactl that cannot be compared with this one",
                                        "Install the same version on all hosts."));
        host.profile = std::move(answer->profile);
        // A trait that is unknown differs from nobody's, which must not pass for being alike.
        settle(host, answer->unread.empty() ? std::optional<Finding>() : answer->unread[0]);
    } else if (text.starts_with(mesh::exit_prefix)) {
        const int status = parse_int<int>(text.substr(mesh::exit_prefix.size())).value_or(-1);
        settle(host, mesh::agent_ended("it", status, host.last_line));
    } else if (!trim(text).empty() && !text.starts_with(trim(mesh::node_prefix))) {
        host.last_line = trim(text).substr(0, max_quoted);
    }
}

void HostProfiles::give_up(std::string_view why) {
    const auto failure =
        mesh::unreachable("it", strf("{}{}{}", why, complaint_.empty() ? "" : "; ", complaint_));
    for (auto& host : hosts_)
        if (!host.profile && !host.failure) settle(host, failure);
}

api::CompareReply HostProfiles::compare() const {
    api::CompareReply reply{.hosts = hosts_.size()};
    std::vector<NamedProfile> answered;
    std::vector<size_t> silent;
    for (size_t i = 0; i < hosts_.size(); ++i) {
        if (hosts_[i].profile) answered.push_back({&targets_.names[i], &*hosts_[i].profile});
        if (hosts_[i].failure) silent.push_back(i);
    }
    find_outliers(answered, reply);

    Strings all_silent;
    for (const auto& alike :
         grouped(silent, [this](size_t i) { return hosts_[i].failure->message; })) {
        Strings names;
        names.reserve(alike.size());
        for (const size_t i : alike) names.push_back(targets_.names[i]);
        auto& finding = reply.findings.emplace_back(*hosts_[alike[0]].failure);
        finding.where = Where::peer;
        finding.message = strf("{} {}", fold_nodeset(names), finding.message);
        append(all_silent, std::move(names));
    }
    reply.silent_nodeset = fold_nodeset(all_silent);
    reply.ok = reply.outliers.empty() && silent.empty();
    return reply;
}

Result<api::CompareReply> compare_hosts(const mesh::Targets& targets, Duration timeout,
                                        const std::function<void(const std::string&)>& progress) {
    constexpr int max_launches = 4;
    HostProfiles profiles(targets);
    for (int launches = 1; profiles.awaited_count() > 0; ++launches) {
        mesh::LauncherProcess launcher;
        profiles.begin_launch();
        TRY(launcher.start(
            mesh::launch_command(targets, profiles.awaited(), timeout, compare_agent_command)));
        Deadline deadline(timeout);
        while (profiles.awaited_count() > 0 && launcher.runs() && !deadline.passed()) {
            const auto awaited = profiles.awaited_count();
            progress(strf("{} of {} hosts have answered", targets.names.size() - awaited,
                          targets.names.size()));
            for (const auto& line : TRY(launcher.exchange("", deadline))) profiles.take(line);
            if (profiles.awaited_count() < awaited) deadline = Deadline(timeout);
        }
        if (targets.via == mesh::Via::srun && profiles.has_lost_a_host() && launches < max_launches)
            continue;
        profiles.give_up(launcher.runs()
                             ? strf("it gave no answer within {} s", to_seconds(timeout))
                             : strf("{} ended without its answer", name_of(targets.via)));
    }
    return profiles.compare();
}

}  // namespace rdmactl::cluster
