#include "host/kernel_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "host/pci.hpp"

namespace rdmactl::host {
namespace {

struct Symptom {
    std::string_view driver;  // the start of its name
    std::string_view text;
    AdapterTrouble kind;
};

// The first that fits counts. "Cable unplugged" and a failed ACCESS_REG are no faults.
constexpr Symptom symptoms[] = {
    {"mlx5", "health recovery succeeded", AdapterTrouble::recovered},
    {"mlx5", "health compromised", AdapterTrouble::firmware},
    {"mlx5", "Fatal error ", AdapterTrouble::firmware},
    {"mlx5", "Will cause a leak of a command resource", AdapterTrouble::firmware},
    {"mlx5", "unrecoverable hardware error", AdapterTrouble::firmware},
    {"mlx5", "Detected insufficient power", AdapterTrouble::power},
    {"mlx5", "High temperature on sensors", AdapterTrouble::heat},
    {"mlx5", "High Temperature", AdapterTrouble::heat},
    {"mlx5", "Port module event[error]", AdapterTrouble::module},
    {"mlx4", "Internal error detected", AdapterTrouble::firmware},
    {"bnxt", "FW STALL Detected", AdapterTrouble::firmware},
    {"ice", "Requesting a reset", AdapterTrouble::firmware},
    {"i40e", "Requesting a reset", AdapterTrouble::firmware},
    {"irdma", "Requesting a reset", AdapterTrouble::firmware},
    {"efa", "Admin queue is closed", AdapterTrouble::firmware},
};

}  // namespace

// A record reads "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;DRIVER ADDRESS: TEXT".
std::optional<AdapterEvent> parse_adapter_event(std::string_view record, double now_s) {
    const auto semicolon = record.find(';');
    if (semicolon == std::string_view::npos) return std::nullopt;
    const auto line = record.substr(semicolon + 1);
    for (const auto& [driver, text, kind] : symptoms) {
        if (!line.starts_with(driver) || !mentions(line, text)) continue;
        const auto header = split(record.substr(0, semicolon), ",");
        const auto words = split(line);
        if (header.size() < 3 || words.size() < 2 || !is_pci_address(trim(words[1], ":"))) break;
        return AdapterEvent{std::string(trim(words[1], ":")), kind,
                            std::string(line.substr(0, 300)),
                            std::max(0.0, now_s - parse_decimal(header[2]).value_or(0) / 1e6)};
    }
    return std::nullopt;
}

Result<std::vector<AdapterEvent>> read_adapter_events(const Root& root, Deadline deadline) {
    const Fd log(open(root.path("/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!log) return fail_errno("cannot read /dev/kmsg");
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    std::vector<AdapterEvent> events;
    for (std::string buffer(8192, '\0'); !deadline.passed();) {
        const auto size = read(log.get(), buffer.data(), buffer.size());
        if (size < 0 && errno == EPIPE) continue;  // newer records have overwritten the next one
        if (size <= 0) return events;
        for (const auto record : lines_of(std::string_view(buffer).substr(0, size))) {
            const auto event = parse_adapter_event(record, now.count());
            if (!event) continue;
            std::erase_if(events, [&event](const AdapterEvent& earlier) {
                return earlier.pci == event->pci && earlier.kind == event->kind;
            });
            events.push_back(*event);
        }
    }
    return fail(Code::timeout, "it grows faster than it can be read");
}

}  // namespace rdmactl::host
