#include "cluster/mesh/page.hpp"

#include <cmath>

#include "base/nodeset.hpp"
#include "cluster/mesh/picture.hpp"

namespace rdmactl::mesh {
namespace {

constexpr std::string_view page_template =
#include "page.html.inc"
    ;

constexpr size_t max_suspects_on_page = 2000;

std::string table_row(const Strings& cells, std::string_view tag = "td") {
    std::string row = "<tr>";
    for (const auto& cell : cells) row += strf("<{0}>{1}</{0}>", tag, cell);
    return row + "</tr>\n";
}

// A printer repeats it on each page.
std::string table_head(const Strings& titles) {
    return strf("<thead>{}</thead>\n", table_row(titles, "th"));
}

std::string cell_text(std::string_view value) {
    return trim(value).empty() ? "-" : html_text(value);
}

std::string table_section(const std::string& title, const std::string& rows,
                          const std::string& preface = "") {
    return strf("<h2>{}</h2>\n{}<table>\n{}</table>\n", title, preface, rows);
}

std::string message_html(const std::string& message, const Finding& finding) {
    return html_text(message) + (finding.remedy.empty() ? ""
                                                        : strf("<br><small>→ {}</small>",
                                                               html_text(finding.remedy.line())));
}

std::string suspects_html(const api::MeshReply& reply) {
    if (reply.suspects.empty()) return "";
    auto html = table_head({"Host", "Kind", "Cause", "Evidence"});
    for (size_t i = 0; i < std::min(reply.suspects.size(), max_suspects_on_page); ++i) {
        const auto& suspect = reply.suspects[i];
        html += table_row(
            {suspect.host.empty()
                 ? "-"
                 : strf("<button data-host=\"{0}\">{0}</button>", html_text(suspect.host)),
             std::string(name_of(suspect.kind)), std::string(name_of(suspect.finding.code)),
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
    std::string hosts = table_head({"Hosts", "rdmactl", "Kernel", "Distribution"});
    for (const auto& alike : grouped(acceptance.hosts, [](auto& host) {
             return std::tuple(host.rdmactl, host.kernel, host.distribution);
         })) {
        Strings names;
        names.reserve(alike.size());
        for (const auto& host : alike) names.push_back(host.host);
        hosts += table_row({cell_text(fold_nodeset(names)), cell_text(alike[0].rdmactl),
                            cell_text(alike[0].kernel), cell_text(alike[0].distribution)});
    }
    std::string rails = table_head({"Host", "Port", "Result", "Line Gb/s", "Probes", "Worst Gb/s",
                                    "Mean Gb/s", "Worst µs", "Drops", "Counters that rose"});
    for (const bool ok : {false, true})
        for (const auto& host : acceptance.hosts)
            for (const auto& rail : host.rails) {
                if (rail.ok != ok) continue;
                rails +=
                    table_row({cell_text(host.host), cell_text(rail.port),
                               !ok               ? "<b>failed</b>"
                               : rail.probes > 0 ? "passed"
                                                 : "untested",
                               number(rail.line_gbps), std::to_string(rail.probes),
                               number(rail.worst_bandwidth_gbps), number(rail.mean_bandwidth_gbps),
                               number(rail.worst_rtt_us), std::to_string(rail.link_drops),
                               html_text(host::describe_rises(rail.counters, "-"))});
            }
    return table_section("Software", hosts) + table_section("Rails", rails);
}

std::string inventory_html(const api::Acceptance& acceptance) {
    const auto lines = [](const auto& parts, auto text_of) {
        Strings texts;
        for (const auto& part : parts) texts.push_back(html_text(std::invoke(text_of, part)));
        return texts.empty() ? "-" : join(texts, "<br>");
    };
    auto rows = table_head(
        {"Host", "Port and GUID", "Adapter", "Serial number", "Cable", "Serial number", "Switch"});
    for (const auto& host : acceptance.hosts)
        for (const auto& rail : host.rails) {
            const auto label = rail.adapter.value_or(host::AdapterLabel{});
            rows += table_row(
                {cell_text(host.host),
                 strf("{}<br><small>{}</small>", cell_text(rail.port), cell_text(rail.guid)),
                 strf("{}<br><small>{} {}</small>", cell_text(label.part), html_text(rail.model),
                      html_text(rail.firmware)),
                 cell_text(label.serial),
                 lines(rail.cables,
                       [](const host::Cable& one) { return one.vendor + " " + one.part; }),
                 lines(rail.cables, &host::Cable::serial),
                 lines(rail.neighbours, &host::LldpNeighbour::text)});
        }
    return table_section("Adapters and cables", rows);
}

// All that the final checks have to say, warnings too.
std::string checks_html(const api::Acceptance& acceptance) {
    std::string rows;
    const auto add = [&rows](const char* check, const std::string& hosts, const Finding& one) {
        rows += table_row({check, cell_text(hosts),
                           strf("{} ({})", name_of(one.severity), name_of(one.code)),
                           message_html(one.message, one)});
    };
    for (const auto& one : acceptance.doctor.value_or(api::HostsDoctorReply{}).findings)
        add("doctor", one.nodeset, one);
    const auto comparison = acceptance.compare.value_or(api::CompareReply{});
    for (const auto& one : comparison.outliers)
        add("compare", one.nodeset, error_finding(Code::drift, one.text()));
    for (const auto& one : comparison.findings)
        add(one.code == Code::miscabled ? "cables" : "compare", "", one);
    for (const auto& one : acceptance.fabric.value_or(api::FabricReply{}).findings)
        add("cables", "", one);
    return rows.empty()
               ? ""
               : table_section("Findings of the checks",
                               table_head({"Check", "Hosts", "Finding", "Evidence"}) + rows);
}

std::string summary_html(const api::MeshReply& reply, std::string_view when) {
    std::string html = strf("<h1>{} Mesh of {} hosts: {}</h1>\n<dl>\n", reply.ok ? "✓" : "✗",
                            reply.hosts, mesh_state(reply));
    auto facts = mesh_facts(reply);
    facts.emplace(std::ranges::find(facts, "Lasted", [](auto& fact) { return fact.first; }),
                  "Ended", when);
    if (reply.acceptance) facts.emplace_back("Command", reply.acceptance->command);
    for (const auto& [key, value] : facts)
        html += strf("<dt>{}</dt><dd>{}</dd>\n", key, html_text(value));
    html += "</dl>\n";
    for (const auto& finding : reply.findings)
        html += strf("<p class=finding><b>{} ({})</b>: {}</p>\n", name_of(finding.severity),
                     name_of(finding.code), message_html(finding.message, finding));
    auto groups = table_head({"Hosts", "Nodeset"});
    for (const auto& group : reply.groups)
        groups += table_row({std::to_string(group.hosts.size()), html_text(group.nodeset)});
    if (!reply.groups.empty()) html += table_section("Groups", groups);
    html += suspects_html(reply);
    if (const auto& record = reply.acceptance)
        html += checks_html(*record) + rails_html(*record) + inventory_html(*record);
    return html;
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
            append_figure(data.rtt, cell.verdict(), cell.rtt_us, usual.rtt_us);
            if (usual.gbps > 0)
                append_figure(data.bandwidth, cell.verdict(), cell.gbps, usual.gbps);
        }
    }
    // Inside a script element only "<" can end the data.
    return replace_all(to_json(data), "<", "\\u003c");
}

}  // namespace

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

}  // namespace rdmactl::mesh
