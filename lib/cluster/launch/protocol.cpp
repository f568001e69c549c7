#include "cluster/launch/protocol.hpp"

#include <unistd.h>

#include <algorithm>

namespace rdmactl::cluster {
namespace {

// The shell around the agent prints these, so they come even from a host without rdmactl.
constexpr std::string_view node_prefix = "rdmactl-mesh-node ";
constexpr std::string_view exit_prefix = "rdmactl-mesh-exit ";
// Slurm breaks lines at 1 KiB, so a message is sent in pieces. The prefixes also tell them from
// what login scripts print.
constexpr std::string_view piece_prefix = "rdmactl-mesh-piece ";
constexpr std::string_view last_piece_prefix = "rdmactl-mesh-report ";
constexpr size_t piece_size = 900;
constexpr std::string_view heartbeat = "rdmactl-mesh-alive";
constexpr Duration heartbeat_interval = 2s;

constexpr size_t max_quoted = 300;
constexpr size_t complaints_kept = 5;
constexpr int command_not_found = 127;

// The text before the first `separator`, and that after it, which is empty if there is none.
std::pair<std::string, std::string> split_at(std::string_view text, std::string_view separator) {
    const size_t at = std::min(text.find(separator), text.size());
    return {std::string(text.substr(0, at)),
            std::string(text.substr(std::min(at + separator.size(), text.size())))};
}

}  // namespace

// Whatever the login shell is, this runs in sh.
std::string agent_script(std::string_view command) {
    return strf("exec 2>&1; echo {}$SLURMD_NODENAME; rdmactl {}; echo {}$?", node_prefix, command,
                exit_prefix);
}

std::string in_pieces(const std::string& json) {
    std::string text;
    for (size_t at = 0; at < json.size(); at += piece_size)
        text += strf("{}{}\n", at + piece_size < json.size() ? piece_prefix : last_piece_prefix,
                     json.substr(at, piece_size));
    return text;
}

Result<Child> start_heartbeat() {
    return Child::fork(STDOUT_FILENO, [](int output) {
        while (write_all(output, strf("{}\n", heartbeat), Deadline(heartbeat_interval)))
            Deadline(heartbeat_interval).pause(heartbeat_interval);
    });
}

AgentOutput::AgentOutput(const Targets& targets) : via_(targets.via) {
    for (HostId host = 0; host < std::ssize(targets.names); ++host)
        hosts_[targets.names[host]] = host;
}

void AgentOutput::restart() {
    tasks_.clear();
    streams_.clear();
}

std::optional<AgentEvent> AgentOutput::take(const std::string& line) {
    if (auto lost = lost_host(line)) return lost;
    const auto [padded_label, text] = split_at(line, ": ");
    const std::string label(trim(padded_label));
    if (via_ == Via::srun && text.starts_with(node_prefix))
        if (const auto host = hosts_.find(text.substr(node_prefix.size())); host != hosts_.end())
            tasks_.try_emplace(label, host->second);
    const auto& labels = via_ == Via::srun ? tasks_ : hosts_;
    if (const auto host = labels.find(label); host != labels.end())
        return take_from(host->second, text);
    if (complaints_.size() == complaints_kept) complaints_.erase(complaints_.begin());
    complaints_.push_back(line.substr(0, max_quoted));
    return std::nullopt;
}

// For a line in which the launcher says that it has given up on one of our hosts.
std::optional<AgentEvent> AgentOutput::lost_host(std::string_view line) {
    std::string rest;
    if (line.starts_with("clush: ") && mentions(line, ": exited with exit code "))
        rest = split_at(line, "clush: ").second;
    else if (line.starts_with("srun: error: Task launch for "))
        rest = split_at(line, " failed on node ").second;
    const auto [name, reason] = split_at(rest, ": ");
    const auto host = hosts_.find(name);
    if (host == hosts_.end() || !mentions(rest, ": ")) return std::nullopt;
    const auto& said = streams_[host->second].last_line;
    return AgentEvent{
        .host = host->second,
        .failure = HostFailure{HostFailure::Cause::unreachable, said.empty() ? reason : said},
        .fails_step = via_ == Via::srun};
}

std::optional<AgentEvent> AgentOutput::take_from(HostId host, std::string_view text) {
    auto& [json, last_line] = streams_[host];
    if (text == heartbeat) return AgentEvent{.host = host, .is_heartbeat = true};
    if (text.starts_with(piece_prefix)) {
        if (json.size() < max_message_size) json += text.substr(piece_prefix.size());
    } else if (text.starts_with(last_piece_prefix)) {
        json += text.substr(last_piece_prefix.size());
        last_line.clear();
        return AgentEvent{.host = host, .json = std::exchange(json, {})};
    } else if (text.starts_with(exit_prefix)) {
        const int status = parse_int<int>(text.substr(exit_prefix.size())).value_or(-1);
        HostFailure failure{HostFailure::Cause::not_installed};
        if (status != command_not_found)
            failure = {HostFailure::Cause::agent_ended,
                       strf("status {}{}{}", status, last_line.empty() ? "" : ": ", last_line)};
        return AgentEvent{.host = host, .failure = failure};
    } else if (!trim(text).empty() && !text.starts_with(trim(node_prefix))) {
        last_line = trim(text).substr(0, max_quoted);
    }
    return std::nullopt;
}

Strings LineSplitter::feed(std::string_view bytes) {
    Strings lines;
    while (!bytes.empty()) {
        const size_t end = std::min(bytes.find('\n'), bytes.size());
        if (partial_.size() <= max_size_) partial_ += bytes.substr(0, end);
        if (end == bytes.size()) break;
        if (partial_.ends_with('\r')) partial_.pop_back();
        if (partial_.size() <= max_size_) lines.push_back(partial_);
        partial_.clear();
        bytes.remove_prefix(end + 1);
    }
    return lines;
}

}  // namespace rdmactl::cluster
