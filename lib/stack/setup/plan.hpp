// Which differences to write now, and what the ledger must then remember. These functions are pure.
#pragma once

#include "stack/plan.hpp"

namespace rdmactl::stack {

// Changes that stand or fall together: the QoS of an interface, the MTUs of a port, or one setting
// that disturbs nothing.
using ChangeGroup = std::vector<health::SettingChange>;

std::vector<ChangeGroup> group_changes(const health::Differences& differences);

// Takes over what has been found, and drops the entries that no longer serve.
void update_ledger(health::Ledger& ledger, const health::Differences& differences,
                   const health::NetworkState& state, health::Occasion occasion);

// Whether we have written this value so often and so lately that somebody must be putting it back.
bool is_a_fight(const health::Ledger& ledger, const health::SettingChange& change,
                const health::NetworkState& state, double now_s);
// Before the change is made, so that one which is killed can still be taken back.
void note_try(health::Ledger& ledger, const health::SettingChange& change,
              const health::NetworkState& state, double now_s);
void note_success(health::Ledger& ledger, const health::SettingChange& change);
void note_obstacle(health::Ledger& ledger, const health::SettingChange& change,
                   const health::NetworkState& state, health::Obstacle obstacle,
                   std::string cause = {});

// The ports that the keys pass over, and why.
Steps plan_ports_left_alone(const health::Differences& differences, const health::SetupKeys& keys);
// Keys that cannot do what they were probably meant to.
Findings doubts_about(const health::SetupKeys& keys, const health::NetworkState& state);

}  // namespace rdmactl::stack
