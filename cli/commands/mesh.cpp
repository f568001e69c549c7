#include <ctime>

#include "base/output.hpp"
#include "cli/command.hpp"
#include "cli/commands/probe.hpp"
#include "cluster/launch/launcher.hpp"
#include "cluster/mesh/acceptance.hpp"
#include "cluster/mesh/blame.hpp"
#include "cluster/mesh/page.hpp"
#include "cluster/mesh/picture.hpp"
#include "cluster/mesh/run.hpp"
#include "fabric/names.hpp"

namespace rdmactl::cli {
namespace {

constexpr size_t max_suspects_shown = 100;
constexpr double max_seconds = 600;

struct MeshArguments {
    std::optional<std::string> nodeset;
    std::optional<cluster::Via> via;
    std::optional<std::string> html;
    mesh::MeshOptions options;
    api::Thresholds thresholds;
};

Result<double> parse_wait(const std::string& text) {
    const double seconds = TRY(parse_seconds(text));
    if (seconds > 0 && seconds <= max_seconds) return seconds;
    return fail(Code::usage, strf("'{}' is not above 0 and at most {} s", text, max_seconds));
}

Result<Duration> parse_host_timeout(const std::string& text) {
    return from_seconds(TRY(parse_wait(text)));
}

Result<double> parse_factor(const std::string& text) {
    if (const auto value = parse_decimal(text); value && *value > 1) return *value;
    return fail(Code::usage, strf("'{}' is not a number above 1", text));
}

Result<int> parse_sample(const std::string& text) {
    if (const auto count = parse_int<int>(text); count && *count > 0) return *count;
    return fail(Code::usage, strf("'{}' is not a whole number above 0", text));
}

Result<Duration> parse_duration(const std::string& text) {
    const double seconds = TRY(parse_seconds(text));
    if (seconds >= 1 && seconds <= 30 * 86400) return from_seconds(seconds);
    return fail(Code::usage, strf("'{}' is not between a second and 30 days", text));
}

Result<api::Thresholds> parse_floor(const std::string& text) {
    const auto lower = to_lower(trim(text));
    const auto digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
    const auto value = parse_decimal(lower.substr(0, digits));
    const auto unit = trim(std::string_view(lower).substr(digits));
    if (value > 0 && value <= 100 && unit == "%")
        return api::Thresholds{.min_bandwidth_percent = value};
    // GB/s is eight times as much.
    if (value > 0 && contains(Strings{"", "g", "gbps", "gb/s", "gbit/s"}, unit) &&
        !mentions(text, "GB"))
        return api::Thresholds{.min_bandwidth_gbps = value};
    return fail(
        Code::usage,
        strf("'{}' is neither Gb/s, such as 180, nor a share of the line rate, such as 90%", text));
}

// Absent for a plain mesh test.
std::optional<mesh::RailLog> prepare_burn_in(MeshArguments& arguments) {
    auto& options = arguments.options;
    if (options.duration == 0ms && !arguments.thresholds.has_bandwidth()) return std::nullopt;
    options.probe.bandwidth = true;
    options.probe.load = options.duration > 0ms;
    // The log applies this limit to each port. In the probe it would fail the whole pair.
    arguments.thresholds.max_rtt_us = std::exchange(options.probe.max_rtt_us, std::nullopt);
    if (arguments.thresholds.has_bandwidth()) options.rounds.least_share = 0;
    return mesh::RailLog(arguments.thresholds);
}

std::string command_line() {
    Strings words;
    for (const auto& word : split(Root{}.read("/proc/self/cmdline").value_or(""), {"\0", 1}))
        words.push_back(shell_quote(word));
    return join(words, " ");
}

// As one document in memory, the pairs of 4,096 hosts would take gigabytes.
void print_json(const api::MeshReply& reply, const mesh::Results& results) {
    const auto head = to_json(reply, 2);
    print("{},\n  \"pairs\": [", trim(head.substr(0, head.rfind('}'))));
    std::string_view separator;
    results.for_each([&](mesh::HostPair pair, const mesh::Cell&) {
        print("{}\n    {}", std::exchange(separator, ","), to_json(results.describe(pair)));
    });
    print("\n  ]\n}}\n");
}

void print_suspects(const api::MeshReply& reply) {
    if (!reply.suspects.empty()) print("\n");
    for (size_t i = 0; i < std::min(reply.suspects.size(), max_suspects_shown); ++i) {
        const auto& suspect = reply.suspects[i];
        print("{} ({}): {}\n", paint(name_of(suspect.kind), Tone::bad),
              name_of(suspect.finding.code), trim(suspect.host + " " + suspect.message));
        if (!suspect.finding.remedy.empty()) print("  → {}\n", suspect.finding.remedy.line());
    }
    if (reply.suspects.size() > max_suspects_shown)
        print("and {} more; --json and --html list them\n",
              reply.suspects.size() - max_suspects_shown);
    if (!reply.suspect_nodeset.empty())
        print("\nSuspects: {}\n  → {}\n", reply.suspect_nodeset, mesh::drain_command(reply));
}

void print_text(api::MeshReply reply, const mesh::Results& results) {
    make_printable(reply);
    print_headline(strf("Mesh of {} hosts", reply.hosts), mesh::mesh_state(reply),
                   reply.ok ? Tone::good : Tone::bad);
    for (const auto& [key, value] : mesh::mesh_facts(reply)) print_field(key, value);
    for (size_t i = 0; i < reply.groups.size(); ++i)
        print_field(strf("Group {}", i + 1), reply.groups[i].nodeset);
    print("\n{}", mesh::heat_map(results, reply, [](std::string_view mark, mesh::PairState state) {
              return paint(mark, state == mesh::PairState::failed ? Tone::bad : Tone::warning);
          }));
    print_findings(reply.findings);
    print_suspects(reply);
}

Result<Exit> mesh(const Session& session, MeshArguments arguments) {
    // No fallback: an ibv_rc_pingpong server takes one connection, and may be somebody's benchmark.
    arguments.options.probe.fallback = false;
    arguments.options.probe.check_host = false;
    const auto page = TRY(Output::open_if_given(arguments.html));
    const auto targets = TRY(cluster::find_targets(arguments.via, arguments.nodeset));
    auto log = prepare_burn_in(arguments);
    const auto started_at = time(nullptr);
    const auto start = std::chrono::steady_clock::now();
    ProgressLine line;
    const auto progress = [&line](const std::string& text) { line.show(text); };
    const bool is_acceptance = arguments.options.duration > 0ms;
    if (is_acceptance) std::ignore = mesh::scan_from(targets, 0, progress);
    const auto results =
        TRY(mesh::run_mesh(targets, arguments.options, log ? &*log : nullptr, progress));
    // An interrupt must not cost the record of hours.
    if (is_acceptance) cluster::defer_interrupts();

    // Only root on a host of the fabric gets the routes. Without them no link can be blamed.
    const auto routes =
        mesh::needs_routes(results)
            ? session.call(api::get_fabric_routes, {}).value_or(api::FabricRoutesReply{})
            : api::FabricRoutesReply{};
    auto reply = mesh::blame(
        results, from_json<fabric::Routes>(routes.routes.text).value_or(fabric::Routes{}));
    if (!log) mesh::blame_lost_rails(reply, results, arguments.options.probe.tuning.device);
    if (log) {
        mesh::blame_rails(reply, results, std::move(*log), arguments.options.rounds);
        auto& record = *reply.acceptance;
        record.started_at = started_at;
        record.ended_at = time(nullptr);
        record.duration_s = to_seconds(arguments.options.duration);
        record.elapsed_s =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        record.command = command_line();
        if (is_acceptance)
            mesh::add_final_checks(
                reply,
                mesh::run_final_checks(targets, record, arguments.options.host_timeout, progress));
    }
    line.clear();
    if (page) {
        // The results took minutes, and are shown whatever becomes of the page.
        const auto written =
            page->write(mesh::html_page(results, reply, local_time()),
                        fabric::NameMap::load({}).is_public ? public_mode : private_mode);
        if (!written) reply.findings.push_back(to_finding(written.error()));
    }
    session.apply_strictness(reply);
    const auto exit = reply.ok && !has_error(reply.findings) ? Exit::ok : Exit::failed;
    if (page && page->is_standard_output()) return exit;
    if (session.json())
        print_json(reply, results);
    else
        print_text(reply, results);
    return exit;
}

Result<Exit> agent(const Session& /*session*/) {
    TRY(mesh::run_agent());
    return Exit::ok;
}

Result<Exit> scan_for_a_burn_in(const Session& session) {
    const auto scan = [&]() -> Result<api::FabricReply> {
        const auto heartbeat = TRY(cluster::start_heartbeat());
        return session.call(api::scan_fabric, {});
    }();
    write_out(mesh::encode_scan(scan));
    return Exit::ok;
}

}  // namespace

Commands mesh_commands() {
    const auto given = std::make_shared<MeshArguments>();
    auto& rounds = given->options.rounds;
    auto& probe = given->options.probe;
    return {
        {.name = "mesh",
         .summary = "Probe all pairs of a cluster, and name the bad hosts",
         .example = "rdmactl mesh 'gpu[001-512]' --html mesh.html",
         .options =
             {argument("NODESET", given->nodeset,
                       "The hosts; by default those of the Slurm allocation"),
              via_option(given->via),
              option("--sample", "K", rounds.sample, parse_sample,
                     "Give each host K peers, not all"),
              flag("--bandwidth", probe.bandwidth, "Measure the bandwidth too"),
              flows_option(probe.flows),
              option("--duration", "TIME", given->options.duration, parse_duration,
                     "Burn in: repeat the rounds under load for this long, such as 8h"),
              option("--min-bandwidth", "GBPS", given->thresholds, parse_floor,
                     "Every rail must reach this, or a share of its line rate such as 90%"),
              option("--html", "FILE", given->html, "Also write the results as one web page"),
              option("--slow-factor", "X", rounds.slow_factor, parse_factor,
                     "A pair is slow at X times the usual round trip (4)"),
              option("--max-rtt", "TIME", probe.max_rtt_us, parse_microseconds,
                     "A pair fails above this round trip, such as 20us"),
              option("--timeout", "SECONDS", probe.timeout, parse_wait, "For each probe (10)"),
              option("--host-timeout", "SECONDS", given->options.host_timeout, parse_host_timeout,
                     "Give up on a host that stays silent for this long (30)"),
              option("-d,--ib-dev", "DEVICE", probe.tuning.device, "Probe from this device only"),
              option("-n,--iters", "N", probe.tuning.iterations, "Round trips in each probe"),
              flag("-e,--events", probe.tuning.events,
                   "Sleep until a completion instead of polling")},
         .run = [given](const Session& session) { return mesh(session, *given); }},
        {.name = mesh::agent_command, .run = agent},
        {.name = mesh::scan_agent_command, .run = scan_for_a_burn_in}};
}

}  // namespace rdmactl::cli
