#include "packages/vma/vma.hpp"

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

struct VmaArguments {
    api::CheckVmaRequest request;
    std::optional<std::string> program;
};

void print_vma(const api::VmaReply& reply, const std::string& program) {
    print_headline("Socket acceleration", reply.ok ? "ready" : "not ready",
                   reply.ok ? Tone::good : Tone::bad);
    const auto& library = reply.library;
    print_field("Library", library
                               ? strf("{} {} ({})", library->name, library->version, library->path)
                               : "not installed");
    print_field("User",
                strf("{}, {} CAP_NET_RAW", reply.user, reply.cap_net_raw ? "with" : "without"));
    print_field("Memlock", format_size(reply.memlock_soft_bytes));
    print_field("Huge pages", format_size(reply.huge_pages_free_bytes) + " free");
    Table table({"PORT", "NETDEV", "STATE", "QP TYPE", "QP"});
    for (const auto& port : reply.ports)
        table.add({port.port, port.netdev, port.active ? "active" : "inactive", port.qp_type,
                   std::string(name_of(port.outcome))});
    if (!reply.ports.empty()) print("\n{}", table.text());
    print_findings(reply.findings);
    if (reply.preload) print("\n{} {}\n", *reply.preload, program);
}

Result<Exit> show_vma_check(const Session& session, const VmaArguments& arguments) {
    std::optional<vma::Program> program;
    if (arguments.program) program = TRY(vma::read_program(*arguments.program));
    auto reply = TRY(session.call_private(api::check_vma, arguments.request));
    if (program) vma::add_verdict(reply, Root{}, program);
    session.show(reply, [&program](const api::VmaReply& shown) {
        print_vma(shown, program ? shell_quote(program->path) : "PROGRAM");
    });
    if (reply.ok) return Exit::ok;
    return reply.library ? Exit::failed : Exit::not_installed;
}

}  // namespace

Commands vma_commands() {
    const auto given = std::make_shared<VmaArguments>();
    return {{.name = "check",
             .summary = "Check that this host is ready for RDMA programs",
             .subcommands = {
                 {.name = "vma",
                  .summary = "Check whether libvma or XLIO would accelerate a socket program",
                  .example = "rdmactl check vma --user alice /usr/bin/sockperf",
                  .options = {argument("PROGRAM", given->program,
                                       "A program, for its capabilities and how it is linked"),
                              option("--user", "USER", given->request.user,
                                     "Check a login of this user instead (root only)")},
                  .run = with(given, show_vma_check)}}}};
}

}  // namespace rdmactl::cli
