#include "api/fabric.hpp"

#include "base/output.hpp"
#include "cli/command.hpp"
#include "cluster/compare/topology.hpp"
#include "fabric/links.hpp"
#include "fabric/page.hpp"
#include "fabric/slurm.hpp"

namespace rdmactl::cli {
namespace {

struct FabricArguments {
    api::FabricRequest request;
    std::optional<std::string> html;
    std::string output = "-";
    std::string from;
    std::string to;
    std::string pattern;
    std::string port;
    bool switches = false;
    std::optional<int> below_gbps;
    bool slurm = false;
    std::optional<std::string> hosts;
    std::optional<cluster::Via> via;
    bool dry_run = false;
};

struct LinksReply {
    bool ok = true;
    api::Links links;
    api::FabricFindings findings;
    RDMACTL_FIELDS(LinksReply, ok, links, findings)
};

void print_scan(const api::FabricReply& reply) {
    print_headline("Fabric",
                   reply.ok         ? "healthy"
                   : reply.complete ? "unhealthy"
                                    : "incomplete",
                   reply.ok ? Tone::good : Tone::bad);
    print_field("Found", reply.counts.text());
    Strings masters;
    for (const auto& master : reply.masters)
        masters.push_back(strf("{} ({})", master.guid, master.node));
    print_field("Master", masters.empty() ? "none" : join(masters));
    if (!reply.fresh) print_field("Scanned", local_time(reply.scanned_at) + ", by root");
    print_findings(api::without_ends(reply.findings));
}

Result<Exit> scan_fabric(const Session& session, FabricArguments given) {
    const auto page = TRY(Output::open_if_given(given.html));
    given.request.links = given.html.has_value();
    auto reply = TRY(session.call(api::scan_fabric, given.request));
    if (const auto written = page
                                 ? page->write(fabric::html_page(reply),
                                               reply.has_private_names ? private_mode : public_mode)
                                 : Result<>{};
        !written) {
        reply.ok = false;
        reply.findings.push_back({to_finding(written.error())});
    }
    reply.links.reset();
    session.apply_strictness(reply);
    if (!page || !page->is_standard_output()) session.show(reply, print_scan);
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<api::FabricReply> walk_fabric(const Session& session, api::FabricRequest request) {
    request.links = true;
    request.counters = false;
    return session.call(api::scan_fabric, request);
}

Result<Exit> list_links(const Session& session, const FabricArguments& given) {
    auto scan = TRY(walk_fabric(session, given.request));
    // The other faults of a fabric say nothing against its list.
    std::erase_if(scan.findings, [](const api::FabricFinding& one) {
        return !fabric::hides_nodes(one) && one.code != Code::bad_config;
    });
    LinksReply reply{!has_error(api::without_ends(scan.findings)),
                     scan.links.value_or(api::Links{}), scan.findings};
    const auto matches = [pattern = to_lower(given.pattern)](const api::LinkEnd& end) {
        return mentions(to_lower(end.name), pattern) || mentions(end.guid, pattern);
    };
    std::erase_if(reply.links, [&](const api::Link& link) {
        return std::ranges::none_of(link.ends, matches) ||
               (given.switches && !link.joins_switches()) ||
               (given.below_gbps && link.rate_gbps >= *given.below_gbps);
    });
    std::ranges::stable_sort(reply.links, natural_less,
                             [](const api::Link& link) { return link.ends[0].name; });
    session.show(reply, [](const LinksReply& shown) {
        Table table({"NODE", "PORT", "PEER", "PORT", "LINK", "RATE"});
        for (const auto& link : shown.links) {
            Strings row;
            for (const auto& end : link.ends)
                append(row, {end.name.empty() ? end.guid : end.name,
                             std::to_string(end.port.value_or(0))});
            append(row,
                   {mad::LinkMode{link.width, link.speed}.text(), strf("{} Gb/s", link.rate_gbps)});
            table.add(std::move(row));
        }
        print("{}", table.text());
        print_findings(api::without_ends(shown.findings));
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<Exit> show_path(const Session& session, const FabricArguments& given) {
    const auto reply = TRY(session.call(
        api::get_fabric_path, {given.from, given.to, given.request.ports, given.request.timeout}));
    session.show(reply, [](const api::FabricPathReply& shown) {
        const auto number = [](std::optional<int> port) {
            return port ? std::to_string(*port) : "";
        };
        Table table({"IN", "GUID", "OUT", "NODE"});
        for (const auto& hop : shown.hops)
            table.add({number(hop.in_port), hop.guid, number(hop.out_port), hop.name});
        print("{}", table.text());
        print_findings(api::without_ends(shown.findings));
    });
    return reply.ok ? Exit::ok : Exit::failed;
}

Result<fabric::SlurmTopology> ask_for_neighbours(const FabricArguments& given,
                                                 const std::string& hosts) {
    const auto targets = TRY(cluster::find_targets(given.via, hosts, 1));
    cluster::HostProfiles answers;
    ProgressLine line;
    const auto failures =
        TRY(answers.ask(targets, std::min<Duration>(from_seconds(given.request.timeout), 30s),
                        [&line](const std::string& text) { line.show(text); }));
    line.clear();
    return cluster::lldp_topology(targets.names, answers.profiles(), failures);
}

// An InfiniBand fabric can be walked from one host. On Ethernet each host knows only its own
// switch.
Result<fabric::SlurmTopology> find_topology(const Session& session, const FabricArguments& given) {
    if (given.hosts) return ask_for_neighbours(given, *given.hosts);
    const auto scan = walk_fabric(session, given.request);
    if (scan) return fabric::slurm_topology(*scan);
    auto error = scan.error();
    if (error.code != Code::not_infiniband || !given.request.ports.empty()) return Failure(error);
    if (const auto nodes = cluster::slurm_nodes()) return ask_for_neighbours(given, *nodes);
    error.remedy = "On RoCE, name the hosts with --hosts NODESET.";
    return Failure(error);
}

Result<Exit> show_topology(const Session& session, const FabricArguments& given) {
    if (!given.slurm) return fail(Code::usage, "say for which program: --slurm");
    const auto output = TRY(Output::open(given.output));
    auto topology = TRY(find_topology(session, given));
    // With --strict a warning fails the command, which must then leave the file alone.
    session.apply_strictness(topology);
    const bool is_file = !output.is_standard_output();
    if (is_file ? !session.has_failed_strictly() : !session.json())
        TRY(output.write(topology.text, public_mode));
    session.show(topology, [&](const fabric::SlurmTopology& shown) {
        for (const auto& finding : shown.findings) print_failure(to_error(finding));
        if (is_file && !session.has_failed_strictly()) print("Wrote {}.\n", given.output);
    });
    return Exit::ok;
}

Result<Exit> save_cabling(const Session& session, const FabricArguments& given) {
    session.show(TRY(session.call(api::save_fabric, {given.dry_run})),
                 [](const api::SaveFabricReply& shown) {
                     print("{} {}.\n",
                           !shown.changed  ? "The saved cabling is already today's:"
                           : shown.dry_run ? "Would save"
                                           : "Saved",
                           shown.counts.text());
                 });
    return Exit::ok;
}

Result<Exit> forget_cabling(const Session& session, const FabricArguments& given) {
    session.show(TRY(session.call(api::forget_fabric, {given.dry_run})),
                 [](const api::SaveFabricReply& shown) {
                     print("{}\n", !shown.changed  ? "No cabling is saved."
                                   : shown.dry_run ? "Would forget the saved cabling."
                                                   : "Forgot the saved cabling.");
                 });
    return Exit::ok;
}

Result<Exit> enable_port(const Session& session, const FabricArguments& given) {
    session.show(TRY(session.call(api::enable_port, {given.port, given.dry_run})),
                 [](const api::EnablePortReply& shown) {
                     if (!shown.changed)
                         print("It is not disabled.\n");
                     else if (shown.dry_run)
                         print("Would enable {}.\n", join(shown.ports));
                     else
                         print("Enabled {}. `rdmactl wait` waits for its link.\n",
                               join(shown.ports));
                 });
    return Exit::ok;
}

}  // namespace

Commands fabric_commands() {
    const auto given = std::make_shared<FabricArguments>();
    const auto port = option("--port", "GUID|DEV/N", given->request.ports,
                             "Only the subnet of this local port; may repeat");
    const auto timeout = option("--timeout", "SECONDS", given->request.timeout, parse_seconds,
                                "End by then, with what has been found (120)");
    return {{
        .name = "fabric",
        .summary = "Find the bad cable, switch or port of an InfiniBand fabric",
        .subcommands =
            {
                {.name = "scan",
                 .summary = "Walk the fabric, read its counters, and say what is wrong",
                 .example = "rdmactl fabric scan --html fabric.html",
                 .options = {option("--html", "FILE", given->html,
                                    "Also draw the fabric, as one web page"),
                             port, timeout},
                 .run = with(given, scan_fabric)},
                {.name = "links",
                 .summary = "List the links, with their width and speed",
                 .example = "rdmactl fabric links leaf01 --switches",
                 .options =
                     {argument("TEXT", given->pattern, "Only those with this in a name or GUID"),
                      flag("--switches", given->switches, "Only those between switches"),
                      option("--below", "GBPS", given->below_gbps, "Only those that are slower"),
                      port, timeout},
                 .run = with(given, list_links)},
                {.name = "path",
                 .summary = "Show the hops that traffic takes, and where a route breaks",
                 .example = "rdmactl fabric path gpu001 gpu117",
                 .options = {argument("FROM", given->from,
                                      "A host's or node's name, a GUID or a LID")
                                 .required(),
                             argument("TO", given->to, "The same").required(), port, timeout},
                 .run = with(given, show_path)},
                {.name = "save",
                 .summary = "Keep today's cabling as the expected one",
                 .example = "rdmactl fabric save",
                 .options = {dry_run_option(given->dry_run)},
                 .run = with(given, save_cabling)},
                {.name = "forget",
                 .summary = "Expect no particular cabling",
                 .example = "rdmactl fabric forget",
                 .options = {dry_run_option(given->dry_run)},
                 .run = with(given, forget_cabling)},
                {.name = "enable",
                 .summary = "Switch a disabled port of this host on",
                 .example = "rdmactl fabric enable mlx5_0/1",
                 .options = {argument("PORT", given->port, "As GUID or DEV/N").required(),
                             dry_run_option(given->dry_run)},
                 .run = with(given, enable_port)},
                {.name = "topology",
                 .summary = "Write which hosts share a switch, for a scheduler",
                 .example = "rdmactl fabric topology --slurm -o /etc/slurm/topology.conf",
                 .options =
                     {flag("--slurm", given->slurm, "As Slurm's topology.conf"),
                      option("-o,--output", "FILE", given->output,
                             "Replace this file in one step, or leave it as it is"),
                      option(
                          "--hosts", "NODESET", given->hosts,
                          "Ask these for their LLDP neighbours; on RoCE by default all of Slurm's"),
                      via_option(given->via), port, timeout},
                 .run = with(given, show_topology)},
            },
    }};
}

}  // namespace rdmactl::cli
