#include "daemon/rdmactld/methods.hpp"

#include "api/packages.hpp"
#include "fabric/enable.hpp"
#include "fabric/scan.hpp"
#include "host/systemd.hpp"
#include "memlock/memlock.hpp"
#include "monitor/record/search.hpp"
#include "packages/vma/vma.hpp"
#include "probe/launch/launch.hpp"
#include "sm/sm.hpp"
#include "stack/changes.hpp"
#include "stack/settings.hpp"
#include "views/doctor/doctor.hpp"
#include "views/doctor/healthcheck.hpp"
#include "views/jobenv/jobenv.hpp"
#include "views/metrics/metrics.hpp"
#include "views/snapshot/baseline.hpp"
#include "views/snapshot/snapshot.hpp"
#include "views/status/status.hpp"

namespace rdmactl::daemon {

namespace {

Result<api::MetricsReply> get_metrics(const Empty& /*request*/, const Call& call) {
    return api::MetricsReply{metrics::take(call, metrics::Readers::caller)};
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
        serve(api::enable, stack::enable),
        serve(api::disable, stack::disable),
        serve(api::add_soft, stack::add_soft),
        serve(api::remove_soft, stack::remove_soft),
        serve(api::listen_nfs, stack::listen_nfs),
        serve(api::get_config, stack::get_config),
        serve(api::set_config, stack::set_config),
        serve(api::unset_config, stack::unset_config),
        serve(api::get_sm, sm::status),
        serve(api::get_sm_logs, sm::logs),
        serve(api::get_partitions, sm::partitions),
        serve(api::start_sm, sm::start),
        serve(api::stop_sm, sm::stop),
        serve(api::restart_sm, sm::restart),
        serve(api::sweep_sm, sm::sweep),
        serve(api::enable_sm, sm::enable),
        serve(api::disable_sm, sm::disable),
        serve(api::scan_fabric, fabric::scan),
        serve(api::get_fabric_path, fabric::path),
        serve(api::get_fabric_routes, fabric::routes),
        serve(api::save_fabric, fabric::save),
        serve(api::forget_fabric, fabric::forget),
        serve(api::enable_port, fabric::enable_port),
        serve(api::check_memlock,
              [](auto& request, auto& call) { return memlock::check(request, call); }),
        serve(api::set_memlock, memlock::set),
        serve(api::reset_memlock, memlock::reset),
        serve(api::check_vma, vma::check_vma),
        serve(api::reload_units, reload_units),
        serve(api::probe, [](auto& request, const Call&) { return probe::launch(request); }),
        serve(api::doctor, doctor::examine),
        serve(api::healthcheck, doctor::healthcheck),
        serve(api::take_snapshot, snapshot::take_document),
        serve(api::get_profile, snapshot::get_profile),
        serve(api::get_baseline, snapshot::get_baseline),
        serve(api::save_baseline, snapshot::save_baseline),
        serve(api::forget_baseline, snapshot::forget_baseline),
        serve(api::get_job_environment, jobenv::get_environment),
        serve(api::get_history, monitor::get_history),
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
