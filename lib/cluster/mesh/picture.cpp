#include "cluster/mesh/picture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/nodeset.hpp"

namespace rdmactl::mesh {
namespace {

constexpr std::string_view page_template =
#include "page.html.inc"
    ;

constexpr size_t max_rows_with_figures = 8;
constexpr size_t max_suspect_rows = 8;
constexpr size_t max_label_size = 26;
constexpr size_t max_suspects_on_page = 2000;

using MapRow = std::vector<HostId>;  // the hosts that share it

// The hosts group by group when the fabric is split, and otherwise in the nodeset's order.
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
        if (suspect.kind != api::SuspectKind::pair) hosts.insert(suspect.host);
    return hosts;
}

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

std::string table_row(const Strings& cells, std::string_view tag = "td") {
    std::string row = "<tr>";
    for (const auto& cell : cells) row += strf("<{0}>{1}</{0}>", tag, cell);
    return row + "</tr>\n";
}

std::string table_section(const std::string& title, const std::string& rows,
                          const std::string& preface = "") {
    return strf("<h2>{}</h2>\n{}<div class=scroll tabindex=0><table>\n{}</table></div>\n", title,
                preface, rows);
}

std::string message_html(const std::string& message, const Finding& finding) {
    return html_text(message) + (finding.remedy.empty() ? ""
                                                        : strf("<br><small>→ {}</small>",
                                                               html_text(finding.remedy.line())));
}

std::string suspects_html(const api::MeshReply& reply) {
    if (reply.suspects.empty()) return "";
    auto html = table_row({"Host", "Kind", "Cause", "Evidence"}, "th");
    for (size_t i = 0; i < std::min(reply.suspects.size(), max_suspects_on_page); ++i) {
        const auto& suspect = reply.suspects[i];
        html += table_row({strf("<button data-host=\"{0}\">{0}</button>", html_text(suspect.host)),
                           std::string(name_of(suspect.kind)),
                           std::string(name_of(suspect.finding.code)),
                           message_html(suspect.message, suspect.finding)});
    }
    if (reply.suspects.size() > max_suspects_on_page)
        html += table_row({"", "", "",
                           strf("{} more are in the output of --json.",
                                reply.suspects.size() - max_suspects_on_page)});
    return table_section(count_of(reply.suspects.size(), "suspect"), html,
                         reply.suspect_nodeset.empty()
                             ? ""
                             : strf("<pre>{}</pre>\n", html_text(drain_command(reply))));
}

std::string rails_html(const api::Acceptance& acceptance) {
    const auto number = [](std::optional<double> value) {
        return value ? strf("{:.4g}", *value) : "-";
    };
    const auto text = [](const std::string& value) {
        return value.empty() ? "-" : html_text(value);
    };
    std::string hosts = table_row({"Hosts", "rdmactl", "Kernel", "Distribution"}, "th");
    for (const auto& alike : grouped(acceptance.hosts, [](auto& host) {
             return std::tuple(host.rdmactl, host.kernel, host.distribution);
         })) {
        Strings names;
        names.reserve(alike.size());
        for (const auto& host : alike) names.push_back(host.host);
        hosts += table_row({text(fold_nodeset(names)), text(alike[0].rdmactl),
                            text(alike[0].kernel), text(alike[0].distribution)});
    }
    std::string rails =
        table_row({"Host", "Port", "Result", "Model and firmware", "Line Gb/s", "Probes",
                   "Worst Gb/s", "Mean Gb/s", "Worst µs", "Drops", "Counters that rose"},
                  "th");
    for (const bool ok : {false, true})
        for (const auto& host : acceptance.hosts)
            for (const auto& rail : host.rails) {
                if (rail.ok != ok) continue;
                rails +=
                    table_row({text(host.host),
                               strf("{}<br><small>{}</small>", text(rail.port), text(rail.guid)),
                               !ok               ? "<b>failed</b>"
                               : rail.probes > 0 ? "passed"
                                                 : "untested",
                               text(rail.model + " " + rail.firmware), number(rail.line_gbps),
                               std::to_string(rail.probes), number(rail.worst_bandwidth_gbps),
                               number(rail.mean_bandwidth_gbps), number(rail.worst_rtt_us),
                               std::to_string(rail.link_drops),
                               html_text(host::describe_rises(rail.counters, "-"))});
            }
    return table_section("Software", hosts) + table_section("Rails", rails);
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
        facts.emplace_back("Load", "each rail in turn, in both directions, over one connection");
    facts.emplace_back("Started", local_time(acceptance.started_at));
    facts.emplace_back("Lasted", acceptance.interrupted
                                     ? strf("{:.0f} s of {:g} s, until it was interrupted",
                                            acceptance.elapsed_s, acceptance.duration_s)
                                     : strf("{:.0f} s", acceptance.elapsed_s));
}

std::string summary_html(const api::MeshReply& reply, std::string_view when) {
    std::string html = strf("<h1>{} Mesh of {} hosts: {}</h1>\n<dl>\n", reply.ok ? "✓" : "✗",
                            reply.hosts, mesh_state(reply));
    auto facts = mesh_facts(reply);
    facts.emplace_back("Ended", when);
    for (const auto& [key, value] : facts)
        html += strf("<dt>{}</dt><dd>{}</dd>\n", key, html_text(value));
    html += "</dl>\n";
    for (const auto& finding : reply.findings)
        html += strf("<p class=finding><b>{} ({})</b>: {}</p>\n", name_of(finding.severity),
                     name_of(finding.code), message_html(finding.message, finding));
    auto groups = table_row({"Hosts", "Nodeset"}, "th");
    for (const auto& group : reply.groups)
        groups += table_row({std::to_string(group.hosts.size()), html_text(group.nodeset)});
    if (!reply.groups.empty()) html += table_section("Groups", groups);
    return html + suspects_html(reply) + (reply.acceptance ? rails_html(*reply.acceptance) : "");
}

// Each figure is two characters of 64 values each: the state in two bits, then ten bits that
// hold the logarithm of its ratio to the usual one. Zero there means that it was not measured.
void append_figure(std::string& text, PairState state, double value, double usual) {
    constexpr std::string_view alphabet =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    long level = 0;
    if (value > 0 && usual > 0)
        level = std::clamp(std::lround(384 + 32 * std::log2(value / usual)), 1L, 1023L);
    const long code = static_cast<long>(state) << 10 | level;
    text += alphabet[code >> 6];
    text += alphabet[code & 63];
}

struct PageData {
    Strings hosts;
    Strings suspects;
    double usual_rtt_us = 0;
    double usual_gbps = 0;
    std::string rtt;  // the upper triangle, row by row
    std::string bandwidth;
    RDMACTL_FIELDS(PageData, hosts, suspects, usual_rtt_us, usual_gbps, rtt, bandwidth)
};

std::string page_data(const Results& results, const api::MeshReply& reply) {
    const auto order = display_order(results, reply);
    const auto suspects = suspect_hosts(reply);
    const auto& usual = results.baseline();
    PageData data{
        results.names(order), {suspects.begin(), suspects.end()}, usual.rtt_us, usual.gbps};
    for (size_t row = 0; row < order.size(); ++row) {
        for (size_t column = row + 1; column < order.size(); ++column) {
            const auto& cell = results.cell({order[row], order[column]});
            append_figure(data.rtt, cell.state, cell.rtt_us, usual.rtt_us);
            if (usual.gbps > 0) append_figure(data.bandwidth, cell.state, cell.gbps, usual.gbps);
        }
    }
    // Inside a script element only "<" can end the data.
    return replace_all(to_json(data), "<", "\\u003c");
}

}  // namespace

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
        if (std::pair(cell.state, cell.rtt_us) > std::pair(known.state, known.rtt_us)) known = cell;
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

std::string html_page(const Results& results, const api::MeshReply& reply, std::string_view when) {
    std::string page(page_template);
    // The later place first, so that no text of a peer is ever searched for a marker.
    const auto fill = [&page](std::string_view marker, const std::string& content) {
        page.replace(page.find(marker), marker.size(), content);
    };
    fill("{{data}}", page_data(results, reply));
    fill("{{summary}}", summary_html(reply, when));
    return page;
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
