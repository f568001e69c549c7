#include "daemon/rdmactld/route.hpp"

#include "base/build.hpp"

namespace rdmactl::daemon {
namespace {

constexpr std::string_view service_name = "org.varlink.service";

struct Info {
    std::string vendor;
    std::string product;
    std::string version;
    std::string url;
    Strings interfaces;
    RDMACTL_FIELDS(Info, vendor, product, version, url, interfaces)
};

std::string introspect(const varlink::Request& request, std::string_view method) {
    using Texts = std::map<std::string, std::string>;
    if (method == "GetInfo")
        return varlink::reply_message(
            to_json(Info{"The rdmactl authors",
                         "rdmactld",
                         std::string(version()),
                         "man:rdmactld(8)",
                         {std::string(varlink::interface_name), std::string(service_name)}}));
    if (method != "GetInterfaceDescription")
        return varlink::service_error_message("MethodNotFound", "method", request.method);
    const auto name = from_json<Texts>(request.parameters.text).value_or(Texts{})["interface"];
    if (name != varlink::interface_name && name != service_name)
        return varlink::service_error_message("InterfaceNotFound", "interface", name);
    const auto text =
        name == service_name ? std::string(varlink::service_interface()) : interface_description();
    return varlink::reply_message(to_json(Texts{{"description", text}}));
}

Result<> authorise(const MethodRow& method, const Call& caller, Mode mode) {
    const bool is_change = varlink::is_change(method.access);
    const bool edits_image = method.access == varlink::Access::edit && !caller.root.is_live();
    // A private daemon has no privilege that its caller lacks.
    if (method.access == varlink::Access::anyone ||
        (mode == Mode::private_ && (!is_change || edits_image)))
        return {};
    if (caller.uid != 0)
        return fail(Code::not_permitted,
                    is_change ? "only root may change the RDMA stack or its settings"
                              : strf("only root may call {} on the daemon", method.name),
                    "Run the command again with sudo.");
    if (mode == Mode::private_)
        return fail(Code::daemon_unavailable,
                    strf("changes need rdmactld, and nothing answers on {}", varlink::socket_path),
                    fix_until_reboot("systemctl restart rdmactld.socket"));
    return {};
}

}  // namespace

std::variant<std::string, Task> route(const varlink::Request& request, const Call& caller,
                                      Mode mode) {
    const auto dot = request.method.rfind('.');
    const auto interface = request.method.substr(0, dot);
    const auto name = request.method.substr(dot + 1);
    if (interface == service_name) return introspect(request, name);
    if (interface != varlink::interface_name)
        return varlink::service_error_message("InterfaceNotFound", "interface", interface);

    const MethodRow* const method = find_method(name);
    if (method == nullptr)
        return varlink::service_error_message("MethodNotFound", "method", request.method);
    if (const auto allowed = authorise(*method, caller, mode); !allowed)
        return varlink::error_message(allowed.error());
    auto work = method->prepare(request.parameters.text);
    if (!work)
        return varlink::service_error_message("InvalidParameter", "parameter",
                                              join(work.error().details));
    return Task{name, request.parameters.text, is_change(method->access), std::move(*work), caller};
}

}  // namespace rdmactl::daemon
