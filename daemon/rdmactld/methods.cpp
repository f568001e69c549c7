#include "daemon/rdmactld/methods.hpp"

#include "api/config.hpp"
#include "api/packages.hpp"
#include "doctor/doctor.hpp"
#include "doctor/healthcheck.hpp"
#include "host/systemd.hpp"
#include "memlock/memlock.hpp"
#include "metrics/metrics.hpp"
#include "probe/launch/launch.hpp"
#include "sm/sm.hpp"
#include "stack/changes.hpp"
#include "status/status.hpp"
#include "vma/vma.hpp"

namespace rdmactl::daemon {

namespace {

Result<api::ConfigReply> get_config(const Empty& /*request*/, const Call& call) {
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

Result<api::MetricsReply> get_metrics(const Empty& /*request*/, const Call& call) {
    return api::MetricsReply{metrics::take(call)};
}

Result<Empty> reload_units(const Empty& /*request*/, const Call& call) {
    TRY(TRY(host::Systemd::connect(call.deadline)).reload());
    return Empty{};
}

}  // namespace

const Methods& all_methods() {
    static const Methods table{
        serve(api::status, status::status),
        serve(api::wait, status::wait),
        serve(api::get_facts, status::get_facts),
        serve(api::start, stack::start),
        serve(api::stop, stack::stop),
        serve(api::restart, stack::restart),
        serve(api::reload, stack::reload),
        serve(api::enable, [](Empty, const Call& call) { return stack::set_enabled(true, call); }),
        serve(api::disable,
              [](Empty, const Call& call) { return stack::set_enabled(false, call); }),
        serve(api::add_soft, stack::add_soft),
        serve(api::remove_soft, stack::remove_soft),
        serve(api::listen_nfs, stack::listen_nfs),
        serve(api::get_config, get_config),
        serve(api::set_config, set_config),
        serve(api::get_sm, sm::status),
        serve(api::get_sm_logs, sm::logs),
        serve(api::start_sm, sm::start),
        serve(api::stop_sm, sm::stop),
        serve(api::restart_sm, sm::restart),
        serve(api::sweep_sm, sm::sweep),
        serve(api::enable_sm, sm::enable),
        serve(api::disable_sm, sm::disable),
        serve(api::check_memlock,
              [](auto& request, auto& call) { return memlock::check(request, call); }),
        serve(api::set_memlock, memlock::set),
        serve(api::reset_memlock, memlock::reset),
        serve(api::check_vma, vma::check_vma),
        serve(api::reload_units, reload_units),
        serve(api::probe, [](auto& request, const Call&) { return probe::launch(request); }),
        serve(api::doctor, doctor::examine),
        serve(api::healthcheck, doctor::healthcheck),
        serve(api::metrics, get_metrics),
    };
    return table;
}

const MethodRow* find_method(std::string_view name) {
    for (const auto& row : all_methods())
        if (row.name == name) return &row;
    return nullptr;
}

std::string interface_description() {
    varlink::Interface interface;
    for (const auto& row : all_methods()) row.describe(interface);
    return interface.text();
}

}  // namespace rdmactl::daemon
