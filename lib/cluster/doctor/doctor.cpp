#include "cluster/doctor/doctor.hpp"

#include "base/nodeset.hpp"
#include "cluster/launch/protocol.hpp"

namespace rdmactl::cluster {
namespace {

constexpr size_t max_groups = 10'000;
constexpr size_t max_text_size = 4096;
// How long a host may be silent. One that is at work has a heartbeat.
constexpr Duration silence_limit = 20s;

// Without the words that have a digit: addresses, counts, times and pids differ from host to host.
std::string outline(const std::string& text) {
    auto words = split(text);
    std::erase_if(words, [](const std::string& word) {
        return word.find_first_of("0123456789") != std::string::npos;
    });
    return join(words, " ");
}

// One fix must be right for all hosts of a group.
std::string likeness(Finding finding) {
    finding.message = outline(finding.message);
    if (!finding.remedy.fix) finding.remedy.text = outline(finding.remedy.text);
    return to_json(finding);
}

}  // namespace

std::string encode_diagnosis(api::FixReply reply) {
    reply.checks.clear();
    // The errors come first, and the verdict stands.
    while (to_json(reply).size() >= max_message_size)
        for (auto* const list : {&reply.findings, &reply.fixed}) list->resize(list->size() / 2);
    return in_pieces(to_json(reply));
}

void HostDiagnoses::add_to(Groups& groups, HostId host, const Findings& findings) {
    for (auto finding : findings) {
        for_each_part<std::string>(
            finding, [](std::string& text) { text.resize(std::min(text.size(), max_text_size)); });
        if (finding.remedy.fix) finding.remedy.fix->steps.clear();
        auto key = likeness(finding);
        if (groups.size() >= max_groups && !groups.contains(key)) key = name_of(finding.code);
        auto& group = groups.try_emplace(std::move(key), Group{finding}).first->second;
        group.messages_differ = group.messages_differ || group.finding.message != finding.message;
        if (!group.hosts.empty() && host < *group.hosts.begin()) group.finding = std::move(finding);
        group.hosts.insert(host);
    }
}

void HostDiagnoses::add(HostId host, const std::string& json) {
    const auto answer = from_json<api::FixReply>(json);
    if (!answer) {
        incompatible_[host] = {HostFailure::Cause::other_version, "this one cannot understand"};
        return;
    }
    add_to(findings_, host, answer->findings);
    add_to(fixed_, host, answer->fixed);
    if (answer->verdict == Verdict::healthy)
        healthy_.insert(host);
    else if (reply_.verdict != Verdict::unhealthy)
        reply_.verdict = answer->verdict;
    reply_.ok = reply_.ok && answer->ok;
    reply_.changed = reply_.changed || answer->changed;
}

api::HostsFindings HostDiagnoses::list(const Groups& groups) const {
    api::HostsFindings listed;
    for (const auto& [key, group] : groups) {
        auto& one = listed.emplace_back(api::HostsFinding{
            group.finding, fold_nodeset(names_of(names_, group.hosts)), group.hosts.size()});
        if (group.messages_differ) one.example = names_[*group.hosts.begin()];
        if (one.remedy.fix && !one.remedy.fix->host) one.remedy.fix->host = one.nodeset;
    }
    return listed;
}

api::HostsDoctorReply HostDiagnoses::merge(HostFailures failures) const {
    failures.insert(incompatible_.begin(), incompatible_.end());
    auto reply = reply_;
    reply.hosts = names_.size();
    reply.fixed = list(fixed_);
    reply.findings = list(findings_);
    append(reply.findings, group_failures(names_, failures));
    std::ranges::stable_sort(reply.findings, [](const auto& a, const auto& b) {
        if (a.severity != b.severity) return a.severity < b.severity;
        return a.hosts != b.hosts ? a.hosts > b.hosts : natural_less(a.nodeset, b.nodeset);
    });
    std::set<HostId> silent;
    for (const auto& [host, failure] : failures) silent.insert(host);
    reply.silent_nodeset = fold_nodeset(names_of(names_, silent));
    reply.healthy_nodeset = fold_nodeset(names_of(names_, healthy_));
    reply.ok = reply.ok && silent.empty();
    if (!silent.empty() && reply.verdict == Verdict::healthy) reply.verdict = Verdict::undecided;
    return reply;
}

Result<api::HostsDoctorReply> examine_hosts(const Targets& targets, const DoctorOrder& order,
                                            const Progress& progress) {
    HostDiagnoses diagnoses(targets.names);
    const auto add = [&diagnoses](HostId host, const std::string& json) {
        diagnoses.add(host, json);
    };
    const auto command = strf("{} {}", doctor_agent_command, single_quote(to_json(order)));
    const auto timeout =
        std::clamp<Duration>(from_seconds(order.checks.timeout), 5s, silence_limit);
    auto reply = diagnoses.merge(TRY(ask_hosts(targets, command, timeout, add, progress)));
    reply.dry_run = order.dry_run;
    return reply;
}

}  // namespace rdmactl::cluster
