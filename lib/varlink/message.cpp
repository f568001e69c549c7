#include "varlink/message.hpp"

namespace rdmactl::varlink {
namespace {

constexpr std::string_view failed = "io.rdmactl.Failed";
constexpr std::string_view progress_start = R"({"continues":true,)";

// Written by hand around encoded parts, because strict clients refuse "error":null.
std::string named_error(std::string_view name, std::string_view parameters) {
    return strf(R"({{"error":"{}","parameters":{}}})", name, parameters) + '\0';
}

}  // namespace

Result<std::optional<std::string>> Frames::next() {
    const auto end = buffer_.find('\0', searched_);
    searched_ = buffer_.size();
    if (std::min(end, buffer_.size()) > max_size_)
        return fail(Code::too_large, strf("the message is larger than {}",
                                          format_size(static_cast<int64_t>(max_size_))));
    if (end == std::string::npos) return std::nullopt;
    auto message = buffer_.substr(0, end);
    buffer_.erase(0, end + 1);
    searched_ = 0;
    return message;
}

Result<Request> parse_request(std::string_view message) {
    auto request = TRY(from_json<Request>(message));
    if (request.method.empty()) return fail(Code::protocol, "the request names no method");
    return request;
}

std::string request_message(const Request& request) {
    return to_json(request) + '\0';
}

std::string reply_message(const Result<std::string>& parameters) {
    if (!parameters) return error_message(parameters.error());
    return strf(R"({{"parameters":{}}})", *parameters) + '\0';
}

std::string progress_message(const Progress& progress) {
    // Other clients never ask for the debug log, and check replies against the interface.
    const auto parameters =
        progress.debug.empty()
            ? to_json(std::map<std::string, std::string>{{"progress", progress.progress}})
            : to_json(progress);
    return strf(R"({}"parameters":{}}})", progress_start, parameters) + '\0';
}

std::string error_message(const Error& error) {
    return named_error(failed, to_json(error));
}

std::string service_error_message(std::string_view name, const std::string& key,
                                  const std::string& value) {
    return named_error(strf("org.varlink.service.{}", name),
                       to_json(std::map<std::string, std::string>{{key, value}}));
}

bool is_progress_message(std::string_view message) {
    return message.starts_with(progress_start);
}

Error error_in(std::string_view message) {
    const auto reply = from_json<Reply<RawJson>>(message);
    if (!reply) return reply.error();
    if (reply->error == failed)
        if (auto error = from_json<Error>(reply->parameters.text)) return *error;
    return {Code::protocol,
            strf("rdmactld answered {} {}", reply->error.value_or(""), reply->parameters.text),
            fix_until_reboot("systemctl restart rdmactld")};
}

}  // namespace rdmactl::varlink
