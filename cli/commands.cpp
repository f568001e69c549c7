#include <algorithm>

#include "cli/command.hpp"

namespace rdmactl::cli {

// Each is in the file of its name under commands/. Commands of the same name are merged, so several
// files can add to `check`.
Commands compare_commands();
Commands config_commands();
Commands doctor_commands();
Commands env_commands();
Commands explain_commands();
Commands fabric_commands();
Commands healthcheck_commands();
Commands history_commands();
Commands memlock_commands();
Commands mesh_commands();
Commands metrics_commands();
Commands packages_commands();
Commands pingpong_commands();
Commands probe_commands();
Commands reference_commands();
Commands sm_commands();
Commands snapshot_commands();
Commands stack_commands();
Commands status_commands();
Commands top_commands();
Commands vma_commands();

namespace {

// The headings of --help, and its order.
constexpr std::pair<std::string_view, std::string_view> tasks[] = {
    {"Start here", "start status doctor probe explain"},
    {"Run the stack", "stop restart reload wait enable disable sm"},
    {"Set a host up", "config memlock check soft packages"},
    {"Watch a host", "healthcheck history top metrics snapshot diff baseline"},
    {"Check a cluster", "mesh compare fabric"},
    {"Other commands", "env pingpong version"}};

void group_by_task(Commands& commands) {
    auto next = commands.begin();
    for (const auto& [heading, names] : tasks)
        for (const auto& name : split(names)) {
            std::iter_swap(next, std::ranges::find(commands, name, &Command::name));
            next++->group = heading;
        }
}

}  // namespace

Command all_commands() {
    Command root{.name = "rdmactl",
                 .summary = "Start, check and prove the RDMA stack of this host",
                 .example = "rdmactl start && rdmactl probe node2"};
    auto& commands = root.subcommands;
    for (const auto file :
         {status_commands,   top_commands,     stack_commands,   config_commands,
          sm_commands,       memlock_commands, vma_commands,     probe_commands,
          pingpong_commands, doctor_commands,  explain_commands, healthcheck_commands,
          snapshot_commands, compare_commands, env_commands,     packages_commands,
          fabric_commands,   mesh_commands,    metrics_commands, history_commands,
          reference_commands}) {
        for (auto& command : file()) {
            const auto same =
                std::find_if(commands.begin(), commands.end(),
                             [&](const Command& one) { return one.name == command.name; });
            if (same == commands.end())
                commands.push_back(std::move(command));
            else
                for (auto& sub : command.subcommands) same->subcommands.push_back(std::move(sub));
        }
    }
    group_by_task(commands);
    return root;
}

}  // namespace rdmactl::cli
