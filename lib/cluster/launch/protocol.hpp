// How agents talk back through a launcher, which relays lines and labels each with its origin.
#pragma once

#include "cluster/launch/targets.hpp"

namespace rdmactl::cluster {

inline constexpr size_t max_message_size = size_t{256} << 10;

// The script that runs `rdmactl COMMAND` as an agent. Arguments in `command` must be quoted.
std::string agent_script(std::string_view command);

// The lines in which an agent prints one message.
std::string in_pieces(const std::string& json);

// For an agent that may take longer than a silent host is waited for. It beats until the child is
// destroyed.
Result<Child> start_heartbeat();

// A whole message from a host, or the news that none will come.
struct AgentEvent {
    HostId host = 0;
    std::string json;
    std::optional<HostFailure> failure;
    // srun gives up a whole job step that it cannot start on one host, and must then run again.
    bool fails_step = false;
    bool is_heartbeat = false;  // and nothing else: the agent is still at work
};

// Turns the output of a launcher into events.
class AgentOutput {
  public:
    explicit AgentOutput(const Targets& targets);

    // Before the first line of each launch.
    void restart();
    std::optional<AgentEvent> take(const std::string& line);
    // The last few lines of the launcher itself.
    const Strings& complaints() const { return complaints_; }

  private:
    struct Stream {
        std::string json;       // the pieces so far
        std::string last_line;  // other than a piece: it may say why the agent ended
    };

    std::optional<AgentEvent> lost_host(std::string_view line);
    std::optional<AgentEvent> take_from(HostId host, std::string_view text);

    Via via_;
    std::map<std::string, HostId> hosts_;  // clush labels lines with the host's name
    std::map<std::string, HostId> tasks_;  // srun labels them with the task's number
    std::map<HostId, Stream> streams_;
    Strings complaints_;
};

// Cuts a stream into lines, and drops those that are too long.
class LineSplitter {
  public:
    explicit LineSplitter(size_t max_size) : max_size_(max_size) {}
    Strings feed(std::string_view bytes);

  private:
    size_t max_size_;
    std::string partial_;
};

}  // namespace rdmactl::cluster
