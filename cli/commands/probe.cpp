#include "cli/commands/probe.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "probe/launch/launch.hpp"

namespace rdmactl::cli {
namespace {

std::string figure(double value) {
    return strf("{:.{}f}", value, value < 100 ? 2 : 0);
}

std::string describe(const api::PathEnd& end) {
    const auto address = end.lid != 0 ? strf("LID {}", end.lid) : end.address;
    return end.device.empty() ? address : strf("{}/{} {}", end.device, end.port, address);
}

std::string state_word(bool ok) {
    return ok ? paint("ok", Tone::good) : paint("failed", Tone::bad);
}

void print_details(const api::Path& path) {
    print("\n{}, {} to {}\n", path.host, describe(path.local), describe(path.peer));
    if (path.iterations > 0)
        print_field("Timed", strf("{} of {} bytes, MTU {}", count_of(path.iterations, "round trip"),
                                  path.size, path.mtu));
    if (const auto& flows = path.flows)
        print_field("Flows", strf("{} tried, {} failed{}{}{}", flows->tried, flows->failed,
                                  flows->pinned ? "" : "; their paths were sampled, and not pinned",
                                  flows->untried.empty() ? "" : "; ", flows->untried));
    if (path.connections)
        print_field("Streamed", "over " + count_of(*path.connections, "connection"));
    if (const auto& cycles = path.completion_cycles)
        print_field("Cycles", strf("{} to {} between receive completions, {:.1f} on average",
                                   cycles->min, cycles->max, cycles->mean));
    if (!path.ok || !path.findings.empty()) {
        print_field("Here", host::describe_rises(path.local.counters, "-"));
        print_field("Peer", host::describe_rises(path.peer.counters, "-"));
    }
    if (!path.histogram.empty()) print("\n{}", draw_histogram(path.histogram));
}

void render_probe(const api::ProbeReply& reply) {
    const auto failed = std::ranges::count(reply.hosts, false, &api::HostVerdict::ok);
    const bool one = reply.hosts.size() == 1;
    print_headline(
        "Probe of " + (one ? reply.hosts[0].host : count_of(reply.hosts.size(), "host")),
        reply.ok ? "healthy" : (one || failed == 0 ? "failed" : strf("{} failed", failed)),
        reply.ok ? Tone::good : Tone::bad);
    if (!reply.paths.empty() || !one) print("\n{}", paths_table(reply));
    for (const auto& path : reply.paths)
        if (one || !path.ok || !path.histogram.empty()) print_details(path);
    print_findings(reply.findings);
}

Result<Exit> run_probe(const Session& session, const api::ProbeRequest& request) {
    // Anyone else's probe should meet their own limits, cgroup and namespaces.
    const auto reply =
        TRY(is_host_root() ? session.call(api::probe, request) : probe::launch(request));
    session.show(reply, render_probe);
    return reply.ok ? Exit::ok : Exit::failed;
}

// "4096", "0x1000" or "4K".
Result<int> parse_bytes(const std::string& text) {
    const auto bytes = parse_number<int64_t>(text).value_or(parse_size(text).value_or(unlimited));
    if (bytes >= 0 && bytes <= INT32_MAX) return static_cast<int>(bytes);
    return fail(Code::usage, strf("'{}' is not a size below 2G, such as 4096 or 4K", text));
}

Option switch_off(std::string names, bool& target, std::string help) {
    return {std::move(names), "", std::move(help), [&target](const std::string&) {
                target = false;
                return Result<>{};
            }};
}

}  // namespace

std::vector<Option> tuning_options(api::Tuning& tuning, const TuningDefaults& defaults) {
    const auto with = [](std::string_view help, std::string_view fallback) {
        return strf("{} (default: {})", help, fallback);
    };
    return {
        option("-d,--ib-dev", "DEVICE", tuning.device, with("The RDMA device", defaults.device)),
        option("-i,--ib-port", "N", tuning.ib_port, "The port of the device"),
        option("-s,--size", "BYTES", tuning.size, parse_bytes,
               with("The size of a timed message", defaults.size)),
        option("-m,--mtu", "BYTES", tuning.mtu, parse_bytes, with("The path MTU", defaults.mtu)),
        option("-r,--rx-depth", "N", tuning.rx_depth,
               with("Receives to keep posted", defaults.rx_depth)),
        option("-n,--iters", "N", tuning.iterations, with("Round trips", defaults.iterations)),
        option("-l,--sl", "N", tuning.service_level, with("The service level", defaults.sl)),
        flag("-e,--events", tuning.events, "Sleep until a completion instead of polling"),
        option("-g,--gid-idx", "N", tuning.gid_index,
               with("The local GID", "one that suits the peer")),
        flag("-o,--odp", tuning.odp, "Use on-demand paging"),
        flag("-O,--iodp", tuning.implicit_odp, "Use implicit on-demand paging"),
        flag("-P,--prefetch", tuning.prefetch, "Prefetch the memory that is paged on demand"),
        flag("-t,--ts", tuning.timestamps, "Take the device's completion timestamps"),
        flag("-j,--dm", tuning.device_memory, "Use device memory"),
        flag("-N,--new_send", tuning.new_send, "Post sends through the ibv_wr_* interface"),
        flag("-U,--allow-cc-unprotected", tuning.cc_unprotected,
             "Use unprotected memory, in a confidential guest"),
    };
}

Option flows_option(std::optional<uint32_t>& flows) {
    const auto parse = [](const std::string& text) -> Result<uint32_t> {
        if (const auto count = parse_int<uint32_t>(text);
            count && *count >= 1 && *count <= api::max_flows)
            return *count;
        return fail(Code::usage, strf("'{}' is not a number from 1 to {}", text, api::max_flows));
    };
    return option("--flows", "N", flows, parse,
                  strf("Try so many flows on each RoCE v2 rail (default: {})", api::default_flows));
}

std::string paths_table(const api::ProbeReply& reply) {
    const bool bandwidth = std::ranges::any_of(
        reply.paths, [](const api::Path& path) { return path.bandwidth_gbps.has_value(); });
    Strings header{"HOST", "STATE", "LOCAL", "PEER", "MIN", "P50", "P99", "MAX", "MEAN (us)"};
    if (bandwidth) header.emplace_back("GBIT/S");
    Table table(header);
    const auto add = [&](Strings row) {
        row.resize(header.size());
        table.add(std::move(row));
    };
    for (const auto& path : reply.paths) {
        Strings row{path.host, state_word(path.ok), describe(path.local), describe(path.peer)};
        const auto& rtt = path.rtt_us;
        for (const double value : {rtt.min, rtt.p50, rtt.p99, rtt.max, rtt.mean})
            row.push_back(path.iterations > 0 ? figure(value) : "");
        if (path.bandwidth_gbps) row.push_back(strf("{:.3g}", *path.bandwidth_gbps));
        add(std::move(row));
    }
    for (const auto& host : reply.hosts)
        if (std::ranges::count(reply.paths, host.host, &api::Path::host) == 0)
            add({host.host, state_word(host.ok)});
    return table.text();
}

std::string draw_histogram(const std::vector<api::Bucket>& buckets) {
    constexpr size_t max_rows = 16;
    constexpr uint64_t width = 50;
    // Equal steps on a logarithmic scale keep both the peak and a long tail in view.
    const double least = std::max(buckets.front().from_us, 0.001);
    const size_t rows = std::min(max_rows, buckets.size());
    const double step = std::log(buckets.back().to_us / least) / static_cast<double>(rows);
    std::vector<uint64_t> counts(rows);
    for (const auto& bucket : buckets) {
        const double row = std::log((bucket.from_us + bucket.to_us) / 2 / least) / step;
        counts[row > 0 ? std::min(static_cast<size_t>(row), rows - 1) : 0] += bucket.count;
    }
    const uint64_t most = std::ranges::max(counts);
    auto text = strf("{:>11}  {:>8}\n", "FROM (us)", "COUNT");
    for (size_t row = 0; row < rows; ++row) {
        text += strf("{:>11}  {:>8}{}", figure(least * std::exp(step * static_cast<double>(row))),
                     counts[row], counts[row] > 0 ? "  " : "");
        for (uint64_t i = 0; i * most < counts[row] * width; ++i) text += "█";
        text += '\n';
    }
    return text;
}

Commands probe_commands() {
    const auto request = std::make_shared<api::ProbeRequest>();
    std::vector<Option> options{
        argument("HOST", request->hosts,
                 "A name, nodeset or address; the management address will do"),
        option("--timeout", "SECONDS", request->timeout, parse_seconds,
               "End by then, whatever happens (default: 10)"),
        option("--max-rtt", "TIME", request->max_rtt_us, parse_microseconds,
               "Fail if the median round trip is longer, such as 50us or 2ms"),
        flag("--bandwidth", request->bandwidth, "Also measure the send bandwidth"),
        flows_option(request->flows),
        flag("--rdma-cm", request->rdma_cm, "Also try each interface through rdma_cm"),
        flag("--histogram", request->histogram, "Draw the round-trip times"),
        flag("--all-pairs", request->all_pairs, "Try every local port with every port of the peer"),
        flag("--loopback", request->loopback, "Probe each local port against itself, without HOST"),
        switch_off("--no-fallback", request->fallback,
                   "Do not try an ibv_rc_pingpong server when there is no responder"),
        option("--pkey", "P_KEY", request->pkey, "The InfiniBand partition, such as 0x8001"),
        option("--tclass", "N", request->tclass,
               "The traffic class: DSCP times 4, plus ECN (default: ROCE_TCLASS)"),
        option("-p,--port", "PORT", request->port,
               "The responder's TCP port (default: RESPONDER_PORT)"),
    };
    append(options,
           tuning_options(request->tuning, {"all", "64", "the ports' own", "64", "100", "IB_SL"}));
    options.push_back({"-c,--chk", "", "Accepted; a probe always checks what comes back",
                       [](const std::string&) { return Result<>{}; }});
    const Strings common{"--timeout", "--max-rtt", "--bandwidth", "--histogram", "--loopback",
                         "--flows",   "--ib-dev",  "--size",      "--iters",     "--events"};
    for (auto& one : options) one.is_rare = !contains(common, one.long_name());
    return {{.name = "probe",
             .summary = "Prove that RDMA works to other hosts, or name the cause",
             .example = "rdmactl probe node2\nrdmactl probe node2 node3 --max-rtt 20us --bandwidth",
             .options = std::move(options),
             .run = [request](const Session& session) { return run_probe(session, *request); }}};
}

}  // namespace rdmactl::cli
