#include "cluster/mesh/run.hpp"

#include <cmath>
#include <random>

#include "base/debug.hpp"
#include "cluster/launch/launcher.hpp"

namespace rdmactl::mesh {
namespace {

Duration now() {
    return std::chrono::ceil<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

// Sends the pool's orders, waits for something to happen, and tells the pool.
Result<> relay(cluster::Launcher& launcher, AgentPool& pool) {
    const auto lines = TRY(launcher.exchange(pool.take_orders(), Deadline(pool.timeout())));
    return pool.on_output(lines, launcher.runs(), now());
}

}  // namespace

Result<Results> run_mesh(const Targets& targets, const MeshOptions& options, RailLog* log,
                         const cluster::Progress& progress) {
    Results results(targets.names);
    AgentPool pool(targets, options, results, log);
    std::unique_ptr<cluster::Launcher> launcher;
    const auto launch = [&]() -> Result<> {
        while (pool.state() == AgentPool::State::must_launch) {
            launcher.reset();
            const auto hosts = TRY(pool.launch(now()));
            const DebugTimer timer(strf("launch on {}", count_of(hosts.size(), "host")));
            launcher = std::make_unique<cluster::Launcher>();
            TRY(launcher->start(targets, hosts, options.host_timeout, agent_command));
            while (pool.state() == AgentPool::State::starting) {
                progress(pool.start_progress());
                TRY(relay(*launcher, pool));
            }
        }
        return {};
    };
    TRY(launch());
    // A new order each time, so that repeated samples cover different pairs.
    const auto schedule = shuffled_schedule(results, std::random_device()());
    pool.set_up(schedule);
    const auto run = [&](const Round& round) -> Result<> {
        const DebugTimer timer(
            strf("{}; {}", round.progress, count_of(round.pairs.size(), "pair")));
        progress(round.progress);
        pool.begin(round, now());
        while (pool.state() == AgentPool::State::probing) {
            TRY(relay(*launcher, pool));
            if (pool.state() != AgentPool::State::must_launch) continue;
            TRY(launch());
            pool.set_up(schedule);
            pool.begin(pool.unfinished_round(), now());
        }
        return {};
    };
    const auto ran = log == nullptr
                         ? run_rounds(results, schedule, options.rounds, run)
                         : run_burn_in(results, schedule, options.rounds, options.duration, run);
    if (ran) return results;
    if (log == nullptr) return Failure(ran.error());
    // A burn-in keeps its results so far, whether a signal or a failing launcher ended it.
    results.interrupted = true;
    if (!launcher || !launcher->take_interrupt())
        log->failure = ran.error();
    else if (!run(inspection_round(results)) && launcher)
        launcher->take_interrupt();
    results.find_outliers(INFINITY, 0);  // without retests, no pair counts as slow
    return results;
}

}  // namespace rdmactl::mesh
