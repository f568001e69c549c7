// Whether the settings that rdma.conf asks for are in effect.

#include "base/json.hpp"
#include "health/setup/differences.hpp"
#include "health/sources.hpp"
#include "host/processes.hpp"

namespace rdmactl::health {
namespace {

Result<Facts> read_setup(const Facts& known, const Call& call) {
    const auto ledger = read_ledger(call.root);
    const auto keys = SetupKeys::of(known.settings(), ledger.keys);
    const auto init = call.privileged ? host::as_init_sees(call.root) : call.root;
    const auto state = TRY(read_network_state(call.root, init, known.hardware->devices, keys,
                                              ledger, host::CmDirectories::existing));
    const auto occasion =
        to_json(keys) == to_json(ledger.keys) ? Occasion::upkeep : Occasion::command;
    return Facts{.setup = describe_differences(find_differences(state, keys, ledger, occasion),
                                               state, keys, ledger)};
}

}  // namespace

Sources setting_sources(const Facts& known, const Call& call) {
    if (!call.root.is_live() || !known.hardware || known.hardware->devices.empty() ||
        known.has_silent_port() ||
        (SetupKeys::of(known.settings(), {}).empty() && !call.root.exists(ledger_file)))
        return {};
    // The settings are those of the host's own interfaces, and the ledger may quote a private key.
    const bool is_hidden = call.root.is_for_anyone()
                               ? !call.root.is_public(ledger_file)
                               : call.root.exists(ledger_file) && !call.root.read(ledger_file);
    const auto recording = load_recording(call.root);
    if (is_hidden ||
        (recording && recording->network_namespace != known.hardware->network_namespace))
        return {};
    return {{"the settings of the rails", Check::settings, read_setup}};
}

}  // namespace rdmactl::health
