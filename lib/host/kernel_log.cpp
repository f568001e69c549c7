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
    {"mlx5", "Driver is in error state", AdapterTrouble::firmware},
    {"mlx5", "health recovery failed", AdapterTrouble::firmware},
    {"mlx5", "initializing state, aborting", AdapterTrouble::firmware},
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
    {"mlx5", "mlx5_init_one failed", AdapterTrouble::probe},
    {"", ": probe with driver ", AdapterTrouble::probe},
};

}  // namespace

// A line reads "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT".
std::optional<KernelMessage> parse_kernel_message(std::string_view line, double now_s) {
    const auto semicolon = line.find(';');
    const auto header = split(line.substr(0, semicolon), ",");
    if (semicolon == std::string_view::npos || header.size() < 3) return std::nullopt;
    const double uptime_s = parse_decimal(header[2]).value_or(0) / 1e6;
    return KernelMessage{line.substr(semicolon + 1), std::max(0.0, now_s - uptime_s), uptime_s};
}

Result<Fd> open_kernel_log(const Root& root) {
    if (root.is_for_anyone()) return fail_errno("cannot read /dev/kmsg", EACCES);
    Fd log(open(root.path("/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!log) return fail_errno("cannot read /dev/kmsg");
    return log;
}

Result<> read_kernel_log(const Root& root, Deadline deadline,
                         const std::function<void(const KernelMessage&)>& visit) {
    return read_kernel_log(TRY(open_kernel_log(root)), deadline, visit);
}

Result<> read_kernel_log(const Fd& log, Deadline deadline,
                         const std::function<void(const KernelMessage&)>& visit) {
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    for (std::string buffer(8192, '\0'); !deadline.passed();) {
        const auto size = read(log.get(), buffer.data(), buffer.size());
        if (size < 0 && errno == EPIPE) continue;  // newer records have overwritten the next one
        if (size <= 0) return {};
        for (const auto line : lines_of(std::string_view(buffer).substr(0, size)))
            if (const auto message = parse_kernel_message(line, now.count())) visit(*message);
    }
    return fail(Code::timeout, "it grows faster than it can be read");
}

// A driver's message reads "DRIVER ADDRESS: TEXT".
std::optional<AdapterEvent> adapter_event_in(const KernelMessage& message) {
    for (const auto& [driver, text, kind] : symptoms) {
        if (!message.text.starts_with(driver) || !mentions(message.text, text)) continue;
        const auto words = split(message.text);
        if (words.size() < 2 || !is_pci_address(trim(words[1], ":"))) break;
        return AdapterEvent{std::string(trim(words[1], ":")), kind,
                            std::string(message.text.substr(0, 300)), message.age_s};
    }
    return std::nullopt;
}

Result<std::vector<AdapterEvent>> read_adapter_events(const Root& root, Deadline deadline) {
    std::vector<AdapterEvent> events;
    TRY(read_kernel_log(root, deadline, [&events](const KernelMessage& message) {
        const auto event = adapter_event_in(message);
        if (!event) return;
        std::erase_if(events, [&event](const AdapterEvent& earlier) {
            return earlier.pci == event->pci && earlier.kind == event->kind;
        });
        events.push_back(*event);
    }));
    return events;
}

}  // namespace rdmactl::host
