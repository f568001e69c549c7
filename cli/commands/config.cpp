#include "api/config.hpp"

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

struct ConfigArguments {
    std::string key;
    Strings words;  // after the first key
    std::optional<std::string> file;
    RootOption root;
    bool dry_run = false;
};

Exit verdict(const api::ConfigReply& reply) {
    return reply.ok ? Exit::ok : Exit::bad_config;
}

Result<Exit> show_settings(const Session& session, const ConfigArguments& given) {
    const auto reply = TRY(session.call_at(given.root, api::get_config, {}));
    session.show(reply, [](const api::ConfigReply& shown) {
        Table table({"KEY", "VALUE", "SOURCE"});
        for (const auto& setting : shown.settings)
            table.add({setting.key, setting.value, setting.source});
        print("{}", table.text());
        print_findings(shown.findings);
    });
    return verdict(reply);
}

Result<Exit> get_setting(const Session& session, const ConfigArguments& given) {
    session.show(TRY(session.call_at(given.root, api::get_config, {given.key})),
                 [](const api::ConfigReply& shown) { print("{}\n", shown.settings.at(0).value); });
    return Exit::ok;
}

Result<Exit> check_settings(const Session& session, const ConfigArguments& given) {
    const auto& file = given.file;
    if (file == "") return fail(Code::usage, "the name of the file is empty");
    const auto reply = TRY(file ? session.call_private(api::get_config, {}, {.config_file = *file})
                                : session.call_at(given.root, api::get_config, {}));
    session.show(reply, [&file](const api::ConfigReply& shown) {
        print_headline(printable(file.value_or(config::main_file)), shown.ok ? "valid" : "invalid",
                       shown.ok ? Tone::good : Tone::bad);
        print_findings(shown.findings);
    });
    return verdict(reply);
}

Result<Exit> show_edit(const Session& session, const ConfigArguments& given,
                       Result<api::ConfigReply> reply) {
    session.show(TRY(std::move(reply)), [&given](const api::ConfigReply& shown) {
        for (const auto& setting : shown.settings)
            print("{}={} {}\n", setting.key, shell_quote(setting.value),
                  setting.is_given() ? "in " + setting.source : "by default");
        if (!shown.changed)
            print("It was so already.\n");
        else if (shown.dry_run)
            print("Dry run: nothing was changed.\n");
        else if (!given.root)
            print("To apply it to a running stack: rdmactl reload\n");
        print_findings(shown.findings);
    });
    return Exit::ok;
}

// From KEY VALUE, or from any number of KEY=VALUE.
Result<api::SetConfigRequest> assignments_in(const ConfigArguments& given) {
    if (!mentions(given.key, "=") && given.words.size() == 1)
        return api::SetConfigRequest{given.key, given.words[0], given.dry_run};
    api::SetConfigRequest request{.dry_run = given.dry_run};
    auto words = given.words;
    words.insert(words.begin(), given.key);
    for (const auto& word : words) {
        const auto equals = word.find('=');
        if (equals == std::string::npos || equals == 0)
            return fail(Code::usage,
                        strf("expected KEY VALUE, or KEY=VALUE for each key, not '{}'", word),
                        "Put quotes around a value that has spaces.");
        const auto key = word.substr(0, equals);
        const auto value = word.substr(equals + 1);
        if (request.key.empty()) {
            std::tie(request.key, request.value) = std::tie(key, value);
            continue;
        }
        if (!request.more) request.more.emplace();
        if (!request.more->emplace(key, value).second)
            return fail(Code::usage, strf("{} is given twice", key));
    }
    return request;
}

Result<Exit> set_setting(const Session& session, const ConfigArguments& given) {
    const auto request = TRY(assignments_in(given));
    return show_edit(session, given, session.call_at(given.root, api::set_config, request));
}

Result<Exit> unset_setting(const Session& session, const ConfigArguments& given) {
    return show_edit(session, given,
                     session.call_at(given.root, api::unset_config, {given.key, given.dry_run}));
}

}  // namespace

Commands config_commands() {
    const auto given = std::make_shared<ConfigArguments>();
    const auto key = argument("KEY", given->key, "A key of rdma.conf(5)").required();
    const auto root = root_option(given->root);
    const auto dry_run = dry_run_option(given->dry_run);
    return {{
        .name = "config",
        .summary = "Show, check or edit rdma.conf",
        .subcommands =
            {
                {.name = "show",
                 .summary = "Show each setting, with the file and line that decide it",
                 .example = "rdmactl config show",
                 .options = {root},
                 .run = with(given, show_settings)},
                {.name = "get",
                 .summary = "Print the effective value of one key, and nothing else",
                 .example = "rdmactl config get SM_PRIORITY",
                 .options = {key, root},
                 .run = with(given, get_setting)},
                {.name = "check",
                 .summary = "Check the configuration, or one file, and change nothing",
                 .example = "rdmactl config check /etc/rdma/rdma.conf",
                 .options = {argument("FILE", given->file, "A file to check on its own"), root},
                 .run = with(given, check_settings)},
                {.name = "set",
                 .summary = "Set keys, and keep every other byte of the file",
                 .example = "rdmactl config set ROCE_MTU=9000 RAIL_ROUTING=yes",
                 .options = {key,
                             argument(
                                 "VALUE", given->words,
                                 "The value, where '' is the default; or KEY=VALUE for each key"),
                             dry_run, root},
                 .run = with(given, set_setting)},
                {.name = "unset",
                 .summary = "Remove a key from rdma.conf and its drop-ins",
                 .example = "rdmactl config unset IPOIB_LOAD",
                 .options = {key, dry_run, root},
                 .run = with(given, unset_setting)},
            },
    }};
}

}  // namespace rdmactl::cli
