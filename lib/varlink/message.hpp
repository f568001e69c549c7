// Varlink messages: JSON objects, each ended by a NUL.
#pragma once

#include <optional>
#include <string>

#include "base/json.hpp"

namespace rdmactl::varlink {

inline constexpr const char* socket_path = "/run/rdmactl/io.rdmactl";
inline constexpr std::string_view interface_name = "io.rdmactl";
inline constexpr size_t max_request_size = size_t{64} << 10;
inline constexpr size_t max_reply_size = size_t{64} << 20;

// Cuts a byte stream into messages.
class Frames {
  public:
    explicit Frames(size_t max_size) : max_size_(max_size) {}

    void feed(std::string_view bytes) { buffer_ += bytes; }
    bool empty() const { return buffer_.empty(); }
    // The next whole message without its NUL, if one has arrived.
    Result<std::optional<std::string>> next();

  private:
    size_t max_size_;
    size_t searched_ = 0;
    std::string buffer_;
};

struct Request {
    std::string method;
    RawJson parameters;
    bool more = false;
    bool oneway = false;
    bool debug = false;  // our own extension: send the debug log among the progress
    RDMACTL_FIELDS(Request, method, parameters, more, oneway, debug)
};

// The parameters of a reply that others follow.
struct Progress {
    std::string progress;
    std::string debug;
    RDMACTL_FIELDS(Progress, progress, debug)
};

template <class Parameters>
struct Reply {
    Parameters parameters;
    std::optional<std::string> error;
    RDMACTL_FIELDS(Reply, parameters, error)
};

Result<Request> parse_request(std::string_view message);

// Each of these is a whole message, NUL included.
std::string request_message(const Request& request);
std::string reply_message(const Result<std::string>& parameters);
std::string progress_message(const Progress& progress);
std::string error_message(const Error& error);
// One of the errors of org.varlink.service, which have one string parameter each.
std::string service_error_message(std::string_view name, const std::string& key,
                                  const std::string& value);

bool is_progress_message(std::string_view message);
// The error that a message carries, or why it is no reply at all.
Error error_in(std::string_view message);

// What a reply carries: its parameters, or its error. The NUL may still be on it.
template <class T>
Result<T> result_in(std::string_view message) {
    if (message.ends_with('\0')) message.remove_suffix(1);
    auto reply = from_json<Reply<T>>(message);
    if (!reply || reply->error) return Failure(error_in(message));
    return std::move(reply->parameters);
}

template <class T>
Result<std::string> encode(const Result<T>& result) {
    if (!result) return Failure(result.error());
    return to_json(*result);
}

}  // namespace rdmactl::varlink
