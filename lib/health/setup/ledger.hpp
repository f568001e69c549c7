// What we have set in this boot, and what each setting was before. The kernel does not tell our
// settings from those of others, so only this lets us take back our own and nothing else.
#pragma once

#include "health/setup/setting.hpp"

namespace rdmactl::health {

inline constexpr const char* ledger_file = "/run/rdmactl/setup.json";

// Goes up when a member changes its meaning.
inline constexpr int ledger_format = 1;

struct LedgerEntry {
    Setting setting;
    std::string before;
    // An entry is stored before its value is written, so while that goes on it has two.
    Strings ours;
    // The rest is about the last value that we have tried to write.
    std::string tried;
    std::string instance;  // see NetworkState::instance_of()
    int tries = 0;         // in a row, each soon after the one before
    double tried_s = 0;    // an uptime
    Obstacle obstacle = Obstacle::none;
    std::string cause;
    RDMACTL_FIELDS(LedgerEntry, setting, before, ours, tried, instance, tries, tried_s, obstacle,
                   cause)
};

// Only a change may make the directory that shows this value, so it leaves it here for the views.
struct ClassReading {
    std::string instance;
    std::optional<int> value;
    RDMACTL_FIELDS(ClassReading, instance, value)
};

struct Ledger {
    int format = ledger_format;
    SetupKeys keys;    // as of the last start or reload
    Strings uplinks;   // the interfaces of the default route, though it may be gone for a moment
    Strings admitted;  // the interfaces that are known to be no uplinks
    std::vector<LedgerEntry> entries;
    std::map<std::string, ClassReading> cm_classes;  // by port
    RDMACTL_FIELDS(Ledger, format, keys, uplinks, admitted, entries, cm_classes)

    // Null if there is none.
    const LedgerEntry* find(const Setting& setting) const;
    LedgerEntry& entry_for(const Setting& setting);
};

// A damaged one reads as empty, and the next reload makes it anew.
Ledger read_ledger(const Root& root);
// It is as private as rdma.conf. One that has nothing to keep is removed.
Result<> write_ledger(const Root& root, const Ledger& ledger);

}  // namespace rdmactl::health
