#include "cluster/history/history.hpp"

#include "base/nodeset.hpp"
#include "base/times.hpp"
#include "cli/command.hpp"
#include "cluster/history/job.hpp"

namespace rdmactl::cli {
namespace {

// Without a time span, the timeline stays short.
constexpr uint64_t short_limit = 50;
// Slurm and the recorder round their times, and a counter is read after it has risen.
constexpr int64_t job_margin_s = 2;

struct HistoryArguments {
    api::HistoryRequest request;
    std::optional<std::string> hosts;
    std::optional<cluster::Via> via;
    double timeout = 30;
};

// Without the zone, which the headline has.
std::string clock_text(int64_t when) {
    const auto text = local_time(when);
    return text.substr(0, text.rfind(' '));
}

std::string length_text(int64_t began, std::optional<int64_t> ended) {
    if (!ended) return "goes on";
    return *ended == began
               ? ""
               : format_duration(static_cast<double>(*ended) - static_cast<double>(began));
}

std::string summary_of(const api::HistoryReply& reply) {
    if (!reply.events.empty()) return count_of(reply.events.size() + reply.omitted, "event");
    if (reply.gaps.empty())
        return reply.findings.empty() ? "nothing happened" : "nothing was found";
    const auto whole = std::ranges::count_if(reply.gaps, [&reply](const api::Gap& gap) {
        return gap.began <= reply.since && gap.ended >= reply.until;
    });
    return static_cast<double>(whole) >= count_spelled_names(reply.nodeset)
               ? "nothing was recorded"
               : "nothing happened in the time that was recorded";
}

void render_history(const api::HistoryReply& reply, const std::string& title) {
    const bool has_faults = std::ranges::any_of(
        reply.events, [](const api::Event& event) { return check_of(event.code).has_value(); });
    print_headline(title, summary_of(reply),
                   has_faults           ? Tone::warning
                   : reply.gaps.empty() ? Tone::good
                                        : Tone::plain);
    print_field("From", local_time(reply.since));
    print_field("To", local_time(reply.until));

    struct Row {
        int64_t began;
        Strings cells;
        std::string users;
    };
    std::vector<Row> rows;
    for (const auto& alike :
         grouped(reply.gaps, [](auto& gap) { return std::pair(gap.began, gap.ended); })) {
        Strings hosts;
        for (const auto& gap : alike) hosts.push_back(gap.host);
        rows.push_back({alike[0].began,
                        {length_text(alike[0].began, alike[0].ended), fold_nodeset(hosts), "",
                         "nothing was recorded"}});
    }
    for (const auto& event : reply.events) {
        auto users = api::users_text(event.users);
        if (event.has_more_users) users += users.empty() ? "others" : ", and others";
        rows.push_back({event.began,
                        {length_text(event.began, event.ended) + (event.cut_short ? "+" : ""),
                         event.host, std::string(name_of(event.code)),
                         event.message + (event.count > 1 ? strf(" ({} times)", event.count) : "")},
                        users});
    }
    std::ranges::stable_sort(rows, {}, &Row::began);
    Table table({"BEGAN", "LASTED", "HOST", "EVENT", "DETAIL"});
    for (auto& [began, cells, users] : rows) {
        cells.insert(cells.begin(), clock_text(began));
        table.add(std::move(cells));
        if (!users.empty()) table.add({" ", " ", " ", " ", "  in use by " + users});
    }
    if (!rows.empty()) print("\n{}", table.text());
    if (reply.omitted > 0)
        print("\n{} left out, of the most frequent kinds. Ask with --since and --until.\n",
              count_of(reply.omitted, "older event"));
    print_findings(reply.findings);
}

Result<api::HistoryReply> ask_cluster(const HistoryArguments& given) {
    const auto targets = TRY(cluster::find_targets(given.via, given.hosts, 1));
    ProgressLine line;
    return cluster::gather_histories(targets, given.request, from_seconds(given.timeout),
                                     [&line](const std::string& text) { line.show(text); });
}

bool is_this_host(const std::string& nodeset) {
    const auto name = Root{}.attribute("/proc/sys/kernel/hostname");
    return nodeset == name || name.starts_with(nodeset + ".");
}

// With the job's nodes and times, all that happened there and then counts: a job may suffer from a
// port that it never got to use. Without them, the events must name the job.
Result<api::HistoryReply> ask_about_job(const Session& session, HistoryArguments given) {
    auto& request = given.request;
    const auto run = cluster::find_job(*request.job);
    std::optional<Finding> caveat;
    if (run) {
        request.job.reset();
        if (!request.since) request.since = std::max<int64_t>(0, run->began - job_margin_s);
        if (!request.until && run->ended) request.until = *run->ended + job_margin_s;
        if (!given.hosts && !is_this_host(run->nodeset)) given.hosts = run->nodeset;
        // srun cannot reach a node that the fault has drained.
        if (!given.via && find_program("clush")) given.via = cluster::Via::clush;
    } else {
        caveat = warning_finding(
            Code::unknown,
            strf("these are only the events that name the job{}, since Slurm did not give its "
                 "nodes and times: {}",
                 given.hosts ? "" : " on this host", run.error().message),
            "Give them with --hosts, --since and --until, in place of --job.");
    }
    auto reply = TRY(given.hosts ? ask_cluster(given) : session.call(api::get_history, request));
    if (caveat) reply.findings.push_back(*caveat);
    return reply;
}

Result<Exit> show_history(const Session& session, HistoryArguments given) {
    auto& request = given.request;
    if (!(given.timeout > 0)) return fail(Code::usage, "the timeout must be more than 0");
    if (request.since > request.until.value_or(time(nullptr)))
        return fail(Code::usage,
                    strf("the time span ends before it begins, at {}", local_time(*request.since)));
    if (!session.json() && !request.since && !request.job) request.limit = short_limit;
    const auto reply = TRY(request.job   ? ask_about_job(session, given)
                           : given.hosts ? ask_cluster(given)
                                         : session.call(api::get_history, request));
    session.show(reply, [&request](const api::HistoryReply& shown) {
        render_history(
            shown, strf("History of {}{}{}", request.job ? strf("job {} on ", *request.job) : "",
                        request.port ? printable(*request.port) + " on " : "", shown.nodeset));
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<Exit> print_history(const Session& session, const std::string& request) {
    write_out(TRY(cluster::encode_history(
        TRY(from_json<api::HistoryRequest>(request)),
        [&session](const auto& asked) { return session.call(api::get_history, asked); })));
    return Exit::ok;
}

}  // namespace

Commands history_commands() {
    const auto given = std::make_shared<HistoryArguments>();
    const auto request = std::make_shared<std::string>();
    const auto moment = [](const std::string& text) { return parse_time(text, time(nullptr)); };
    return {{.name = "history",
             .summary = "Show what has happened to the ports, when, and to whom",
             .example = "rdmactl history --job 42",
             .options = {option("--since", "TIME", given->request.since, moment,
                                "Begin at a time such as 2h, yesterday or '2026-01-31 14:30' (1d)"),
                         option("--until", "TIME", given->request.until, moment,
                                "End at this time (now)"),
                         option("--job", "ID", given->request.job, cluster::parse_job_id,
                                "On the nodes of this Slurm job, while it ran"),
                         option("--port", "PORT", given->request.port,
                                "Only this device, DEVICE/N or interface"),
                         option("--hosts", "NODESET", given->hosts,
                                "Merge the histories of these hosts"),
                         via_option(given->via),
                         option("--timeout", "SECONDS", given->timeout, parse_seconds,
                                "Give up on hosts that stay silent for this long (30)")},
             .run = with(given, show_history)},
            {.name = cluster::history_agent_command,
             .options = {argument("REQUEST", *request, "")},
             .run = with(request, print_history)}};
}

}  // namespace rdmactl::cli
