// The same lines as a launcher's output in a burn-in, a comparison and `doctor --hosts`, and as an
// agent's orders.

#include "cluster/compare/compare.hpp"
#include "cluster/doctor/doctor.hpp"
#include "cluster/mesh/agent_pool.hpp"
#include "cluster/mesh/blame.hpp"
#include "cluster/mesh/page.hpp"
#include "cluster/mesh/picture.hpp"

using namespace rdmactl;
using namespace rdmactl::mesh;

namespace {

void coordinate(const Targets& targets, const Strings& lines) {
    const MeshOptions options;
    Results results(targets.names);
    RailLog log({.min_bandwidth_percent = 50});
    AgentPool pool(targets, options, results, &log);
    pool.launch({}).value();
    int rounds = 0;
    for (const auto& line : lines) {
        if (!pool.on_output({line}, true, {}) || pool.state() == AgentPool::State::must_launch)
            break;
        if (pool.state() == AgentPool::State::idle)
            pool.begin(rounds++ % 2 == 0 ? inspection_round(results) : Round{{{0, 1}}}, {});
    }
    results.find_outliers(options.rounds.slow_factor);
    auto reply = blame(results);
    blame_rails(reply, results, log, options.rounds);
    html_page(results, reply, "");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    const auto lines = cluster::LineSplitter(4096).feed(text);
    for (const auto via : {Via::clush, Via::srun}) {
        Targets targets{via, "", {"a", "b"}, {"a", "b"}};
        coordinate(targets, lines);
        cluster::AgentOutput output(targets);
        cluster::HostProfiles profiles;
        cluster::HostDiagnoses diagnoses(targets.names);
        cluster::HostFailures failures;
        for (const auto& line : lines) {
            const auto event = output.take(line);
            if (event && event->failure) failures[event->host] = *event->failure;
            if (!event || event->failure) continue;
            profiles.add(event->host, event->json);
            diagnoses.add(event->host, event->json);
        }
        profiles.compare(targets.names, failures);
        profiles.compare(targets.names, failures, 1);
        diagnoses.merge(failures);
        apply_node_states(targets, text, false);
    }
    MeshAgent agent(1);
    for (const auto& line : lines)
        if (!agent.on_line(line).value_or(false)) break;
    return 0;
}
