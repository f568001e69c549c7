// The method table: everything that rdmactld can be asked to do.
#pragma once

#include <functional>

#include "api/interface.hpp"
#include "base/call.hpp"

namespace rdmactl::daemon {

// A call whose parameters have been accepted. `run` gives the reply's parameters, in a worker.
struct Work {
    Duration limit;
    std::function<Result<std::string>(const Call&)> run;
};

struct MethodRow {
    std::string_view name;
    api::Access access;
    std::function<Result<Work>(std::string_view parameters)> prepare;
    std::function<void(api::Interface&)> describe;
};
using Methods = std::vector<MethodRow>;

// `handler` is Result<Reply>(const Request&, const Call&).
template <class Request, class Reply, class Handler>
MethodRow serve(const api::Method<Request, Reply>& method, Handler handler) {
    const auto prepare = [&method, handler](std::string_view parameters) -> Result<Work> {
        const auto request = TRY(api::from_json<Request>(parameters, api::UnknownKeys::refuse));
        const auto run = [handler, request](const Call& call) -> Result<std::string> {
            const Result<Reply> reply = handler(request, call);
            if (!reply) return Failure(reply.error());
            return api::to_json(*reply);
        };
        return Work{method.limit_for(request), run};
    };
    return {method.name, method.access, prepare,
            [&method](api::Interface& interface) { interface.add(method); }};
}

// Each subject's rows are in methods_SUBJECT.cpp.
Methods config_methods();
Methods doctor_methods();
Methods fleet_methods();
Methods memlock_methods();
Methods probe_methods();
Methods sm_methods();
Methods stack_methods();

const Methods& all_methods();
const MethodRow* find_method(std::string_view name);  // the name without its interface
std::string interface_description();

}  // namespace rdmactl::daemon
