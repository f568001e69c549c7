#include "api/config.hpp"
#include "daemon/methods.hpp"
#include "stack/changes.hpp"

namespace rdmactl::daemon {
namespace {

Result<api::ConfigReply> get_config(const api::Empty& /*request*/, const Call& call) {
    config::Config config;
    if (const auto& file = call.scope.config_file; file.empty())
        config = config::Config::load(call.root);
    else
        config.add_file(file, Root{}.read(file));

    api::ConfigReply reply{.ok = !has_error(config.findings()), .findings = config.findings()};
    for (const auto& key : config::all_keys())
        if (!key.obsolete || !config.text(key.key).empty())
            reply.settings.push_back(config.setting(key.key));
    return reply;
}

Result<api::ConfigReply> set_config(const api::SetConfigRequest& request, const Call& call) {
    const auto key = config::find_key(request.key);
    if (!key) return fail(Code::bad_config, key.error().message, key.error().remedy);
    TRY(config::set(call.root, *key, request.value));
    TRY(stack::update_deny_list(call));
    const auto config = config::Config::load(call.root);
    return api::ConfigReply{
        !has_error(config.findings()), {config.setting(*key)}, config.findings()};
}

}  // namespace

Methods config_methods() {
    return {serve(api::get_config, get_config), serve(api::set_config, set_config)};
}

}  // namespace rdmactl::daemon
