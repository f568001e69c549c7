#include "views/snapshot/snapshot.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/text_file.hpp"
#include "health/profile.hpp"
#include "varlink/isolate.hpp"
#include "views/doctor/checklist.hpp"
#include "views/doctor/doctor.hpp"
#include "views/snapshot/baseline.hpp"
#include "views/snapshot/migrate.hpp"
#include "views/snapshot/redact.hpp"
#include "views/status/status.hpp"

namespace rdmactl::snapshot {
namespace {

using health::Facts;

constexpr Duration reading_time = 60s;  // a pipe may come from `ssh HOST rdmactl snapshot`
constexpr Duration judging_time = 30s;

struct Header {
    int format = 0;
    RDMACTL_FIELDS(Header, format)
};

template <class Member>
void drop_if_known(Member& now, const Member& known) {
    if constexpr (is_a<Member, std::vector>)
        now.erase(now.begin(), now.begin() + std::min(std::ssize(now), std::ssize(known)));
    else if (to_json(now) == to_json(known))
        now = {};
}

// The part of `all` that `known` lacks, so that Facts::add() puts the two together again.
Facts beyond(Facts all, const Facts& known) {
    std::apply(
        [&known](auto&... now) {
            std::apply([&now...](const auto&... then) { (drop_if_known(now, then), ...); },
                       known.fields());
        },
        all.fields());
    return all;
}

// Unlike Root::read(), this takes a pipe.
Result<std::string> read_document(const std::string& file) {
    const Fd fd(file == "-" ? dup(STDIN_FILENO)
                            : open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!fd) return fail(errno == ENOENT ? Code::not_found : Code::system, errno_text(errno));
    const Deadline deadline(reading_time);
    for (std::string text; text.size() <= max_snapshot_size;) {
        TRY(wait_for_fd(fd.get(), POLLIN, deadline));
        if (TRY(read_some(fd.get(), text, size_t{1} << 20, deadline)) == 0) return text;
    }
    return fail(Code::too_large, strf("it is larger than {}", format_size(max_snapshot_size)));
}

// Works in a child, because a hostile snapshot can be slow to judge or use up the memory.
template <class Reply>
Result<Reply> judge(const std::string& file,
                    const std::function<Result<Reply>(const Snapshot&)>& work) {
    auto reply = read_document(file).and_then([&work](const std::string& text) {
        return varlink::isolate<Reply>("the process that reads it", Deadline(judging_time),
                                       [&] { return parse(text).and_then(work); });
    });
    if (reply) return reply;
    // Exit status 1 would read as a verdict on the host.
    return fail(Code::usage,
                strf("cannot use {} as a snapshot: {}", file == "-" ? "standard input" : file,
                     reply.error().message),
                reply.error().remedy.empty() ? "rdmactl snapshot -o FILE" : reply.error().remedy);
}

}  // namespace

Facts Snapshot::all_facts() const {
    auto all = facts;
    all.add(examination);
    return all;
}

Result<Snapshot> take(const api::DoctorRequest& checks, const Call& call) {
    Snapshot snapshot{.format = snapshot_format,
                      .checks = checks,
                      .facts = health::gather(status::sources(), call.by(call.deadline.half()))};
    snapshot.examination =
        beyond(TRY(doctor::gather_facts(checks, doctor::Depth::everything, call, snapshot.facts)),
               snapshot.facts);
    return snapshot;
}

Result<api::SnapshotReply> take_document(const api::SnapshotRequest& request, const Call& call) {
    auto snapshot = TRY(take(request.checks, call.by(Deadline(from_seconds(request.timeout)))));
    if (request.redact) redact(snapshot, local_names(call.root));
    return api::SnapshotReply{{to_json(snapshot)}};
}

Result<Snapshot> parse(std::string_view text) {
    // Two bytes of text can stand for a record of hundreds.
    constexpr ptrdiff_t max_records = 200'000;
    constexpr ptrdiff_t max_values = 600'000;
    if (text.size() > max_snapshot_size || std::ranges::count(text, '{') > max_records ||
        std::ranges::count(text, ',') + std::ranges::count(text, '[') > max_values)
        return fail(Code::too_large, "it holds more than any host has");
    if (trim(text).empty())
        return fail(Code::protocol, "it is empty", "See why the command that made it has failed.");
    if (const auto checked = check_is_text(text); !checked)
        return fail(Code::protocol, "it " + checked.error().message, checked.error().remedy);
    if (const int format = TRY(from_json<Header>(text)).format; format > snapshot_format)
        return fail(Code::unsupported,
                    strf("it has format {}, and this release reads {}", format, snapshot_format),
                    "Read it with the release that wrote it.");
    auto snapshot = TRY(from_json<Snapshot>(text));
    if (snapshot.format < 1 || !snapshot.facts.config ||
        (!snapshot.facts.hardware && snapshot.facts.unread.empty()))
        return fail(Code::protocol, "it is JSON, but does not hold a host's facts");
    if (snapshot.format == 1) TRY(migrate_from_format_1(text, snapshot));
    return snapshot;
}

Result<api::StatusReply> status_from(const std::string& file, bool verbose) {
    return judge<api::StatusReply>(file, [verbose](const Snapshot& snapshot) {
        auto reply = status::describe(snapshot.facts);
        if (verbose) status::add_details(reply, snapshot.all_facts());
        return reply;
    });
}

Result<Diagnosis> doctor_from(const std::string& file) {
    return judge<Diagnosis>(file, [](const Snapshot& snapshot) {
        return Diagnosis{snapshot.checks, doctor::checklist(snapshot.all_facts())};
    });
}

Result<api::ProfileReply> profile_from(const std::string& file) {
    return judge<api::ProfileReply>(file, [](const Snapshot& snapshot) {
        auto reply = describe_profile(snapshot.all_facts());
        if (reply && snapshot.redacted) {
            reply->redacted = true;
            drop_stand_ins(reply->profile);
        }
        return reply;
    });
}

api::DiffReply diff(const api::ProfileReply& from, const api::ProfileReply& to) {
    api::DiffReply reply{.differences = health::differences(from.profile, to.profile),
                         .findings = from.findings,
                         .redacted = from.redacted || to.redacted};
    append(reply.findings, to.findings);
    append(reply.findings, unread_warnings(health::hidden_traits(from.profile, to.profile)));
    // What one side could not read may differ.
    reply.ok = reply.differences.empty() && reply.findings.empty();
    return reply;
}

}  // namespace rdmactl::snapshot
