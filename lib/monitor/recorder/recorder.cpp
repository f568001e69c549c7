#include "monitor/recorder/recorder.hpp"

#include <poll.h>
#include <sys/inotify.h>

#include <cstring>

#include "host/marker.hpp"
#include "host/modules.hpp"
#include "monitor/recorder/host_look.hpp"
#include "monitor/recorder/link_events.hpp"
#include "monitor/recorder/log_book.hpp"
#include "monitor/recorder/port_reader.hpp"
#include "monitor/recorder/users.hpp"

namespace rdmactl::monitor {
namespace {

using health::Facts;

// The kernel announces an InfiniBand link only through the carrier of IPoIB. Without that it is
// polled, often enough that a drop of one second is seen.
constexpr Duration poll_interval = 950ms;
// The counters of a port that carries traffic are read at each pass, and of others more rarely.
constexpr Duration pass_interval = 4700ms;
constexpr double idle_sample_s = 30;
// These find what no event has announced.
constexpr Duration file_check_interval = 30s;
constexpr Duration look_interval = 10min;
constexpr Duration pkey_table_interval = 1h;
// How long the daemon is asked to wait for a read, and for what has deadlines of its own.
constexpr Duration read_time = host::brief_silence + 500ms;
constexpr Duration slow_time = 40s;
constexpr Duration report_slack = 3s;

struct WatchedPort {
    PortReader reader;
    Strings devices;  // its own, and those of its virtual functions
    std::optional<bool> carrier;
    bool is_polled = false;
    bool is_due = true;  // for a reading of its counters and its membership
    bool was_busy = false;
    Moment quiet;
    Deadline whole_pkey_table{0ms};
};

class Recorder {
  public:
    Recorder(const Root& root, int socket)
        : root_(root),
          socket_(socket),
          book_(root),
          users_(root),
          tracker_(book_.state(),
                   {[this](auto& port, double since_s) { return users_of(port, since_s); },
                    [this] { return is_in_transit(); }}),
          kernel_log_(host::open_kernel_log(root)) {}

    void run() {
        for (bool has_news = true;; has_news = take_file_events()) {
            const auto links = has_link_events_ ? link_events_.take() : std::vector<LinkEvent>{};
            now_ = Moment::now();
            const bool is_pass = next_pass_.passed();
            if (is_pass) next_pass_ = Deadline(pass_interval);
            const bool checks_files = has_news || next_file_check_.passed();
            if (checks_files) next_file_check_ = Deadline(file_check_interval);
            if (checks_files || !links.empty() || is_shutting_down_) follow_stack();
            if (checks_files) take_notes();
            if (state_.began) watch(links, is_pass);
            write_down();
            if (!sleep()) break;
        }
        book_.leave(Moment::now());
    }

  private:
    void report(const RecorderReport& message) {
        allowed_ = Deadline(Duration(message.next_within_ms));
        std::ignore = write_all(socket_, to_json(message) + '\0', Deadline(slow_time));
    }

    // Each report wakes the daemon, so one serves for several steps.
    void allow(Duration time) {
        if (allowed_.left() < time || allowed_.left() > time + 2 * report_slack)
            report({(time + report_slack).count()});
    }

    // False when the daemon wants us to end.
    bool sleep() {
        auto time = next_pass_.left();
        if (state_.began) {
            // A pass can wait for the next poll.
            if (std::ranges::any_of(ports_, [](auto& entry) { return entry.second.is_polled; }))
                time = next_poll_.left();
            if (!look_) time = std::min(time, next_look_.left());
            if (next_users_) time = std::min(time, next_users_->left());
        }
        allow(time + read_time);
        std::array<pollfd, 4> watched{{{socket_, POLLIN},
                                       {link_events_.fd(), POLLIN},
                                       {inotify_.get(), POLLIN},
                                       {look_ ? look_->fd() : -1, POLLIN}}};
        poll(watched.data(), watched.size(), static_cast<int>(time.count()) + 1);
        has_link_events_ = watched[1].revents != 0;
        has_file_events_ = watched[2].revents != 0;
        if (watched[0].revents == 0) return true;
        look_within(0ms);
        std::string bytes;
        return read_some(socket_, bytes, 4096, Deadline(0ms)).value_or(0) > 0;
    }

    // Again and again, because the directories come and go.
    void watch_files() {
        std::ignore = root_.make_directories(health::notes_directory);
        for (const auto& directory : {parent_of(host::marker_file), parent_of(host::hold_file),
                                      std::string(health::notes_directory)})
            inotify_add_watch(inotify_.get(), root_.path(directory).c_str(),
                              IN_MOVED_TO | (directory == health::notes_directory ? 0 : IN_DELETE));
        inotify_add_watch(inotify_.get(), root_.path("/dev/infiniband").c_str(),
                          IN_OPEN | IN_CLOSE_WRITE);
    }

    // True if there may be a note, or news of the stack.
    bool take_file_events() {
        std::string bytes;
        if (has_file_events_)
            std::ignore = read_some(inotify_.get(), bytes, 1 << 16, Deadline(0ms));
        bool has_news = false;
        for (size_t at = 0; at + sizeof(inotify_event) <= bytes.size();) {
            inotify_event event{};
            std::memcpy(&event, &bytes[at], sizeof event);
            at += sizeof event + event.len;
            // A program that has opened a device needs a moment before it shows as a user.
            if ((event.mask & (IN_OPEN | IN_CLOSE_WRITE)) == 0)
                has_news = true;
            else if (!next_users_)
                next_users_.emplace(1s);
        }
        return has_news;
    }

    void follow_stack() {
        const auto marker = host::read_marker(root_);
        const bool is_up = marker.started && !root_.exists(host::hold_file) && !is_shutting_down_;
        if (state_.began.has_value() == is_up && (!is_up || marker.stopped_s == state_.stopped_s))
            return;
        allow(slow_time);
        if (state_.began) book_.end_recording(now_);
        ports_.clear();
        look_.reset();
        has_read_log_ = false;
        is_dirty_ = true;
        write_down();
        if (is_up) book_.begin_recording(marker.stopped_s, now_);
        is_dirty_ = true;
        look_within(0ms);
    }

    bool is_in_transit() {
        allow(slow_time);
        auto systemd = host::Systemd::connect(Deadline(500ms));
        const auto state = systemd ? systemd->text("", "SystemState").value_or("") : "";
        is_shutting_down_ = state == "stopping";

        return is_shutting_down_ || host::read_marker(root_).bounce_ends_s > now_.uptime_s ||
               ((state == "initializing" || state == "starting") &&
                now_.uptime_s < health::longest_boot_s);
    }

    void take_notes() {
        watch_files();
        health::take_notes(root_, [this](const health::Note& note) {
            tracker_.take_note(note, now_);
            is_dirty_ = true;
            write_down();
            if (note.event) look_within(0ms);
            for (auto& [label, port] : ports_) port.is_due = port.is_due || note.forgets_trouble;
        });
    }

    void refresh_users() {
        next_users_.reset();
        if (ports_.empty() || !host::is_stack_up(root_)) return;
        allow(slow_time);
        users_.refresh(now_.uptime_s);
    }

    PortUsers users_of(const std::string& label, double since_s) {
        if (users_.refreshed_s() != now_.uptime_s) refresh_users();
        const auto port = ports_.find(label);
        return users_.of(port != ports_.end() ? port->second.devices
                                              : Strings{state_.ports.at(label).history.device},
                         since_s);
    }

    void look_within(Duration time) { next_look_ = next_look_.within(time); }

    void watch(const std::vector<LinkEvent>& links, bool is_pass) {
        if (state_.has_looked && is_pass) book_.keep_watch(now_);
        for (const auto& event : links) see_link_event(event);
        if (next_poll_.passed()) {
            next_poll_ = Deadline(poll_interval);
            for (auto& [label, port] : ports_)
                if (port.is_polled) poll_link(label, port);
        }
        // A drop does not wait for the slower work.
        write_down();
        if (look_ && look_->is_over()) end_look();
        if (!look_ && next_look_.passed()) begin_look();
        if (is_pass) users_.notice_exits(now_.uptime_s);
        if (next_users_ && next_users_->passed()) refresh_users();
        for (auto& [label, port] : ports_)
            if (is_pass || port.is_due) sample(label, port);
        if (!state_.has_looked) return;
        if (is_pass) read_kernel_log();
        if (is_pass || is_dirty_) tracker_.advance(now_);
    }

    // Ask it between reading bad news and believing it, since a stop takes links and devices away.
    bool is_undisturbed() const {
        return host::is_stack_up(root_) && host::read_marker(root_).stopped_s == state_.stopped_s;
    }

    void see_link(const std::string& label, WatchedPort& port, bool up,
                  std::optional<uint64_t> lost_carriers) {
        const auto& known = state_.ports.at(label);
        if (known.history.active == up && (!lost_carriers || lost_carriers == known.lost_carriers))
            return;
        if (!is_undisturbed()) return;
        tracker_.see_link(label, up, lost_carriers, now_);
        port.is_due = is_dirty_ = true;
        look_within(0ms);
    }

    void see_link_event(const LinkEvent& event) {
        if (event.netdev.empty() || !state_.has_looked || contains(netdevs_, event.netdev) ||
            contains(netdevs_, event.parent))
            look_within(0ms);
        for (auto& [label, port] : ports_) {
            if (event.netdev.empty()) port.carrier.reset();  // some news was lost
            if (!event.carrier || event.netdev != port.reader.port().netdev) continue;
            const bool has_changed = std::exchange(port.carrier, event.carrier) != event.carrier;
            if (port.reader.port().link_layer == host::LinkLayer::ethernet) {
                see_link(label, port,
                         has_changed ? *event.carrier : state_.ports.at(label).history.active,
                         event.lost_carriers);
                if (event.has_left) tracker_.see_interface_leave(label);
                continue;
            }
            port.is_polled = !*event.carrier;
            port.is_due = true;
            poll_link(label, port);
        }
    }

    void poll_link(const std::string& label, WatchedPort& port) {
        if (port.reader.port().is_silent()) return;
        if (const auto active = port.reader.is_active())
            see_link(label, port, *active, std::nullopt);
        else
            look_if_silent(port);
    }

    void look_if_silent(const WatchedPort& port) {
        if (port.reader.is_silent()) look_within(0ms);
    }

    void begin_look() {
        next_look_ = Deadline(look_interval);
        if (auto look = HostLook::begin(root_))
            look_.emplace(std::move(*look));
        else
            look_within(pass_interval);
    }

    void end_look() {
        const auto facts = look_->result();
        const auto began = look_->began();
        look_.reset();
        if (!facts || !is_undisturbed()) return look_within(pass_interval);
        allow(slow_time);
        tracker_.see_host(*facts, began);
        book_.keep_watch(now_);
        is_dirty_ = true;
        has_silent_port_ = facts->has_silent_port();
        if (has_silent_port_) look_within(pass_interval);
        for (const auto& [label, port] : state_.ports)
            if (!port.is_present && began.uptime_s - port.changed_s < leaving_s)
                look_within(from_seconds(leaving_s));
        follow_ports(*facts);
        watch_files();
        write_down();
    }

    void follow_ports(const Facts& facts) {
        auto before = std::exchange(ports_, {});
        netdevs_.clear();
        for (const auto& [name, interface] : facts.hardware->interfaces) netdevs_.push_back(name);
        for (const auto& seen : facts.ports()) {
            const auto label = seen.label();
            const auto tracked = state_.ports.find(label);
            if (tracked == state_.ports.end()) continue;
            auto& port = ports_.emplace(label, WatchedPort{PortReader(root_, seen), {seen.device}})
                             .first->second;
            if (const auto old = before.find(label); old != before.end()) {
                port.carrier = old->second.carrier;  // it may be newer than the look
                port.is_due = old->second.is_due || old->second.reader.port().state != seen.state;
                port.was_busy = old->second.was_busy;
                port.quiet = old->second.quiet;
                port.whole_pkey_table = old->second.whole_pkey_table;
                port.reader.go_on_from(old->second.reader);
            }
            const auto functions =
                host::virtual_functions_of(root_, facts.hardware->device(seen.device));
            for (const auto& device : facts.hardware->devices)
                if (contains(functions, device.pci)) port.devices.push_back(device.name);
            for (const auto& one : seen.interfaces.value_or(host::PortInterfaces{})) {
                add_new(netdevs_, one.name);
                if (one.name == seen.netdev && !port.carrier) port.carrier = one.carrier;
            }
            const bool is_ethernet = seen.link_layer == host::LinkLayer::ethernet;
            port.is_polled = !is_ethernet && port.carrier != true && !seen.is_silent();
            // The count also has the drops that came while no recorder ran.
            if (is_ethernet && !before.contains(label))
                see_link(label, port, tracked->second.history.active,
                         parse_int<uint64_t>(root_.attribute(
                             strf("/sys/class/net/{}/{}", seen.netdev, host::lost_carriers))));
            if (const double up_for_s = now_.uptime_s - tracked->second.up_s; up_for_s < settling_s)
                look_within(from_seconds(settling_s - up_for_s));
        }
    }

    void sample(const std::string& label, WatchedPort& port) {
        auto& reader = port.reader;
        const auto& known = state_.ports.at(label);
        if (reader.port().is_silent()) return;
        const auto traffic = reader.has_carried_traffic();
        if (!traffic) return look_if_silent(port);
        const bool is_due = std::exchange(port.is_due, false);
        const bool is_busy = *traffic;
        const auto quiet = port.quiet;
        if (!is_busy) port.quiet = now_;
        // The last traffic may have been counted only after its losses were read.
        const bool was_busy = std::exchange(port.was_busy, is_busy);
        if (!is_due && !is_busy && !was_busy && known.episodes.empty() &&
            now_.uptime_s - known.sampled.uptime_s < idle_sample_s - 1)
            return;

        if (is_busy && users_.refreshed_s() != now_.uptime_s) refresh_users();
        allow(read_time);
        const auto counters =
            reader.read_counters(has_silent_port_ ? Ethtool::avoid : Ethtool::ask);
        std::optional<Membership> membership;
        if (reader.port().transport == host::Transport::infiniband) {
            // Or a drop that has just begun would pass for one that we missed.
            poll_link(label, port);
            const bool whole_table = port.whole_pkey_table.passed();
            if (whole_table) port.whole_pkey_table = Deadline(pkey_table_interval);
            if (known.history.active)
                membership = reader.read_membership(known.membership, whole_table);
        }
        // On an idle port, nearly every reading is like the last.
        const bool is_news = !host::counter_rises(known.counters, counters).empty() ||
                             (membership && membership != known.membership);
        if (is_news && !is_undisturbed()) return;
        tracker_.see_counters(label, counters, quiet, now_);
        if (membership) tracker_.see_membership(label, *membership, now_);
        is_dirty_ = is_dirty_ || is_due || is_news;
    }

    void read_kernel_log() {
        if (!kernel_log_) return;
        const bool is_backlog = !std::exchange(has_read_log_, true);
        const auto take = [&](const host::KernelMessage& message) {
            if (is_backlog && message.uptime_s <= state_.kernel_log_s) return;
            const auto event = host::adapter_event_in(message);
            if (!event) return;
            state_.kernel_log_s = message.uptime_s;
            // Over weeks the log's clock drifts from ours, so it dates only what we have not seen
            // come.
            const auto age_s =
                is_backlog ? message.age_s : std::min(message.age_s, to_seconds(pass_interval));
            tracker_.see_kernel_event(*event, now_.unix_s - static_cast<int64_t>(age_s), now_);
        };
        std::ignore = host::read_kernel_log(*kernel_log_, Deadline(1s), take);
    }

    void write_down() {
        const auto updates = state_.timeline.take_updates();
        if (updates.empty() && !is_dirty_) return;
        is_dirty_ = false;
        allow(slow_time);
        for (const auto& [event, is_news] : updates)
            if (is_news) report({slow_time.count(), event});
        auto stored = book_.store(updates);
        book_.save_state();
        std::ignore = health::record_drops(root_, tracker_.take_drops());
        if (!updates.empty() && std::exchange(disk_works_, stored.has_value()) && !stored)
            report({.next_within_ms = slow_time.count(),
                    .trouble = "events are kept only until the reboot: " + stored.error().message});
        allow(read_time);
    }

    Root root_;
    int socket_;
    LogBook book_;
    Tracking& state_ = book_.state();
    RecentUsers users_;
    Tracker tracker_;
    Result<Fd> kernel_log_;
    LinkEvents link_events_;
    Fd inotify_{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};

    Moment now_;  // when the present round of reads began
    health::ByPort<WatchedPort> ports_;
    Strings netdevs_;  // of the ports
    Deadline next_poll_{0ms};
    Deadline next_pass_{0ms};
    Deadline next_look_{0ms};
    std::optional<Deadline> next_users_{0ms};
    std::optional<HostLook> look_;
    Deadline next_file_check_{0ms};
    Deadline allowed_{0ms};  // by the daemon
    bool has_link_events_ = false;
    bool has_file_events_ = false;
    bool has_silent_port_ = false;
    bool has_read_log_ = false;
    bool is_shutting_down_ = false;
    bool is_dirty_ = false;  // the state has changed since it was saved
    bool disk_works_ = true;
};

}  // namespace

void run_recorder(const Root& root, int socket) {
    Recorder(root, socket).run();
}

}  // namespace rdmactl::monitor
