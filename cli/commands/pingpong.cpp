// `pingpong` reads its words as ibv_rc_pingpong does, and like it exits with 1 on any failure.

#include <getopt.h>
#include <unistd.h>

#include <algorithm>

#include "base/build.hpp"
#include "cli/commands/probe.hpp"
#include "probe/launch/launch.hpp"

namespace rdmactl::cli {
namespace {

// With getopt_long, like the stock tool: long names may be shortened, and the last of two wins.
Result<> read_stock_options(std::vector<Option> options, Strings words) {
    constexpr int first_long_option = 256;
    const auto host = options.back();
    options.pop_back();
    bool is_common = false;
    for (const auto* const name : {"--json", "--strict", "--debug"})
        options.push_back(flag(name, is_common, ""));

    std::string letters = ":";  // errors are ours to word
    std::vector<::option> names;
    for (const auto& each : options) {
        const bool has_letter = !each.names.starts_with("--");
        if (has_letter) letters += strf("{}{}", each.names[1], each.is_flag() ? "" : ":");
        names.push_back(
            {each.long_name().data() + 2, each.is_flag() ? no_argument : required_argument, nullptr,
             has_letter ? each.names[1] : first_long_option + static_cast<int>(names.size())});
    }
    names.push_back({});

    words.insert(words.begin(), "pingpong");
    std::vector<char*> argv(words.size());
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    const auto count = static_cast<int>(argv.size());
    for (int got;
         (got = getopt_long(count, argv.data(), letters.c_str(), names.data(), nullptr)) > 0;) {
        if (got == ':') return fail(Code::usage, strf("{} needs a value", argv[optind - 1]));
        const auto name = std::ranges::find(names, got, &::option::val);
        if (name == names.end())
            return fail(Code::usage, isalpha(optopt & 0x7f) != 0
                                         ? strf("-{:c} is not an option", optopt & 0x7f)
                                         : strf("{} is not an option", argv[optind - 1]));
        const auto& option = options[name - names.begin()];
        if (const auto taken = option.set(optarg != nullptr ? optarg : ""); !taken)
            return fail(Code::usage, strf("{}: {}", option.long_name(), taken.error().message));
    }
    if (optind + 1 < count)
        return fail(Code::usage, strf("the argument '{}' is one too many", argv[optind + 1]));
    return optind < count ? host.set(argv[optind]) : Result<>{};
}

// Returns only on failure.
Result<> hand_over(api::PingpongRequest& request, const std::vector<Option>& options,
                   const Strings& words) {
    if (const auto applied = read_stock_options(options, words); !applied)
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
    const auto run = [request, options](const Session& session,
                                        const Strings& words) -> Result<Exit> {
        request->json = session.json();
        session.report(hand_over(*request, options, words).error());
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
