#include "varlink/interface.hpp"

#include <stdexcept>

#include "varlink/message.hpp"

namespace rdmactl::varlink {
namespace {

std::string block(const Strings& members) {
    return members.empty() ? "()" : strf("(\n  {}\n)", join(members, ",\n  "));
}

Strings all_optional(Strings members) {
    for (auto& member : members)
        if (const auto type = member.find(' ') + 1; member[type] != '?') member.insert(type, "?");
    return members;
}

}  // namespace

std::string Interface::add_type(std::string_view name, const Strings& members) {
    const auto [entry, added] = types_.emplace(name, block(members));
    if (!added && entry->second != block(members))
        throw std::logic_error(strf("two types are named {}", name));
    return entry->first;
}

void Interface::add_method(std::string_view name, std::string_view summary, Strings in,
                           Strings out) {
    out.emplace_back("progress: string");
    methods_ += strf("\n# {}\nmethod {}{} -> {}\n", summary, name,
                     block(all_optional(std::move(in))), block(all_optional(std::move(out))));
}

std::string Interface::text() {
    auto text = strf(
        "# Control and diagnosis of the RDMA stack. With 'more', a method may first send replies\n"
        "# that hold only 'progress'; that is why the members of replies are optional.\n"
        "interface {}\n",
        interface_name);
    for (const auto& [name, members] : types_) text += strf("\ntype {} {}\n", name, members);
    return text + methods_ +
           strf("\n# The method could not run.\nerror Failed {}\n", block(members<Error>()));
}

std::string_view service_interface() {
    return R"(interface org.varlink.service

method GetInfo() -> (
  vendor: string,
  product: string,
  version: string,
  url: string,
  interfaces: []string
)

method GetInterfaceDescription(interface: string) -> (description: string)

error InterfaceNotFound (interface: string)

error MethodNotFound (method: string)

error MethodNotImplemented (method: string)

error InvalidParameter (parameter: string)
)";
}

}  // namespace rdmactl::varlink
