#include "host/lldp.hpp"

#include "base/child.hpp"
#include "base/json.hpp"

namespace rdmactl::host {
namespace {

// In lldpd's format json0, every element is in a list.
struct LldpValue {
    std::string type;
    std::string value;
    bool enabled = false;
    RDMACTL_FIELDS(LldpValue, type, value, enabled)
};
using LldpValues = std::vector<LldpValue>;

// A chassis or a port.
struct LldpPart {
    LldpValues id;
    LldpValues name;
    LldpValues descr;
    LldpValues capability;
    RDMACTL_FIELDS(LldpPart, id, name, descr, capability)
};

struct LldpTlv {
    std::string oui;
    std::string subtype;
    std::string value;  // bytes in hexadecimal, with commas
    RDMACTL_FIELDS(LldpTlv, oui, subtype, value)
};

struct LldpTlvs {
    std::vector<LldpTlv> unknown_tlv;
    RDMACTL_FIELDS(LldpTlvs, unknown_tlv)
};

struct LldpEntry {
    std::string name;
    std::vector<LldpPart> chassis;
    std::vector<LldpPart> port;
    std::vector<LldpTlvs> unknown_tlvs;
    RDMACTL_FIELDS(LldpEntry, name, chassis, port, unknown_tlvs)
};

struct LldpTable {
    std::vector<LldpEntry> interface;
    RDMACTL_FIELDS(LldpTable, interface)
};

struct LldpReport {
    std::vector<LldpTable> lldp;
    RDMACTL_FIELDS(LldpReport, lldp)
};

std::string first_text(const LldpValues& preferred, const LldpValues& other = {}) {
    constexpr size_t longest = 100;
    for (const auto* const values : {&preferred, &other})
        if (!values->empty() && !trim(values->front().value).empty())
            return printable(trim(values->front().value).substr(0, longest));
    return "";
}

// IEEE 802.1Qaz's PFC configuration: a byte that begins with the bit "willing", and then the mask.
std::optional<int> stated_pfc(const LldpEntry& entry) {
    constexpr int willing = 0x80;
    for (const auto& list : entry.unknown_tlvs)
        for (const auto& [oui, subtype, value] : list.unknown_tlv)
            if (const auto bytes = split(value, ",");
                to_lower(oui) == "00,80,c2" && subtype == "11" && bytes.size() == 2 &&
                (parse_int<uint8_t>(bytes[0], 16).value_or(willing) & willing) == 0)
                return parse_int<uint8_t>(bytes[1], 16);
    return std::nullopt;
}

bool is_switch(const LldpEntry& entry) {
    return std::ranges::any_of(entry.chassis[0].capability, [](const LldpValue& one) {
        return one.enabled && (one.type == "Bridge" || one.type == "Router");
    });
}

LldpNeighbour neighbour_in(const LldpEntry& entry) {
    const auto& chassis = entry.chassis[0];
    const auto& port = entry.port[0];
    // People know a port by its name, which is in the description if the id is a MAC address.
    const bool is_mac = !port.id.empty() && port.id[0].type == "mac";
    return {entry.name,
            first_text(chassis.name, chassis.id),
            is_mac ? first_text(port.descr, port.id) : first_text(port.id, port.descr),
            first_text(chassis.id),
            stated_pfc(entry),
            chassis.capability.empty() || is_switch(entry)};
}

}  // namespace

bool has_lldpd(const Root& root) {
    return root.is_live() && root.exists("/run/lldpd.socket");
}

Result<LldpNeighbours> read_neighbours(Deadline deadline) {
    const auto program = find_program("lldpcli").value_or("lldpcli");
    return parse_neighbours(
        TRY(capture({.argv = {program, "-f", "json0", "show", "neighbors", "details"}}, deadline))
            .out);
}

Result<LldpNeighbours> parse_neighbours(std::string_view json) {
    auto report = TRY(from_json<LldpReport>(replace_all(json, "\"unknown-tlv", "\"unknown_tlv")));
    LldpNeighbours neighbours;
    for (auto& [entries] : report.lldp) {
        std::erase_if(entries, [](auto& one) { return one.chassis.empty() || one.port.empty(); });
        for (auto& heard : grouped(entries, [](const LldpEntry& one) { return one.name; })) {
            // An adapter's own firmware, or a guest of this host, may speak LLDP too.
            if (heard.size() > 1) std::erase_if(heard, std::not_fn(is_switch));
            if (heard.size() == 1) neighbours.push_back(neighbour_in(heard[0]));
        }
    }
    return neighbours;
}

}  // namespace rdmactl::host
