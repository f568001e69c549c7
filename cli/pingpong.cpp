// `pingpong` reads its words as ibv_rc_pingpong does, with getopt: long options may be shortened,
// the last of two wins, and every failure is exit status 1.

#include <getopt.h>
#include <unistd.h>

#include "base/build.hpp"
#include "cli/probe.hpp"
#include "probe/launch.hpp"

namespace rdmactl::cli {
namespace {

Failure bad_usage(std::string message) {
    return fail(Code::usage, std::move(message), "rdmactl pingpong --help");
}

// Gives the words that are no options. Each option is named "-x,--long".
Result<Strings> read_with_getopt(const std::vector<Option>& options, Strings words) {
    std::string letters = ":";
    std::vector<::option> long_options{{"json", no_argument, nullptr, 0}};
    for (const auto& each : options) {
        letters += each.names.substr(1, 1) + (each.value.empty() ? "" : ":");
        long_options.push_back({&each.names[5],
                                each.value.empty() ? no_argument : required_argument, nullptr,
                                each.names[1]});
    }
    long_options.push_back({});
    words.insert(words.begin(), "pingpong");
    std::vector<char*> argv;
    argv.reserve(words.size());
    for (auto& word : words) argv.push_back(word.data());

    optind = 0;
    const int argc = static_cast<int>(argv.size());
    for (int got = 0; (got = getopt_long(argc, argv.data(), letters.c_str(), long_options.data(),
                                         nullptr)) >= 0;) {
        if (got == ':') return bad_usage(strf("{} needs a value", argv[optind - 1]));
        if (got == '?')
            return bad_usage(strf("{} is not an option", optopt != 0 && !contains(letters, optopt)
                                                             ? strf("-{:c}", optopt & 0x7f)
                                                             : argv[optind - 1]));
        for (const auto& each : options) {
            if (each.names[1] != got) continue;
            if (const auto set = each.set(optarg != nullptr ? optarg : ""); !set)
                return bad_usage(strf("{}: {}", &each.names[3], set.error().message));
        }
    }
    return Strings(argv.begin() + optind, argv.end());
}

// Returns only on failure.
Result<> hand_over(api::PingpongRequest& request, const std::vector<Option>& options,
                   const Strings& words) {
    const auto hosts = TRY(read_with_getopt(options, words));
    if (hosts.size() > 1) return bad_usage("pingpong takes one host");
    if (!hosts.empty()) request.host = hosts[0];
    if (request.tuning.gid_index == -1) request.tuning.gid_index.reset();  // the stock default
    const auto program = helper_path(probe::program_name);
    execl(program.c_str(), program.c_str(), "pingpong", api::to_json(request).c_str(), nullptr);
    return fail_errno(strf("cannot run {}", program));
}

}  // namespace

Commands pingpong_commands() {
    const auto request = std::make_shared<api::PingpongRequest>();
    auto options = tuning_options(request->tuning, {"the first", "4096", "1024", "500", "1000"});
    options.insert(options.begin(),
                   option("-p,--port", "PORT", request->port, "The TCP port (default: 18515)"));
    options.push_back(
        flag("-c,--chk", request->check, "Check the payload, and fail if it changed"));
    const auto run = [request, options](const Strings& words) -> Result<Exit> {
        request->json = contains(words, "--json");
        Session(request->json).report(hand_over(*request, options, words).error());
        return Exit::failed;
    };
    options.push_back(argument("HOST", request->host, "The server; without it, be the server"));
    return {
        {.name = "pingpong",
         .summary = "Stand in for ibv_rc_pingpong, as its server or its client",
         .example = "rdmactl pingpong          # on node2\nrdmactl pingpong node2    # on node1",
         .options = std::move(options),
         .run_unparsed = run}};
}

}  // namespace rdmactl::cli
