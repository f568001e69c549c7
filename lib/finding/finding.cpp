#include "finding/finding.hpp"

#include <algorithm>

namespace rdmactl {

Finding error_finding(Code code, std::string message, Remedy remedy) {
    return {code, Severity::error, Where::local, std::move(message), std::move(remedy)};
}

Finding warning_finding(Code code, std::string message, Remedy remedy) {
    return {code, Severity::warning, Where::local, std::move(message), std::move(remedy)};
}

Finding to_finding(const Error& error, Severity severity) {
    return {error.code, severity, Where::local, error.message, error.remedy};
}

Error to_error(const Finding& finding) {
    return {finding.code, finding.message, finding.remedy};
}

bool has_error(const Findings& findings) {
    return std::ranges::any_of(findings, &Finding::is_error);
}

bool has_code(const Findings& findings, Code code) {
    return std::ranges::count(findings, code, &Finding::code) > 0;
}

void put_errors_first(Findings& findings) {
    std::ranges::stable_partition(findings, &Finding::is_error);
}

Findings as_warnings(Findings findings) {
    for (auto& finding : findings) finding.severity = Severity::warning;
    return findings;
}

}  // namespace rdmactl
