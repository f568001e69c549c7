#include "base/error.hpp"

#include <algorithm>
#include <cstring>

namespace rdmactl {

std::string_view pop_name(std::string_view& names) {
    const auto comma = names.find(',');
    auto name = names.substr(0, comma);
    names.remove_prefix(comma == std::string_view::npos ? names.size() : comma + 1);
    while (name.starts_with(' ')) name.remove_prefix(1);
    if (name.ends_with('_')) name.remove_suffix(1);
    return name;
}

Exit exit_for(Code code) {
    switch (code) {
    case Code::usage: return Exit::usage;
    case Code::not_permitted: return Exit::not_permitted;
    case Code::not_installed:
    case Code::module_missing: return Exit::not_installed;
    case Code::bad_config: return Exit::bad_config;
    default: return Exit::failed;
    }
}

Failure fail(Code code, std::string message, std::string remedy) {
    return Failure(Error{code, std::move(message), std::move(remedy)});
}

std::string errno_text(int number) {
    return std::strerror(number);
}

Failure fail_errno(std::string_view what, int number) {
    auto code = Code::system;
    if (number == ENOENT) code = Code::not_found;
    if (number == ETIMEDOUT) code = Code::timeout;
    return Failure(Error{code, strf("{}: {}", what, errno_text(number)), {}, {}, number});
}

Finding error_finding(Code code, std::string message, std::string remedy) {
    return {code, Severity::error, Where::local, std::move(message), std::move(remedy)};
}

Finding warning_finding(Code code, std::string message, std::string remedy) {
    return {code, Severity::warning, Where::local, std::move(message), std::move(remedy)};
}

Finding to_finding(const Error& error, Severity severity) {
    return {error.code, severity, Where::local, error.message, error.remedy};
}

Error to_error(const Finding& finding) {
    return {finding.code, finding.message, finding.remedy};
}

bool has_error(const Findings& findings) {
    return std::any_of(findings.begin(), findings.end(),
                       [](const Finding& finding) { return finding.severity == Severity::error; });
}

void put_errors_first(Findings& findings) {
    std::stable_partition(findings.begin(), findings.end(), [](const Finding& finding) {
        return finding.severity == Severity::error;
    });
}

}  // namespace rdmactl
