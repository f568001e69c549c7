#include "cluster/compare/compare.hpp"

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

struct CompareArguments {
    std::optional<std::string> nodeset;
    std::optional<std::string> like;
    std::optional<cluster::Via> via;
    double timeout = 30;
};

void render_comparison(const api::CompareReply& reply, const std::optional<std::string>& like) {
    print_headline(strf("Comparison of {} hosts", reply.hosts), cluster::comparison_state(reply),
                   reply.ok ? Tone::good : Tone::bad);
    for (const auto& group : reply.groups)
        print_field(&group == reply.groups.data() ? "Hardware" : "",
                    strf("{}: {}", group.nodeset, group.hardware));
    const bool has_tie = std::ranges::any_of(
        reply.outliers, [](const auto& one) { return one.tied_nodeset.has_value(); });
    Table table({"HOSTS", "FACT", "VALUE", like || has_tie ? "AGAINST" : "USUAL"});
    for (const auto& one : reply.outliers) {
        const auto others = like               ? printable(*like)
                            : one.tied_nodeset ? *one.tied_nodeset + ", a tie"
                                               : count_of(one.usual_hosts, "host");
        table.add({one.nodeset, one.fact, one.value.value_or("absent"),
                   strf("{} ({})", one.usual.value_or("absent"), others)});
    }
    if (!reply.outliers.empty()) print("\n{}", table.text());
    if (!reply.outliers.empty() && !like)
        print("\n{} If one host is known to be right, add: --like HOST\n",
              has_tie ? "A tie does not show which side is right." : "The majority may be wrong.");
    print_findings(reply.findings);
}

Result<Exit> compare_nodeset(const Session& session, const CompareArguments& given) {
    if (!(given.timeout > 0)) return fail(Code::usage, "the timeout must be more than 0");
    auto targets = TRY(cluster::find_targets(given.via, given.nodeset, given.like ? 1 : 2));
    std::optional<cluster::HostId> like;
    if (given.like) {
        if (!contains(targets.names, *given.like) || targets.names.size() == 1)
            targets = TRY(
                cluster::find_targets(targets.via, strf("{},{}", targets.nodeset, *given.like)));
        const auto named = std::ranges::find(targets.names, *given.like);
        if (named == targets.names.end())
            return fail(Code::usage, "--like takes the name of one host");
        like = named - targets.names.begin();
    }
    ProgressLine line;
    const auto reply =
        TRY(cluster::compare_hosts(targets, like, from_seconds(given.timeout),
                                   [&line](const std::string& text) { line.show(text); }));
    line.clear();
    session.show(
        reply, [&given](const api::CompareReply& shown) { render_comparison(shown, given.like); });
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<Exit> print_profile(const Session& session) {
    write_out(cluster::encode_profile(TRY(session.call_private(api::get_profile, {}))));
    return Exit::ok;
}

}  // namespace

Commands compare_commands() {
    const auto given = std::make_shared<CompareArguments>();
    return {{.name = "compare",
             .summary = "Find the hosts whose hardware or settings differ from most",
             .example = "rdmactl compare 'gpu[001-128]'",
             .options = {argument("NODESET", given->nodeset,
                                  "The hosts; inside a Slurm allocation, its nodes"),
                         option("--like", "HOST", given->like,
                                "Compare with this host, and not with the majority"),
                         via_option(given->via),
                         option("--timeout", "SECONDS", given->timeout, parse_seconds,
                                "Give up on hosts that stay silent for this long (30)")},
             .run = with(given, compare_nodeset)},
            {.name = cluster::compare_agent_command, .run = print_profile}};
}

}  // namespace rdmactl::cli
