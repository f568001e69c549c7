#include "config/keys.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include "base/nodeset.hpp"
#include "base/text.hpp"

namespace rdmactl::config {
namespace {

using Value = Result<std::string>;

Failure expected(std::string_view what, std::string_view value) {
    return fail(Code::bad_config, strf("expected {}, not '{}'", what, value.substr(0, 60)));
}

// Letters, digits and the given punctuation, and nothing that reads as an option.
bool is_word(std::string_view text, std::string_view punctuation) {
    for (const char c : text)
        if (isalnum(static_cast<unsigned char>(c)) == 0 && !contains(punctuation, c)) return false;
    return !text.empty() && text.size() <= 255 && text[0] != '-';
}

Value on_off(std::string_view value) {
    const auto word = to_lower(value);
    if (contains(Strings{"yes", "y", "true", "on", "1"}, word)) return "yes";
    if (contains(Strings{"no", "n", "false", "off", "0"}, word)) return "no";
    return expected("yes or no", value);
}

template <int least, int most>
Value integer(std::string_view value) {
    const auto number = parse_number<int>(value);
    if (number && *number >= least && *number <= most) return std::to_string(*number);
    return expected(strf("a number from {} to {}", least, most), value);
}

Value priority_or_none(std::string_view value) {
    if (contains(Strings{"none", "no", "off"}, to_lower(value))) return "none";
    if (auto priority = integer<0, 7>(value)) return priority;
    return expected("one priority from 0 to 7, or none", value);
}

Value path(std::string_view value) {
    if (value[0] == '/' && printable(value) == value) return std::string(value);
    return expected("an absolute path", value);
}

Value size(std::string_view value) {
    TRY(parse_size(value));
    return std::string(value);
}

Value interval(std::string_view value) {
    const double seconds = TRY(parse_seconds(value));
    if (seconds >= 1 && seconds <= 86400) return std::string(value);
    return expected("a time from 1s to 24h", value);
}

Value port_pattern(std::string_view value) {
    if (is_word(value, "_-./:@+*?[]")) return std::string(value);
    return expected("ports, as DEVICE, DEVICE/N, GUID or interface, with any wildcards", value);
}

bool is_gigabits(std::string_view unit) {
    return contains(Strings{"", "g", "gb", "gb/s", "gb/sec", "gbps", "gbit/s"}, to_lower(unit));
}

Value rate(std::string_view value) {
    // As sysfs gives them, for four lanes unless the name says otherwise.
    constexpr std::pair<std::string_view, int> names[] = {
        {"sdr", 10},     {"ddr", 20},  {"qdr", 40},     {"fdr10", 40}, {"fdr", 56}, {"edr", 100},
        {"hdr100", 100}, {"hdr", 200}, {"ndr200", 200}, {"ndr", 400},  {"xdr", 800}};
    for (const auto& [name, gbps] : names)
        if (to_lower(value) == name) return std::to_string(gbps);
    const auto end = std::min(value.find_first_not_of("0123456789."), value.size());
    const auto gbps = parse_decimal(value.substr(0, end));
    if (gbps && is_gigabits(value.substr(end))) return strf("{}", *gbps);
    return expected("a rate in Gb/s, such as 200, or a name such as HDR", value);
}

// "400 mlx5_8=200": the value for every port comes first, if there is one.
template <Value (*item)(std::string_view)>
Value for_each_port(std::string_view value) {
    Strings items;
    for (const auto& word : split(value, " \t,")) {
        if (!items.empty() && is_gigabits(word)) continue;
        const auto equals = word.find('=');
        if (equals == std::string::npos && !items.empty())
            return expected("one value, and then only exceptions such as mlx5_8=VALUE", value);
        const auto ports =
            equals == std::string::npos ? "" : TRY(port_pattern(word.substr(0, equals))) + "=";
        items.push_back(ports + TRY(item(word.substr(equals + 1))));
    }
    return items.empty() ? item(value) : join(items, " ");
}

Value log_level(std::string_view value) {
    if (auto word = to_lower(value); word == "info" || word == "debug") return word;
    return expected("info or debug", value);
}

Value anything(std::string_view value) {
    return on_off(value).value_or(std::string(value));
}

Value module(std::string_view value) {
    if (!is_word(value, "_-")) return expected("names of modules", value);
    return replace_all(value, "-", "_");
}

Value netdev(std::string_view value) {
    TRY(check_netdev_name(value));
    return std::string(value);
}

Value port(std::string_view value) {
    if (is_word(value, "_-./:")) return std::string(value);
    return expected("ports, as DEVICE/N or GUID", value);
}

// A nodeset is kept as it was written.
Value hosts(std::string_view value) {
    const auto names = TRY(expand_nodeset(value, max_list_items));
    for (const auto& name : names)
        if (!is_word(name, "_-.:%")) return expected("host names, nodesets or addresses", name);
    if (names.empty()) return expected("at least one host", value);
    if (mentions(value, "[")) return join(split(value), " ");
    Strings distinct;
    add_all_new(distinct, names);
    return join(distinct, " ");
}

Value subnet(std::string_view value) {
    const auto slash = value.find('/');
    const std::string address(value.substr(0, slash));
    const bool v6 = mentions(address, ":");
    const auto bits =
        slash == std::string_view::npos ? 0U : parse_int<unsigned>(value.substr(slash + 1));
    in6_addr parsed{};
    if (inet_pton(v6 ? AF_INET6 : AF_INET, address.c_str(), &parsed) == 1 && bits &&
        *bits <= (v6 ? 128U : 32U) && !contains(value, '\0'))
        return std::string(value);
    return expected("addresses or subnets, such as 10.0.0.0/8", value);
}

template <Value (*item)(std::string_view)>
Value list_of(std::string_view value) {
    Strings items;
    for (const auto& word : split(value, " \t,")) {
        add_new(items, TRY(item(word)));
        if (items.size() > max_list_items)
            return expected(strf("at most {} items", max_list_items), value);
    }
    // An empty access list must never be mistaken for the default one.
    if (items.empty()) return expected("at least one item", value);
    return join(items, " ");
}

template <Value (*item)(std::string_view)>
Value ranges_of(std::string_view value) {
    return list_of<item>(join(TRY(expand_nodeset(value, max_list_items)), " "));
}

constexpr KeyInfo keys[] = {
    {Key::ipoib_load, "IPOIB_LOAD", on_off},
    {Key::srp_load, "SRP_LOAD", on_off},
    {Key::srpt_load, "SRPT_LOAD", on_off},
    {Key::iser_load, "ISER_LOAD", on_off},
    {Key::isert_load, "ISERT_LOAD", on_off},
    {Key::rds_load, "RDS_LOAD", on_off},
    {Key::xprtrdma_load, "XPRTRDMA_LOAD", on_off},
    {Key::svcrdma_load, "SVCRDMA_LOAD", on_off},
    {Key::nfsordma_load, "NFSoRDMA_LOAD", on_off},
    {Key::nvme_load, "NVME_LOAD", on_off},
    {Key::nvmet_load, "NVMET_LOAD", on_off},
    {Key::nfsordma_port, "NFSoRDMA_PORT", integer<1, 65535>, "20049"},
    {Key::extra_modules, "EXTRA_MODULES", list_of<module>},
    {Key::soft_roce, "SOFT_ROCE", list_of<netdev>},
    {Key::soft_iwarp, "SOFT_IWARP", list_of<netdev>},
    {Key::sm_start, "SM_START", on_off, "no"},
    {Key::sm_ports, "SM_PORTS", ranges_of<port>},
    {Key::sm_priority, "SM_PRIORITY", integer<0, 15>},
    {Key::sm_binary, "SM_BINARY", path, "/usr/sbin/opensm"},
    {Key::sm_config, "SM_CONFIG", path},
    {Key::sm_fast_takeover, "SM_FAST_TAKEOVER", on_off, "no"},
    {Key::responder, "RESPONDER", on_off, "yes"},
    {Key::responder_port, "RESPONDER_PORT", integer<1, 65535>, "18514"},
    {Key::responder_allow, "RESPONDER_ALLOW", ranges_of<subnet>},
    {Key::roce_tclass, "ROCE_TCLASS", integer<0, 255>, "0"},
    {Key::roce_pfc, "ROCE_PFC", priority_or_none},
    {Key::roce_mtu, "ROCE_MTU", integer<1280, 65535>},
    {Key::rail_routing, "RAIL_ROUTING", on_off},
    {Key::roce_ports, "ROCE_PORTS", list_of<port_pattern>},
    {Key::ib_sl, "IB_SL", integer<0, 15>, "0"},
    {Key::memlock_need, "MEMLOCK_NEED", size, "unlimited"},
    {Key::expect_ports, "EXPECT_PORTS", ranges_of<port>},
    {Key::ignore_ports, "IGNORE_PORTS", list_of<port_pattern>},
    {Key::expect_rate, "EXPECT_RATE", for_each_port<rate>},
    {Key::expect_mtu, "EXPECT_MTU", for_each_port<integer<68, 65535>>},
    {Key::monitor_peers, "MONITOR_PEERS", hosts},
    {Key::monitor_interval, "MONITOR_INTERVAL", interval, "60s"},
    {Key::monitor_fabric, "MONITOR_FABRIC", on_off, "no"},
    {Key::metrics_file, "METRICS_FILE", path},
    {Key::log_level, "LOG_LEVEL", log_level, "info"},
    {Key::fixup_mtrr_regs, "FIXUP_MTRR_REGS", anything, "", true},
    {Key::tech_preview_load, "TECH_PREVIEW_LOAD", anything, "", true},
    {Key::load_rds, "LOAD_RDS", anything, "", true},
};

static_assert(is_in_enum_order(keys, &KeyInfo::key));

}  // namespace

std::span<const KeyInfo> all_keys() {
    return keys;
}

const KeyInfo& info(Key key) {
    return row_of(keys, key);
}

Result<Key> find_key(std::string_view name) {
    const auto lower = to_lower(name);
    for (const auto& key : keys)
        if (to_lower(key.name) == lower) return key.key;
    Strings current;
    for (const auto& key : keys)
        if (!key.obsolete) current.emplace_back(key.name);
    return fail(Code::unknown_key,
                strf("unknown key {}; the nearest known one is {}", name.substr(0, 60),
                     nearest(name, current)),
                "man 5 rdma.conf");
}

std::optional<Key> find_misspelt_key(std::string_view name) {
    const auto lower = to_lower(name.substr(0, 64));
    std::optional<Key> best;
    size_t least = 3;
    for (const auto& key : keys)
        if (const auto edits = edit_distance(lower, to_lower(key.name));
            edits < least && 4 * edits < key.name.size())
            std::tie(best, least) = std::pair(key.key, edits);
    return best;
}

Result<> check_netdev_name(std::string_view name) {
    if (is_word(name, "_-.@+") && name.size() < IFNAMSIZ && name != "." && name != "..") return {};
    return expected("the name of a network interface", name);
}

}  // namespace rdmactl::config
