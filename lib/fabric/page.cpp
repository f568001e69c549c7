#include "fabric/page.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "fabric/links.hpp"

namespace rdmactl::fabric {
namespace {

using api::NodeKind;

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>rdmactl fabric</title>
<style>
  body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff; margin: 1.5em; }
  h1 { font-size: 1.5em; margin: 0 0 .3em; }
  small, .note { color: #555; }
  table { border-collapse: collapse; max-width: 75em; }
  th, td { text-align: left; vertical-align: top; padding: .3em .7em; border-bottom: 1px solid #ddd; }
  td:last-child { overflow-wrap: anywhere; }
  tr:target { background: #eee; }
  .map { overflow: auto; border: 1px solid #ccc; margin: .7em 0; }
  svg { display: block; margin: auto; font: 12px system-ui, sans-serif; }
  line { stroke: #c4c4c4; }
  line.error, line.warning { stroke: #9c2a00; stroke-width: 4; }
  line.warning { stroke-dasharray: 8 5; }
  rect { fill: #fff; stroke: #444; }
  rect.host { fill: #c4c4c4; stroke: none; }
  rect.bad { fill: #1a1a1a; }
  .name { paint-order: stroke; stroke: #fff; stroke-width: 4; }
  circle { fill: #1a1a1a; stroke: #fff; stroke-width: 2; }
  circle + text { fill: #fff; font-weight: 700; text-anchor: middle; }
</style>
)";

constexpr double least_column = 42;
constexpr double tier_height = 300;
constexpr double name_height = 140;
constexpr double host_pitch = 9;
constexpr size_t hosts_in_a_row = 4;
constexpr size_t max_findings_drawn = 200;
constexpr size_t max_label = 22;

struct Point {
    double x = 0;
    double y = 0;
};

struct Switch {
    api::LinkEnd node;
    std::set<std::string> neighbours;
    std::vector<api::Link> hosts;
    int tier = -1;
    Point place;
};

// A long name loses its beginning, because names tend to differ at their ends.
std::string label_of(const api::LinkEnd& node) {
    const auto name = node.name.empty() ? node.guid : switch_name_in(node.name);
    return name.size() > max_label ? "…" + name.substr(name.size() - max_label + 1) : name;
}

class FabricMap {
  public:
    explicit FabricMap(const api::Links& links) {
        for (const auto& link : links)
            for (size_t side = 0; side < 2; ++side) {
                if (link.ends[side].kind != NodeKind::switch_) continue;
                auto& own = switches_.try_emplace(link.ends[side].guid, Switch{link.ends[side]})
                                .first->second;
                if (link.joins_switches()) own.neighbours.insert(link.ends[1 - side].guid);
                if (link.ends[1 - side].kind == NodeKind::adapter) own.hosts.push_back(link);
            }
        find_tiers();
        lay_out();
    }

    std::string svg(const api::FabricFindings& findings) const {
        if (switches_.empty()) return "<p>This fabric has no switch to draw.</p>\n";
        std::string cables;
        std::string nodes;
        std::string marks;
        std::set<std::string> blamed;
        std::set<std::pair<int, int>> taken;
        for (size_t i = 0; i < std::min(findings.size(), max_findings_drawn); ++i)
            mark(findings[i], i + 1, blamed, taken, marks);
        for (const auto& [guid, one] : switches_) {
            for (const auto& other : one.neighbours)
                if (guid < other) cables += line(one.place, switches_.at(other).place, "");
            nodes += draw(one, blamed);
        }
        return strf(
            "<div class=map tabindex=0><svg width={:.0f} height={:.0f} role=img aria-label=\"The "
            "switches, by tier\">\n{}{}{}</svg></div>\n",
            size_.x, size_.y, cables, nodes, marks);
    }

  private:
    // The leaves are the switches with hosts, but a spine may have a management host or two.
    void find_tiers() {
        size_t most = 0;
        for (const auto& [guid, one] : switches_) most = std::max(most, one.hosts.size());
        std::vector<Switch*> tier;
        for (auto& [guid, one] : switches_)
            if (4 * one.hosts.size() >= most) tier.push_back(&one);
        while (!tier.empty()) {
            for (auto* one : tier) one->tier = static_cast<int>(tiers_.size());
            tiers_.push_back(std::exchange(tier, {}));
            for (auto& [guid, one] : switches_)
                if (one.tier < 0 &&
                    std::ranges::any_of(
                        one.neighbours,
                        [this](const auto& other) { return switches_.at(other).tier >= 0; }))
                    tier.push_back(&one);
        }
    }

    void lay_out() {
        size_t most_hosts = 0;
        for (const auto& tier : tiers_)
            size_.x = std::max({size_.x, 600.0, static_cast<double>(tier.size()) * least_column});
        for (size_t level = 0; level < tiers_.size(); ++level) {
            auto& tier = tiers_[level];
            std::ranges::stable_sort(tier, natural_less,
                                     [](const Switch* one) { return one->node.name; });
            for (size_t i = 0; i < tier.size(); ++i) {
                tier[i]->place = {20 + size_.x * (static_cast<double>(i) + 0.5) /
                                           static_cast<double>(tier.size()),
                                  name_height + 20 +
                                      tier_height * static_cast<double>(tiers_.size() - 1 - level)};
                size_.y = std::max(size_.y, tier[i]->place.y);
                std::ranges::sort(tier[i]->hosts, {},
                                  [](const api::Link& link) { return link.ends[0].port; });
                most_hosts = std::max(most_hosts, tier[i]->hosts.size());
                for (size_t n = 0; n < tier[i]->hosts.size(); ++n)
                    hosts_[tier[i]->hosts[n].ends[1].guid] = host_place(*tier[i], n);
            }
        }
        size_ = {size_.x + 40, size_.y + name_height + 50 +
                                   host_pitch * static_cast<double>(most_hosts) / hosts_in_a_row};
    }

    static Point host_place(const Switch& above, size_t index) {
        const size_t row = index / hosts_in_a_row;
        return {above.place.x + (static_cast<double>(index % hosts_in_a_row) - 1.5) * host_pitch,
                above.place.y + (above.tier == 0 ? name_height + 20 : 18) +
                    static_cast<double>(row) * host_pitch};
    }

    static std::string line(Point from, Point to, std::string_view kind) {
        return strf("<line class=\"{}\" x1={:.0f} y1={:.0f} x2={:.0f} y2={:.0f} />\n", kind, from.x,
                    from.y, to.x, to.y);
    }

    static std::string box(Point middle, double width, double height, std::string_view kind,
                           const std::string& title) {
        return strf(
            "<rect class=\"{}\" x={:.1f} y={:.1f} width={} height={} ><title>{}</title></rect>\n",
            kind, middle.x - width / 2, middle.y - height / 2, width, height, html_text(title));
    }

    static std::string draw(const Switch& one, const std::set<std::string>& blamed) {
        const bool is_leaf = one.tier == 0;
        auto svg = box(one.place, 32, 16, "", strf("{} {}", one.node.name, one.node.guid));
        svg += strf(
            "<text class=name text-anchor={} transform=\"translate({:.0f} {:.0f}) "
            "rotate(-90)\">{}</text>\n",
            is_leaf ? "end" : "start", one.place.x + 4, one.place.y + (is_leaf ? 14 : -14),
            html_text(label_of(one.node)));
        for (size_t i = 0; i < one.hosts.size(); ++i)
            svg += box(host_place(one, i), host_pitch - 2, host_pitch - 2,
                       blamed.contains(one.hosts[i].ends[1].guid) ? "host bad" : "host",
                       one.hosts[i].text());
        return svg;
    }

    // A heavy line for a link between switches, and the finding's number on it or on the switch.
    void mark(const api::FabricFinding& finding, size_t number, std::set<std::string>& blamed,
              std::set<std::pair<int, int>>& taken, std::string& svg) const {
        std::vector<Point> points;
        std::optional<Point> host;
        for (const auto& end : finding.ends) {
            if (switches_.contains(end.guid)) points.push_back(switches_.at(end.guid).place);
            if (hosts_.contains(end.guid) && blamed.insert(end.guid).second)
                host = hosts_.at(end.guid);
        }
        if (points.empty() && !host) return;
        const bool is_link = points.size() >= 2 && finding.ends[0].port && finding.ends[1].port &&
                             switches_.contains(finding.ends[0].guid) &&
                             switches_.contains(finding.ends[1].guid);
        auto place = points.empty() ? Point{host->x, host->y - 24} : points[0];
        if (is_link) {
            svg += line(points[0], points[1], name_of(finding.severity));
            place = {(points[0].x + points[1].x) / 2, (points[0].y + points[1].y) / 2};
        }
        while (
            !taken.emplace(static_cast<int>(place.x / 22), static_cast<int>(place.y / 22)).second)
            place.y -= 22;
        svg += strf(
            "<a href=\"#f{0}\"><title>{1}</title><circle cx={2:.0f} cy={3:.0f} r=11 /><text "
            "x={2:.0f} y={4:.0f} >{0}</text></a>\n",
            number, html_text(finding.message), place.x, place.y, place.y + 4);
    }

    std::map<std::string, Switch> switches_;
    std::map<std::string, Point> hosts_;
    std::vector<std::vector<Switch*>> tiers_;  // the leaves first
    Point size_;
};

}  // namespace

std::string html_page(const api::FabricReply& reply) {
    auto page =
        strf("{}<h1>Fabric: {}</h1>\n<p>{}. Scanned at {}.</p>\n", page_head,
             reply.ok ? "healthy" : "unhealthy", reply.counts.text(), local_time(reply.scanned_at));
    page += FabricMap(reply.links.value_or(api::Links{})).svg(reply.findings);
    page +=
        "<p class=note>Boxes are switches, and the small squares are their adapters. A heavy line "
        "is a link with an error, a dashed one has "
        "a warning, and a black square is an adapter with either. Each number is a row below. "
        "Point at anything for its name.</p>\n";
    if (reply.findings.empty()) return page;
    page += "<table>\n<tr><th>No.<th>Severity<th>Code<th>Evidence\n";
    for (size_t number = 0; const auto& one : reply.findings)
        page += strf("<tr id=f{0}><td>{0}<td>{1}<td>{2}<td>{3}<br><small>→ {4}</small>\n", ++number,
                     name_of(one.severity), name_of(one.code), html_text(one.message),
                     html_text(one.remedy.line()));
    return page + "</table>\n";
}

}  // namespace rdmactl::fabric
