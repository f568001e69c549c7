#include "api/config.hpp"

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

Exit verdict(const api::ConfigReply& reply) {
    return reply.ok ? Exit::ok : Exit::bad_config;
}

Result<Exit> show(const Session& session) {
    const auto reply = TRY(session.call(api::get_config, {}));
    session.show(reply, [](const api::ConfigReply& shown) {
        Table table({"KEY", "VALUE", "SOURCE"});
        for (const auto& setting : shown.settings)
            table.add({setting.key, setting.value, setting.source});
        print("{}", table.text());
        print_findings(shown.findings);
    });
    return verdict(reply);
}

Result<Exit> check(const Session& session, const std::optional<std::string>& file) {
    if (file == "") return fail(Code::usage, "the name of the file is empty");
    const auto reply = TRY(file ? session.call_private(api::get_config, {}, {.config_file = *file})
                                : session.call(api::get_config, {}));
    session.show(reply, [&file](const api::ConfigReply& shown) {
        print_headline(printable(file.value_or(config::main_file)), shown.ok ? "valid" : "invalid",
                       shown.ok ? Tone::good : Tone::bad);
        print_findings(shown.findings);
    });
    return verdict(reply);
}

Result<Exit> set(const Session& session, const api::SetConfigRequest& request) {
    session.show(TRY(session.call(api::set_config, request)), [](const api::ConfigReply& shown) {
        for (const auto& setting : shown.settings)
            print("{}={} in {}\n", setting.key, shell_quote(setting.value), setting.source);
        print("To apply it to a running stack: rdmactl reload\n");
        print_findings(shown.findings);
    });
    return Exit::ok;
}

}  // namespace

Commands config_commands() {
    const auto file = std::make_shared<std::optional<std::string>>();
    const auto request = std::make_shared<api::SetConfigRequest>();
    return {{
        .name = "config",
        .summary = "Show, check or edit rdma.conf",
        .subcommands =
            {
                {.name = "show",
                 .summary = "Show each setting, with the file and line that decide it",
                 .example = "rdmactl config show",
                 .run = show},
                {.name = "check",
                 .summary = "Check the configuration, or one file, and change nothing",
                 .example = "rdmactl config check /etc/rdma/rdma.conf",
                 .options = {argument("FILE", *file, "A file to check on its own")},
                 .run = [file](const Session& session) { return check(session, *file); }},
                {.name = "set",
                 .summary = "Set a key, and keep every other byte of the file",
                 .example = "rdmactl config set IPOIB_LOAD yes",
                 .options =
                     {argument("KEY", request->key, "A key of rdma.conf(5)").required(),
                      argument("VALUE", request->value, "The value; '' unsets the key").required()},
                 .run = [request](const Session& session) { return set(session, *request); }},
            },
    }};
}

}  // namespace rdmactl::cli
