// `pingpong` reads its words as ibv_rc_pingpong does, and like it exits with 1 on any failure.

#include <unistd.h>

#include "base/build.hpp"
#include "cli/commands/probe.hpp"
#include "probe/launch/launch.hpp"

namespace rdmactl::cli {
namespace {

// Returns only on failure.
Result<> hand_over(api::PingpongRequest& request, const std::vector<Option>& options,
                   const Strings& words) {
    if (const auto applied = apply_options(options, words, Syntax::stock); !applied)
        return fail(Code::usage, applied.error().message, "rdmactl pingpong --help");
    if (request.tuning.gid_index == -1) request.tuning.gid_index.reset();  // the stock default
    const auto program = helper_path(probe::program_name);
    execl(program.c_str(), program.c_str(), "pingpong", to_json(request).c_str(), nullptr);
    return fail_errno(strf("cannot run {}", program));
}

}  // namespace

Commands pingpong_commands() {
    const auto request = std::make_shared<api::PingpongRequest>();
    auto options =
        tuning_options(request->tuning, {"the first", "4096", "1024", "500", "1000", "0"});
    options.insert(options.begin(),
                   option("-p,--port", "PORT", request->port, "The TCP port (default: 18515)"));
    options.push_back(
        flag("-c,--chk", request->check, "Check the payload, and fail if it changed"));
    options.push_back(argument("HOST", request->host, "The server; without it, be the server"));
    const auto run = [request, options](const Strings& words) -> Result<Exit> {
        request->json = contains(words, "--json");
        Session(request->json).report(hand_over(*request, options, words).error());
        return Exit::failed;
    };
    return {
        {.name = "pingpong",
         .summary = "Stand in for ibv_rc_pingpong, as its server or its client",
         .example = "rdmactl pingpong          # on node2\nrdmactl pingpong node2    # on node1",
         .options = std::move(options),
         .run_unparsed = run}};
}

}  // namespace rdmactl::cli
