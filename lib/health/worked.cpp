#include "health/worked.hpp"

#include "health/rules.hpp"
#include "health/sources.hpp"

namespace rdmactl::health {
namespace {

// The copy that counts, since the disk may be full or read-only.
constexpr const char* live_worked_file = "/run/rdmactl/recorder/ports.json";
constexpr const char* worked_lock = "/run/rdmactl/recorder/ports.lock";

struct PortsHeader {
    int format = 0;
    RDMACTL_FIELDS(PortsHeader, format)
};

struct StoredPorts {
    int format = 1;
    std::string host;
    uint32_t machine = 0;
    WorkedPorts ports;
    RDMACTL_FIELDS(StoredPorts, format, host, machine, ports)
};

std::string host_name(const Root& root) {
    return root.attribute("/proc/sys/kernel/hostname");
}

// A digest of the board's UUID, which only root may see. 0 if that cannot be read.
uint32_t machine_mark(const Root& root) {
    uint32_t mark = 0;
    for (const char letter : root.attribute("/sys/class/dmi/id/product_uuid"))
        mark = mark * 31 + static_cast<unsigned char>(letter);
    return mark;
}

WorkedPort as_worked(const Facts& facts, const host::Port& port) {
    const auto& device = facts.hardware->device(port.device);
    // A bond's rate may be the sum of its members', and it has them so that one can fail.
    const bool has_own_rate =
        !device.software && facts.hardware->interface(port.netdev).members.empty();
    return {
        .device = port.device,
        .port = port.port,
        .node_guid = device.node_guid,
        .pci = device.pci,
        .netdev = port.netdev,
        .transport = port.transport,
        .software = device.software,
        .rate_gbps = has_own_rate ? port.rate_gbps : 0,
        .had_static_address = std::ranges::any_of(port.interfaces.value_or(host::PortInterfaces{}),
                                                  &host::PortInterface::has_static_address),
        .neighbours = facts.neighbours_of(port)};
}

bool is_same_card(const WorkedPort& was, const WorkedPort& now) {
    return was.node_guid == now.node_guid && !was.node_guid.empty() &&
           was.node_guid != host::zero_guid;
}

bool is_same_slot(const WorkedPort& was, const WorkedPort& now) {
    return was.port == now.port && !was.pci.empty() && was.pci == now.pci;
}

struct Candidate {
    WorkedPort now;
    bool works = false;
    std::optional<WorkedPort> was;
};

struct Matching {
    std::vector<Candidate> present;
    WorkedPorts absent;
};

// From the surest sign of being the same port to the weakest. Names shift when a card is lost.
constexpr bool (*likenesses[])(const WorkedPort& was, const Candidate& one) = {
    [](auto& was, auto& one) {
        return was.port == one.now.port &&
               (was.software ? was.netdev == one.now.netdev && was.transport == one.now.transport
                             : is_same_card(was, one.now) && was.pci == one.now.pci);
    },
    [](auto& was, auto& one) {
        return !was.software && was.port == one.now.port && is_same_card(was, one.now);
    },
    [](auto& was, auto& one) { return one.works && is_same_slot(was, one.now); },
    [](auto& was, auto& one) {
        return !was.software && one.works && was.transport == one.now.transport;
    },
    [](auto& was, auto& one) { return is_same_slot(was, one.now); }};

Matching match_ports(const Facts& facts) {
    Matching matching{.absent = facts.worked_ports};
    for (const auto& device : facts.hardware->devices)
        for (const auto& port : device.ports)
            if (!device.virtual_function && !contains(facts.borrowed_devices, device.name) &&
                port.role != host::PortRole::smi)
                matching.present.push_back(
                    {as_worked(facts, port),
                     port.role == host::PortRole::fabric && !port_fault(facts, port)});
    for (const auto is_like : likenesses)
        std::erase_if(matching.absent, [&](const WorkedPort& was) {
            const auto found = std::ranges::find_if(matching.present, [&](const Candidate& one) {
                return !one.was && was.software == one.now.software && is_like(was, one);
            });
            if (found == matching.present.end()) return false;
            found->was = was;
            if (!is_same_card(was, found->now) || was.transport != found->now.transport)
                found->was->rate_gbps = 0;
            return true;
        });
    return matching;
}

// Nothing if the file is damaged, or another machine's.
std::optional<WorkedPorts> ports_in(const Root& root, const char* file,
                                    const std::vector<host::Device>& devices) {
    auto stored = from_json<StoredPorts>(root.read(file).value_or(""));
    if (!stored || stored->format != StoredPorts{}.format) return std::nullopt;
    const auto is_here = [&devices](const WorkedPort& was) {
        return std::ranges::any_of(devices, [&was](const host::Device& device) {
            return is_same_card(was, {.node_guid = device.node_guid});
        });
    };
    // All cards may have been lost or replaced. But a clone may still have the name of its image.
    const auto is_this_machine = [&] {
        const auto own = machine_mark(root);
        return stored->host == host_name(root) && (own == 0 || own == stored->machine);
    };
    if (file != live_worked_file && std::ranges::none_of(stored->ports, is_here) &&
        !is_this_machine())
        return std::nullopt;
    return std::move(stored->ports);
}

}  // namespace

std::map<std::string, WorkedPort> present_worked_ports(const Facts& facts) {
    std::map<std::string, WorkedPort> ports;
    if (facts.worked_ports.empty()) return ports;
    for (const auto& one : match_ports(facts).present)
        if (one.was) ports[one.now.label()] = *one.was;
    return ports;
}

WorkedPorts vanished_ports(const Facts& facts) {
    if (facts.worked_ports.empty()) return {};
    const auto ignored = facts.settings().list(config::Key::ignore_ports);
    auto ports = match_ports(facts).absent;
    std::erase_if(ports, [&](const WorkedPort& was) {
        const host::Port port{
            .device = was.device, .port = was.port, .guid = was.node_guid, .netdev = was.netdev};
        return was.software || contains(facts.lent_functions, was.pci) ||
               contains(ignored, was.pci) ||
               std::ranges::any_of(ignored, [&port](auto& one) { return port.matches(one); });
    });
    return ports;
}

WorkedPorts with_working_ports(const Facts& facts) {
    auto [present, ports] = match_ports(facts);
    // Whatever makes a software device by hand has had its time.
    if (facts.now && facts.now->uptime_s > training_s)
        std::erase_if(ports, std::mem_fn(&WorkedPort::software));
    for (auto& [now, works, was] : present) {
        if (!works && !was) continue;
        if (was && (!works || (now.rate_gbps > 0 && now.rate_gbps < was->rate_gbps)))
            now.rate_gbps = was->rate_gbps;
        if (!works) now.had_static_address = was->had_static_address;
        if (was) add_all_new(now.neighbours, was->neighbours, &host::LldpNeighbour::netdev);
        ports.push_back(std::move(now));
    }
    return ports;
}

WorkedPorts load_worked_ports(const Root& root, const std::vector<host::Device>& devices) {
    for (const auto* const file : {live_worked_file, worked_file})
        if (root.exists(file))
            if (auto ports = ports_in(root, file, devices)) return std::move(*ports);
    return {};
}

Result<> save_worked_ports(const Root& root, const WorkedPorts& ports) {
    const auto text =
        to_json(StoredPorts{.host = host_name(root), .machine = machine_mark(root), .ports = ports},
                2) +
        "\n";
    for (const auto* const file : {live_worked_file, worked_file}) {
        const auto old = root.read(file).value_or("");
        const auto header = from_json<PortsHeader>(old).value_or(PortsHeader{});
        if (old != text && header.format <= StoredPorts{}.format) TRY(root.replace(file, text));
    }
    return {};
}

Facts read_past(const Root& root, const std::vector<host::Device>& devices) {
    Facts facts{.worked_ports = load_worked_ports(root, devices)};
    for (const auto& was : facts.worked_ports)
        if (!was.pci.empty() && std::ranges::count(devices, was.pci, &host::Device::pci) == 0 &&
            host::is_lent(root, was.pci))
            add_new(facts.lent_functions, was.pci);
    for (const auto& device : devices)
        if (!device.software &&
            std::ranges::count(facts.worked_ports, device.node_guid, &WorkedPort::node_guid) == 0 &&
            host::is_borrowed(root, device))
            facts.borrowed_devices.push_back(device.name);
    return facts;
}

WorkedPorts remember_ports(const Root& root, Facts facts, Past past) {
    std::ignore = root.make_directories(recorder_directory);
    const auto lock = root.lock(worked_lock, Deadline(5s));
    auto known = read_past(root, facts.hardware->devices);
    facts.borrowed_devices = std::move(known.borrowed_devices);
    facts.worked_ports = past == Past::keep ? known.worked_ports : WorkedPorts{};
    auto ports = with_working_ports(facts);
    if (ports != known.worked_ports) {
        // A link that drops between two reads looks active, at the rate that sysfs makes up for a
        // dead one. That must not become the rate that it has to keep.
        facts.hardware.reset();
        gather_here(facts, {hardware_source()}, {.root = root});
        if (!facts.hardware || with_working_ports(facts) != ports) ports = facts.worked_ports;
    }
    // Early in a boot, the cards and the name by which the file is known as ours may be yet to
    // come.
    if (lock && !(ports.empty() && known.worked_ports.empty()))
        std::ignore = save_worked_ports(root, ports);
    return ports;
}

}  // namespace rdmactl::health
