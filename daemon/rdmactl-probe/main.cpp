// rdmactl-probe: all that opens an RDMA device or reads the network. It needs no privilege.

#include <cstdio>

#include "daemon/rdmactl-probe/roles.hpp"
#include "probe/client/knock.hpp"
#include "probe/client/run.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::probe {
namespace {

int report(const Error& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "rdmactl: %s\n", printable(error.message).c_str());
    if (!error.remedy.empty())
        std::fprintf(stderr, "  → %s\n", printable(error.remedy.line()).c_str());
    return 1;
}

template <class Request>
Result<Request> request_from_input() {
    std::string text;
    while (TRY(read_some(STDIN_FILENO, text, max_file_size, Deadline(10s))) > 0)
        if (text.size() > max_file_size) return fail(Code::too_large, "the request is too large");
    return from_json<Request>(text);
}

// What `pingpong --json` prints when it fails.
struct PingpongFailure {
    std::optional<RawJson> reply;
    Error error;
    RDMACTL_FIELDS(PingpongFailure, reply, error)
};

int run_role(const Strings& words) {
    if (words == Strings{"probe"})
        return varlink::print_reply(
            varlink::encode(request_from_input<api::ProbeRequest>().and_then(run)));
    if (words == Strings{"knock"})
        return varlink::print_reply(
            varlink::encode(request_from_input<api::Knocks>().map(knock_on_all)));
    if (words == Strings{"respond"}) return report(respond().error());
    if (words.size() != 2 || words[0] != "pingpong")
        return report({Code::usage, "rdmactl-probe is started by rdmactl", "rdmactl probe --help"});

    const auto request = from_json<api::PingpongRequest>(words[1]);
    const auto ran = request.and_then(pingpong);
    if (ran) return 0;
    if (!request || !request->json) return report(ran.error());
    std::puts(to_json(PingpongFailure{.error = ran.error()}).c_str());
    return 1;
}

}  // namespace
}  // namespace rdmactl::probe

int main(int argc, char** argv) try {
    const int status = rdmactl::probe::run_role({argv + 1, argv + argc});
    return std::fflush(stdout) == 0 ? status : 1;
} catch (const std::exception& exception) {
    std::fprintf(stderr, "rdmactl-probe: %s\n", exception.what());
    return 1;
}
