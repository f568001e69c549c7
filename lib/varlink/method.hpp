// A method of the io.rdmactl interface, as both ends know it.
#pragma once

#include <string_view>

#include "base/deadline.hpp"
#include "base/json.hpp"

namespace rdmactl::varlink {

enum class Access {
    anyone,
    root,    // changes nothing, but the privileged daemon runs it only for root
    change,  // root only, one at a time, journalled, and never in a private daemon
    edit,    // a change to files alone, which a private daemon may therefore make in an image
};

constexpr bool is_change(Access access) {
    return access >= Access::change;
}

template <class Request, class Reply>
struct Method {
    std::string_view name;
    Access access;
    Duration limit;
    std::string_view summary;

    // A request with a `timeout` member, in seconds, gets that much longer.
    Duration limit_for(const Request& request) const {
        if constexpr (requires { from_seconds(request.timeout); })
            return limit + from_seconds(request.timeout);
        return limit;
    }
};

// How long a change may wait for its turn: longer than any one other may take.
inline constexpr Duration max_queue_time = 250s;
// How long a worker may outlive its call's deadline.
inline constexpr Duration worker_grace = 2s;

}  // namespace rdmactl::varlink
