// Varlink messages: JSON objects, each ended by a NUL.
#pragma once

#include <optional>
#include <string>

#include "api/json.hpp"

namespace rdmactl::api {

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
    RDMACTL_FIELDS(Request, method, parameters, more, oneway)
};

struct Reply {
    RawJson parameters;
    std::optional<std::string> error;
    bool continues = false;
    RDMACTL_FIELDS(Reply, parameters, error, continues)
};

Result<Request> parse_request(std::string_view message);

// Each of these is a whole message, NUL included.
std::string request_message(const Request& request);
std::string reply_message(std::string_view parameters);
std::string progress_message(const std::string& text);
std::string error_message(const Error& error);
// One of the errors of org.varlink.service, which have one string parameter each.
std::string service_error_message(std::string_view name, const std::string& key,
                                  const std::string& value);

bool is_progress_message(std::string_view message);
std::string progress_text(const Reply& reply);
Error error_of(const Reply& reply);

// These take a whole message, NUL included.
Result<Reply> parse_reply(std::string_view message);

// What a reply carries: its parameters, or its error.
template <class T>
Result<T> result_in(std::string_view message) {
    const auto reply = TRY(parse_reply(message));
    if (reply.error) return Failure(error_of(reply));
    return from_json<T>(reply.parameters.text);
}

}  // namespace rdmactl::api
