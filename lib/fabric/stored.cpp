#include "fabric/stored.hpp"

#include <set>

#include "fabric/names.hpp"
#include "health/privacy.hpp"

namespace rdmactl::fabric {
namespace {

constexpr const char* last_result_file = "/run/rdmactl/fabric/last.json";
constexpr const char* counters_file = "/run/rdmactl/fabric/counters.json";
constexpr size_t max_stored_size = size_t{64} << 20;
constexpr double hour_s = 3600;

struct LastResult {
    int format = 1;
    api::FabricReply scan;
    RDMACTL_FIELDS(LastResult, format, scan)
};

Result<> check_links(const api::Links& links) {
    for (const auto& link : links)
        if (link.ends.size() != 2) return fail(Code::protocol, "a link does not have two ends");
    return {};
}

Result<api::FabricReply> parse_last_result(std::string_view text) {
    auto last = TRY(from_json<LastResult>(text));
    if (last.format != LastResult{}.format || !last.scan.links)
        return fail(Code::protocol, "it is not a scan by this release");
    TRY(check_links(*last.scan.links));
    last.scan.fresh = false;
    return std::move(last.scan);
}

}  // namespace

api::Links SavedFabric::links_for(const Topology& topology) const {
    std::set<std::string_view> present;
    for (const auto& node : topology.nodes) present.insert(node.guid);
    const api::Links* best = nullptr;
    size_t most = 0;
    for (const auto& [links] : subnets) {
        size_t common = 0;
        for (const auto& link : links)
            for (const auto& end : link.ends) common += present.count(end.guid);
        if (common > most) std::tie(best, most) = std::pair(&links, common);
    }
    return best != nullptr ? *best : api::Links{};
}

Result<SavedFabric> parse_saved(std::string_view text) {
    auto saved = TRY(from_json<SavedFabric>(text));
    if (saved.format != SavedFabric{}.format)
        return fail(Code::unsupported,
                    strf("it has format {}, which a later release wrote", saved.format));
    for (const auto& [links] : saved.subnets) TRY(check_links(links));
    return saved;
}

Result<SavedFabric> load_saved(const Root& root) {
    if (!root.exists(saved_file)) return SavedFabric{};
    auto saved = root.read(saved_file, max_stored_size).and_then(parse_saved);
    if (saved) return saved;
    return fail(saved.error().code,
                strf("the cabling in {} cannot be used: {}", saved_file, saved.error().message),
                persistent_fix("rdmactl fabric save"));
}

Result<api::FabricReply> load_last_result(const Root& root) {
    constexpr const char* remedy = "sudo rdmactl fabric scan";
    if (!root.exists(last_result_file))
        return fail(Code::not_permitted,
                    "only root may scan the fabric, and root has not scanned it since the boot",
                    remedy);
    auto scan = root.read(last_result_file, max_stored_size).and_then(parse_last_result);
    if (scan) {
        // ib-node-name-map may have been made private since the scan.
        scan->has_private_names =
            scan->has_private_names || !NameMap::load(root.with_full_access()).is_public;
        return health::public_scan(std::move(*scan));
    }
    return fail(Code::not_permitted,
                strf("only root may scan the fabric, and its last result in {} cannot be used: {}",
                     last_result_file, scan.error().message),
                remedy);
}

Result<> save_last_result(const Root& root, const api::FabricReply& reply) {
    return root.replace(last_result_file, to_json(LastResult{.scan = reply}), private_mode);
}

CounterHistory CounterHistory::load(const Root& root) {
    auto history =
        from_json<CounterHistory>(root.read(counters_file, max_stored_size).value_or(""));
    return history && history->format_ == CounterHistory{}.format_ ? std::move(*history)
                                                                   : CounterHistory{};
}

Result<> CounterHistory::save(const Root& root) const {
    return root.replace(counters_file, to_json(*this));
}

void CounterHistory::observe(mad::Node& node, double uptime_s) {
    constexpr size_t max_nodes = 100'000;  // virtual functions come and go with new GUIDs
    if (!node.has_counters) return;
    if (nodes_.size() > max_nodes) nodes_.clear();
    auto& readings = nodes_[node.guid];
    Reading now{uptime_s};
    for (size_t number = 1; number < node.ports.size(); ++number)
        if (const auto& port = node.ports[number]; port.peer) {
            auto& errors = now.ports[std::to_string(number)] = port.errors;
            if (port.has_fec_count) errors.try_emplace(host::uncorrectable_blocks, 0);
        }
    if (readings.empty() || uptime_s - readings.back().uptime_s >= hour_s) readings.push_back(now);
    if (readings.size() > 2) readings.erase(readings.begin());

    node.rises_within_s = uptime_s - readings[0].uptime_s;
    for (const auto& [number, errors] : now.ports) {
        // A port that had no link then was not read, and its old errors are not new.
        auto& before = readings[0].ports.try_emplace(number, errors).first->second;
        // The others were zero if they are missing. FEC has a query of its own, which may be lost.
        for (const auto& [name, value] : errors)
            before.try_emplace(name, name == host::uncorrectable_blocks ? value : 0);
        node.ports[*parse_int<size_t>(number)].rises = host::counter_rises(before, errors);
    }
}

}  // namespace rdmactl::fabric
