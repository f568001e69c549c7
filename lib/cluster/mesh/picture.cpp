#include "cluster/mesh/picture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/nodeset.hpp"

namespace rdmactl::mesh {
namespace {

constexpr size_t max_rows_with_figures = 8;
constexpr size_t max_suspect_rows = 8;
constexpr size_t max_label_size = 26;

using MapRow = std::vector<HostId>;  // the hosts that share it

void spread(const MapRow& hosts, size_t count, std::vector<MapRow>& rows) {
    const size_t each = (hosts.size() + count - 1) / count;
    for (size_t i = 0; i < hosts.size(); ++i) {
        if (i % each == 0) rows.emplace_back();
        rows.back().push_back(hosts[i]);
    }
}

// Suspects get rows of their own. Spread among the others, a few would blacken the whole map.
std::vector<MapRow> rows_of(const Results& results, const api::MeshReply& reply) {
    const auto order = display_order(results, reply);
    const auto blamed =
        order.size() > max_map_rows ? suspect_hosts(reply) : std::set<std::string>{};
    MapRow healthy;
    MapRow suspects;
    for (const HostId host : order)
        (blamed.contains(results.name(host)) ? suspects : healthy).push_back(host);
    std::vector<MapRow> rows;
    spread(healthy, max_map_rows - std::min(suspects.size(), max_suspect_rows), rows);
    spread(suspects, max_suspect_rows, rows);
    return rows;
}

std::string label_of(const Results& results, const MapRow& row) {
    auto label = fold_nodeset(results.names(row));
    if (label.size() <= max_label_size || row.size() == 1) return label;
    return strf("{} and {} more", results.name(row[0]), row.size() - 1);
}

std::string_view shade(const Cell& cell, const Baseline& baseline) {
    if (cell.state == PairState::untested) return "?";
    if (cell.is_bad()) return cell.state == PairState::failed ? "X" : "S";
    const double ratio = cell.rtt_us / baseline.rtt_us;
    return ratio > 2 ? "▒" : ratio > 1.4 ? "░" : "·";
}

void add_acceptance_facts(std::vector<std::pair<std::string, std::string>>& facts,
                          const api::Acceptance& acceptance) {
    const auto& [gbps, percent, rtt_us] = acceptance.thresholds;
    Strings floors;
    if (gbps) floors.push_back(strf("at least {:g} Gb/s", *gbps));
    if (percent) floors.push_back(strf("at least {:g}% of the line rate", *percent));
    if (rtt_us) floors.push_back(strf("at most {:g} µs a round trip", *rtt_us));
    facts.emplace_back("Thresholds", floors.empty() ? "none given" : join(floors));
    std::optional<double> least_gbps;
    std::optional<double> most_us;
    for (const auto& host : acceptance.hosts)
        for (const auto& rail : host.rails) {
            if (!rail.worst_bandwidth_gbps) continue;
            least_gbps = std::min(least_gbps.value_or(INFINITY), *rail.worst_bandwidth_gbps);
            most_us = std::max(most_us, rail.worst_rtt_us);
        }
    if (least_gbps)
        facts.emplace_back(
            "Worst", strf("{:.1f} µs a round trip, {:.3g} Gb/s", most_us.value_or(0), *least_gbps));
    if (acceptance.duration_s > 0)
        facts.emplace_back("Load", "each rail in turn, in both directions");
    facts.emplace_back("Started", local_time(acceptance.started_at));
    facts.emplace_back("Lasted", acceptance.interrupted
                                     ? strf("{:.0f} s of {:g} s, until it was interrupted",
                                            acceptance.elapsed_s, acceptance.duration_s)
                                     : strf("{:.0f} s", acceptance.elapsed_s));
    for (const auto& [name, verdict, detail] : acceptance.checks)
        facts.emplace_back(
            static_cast<char>(toupper(name[0])) + name.substr(1),
            strf("{} ({})", verdict == api::CheckState::ok ? "passed" : "failed", detail));
}

}  // namespace

std::vector<HostId> display_order(const Results& results, const api::MeshReply& reply) {
    std::map<std::string, size_t> group_of;
    for (size_t i = 0; i < reply.groups.size(); ++i)
        for (const auto& host : reply.groups[i].hosts) group_of[host] = i;
    std::vector<HostId> order(results.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](HostId host) {
        const auto group = group_of.find(results.name(host));
        return group == group_of.end() ? reply.groups.size() : group->second;
    });
    return order;
}

std::set<std::string> suspect_hosts(const api::MeshReply& reply) {
    std::set<std::string> hosts;
    for (const auto& suspect : reply.suspects)
        if (suspect.kind != api::SuspectKind::pair && !suspect.host.empty())
            hosts.insert(suspect.host);
    return hosts;
}

std::string heat_map(const Results& results, const api::MeshReply& reply, const Paint& paint) {
    const auto rows = rows_of(results, reply);
    std::vector<size_t> row_of_host(results.size());
    Strings labels;
    size_t label_width = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
        for (const HostId host : rows[i]) row_of_host[host] = i;
        labels.push_back(label_of(results, rows[i]));
        label_width = std::max(label_width, labels.back().size());
    }
    std::vector<Cell> worst(rows.size() * rows.size());
    results.for_each([&](HostPair pair, const Cell& cell) {
        const auto [low, high] = std::minmax(row_of_host[pair.from], row_of_host[pair.to]);
        auto& known = worst[low * rows.size() + high];
        if (std::pair(cell.verdict(), cell.rtt_us) > std::pair(known.state, known.rtt_us))
            known = {.rtt_us = cell.rtt_us, .state = cell.verdict()};
    });

    const bool figures = rows.size() <= max_rows_with_figures;
    const size_t width = figures ? 8 : 2;
    std::string text(label_width + 3, ' ');
    for (size_t column = 1; column <= rows.size(); ++column)
        text += figures || column % 2 == 1 || column < 10 ? strf("{:>{}}", column, width) : "  ";
    text.erase(text.find_last_not_of(' ') + 1);
    for (size_t row = 0; row < rows.size(); ++row) {
        text += strf("\n{:<{}} {:>2}", labels[row], label_width, row + 1);
        for (size_t column = 0; column < rows.size(); ++column) {
            const auto& cell = worst[std::min(row, column) * rows.size() + std::max(row, column)];
            std::string mark(shade(cell, results.baseline()));
            if (row == column && rows[row].size() == 1)
                mark = "-";
            else if (figures && (cell.state == PairState::passed || cell.state == PairState::slow))
                mark = strf("{:.{}f}{}", cell.rtt_us, cell.rtt_us < 100 ? 1 : 0, mark);
            const auto padded = strf("{:>{}}", mark, width);
            text += cell.is_bad() ? paint(padded, cell.state) : padded;
        }
    }
    return strf("{}\n\n{}· usual  ░ over 1.4×  ▒ over 2×  S slow  X failed  ? untested\n", text,
                figures                            ? "Round trips in µs: "
                : rows.size() < row_of_host.size() ? "The worst pair: "
                                                   : "Round trips: ");
}

std::string_view mesh_state(const api::MeshReply& reply) {
    if (reply.acceptance && reply.acceptance->interrupted && reply.suspects.empty() &&
        !has_error(reply.findings))
        return "interrupted";
    return reply.ok ? "healthy" : reply.groups.empty() ? "unhealthy" : "split";
}

std::vector<std::pair<std::string, std::string>> mesh_facts(const api::MeshReply& reply) {
    const auto& counts = reply.counts;
    // A burn-in judges its thresholds by rail, so these pairs may still have missed them.
    Strings pairs{strf("{} {}", counts.passed, reply.acceptance ? "carried traffic" : "passed")};
    if (counts.recovered > 0) pairs[0] += strf(" ({} on a retest)", counts.recovered);
    if (counts.slow > 0) pairs.push_back(strf("{} slow", counts.slow));
    if (counts.failed > 0) pairs.push_back(strf("{} failed", counts.failed));
    if (counts.untested > 0) pairs.push_back(strf("{} untested", counts.untested));
    std::vector<std::pair<std::string, std::string>> facts{
        {"Hosts", reply.nodeset},
        {"Pairs", join(pairs)},
        {"Rounds", reply.retest_rounds == 0
                       ? std::to_string(reply.rounds)
                       : strf("{}, and {} of retests", reply.rounds, reply.retest_rounds)}};
    if (const auto& [complete, incomplete, flows, pinned] = reply.flows; flows > 0)
        facts.emplace_back(
            "Flows",
            strf("{} on each rail{}{}", flows, pinned ? "" : ", sampled and not pinned",
                 incomplete == 0 ? ""
                                 : strf("; {} of {} could not try all that were asked for",
                                        incomplete, count_of(complete + incomplete, "probe"))));
    Strings usual;
    if (reply.typical_rtt_us)
        usual.push_back(strf("{:.1f} µs a round trip", *reply.typical_rtt_us));
    if (reply.typical_bandwidth_gbps)
        usual.push_back(strf("{:.3g} Gb/s", *reply.typical_bandwidth_gbps));
    if (!usual.empty()) facts.emplace_back("Usual", join(usual));
    if (reply.acceptance) add_acceptance_facts(facts, *reply.acceptance);
    return facts;
}

std::string drain_command(const api::MeshReply& reply) {
    // scontrol would replace the reason of a node that is already out of service. The command
    // itself leaves those out, because it may be run much later, and on another host.
    return strf(
        "sinfo -ahN -n {} -o '%T %N' | awk '$1 !~ /drain|down|fail|inval|reboot|@/ {{print $2}}' | "
        "xargs -rt -I@ scontrol update nodename=@ state=drain reason='rdmactl mesh'",
        shell_quote(reply.suspect_nodeset));
}

}  // namespace rdmactl::mesh
