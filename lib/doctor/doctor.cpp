#include "doctor/doctor.hpp"

#include <algorithm>

#include "api/client.hpp"
#include "doctor/checks.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::doctor {
namespace {

// The system's daemon can ask the subnet manager for an ordinary user. If it hangs, a private one
// answers instead.
Result<api::StatusReply> ask_status(Deadline deadline) {
    const auto through = [deadline](auto connect) {
        return varlink::isolate<api::StatusReply>("status", deadline.within(deadline.left() / 2),
                                                  [connect]() -> Result<api::StatusReply> {
                                                      return TRY(connect()).call(api::status, {});
                                                  });
    };
    auto status = through(api::Client::connect_or_start);
    return status ? status : through([] { return api::Client::start_private(); });
}

Finding undecided(std::string_view check, const Error& error) {
    if (error.code == Code::timeout)
        return error_finding(
            Code::unknown, strf("the check of {} did not finish in time: {}", check, error.message),
            "journalctl -k -n 50");
    return error_finding(Code::unknown,
                         strf("the check of {} could not run: {}", check, error.message),
                         error.remedy);
}

Result<Observation> run(const Check& check, const Patient& patient) {
    patient.call.progress(strf("checking {}", check.name));
    return varlink::isolate<Observation>("the check", patient.call.deadline,
                                         [&]() -> Result<Observation> {
                                             if (check.standpoint == Standpoint::vantage)
                                                 TRY(enter(patient.vantage));
                                             return check.run(patient);
                                         });
}

bool explains(const Finding& earlier, Code code) {
    const bool lowers_limit =
        earlier.code == Code::memlock_line_misread || earlier.code == Code::pam_limits_missing;
    return earlier.code == code ||
           (code == Code::memlock_low && lowers_limit && earlier.severity == Severity::error);
}

void record(api::DoctorReply& reply, api::CheckResult& row, Observation seen) {
    put_errors_first(seen.findings);
    if (seen.applies) row = {row.name, api::Verdict::ok, seen.detail};
    if (seen.findings.empty()) return;
    row.verdict = has_error(seen.findings) ? api::Verdict::failed : api::Verdict::warning;
    row.detail = name_of(seen.findings[0].code);
    // A probe runs into the faults that earlier checks have already named.
    std::erase_if(seen.findings, [&reply](const Finding& now) {
        return std::any_of(reply.findings.begin(), reply.findings.end(),
                           [&now](const Finding& then) {
                               return explains(then, now.code) && then.where == now.where &&
                                      then.severity <= now.severity &&
                                      (now.code != Code::unknown || then.message == now.message);
                           });
    });
    append(reply.findings, std::move(seen.findings));
}

}  // namespace

Result<api::DoctorReply> examine(const api::DoctorRequest& request, const Call& outer) {
    if (!(request.timeout > 0)) return fail(Code::usage, "the timeout must be more than 0");
    auto call = outer;
    call.deadline = Deadline(from_seconds(request.timeout));
    const auto vantage = TRY(find_vantage(request, call));
    auto status = ask_status(call.deadline);
    if (!status)
        return api::DoctorReply{.ok = false,
                                .findings = {undecided("the devices", status.error())}};

    const Patient patient{request, call, vantage, std::move(*status)};
    api::DoctorReply reply;
    bool broken = false;
    for (const auto& check : all_checks()) {
        auto& row = reply.checks.emplace_back(api::CheckResult{std::string(check.name)});
        const bool rests = check.link == Link::chained || check.link == Link::dependent;
        if (broken && (rests || call.deadline.passed())) continue;
        auto seen = run(check, patient);
        if (!seen && seen.error().code == Code::usage) return Failure(seen.error());
        record(reply, row,
               seen ? std::move(*seen)
                    : Observation{.findings = {undecided(check.name, seen.error())}});
        const bool supports = check.link == Link::bottom || check.link == Link::chained;
        if (row.verdict == api::Verdict::failed && (supports || call.deadline.passed()))
            broken = true;
    }
    append(reply.findings, vantage.remarks);
    put_errors_first(reply.findings);
    reply.ok = !has_error(reply.findings);
    return reply;
}

}  // namespace rdmactl::doctor
