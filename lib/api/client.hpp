// The calling end of the interface.
#pragma once

#include <functional>

#include "api/method.hpp"
#include "api/varlink.hpp"
#include "base/call.hpp"
#include "base/child.hpp"

namespace rdmactl::api {

class Client {
  public:
    using OnProgress = std::function<void(const std::string&)>;

    // The system's daemon, or a private one when its socket is absent or refuses.
    static Result<Client> connect();
    // A read-only rdmactld that runs as the caller, within the caller's limits and namespaces.
    // `prepare` runs in its process first.
    static Result<Client> start_private(const Scope& scope = {},
                                        std::function<Result<>()> prepare = {});

    template <class Request, class Reply>
    Result<Reply> call(const Method<Request, Reply>& method, const Request& request,
                       const OnProgress& on_progress = {}) {
        return from_json<Reply>(TRY(exchange(method.name, method.access, to_json(request),
                                             method.limit_for(request), on_progress)));
    }

  private:
    Client(Fd socket, std::optional<Child> daemon)
        : daemon_(std::move(daemon)), socket_(std::move(socket)) {}

    Result<std::string> exchange(std::string_view method, Access access, std::string parameters,
                                 Duration limit, const OnProgress& on_progress);
    Result<Reply> receive(Deadline deadline);

    std::optional<Child> daemon_;
    Fd socket_;
    Frames frames_{max_reply_size};
};

}  // namespace rdmactl::api
