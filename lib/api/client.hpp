// The calling end of the interface.
#pragma once

#include <functional>

#include "api/method.hpp"
#include "base/child.hpp"
#include "varlink/call.hpp"
#include "varlink/message.hpp"

namespace rdmactl::api {

class Client {
  public:
    using OnProgress = std::function<void(const std::string&)>;

    // The system's daemon, on its well-known socket.
    static Result<Client> connect(Deadline deadline);
    // A read-only rdmactld that runs as the caller, within the caller's limits and namespaces.
    static Result<Client> start_private(const Scope& scope = {});
    // The system's daemon, or a private one when its socket is absent or refuses.
    static Result<Client> connect_or_start();

    // The daemon's loop answers this by itself, and so at once.
    Result<> ping(Deadline deadline);

    // Without a deadline, it waits for as long as the daemon may take.
    template <class Request, class Reply>
    Result<Reply> call(const Method<Request, Reply>& method, const Request& request,
                       const OnProgress& on_progress = {}, std::optional<Deadline> deadline = {}) {
        const auto by = deadline.value_or(usual_deadline(method.access, method.limit_for(request)));
        return varlink::result_in<Reply>(
            TRY(exchange(method.name, to_json(request), by, on_progress)));
    }

  private:
    Client(Fd socket, std::optional<Child> daemon)
        : daemon_(std::move(daemon)), socket_(std::move(socket)) {}

    static Deadline usual_deadline(Access access, Duration limit);
    // Gives the last reply.
    Result<std::string> exchange(std::string_view method, std::string parameters, Deadline deadline,
                                 const OnProgress& on_progress);
    Result<std::string> receive(Deadline deadline);

    std::optional<Child> daemon_;
    Fd socket_;
    varlink::Frames frames_{varlink::max_reply_size};
};

}  // namespace rdmactl::api
