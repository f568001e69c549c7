// The method table: everything that rdmactld can be asked to do.
#pragma once

#include <functional>

#include "varlink/call.hpp"
#include "varlink/interface.hpp"
#include "varlink/message.hpp"

namespace rdmactl::daemon {

// A call whose parameters have been accepted. `run` gives the reply's parameters, in a worker.
struct Work {
    Duration limit;
    std::function<Result<std::string>(const Call&)> run;
};

struct MethodRow {
    std::string_view name;
    varlink::Access access;
    std::function<Result<Work>(std::string_view parameters)> prepare;
    std::function<void(varlink::Interface&)> describe;
};
using Methods = std::vector<MethodRow>;

// `handler` is Result<Reply>(const Request&, const Call&).
template <class Request, class Reply, class Handler>
MethodRow serve(const varlink::Method<Request, Reply>& method, Handler handler) {
    const auto prepare = [&method, handler](std::string_view parameters) -> Result<Work> {
        const auto request = TRY(from_json<Request>(parameters, UnknownKeys::refuse));
        const auto run = [handler, request](const Call& call) -> Result<std::string> {
            return varlink::encode<Reply>(handler(request, call));
        };
        return Work{method.limit_for(request), run};
    };
    return {method.name, method.access, prepare,
            [&method](varlink::Interface& interface) { interface.add(method); }};
}

const Methods& all_methods();
const MethodRow* find_method(std::string_view name);  // the name without its interface
std::string interface_description();

}  // namespace rdmactl::daemon
