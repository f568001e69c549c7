#include "health/setup/ledger.hpp"

#include "base/json.hpp"

namespace rdmactl::health {

const LedgerEntry* Ledger::find(const Setting& setting) const {
    for (const auto& entry : entries)
        if (entry.setting.is(setting)) return &entry;
    return nullptr;
}

LedgerEntry& Ledger::entry_for(const Setting& setting) {
    const auto* const known = find(setting);
    auto& entry = known != nullptr ? entries[known - entries.data()] : entries.emplace_back();
    entry.setting = setting;
    return entry;
}

Ledger read_ledger(const Root& root) {
    const auto ledger = from_json<Ledger>(root.read(ledger_file).value_or(""));
    return ledger && ledger->format == ledger_format ? *ledger : Ledger{};
}

Result<> write_ledger(const Root& root, const Ledger& ledger) {
    if (ledger.keys.empty() && ledger.entries.empty()) return root.remove(ledger_file);
    const auto text = to_json(ledger) + "\n";
    const bool is_public = config::is_public(root);
    if (root.read(ledger_file) == text && root.is_public(ledger_file) == is_public) return {};
    if (is_public && !root.is_public(ledger_file)) TRY(root.remove(ledger_file));
    return root.replace(ledger_file, text, is_public ? public_mode : private_mode);
}

}  // namespace rdmactl::health
