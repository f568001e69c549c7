#include "host/firmware.hpp"

#include <fcntl.h>

#include "host/processes.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::host {
namespace {

using Silences = std::map<std::string, Silence>;

// The offset of a lock says whose it is and when it was taken: each user has a range of this size,
// with a byte for each millisecond since the boot.
constexpr off_t range_size = off_t{1} << 40;

off_t range_of(uid_t uid) {
    return range_size * (uid == 0 ? 0 : 1 + uid % (1U << 22));
}

Duration time_since_boot() {
    return std::chrono::duration_cast<Duration>(
        std::chrono::steady_clock::now().time_since_epoch());
}

// Closing any descriptor of a file drops its locks, so this is one that nothing else of ours opens.
Fd open_lock_file(const Root& root, const std::string& directory) {
    return Fd(open(root.path(directory + "/uevent").c_str(), O_RDONLY | O_CLOEXEC));
}

void mark_pending(const Fd& file, uid_t uid) {
    const struct flock lock{.l_type = F_RDLCK,
                            .l_whence = SEEK_SET,
                            .l_start = range_of(uid) + time_since_boot().count(),
                            .l_len = 1};
    fcntl(file.get(), F_SETLK, &lock);
}

bool is_blocked_process_of(const Root& root, pid_t pid, uid_t uid) {
    const auto status = root.attribute(strf("/proc/{}/status", pid));
    return proc_row(status, "State:")[0] == "D" &&
           parse_int<uid_t>(proc_row(status, "Uid:")[1]) == uid;
}

// The offset of its lock. The kernel shows one lock at a time, so this looks on both sides of one
// that is no blocked reader's.
std::optional<off_t> find_blocked_reader(const Root& root, const Fd& file, uid_t uid) {
    constexpr size_t max_looks = 32;
    std::vector<std::pair<off_t, off_t>> ranges{{range_of(uid), range_of(uid) + range_size}};
    for (size_t look = 0; look < std::min(ranges.size(), max_looks); ++look) {
        const auto [begin, end] = ranges[look];
        struct flock lock{
            .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = begin, .l_len = end - begin};
        if (begin >= end || fcntl(file.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
            continue;
        if (is_blocked_process_of(root, lock.l_pid, uid)) return lock.l_start;
        ranges.emplace_back(begin, lock.l_start);
        if (lock.l_len > 0 && lock.l_len < end - lock.l_start)
            ranges.emplace_back(lock.l_start + lock.l_len, end);
    }
    return std::nullopt;
}

Silence silence_after(Duration waited) {
    return waited >= lasting_silence ? Silence::lasting
           : waited >= brief_silence ? Silence::brief
                                     : Silence::none;
}

// This may hang.
Silence ask_firmware(const Root& root, const Device& device) {
    // A read that is under way answers for us too.
    auto waited = 0ms;
    const auto is_settled = [&] {
        const auto before = waited;
        waited = PendingRead::age(root, device.sysfs()).value_or(-1ms);
        return waited < before || waited >= brief_silence;
    };
    wait_until(Deadline(brief_silence), is_settled, 1ms);
    if (waited >= brief_silence) return silence_after(waited);
    if (!has_state_in_firmware(device, device.ports[0])) return Silence::none;

    const PendingRead pending(root, device.sysfs());
    const auto state = root.read(device.ports[0].sysfs() + "/state");
    // The first two are for a device that has just left.
    if (state || state.error().number == ENOENT || state.error().number == ENODEV)
        return Silence::none;
    return state.error().number == ETIMEDOUT ? Silence::lasting : Silence::brief;
}

Silences ask_in_turn(const Root& root, const std::vector<const Device*>& devices) {
    Silences found;
    for (const auto* device : devices)
        if (const auto silence = ask_firmware(root, *device); silence != Silence::none)
            found[device->name] = silence;
    return found;
}

// Leaves in `devices` those whose children were only slow, as on a host that is overloaded.
void ask_side_by_side(const Root& root, std::vector<const Device*>& devices, Silences& found) {
    std::vector<varlink::Isolated> questions;
    questions.reserve(devices.size());
    for (const auto* device : devices)
        questions.push_back({"the question to " + device->name, Deadline(brief_silence + 250ms),
                             [&root, device] { return to_json(ask_in_turn(root, {device})); }});
    const auto answers = run_forked(questions);
    auto answer = answers.begin();
    for (const auto* device : std::exchange(devices, {})) {
        if (const auto& text = *answer++)
            found.merge(from_json<Silences>(*text).value_or(Silences{}));
        else if (const auto waited = PendingRead::age(root, device->sysfs());
                 waited >= brief_silence)
            found[device->name] = silence_after(*waited);
        else
            devices.push_back(device);
    }
}

Error network_lock_error() {
    return {Code::timeout,
            "a program that waits for a silent adapter holds the lock of all network settings",
            "Mend that adapter first."};
}

}  // namespace

PendingRead::PendingRead(const Root& root, const std::string& directory)
    : file_(open_lock_file(root, directory)) {
    if (file_) mark_pending(file_, geteuid());
}

DevicePoller::DevicePoller(Root root, const std::string& directory)
    : root_(std::move(root)), file_(open_lock_file(root_, directory)) {}

std::string DevicePoller::read(const Fd& attribute) const {
    if (find_blocked_reader(root_, file_, uid_)) return "";
    mark_pending(file_, uid_);
    auto value = read_again(attribute);
    const struct flock whole_file{.l_type = F_UNLCK, .l_whence = SEEK_SET};
    fcntl(file_.get(), F_SETLK, &whole_file);
    return value;
}

std::optional<Duration> PendingRead::age(const Root& root, const std::string& directory) {
    const auto file = open_lock_file(root, directory);
    if (!file) return std::nullopt;
    for (const uid_t uid : {uid_t{0}, geteuid()})
        if (const auto offset = find_blocked_reader(root, file, uid))
            return time_since_boot() - Duration(*offset - range_of(uid));
    return std::nullopt;
}

bool has_state_in_firmware(const Device& device, const Port& port) {
    return !device.software &&
           (port.link_layer != LinkLayer::ethernet || device.driver.starts_with("mlx"));
}

Silences find_silent_devices(const Root& root, const std::vector<Device>& devices) {
    std::vector<const Device*> left;
    for (const auto& device : devices)
        if (!device.pci.empty() && !device.ports.empty()) left.push_back(&device);
    if (left.empty() || !root.is_live()) return {};
    // On a well host, one child is quicker than one for each device.
    if (auto found = varlink::isolate<Silences>("the question to each adapter", Deadline(250ms),
                                                [&] { return ask_in_turn(root, left); }))
        return *found;
    // With no proof that a device is at fault, the caller reads it under its own deadline.
    Silences found;
    for (int round = 0; round < 2 && !left.empty(); ++round) ask_side_by_side(root, left, found);
    return found;
}

Result<> check_network_lock(const Root& root) {
    // Unlike netlink, this read can be killed while it waits for the lock.
    const auto read = [&root] { return root.attribute("/sys/class/net/lo/carrier"); };
    if (run_forked({{"the test of the network lock", Deadline(500ms), read}})[0]) return {};
    return Failure(network_lock_error());
}

Error silence_error(const Port& port) {
    if (port.silence == Silence::blocked) return network_lock_error();
    return {Code::firmware_stuck,
            strf("the firmware of {} does not answer its driver", port.device),
            "If `journalctl -k` shows commands that time out, take the host out of service and "
            "reboot it. Do not unbind or unload the driver, for that would hang."};
}

Result<> require_answers(const std::vector<Port>& ports, std::string_view consequence) {
    const auto silent = std::ranges::max_element(ports, {}, &Port::silence);
    if (silent == ports.end() || !silent->is_silent()) return {};
    auto error = silence_error(*silent);
    error.message += strf(", and {}", consequence);
    return Failure(error);
}

}  // namespace rdmactl::host
