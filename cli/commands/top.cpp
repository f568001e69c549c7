#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>

#include "cli/command.hpp"
#include "cli/screen.hpp"
#include "views/usage/meter.hpp"

namespace rdmactl::cli {
namespace {

constexpr Duration reading_limit = 20s;

struct TopArguments {
    bool once = false;
    std::optional<double> interval;
};

Result<double> parse_interval(const std::string& text) {
    const double seconds = TRY(parse_seconds(text));
    if (seconds >= 0.05 && seconds <= 3600) return seconds;
    return fail(Code::usage, strf("'{}' is not between 50 ms and an hour", text));
}

// The readings of a child, which may hang in an adapter's firmware while we do not.
class Readings {
  public:
    static Result<Readings> start(Duration interval) {
        auto ends = TRY(socket_pair());
        auto child = TRY(
            Child::fork(ends.second.get(), [interval](int socket) { send_all(socket, interval); }));
        return Readings(std::move(ends.first), std::move(child));
    }

    int fd() const { return socket_.get(); }

    Result<usage::Usage> next(Deadline deadline) {
        while (true) {
            if (const auto frame = TRY(frames_.next())) return from_json<usage::Usage>(*frame);
            std::string bytes;
            const auto size = read_some(fd(), bytes, size_t{1} << 20, deadline);
            if (size.value_or(0) == 0)
                return fail(
                    size ? Code::system : Code::timeout,
                    size ? "the reader of the counters has ended" : "the adapters do not answer",
                    "journalctl -k -n 50");
            frames_.feed(bytes);
        }
    }

  private:
    Readings(Fd socket, Child child) : socket_(std::move(socket)), child_(std::move(child)) {}

    static void send_all(int socket, Duration interval) {
        // The terminal's signals are the parent's to handle.
        setpgid(0, 0);
        signal(SIGTTOU, SIG_IGN);
        if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
            files.rlim_cur = files.rlim_max;  // each counter has a descriptor
            setrlimit(RLIMIT_NOFILE, &files);
        }
        usage::Meter meter({});
        meter.read_ports();
        // A parent that is stopped may take its time, and this child ends with it.
        do {
            Deadline(interval).pause(interval);
            waitpid(-1, nullptr, WNOHANG);  // a child that a silent adapter has let go at last
        } while (write_all(socket, to_json(meter.read()) + '\0', Deadline(24h * 365)));
    }

    Fd socket_;
    Child child_;
    varlink::Frames frames_{varlink::max_reply_size};
};

// Three digits and a prefix, such as 1.25M.
std::string figure_text(std::optional<double> value) {
    if (!value) return "";
    constexpr const char* prefixes[] = {"", "k", "M", "G", "T"};
    size_t step = 0;
    for (; *value >= 999.5 && step + 1 < std::size(prefixes); ++step) *value /= 1000;
    return step == 0 ? strf("{:.0f}", *value) : strf("{:.3g}{}", *value, prefixes[step]);
}

std::string bits_text(std::optional<double> bytes, std::optional<double> netdev_bytes) {
    if (bytes) return figure_text(*bytes * 8);
    return netdev_bytes ? figure_text(*netdev_bytes * 8) + "*" : "";
}

std::string total_text(std::optional<uint64_t> total) {
    return total ? paint(figure_text(static_cast<double>(*total)),
                         *total > 0 ? Tone::warning : Tone::plain)
                 : "";
}

// At most `room` rows, of which the last then counts the rest.
std::string table_text(Strings header, const std::vector<Strings>& rows, size_t room) {
    Table table(std::move(header));
    const size_t shown = rows.size() <= room ? rows.size() : std::max<size_t>(room, 1) - 1;
    for (size_t i = 0; i < shown; ++i) table.add(rows[i]);
    return table.text() + (shown < rows.size() ? strf("and {} more\n", rows.size() - shown) : "");
}

std::string ports_text(std::vector<usage::PortRates> ports, size_t room) {
    // Where not all fit, those that say most come first.
    if (ports.size() > room)
        std::ranges::stable_sort(ports, std::greater{}, [](const usage::PortRates& port) {
            return std::pair(port.errors.value_or(0) > 0,
                             std::max(port.tx_packets_per_second, port.rx_packets_per_second));
        });
    std::vector<Strings> rows;
    rows.reserve(ports.size());
    for (const auto& port : ports) {
        auto line = port.line_share ? strf("{:.0f}%", *port.line_share * 100) : "";
        if (port.state != host::PortState::active) line = paint(name_of(port.state), Tone::bad);
        rows.push_back({strf("{}/{}", port.device, port.port),
                        bits_text(port.tx_bytes_per_second, port.netdev_tx_bytes_per_second),
                        bits_text(port.rx_bytes_per_second, port.netdev_rx_bytes_per_second), line,
                        figure_text(port.tx_packets_per_second),
                        figure_text(port.rx_packets_per_second), total_text(port.errors),
                        total_text(port.retransmissions), total_text(port.pauses),
                        total_text(port.congestion_marks)});
    }
    return table_text(
        {"PORT", "TX b/s", "RX b/s", "LINE", "TX p/s", "RX p/s", "ERR", "RETX", "PAUSE", "ECN"},
        rows, room);
}

std::string users_text(const std::vector<usage::AdapterUser>& users, size_t room) {
    if (users.empty()) return "Nothing uses the adapters.\n";
    std::vector<Strings> rows;
    rows.reserve(users.size());
    for (const auto& user : users)
        rows.push_back(
            {user.device, user.pid ? std::to_string(*user.pid) : "", user.user.value_or(""),
             user.kernel ? strf("[{}]", user.command.value_or(""))
                         : user.command.value_or("(not visible)"),
             std::to_string(user.qps), format_size(static_cast<int64_t>(user.registered_bytes)),
             user.job_id.value_or(user.container.value_or("")), user.unit.value_or("")});
    return table_text({"DEVICE", "PID", "USER", "COMMAND", "QPS", "MEMORY", "JOB", "UNIT"}, rows,
                      room);
}

std::string usage_text(const usage::Usage& usage, size_t rows) {
    if (usage.ports.empty()) return "This host has no RDMA port at present.\n";
    std::string notes;
    if (std::ranges::any_of(usage.ports, [](auto& port) {
            return !port.tx_bytes_per_second && port.netdev_tx_bytes_per_second;
        }))
        notes += "* All traffic of the interface: the device counts no bytes.\n";
    for (const auto& finding : usage.findings) notes += strf("warning: {}\n", finding.message);
    const size_t frame = 3 + std::ranges::count(notes, '\n');  // two headers and a gap
    const size_t room = rows - std::min(rows, frame);
    const size_t for_users =
        std::min(std::max<size_t>(usage.users.size(), 1),
                 std::max(room / 2, room - std::min(room, usage.ports.size())));
    return ports_text(usage.ports, room - for_users) + notes + "\n" +
           users_text(usage.users, for_users);
}

Result<Exit> show_live(Readings& readings, Duration interval) {
    Screen screen;
    std::optional<usage::Usage> latest;
    for (Deadline due(interval + reading_limit);;) {
        const auto state = due.passed() ? paint("the adapters do not answer", Tone::bad)
                                        : strf("every {:g} s", to_seconds(interval));
        Screen::draw(
            strf("rdmactl top: {}, {}; q quits\n\n{}", local_time(), state,
                 latest ? usage_text(*latest, Screen::rows() - std::min<size_t>(Screen::rows(), 2))
                        : ""));
        const auto event = screen.wait(readings.fd(), due.passed() ? Deadline(1s) : due);
        if (event == Screen::Event::quit) return Exit::ok;
        if (event != Screen::Event::readable) continue;
        // Several have piled up if we were stopped.
        for (auto next = readings.next(Deadline(0ms)); next || next.error().code != Code::timeout;
             next = readings.next(Deadline(0ms)))
            make_printable(latest.emplace(TRY(std::move(next))));
        due = Deadline(interval + reading_limit);
    }
}

Result<Exit> show_top(const Session& session, const TopArguments& given) {
    const auto interval = from_seconds(given.interval.value_or(1));
    auto readings = TRY(Readings::start(interval));
    if (!given.once && !session.json() && is_terminal(STDOUT_FILENO))
        return show_live(readings, interval);
    // A script that has not asked for a series must not wait for ever.
    const bool repeats = given.interval && !given.once;
    do {
        const auto usage = TRY(readings.next(Deadline(interval + reading_limit)));
        if (repeats && session.json())
            print("{}\n", to_json(usage));
        else
            session.show(usage, [repeats](const usage::Usage& shown) {
                print("{}{}", usage_text(shown, SIZE_MAX), repeats ? "\n" : "");
            });
    } while (repeats && std::fflush(stdout) == 0);
    return Exit::ok;
}

}  // namespace

Commands top_commands() {
    const auto given = std::make_shared<TopArguments>();
    return {{.name = "top",
             .summary = "Show each port's traffic as it flows, and who uses each adapter",
             .example = "rdmactl top --interval 2",
             .options = {flag("--once", given->once, "Print one reading as plain text, and end"),
                         option("--interval", "SECONDS", given->interval, parse_interval,
                                "Between readings (1); into a pipe, print a series of them")},
             .run = with(given, show_top)}};
}

}  // namespace rdmactl::cli
