#include "monitor/record/search.hpp"

#include <list>
#include <set>

#include "health/recording.hpp"
#include "health/worked.hpp"
#include "monitor/record/coverage.hpp"
#include "monitor/record/record.hpp"
#include "monitor/record/viewer.hpp"

namespace rdmactl::monitor {
namespace {

struct Hit {
    EventHead head;
    const SlotFile* file;
};

bool is_about(const std::string& label, const std::string& netdev, const std::string& pattern) {
    const auto slash = label.rfind('/');
    return slash != std::string::npos &&
           host::Port{.device = label.substr(0, slash),
                      .port = parse_int<int>(label.substr(slash + 1)).value_or(0),
                      .netdev = netdev}
               .matches(pattern);
}

// Keeps as many of the newest of each kind, so that a flapping link cannot hide a rare event.
void thin_out(std::vector<Hit>& hits, size_t limit) {
    std::ranges::sort(hits, std::greater{}, [](const Hit& hit) { return hit.head.began; });
    std::map<std::pair<const SlotFile*, uint32_t>, size_t> seen;
    std::vector<std::pair<size_t, Hit>> ranked;
    ranked.reserve(hits.size());
    for (const auto& hit : hits) ranked.emplace_back(seen[{hit.file, hit.head.kind}]++, hit);
    std::ranges::stable_sort(ranked, {}, &std::pair<size_t, Hit>::first);
    hits.resize(limit);
    for (size_t i = 0; i < limit; ++i) hits[i] = ranked[i].second;
}

class Search {
  public:
    Search(const api::HistoryRequest& request, const Call& call) : request_(request), call_(call) {
        reply_.until = std::min(request.until.value_or(now_.unix_s), now_.unix_s);
        reply_.since = request.since.value_or(
            request.job ? 0 : std::max<int64_t>(0, reply_.until - api::default_span_s));
        reply_.nodeset = call.root.attribute("/proc/sys/kernel/hostname");
    }

    Result<api::HistoryReply> run() && {
        if (reply_.since > request_.until.value_or(now_.unix_s))
            return fail(Code::usage, strf("the time span ends before it begins, at {}",
                                          local_time(reply_.since)));
        // The spill has the newer version of an event that is in both.
        for (const auto* const path : {spill_file, record_file}) TRY(add_file(path));
        if (call_.root.exists(spill_file))
            warn("the disk does not take new events, so a reboot would lose them",
                 "journalctl -u rdmactld -n 20");
        if (request_.port && !knows_port_ && !has_port())
            warn(strf("{} names no port that is recorded on this host", *request_.port),
                 "rdmactl status");
        read_hits();
        add_gaps();
        if (damaged_ > 0) warn(strf("the record has {}", count_of(damaged_, "damaged line")));
        return std::move(reply_);
    }

  private:
    void warn(std::string message, Remedy remedy = {}) {
        reply_.findings.push_back(
            warning_finding(Code::unknown, std::move(message), std::move(remedy)));
    }

    Result<> add_file(const char* path) {
        const auto mark = request_.job ? R"("job_id":)" + to_json(*request_.job) : "";
        auto opened = SlotFile::open_to_read(call_.root, path, mark);
        if (!opened && opened.error().number == EACCES)
            return fail(Code::daemon_unavailable,
                        "only rdmactld can show the record to other users than root",
                        fix_until_reboot("systemctl restart rdmactld.socket"));
        if (!opened) {
            if (opened.error().number != ENOENT) warn(opened.error().message);
            return {};
        }
        const auto& file = files_.emplace_back(std::move(*opened));
        damaged_ += file.damaged_slots();
        whole_since_ = std::max(whole_since_, file.whole_since());

        std::vector<bool> is_wanted;
        for (const auto& kind : file.kinds())
            is_wanted.push_back(!request_.port || is_about(kind.port, kind.netdev, *request_.port));
        knows_port_ = knows_port_ || contains(is_wanted, true);
        for (const auto& head : file.heads()) {
            if (path == spill_file ? !spilled_.insert(head.id).second : spilled_.contains(head.id))
                continue;
            if (file.kinds()[head.kind].code == Code::recording)
                spans_.emplace_back(head.began, head.ended);
            else if (is_wanted[head.kind] && head.ended >= reply_.since &&
                     head.began <= request_.until.value_or(still_lasts))
                hits_.push_back({head, &file});
        }
        return {};
    }

    void read_hits() {
        if (const auto limit = std::min<size_t>(request_.limit, api::max_events);
            hits_.size() > limit) {
            reply_.omitted = hits_.size() - limit;
            thin_out(hits_, limit);
        }
        std::ranges::sort(hits_, {},
                          [](const Hit& hit) { return std::pair(hit.head.began, hit.head.slot); });
        const auto viewer = Viewer::of(call_);
        // Even their number would tell of a job that is hidden from the caller.
        if (request_.job && !viewer.sees_others) reply_.omitted = 0;
        for (const auto& [head, file] : hits_) {
            auto stored = file->read(head);
            if (!stored) {
                ++damaged_;
                continue;
            }
            auto event = viewer.view(std::move(*stored));
            event.host = reply_.nodeset;
            if (!request_.job ||
                std::ranges::count(event.users, request_.job, &api::PortUser::job_id) > 0)
                reply_.events.push_back(std::move(event));
        }
    }

    void add_gaps() {
        if (const auto sign = read_sign_of_life(call_.root)) {
            spans_.emplace_back(sign->span_began, sign->last.unix_s);
            // By the uptime, since the clock may have been set meanwhile.
            if (const auto silence = now_.uptime_s - sign->last.uptime_s; silence < max_silence_s)
                spans_.emplace_back(now_.unix_s - static_cast<int64_t>(silence) - 1, now_.unix_s);
        }
        for (auto& span : spans_) span.first = std::max(span.first, whole_since_);
        std::erase_if(spans_, [](const Span& span) { return span.second < span.first; });
        // All that there is begins where the record does.
        if (request_.job && !request_.since && !spans_.empty())
            reply_.since = std::min(std::ranges::min(spans_).first, reply_.until);
        reply_.gaps = gaps_in({reply_.since, reply_.until}, spans_);
        for (auto& gap : reply_.gaps) gap.host = reply_.nodeset;
    }

    bool has_port() const {
        const auto& root = call_.root;
        const auto devices = host::list_devices(root);
        const auto recorded = health::load_recording(root).value_or(health::Recording{}).ports;
        const auto is_asked = [this](const auto& port) {
            return is_about(port.label(), port.netdev, *request_.port);
        };
        return std::ranges::any_of(health::load_worked_ports(root, devices), is_asked) ||
               std::ranges::any_of(host::ports_of(devices), [&](const host::Port& port) {
                   return recorded.contains(port.label()) && is_asked(port);
               });
    }

    const api::HistoryRequest& request_;
    const Call& call_;
    health::Moment now_ = health::Moment::now();
    api::HistoryReply reply_;
    std::list<SlotFile> files_;
    std::set<uint64_t> spilled_;
    std::vector<Hit> hits_;
    std::vector<Span> spans_;
    int64_t whole_since_ = 0;
    size_t damaged_ = 0;
    bool knows_port_ = false;
};

}  // namespace

Result<api::HistoryReply> get_history(const api::HistoryRequest& request, const Call& call) {
    if (std::min(request.since.value_or(0), request.until.value_or(0)) < 0)
        return fail(Code::usage, "a time must not be negative");
    return Search(request, call).run();
}

}  // namespace rdmactl::monitor
