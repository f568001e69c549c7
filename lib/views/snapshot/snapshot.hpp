// A host's facts as one document, from which the views give the same verdict on any machine.
#pragma once

#include "api/status.hpp"
#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::snapshot {

inline constexpr int snapshot_format = 2;
inline constexpr size_t max_snapshot_size = size_t{8} << 20;

struct Snapshot {
    int format = 0;
    bool redacted = false;
    api::DoctorRequest checks;  // what it was asked to look at
    health::Facts facts;        // those that `status` reads
    health::Facts examination;  // those that `doctor` adds or reads again
    RDMACTL_FIELDS(Snapshot, format, redacted, checks, facts, examination)

    health::Facts all_facts() const;
};

Result<Snapshot> take(const api::DoctorRequest& checks, const Call& call);
Result<api::SnapshotReply> take_document(const api::SnapshotRequest& request, const Call& call);

// The text is untrusted.
Result<Snapshot> parse(std::string_view text);

// These take a path, or "-" for standard input. Any failure is Code::usage.
Result<api::StatusReply> status_from(const std::string& file, bool verbose);
struct Diagnosis {
    api::DoctorRequest checks;
    api::DoctorReply reply;
    RDMACTL_FIELDS(Diagnosis, checks, reply)
};
Result<Diagnosis> doctor_from(const std::string& file);
Result<api::ProfileReply> profile_from(const std::string& file);

api::DiffReply diff(const api::ProfileReply& from, const api::ProfileReply& to);

}  // namespace rdmactl::snapshot
