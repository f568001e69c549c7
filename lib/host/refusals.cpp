#include "host/refusals.hpp"

#include <sys/stat.h>

#include <ctime>
#include <set>

#include "host/kernel_log.hpp"
#include "host/modules.hpp"

namespace rdmactl::host {
namespace {

// Empty if this kernel does not list them.
std::set<std::string, std::less<>> read_exports(const Root& root) {
    constexpr std::string_view marker = " __ksymtab_";
    const auto text = root.read("/proc/kallsyms", size_t{256} << 20).value_or("");
    std::set<std::string, std::less<>> exports;
    for (auto at = text.find(marker); at != std::string::npos; at = text.find(marker, at)) {
        at += marker.size();
        exports.insert(text.substr(at, text.find_first_of("\t\n", at) - at));
    }
    return exports;
}

// The kernel's complaints that a module was built for another kernel, by module. One that is older
// than the module's file does not count. Empty for a user who may not read the log.
std::map<std::string, std::string> version_complaints(const Root& root, const Kmod& kmod,
                                                      const Strings& modules, Deadline deadline) {
    std::map<std::string, std::string> complaints;
    const auto now = static_cast<double>(time(nullptr));
    std::ignore = read_kernel_log(root, deadline, [&](const KernelMessage& message) {
        const std::string module(message.text.substr(0, message.text.find(':')));
        const auto rest = message.text.substr(module.size());
        if (!contains(modules, module) ||
            !(rest.starts_with(": disagrees about version") || rest.starts_with(": version magic")))
            return;
        struct stat file{};
        stat(kmod.path(module).c_str(), &file);
        if (now - message.age_s >= static_cast<double>(file.st_ctime - 2))
            complaints.emplace(module, message.text);
    });
    return complaints;
}

}  // namespace

std::map<std::string, Error> find_refusals(const Root& root, const Strings& modules,
                                           Deadline deadline) {
    const Kmod kmod(root);
    const auto complaints = version_complaints(root, kmod, modules, deadline);
    const auto exports = read_exports(root);
    const bool needs_signature = root.attribute("/sys/module/module/parameters/sig_enforce") == "Y";
    std::map<std::string, Error> refusals;
    for (const auto& module : modules) {
        std::optional<std::string> reason;
        if (complaints.contains(module))
            reason = "it was built for another kernel, which logged: " + complaints.at(module);
        for (const auto& symbol : exports.empty() ? Strings{} : kmod.imports(module))
            if (!exports.contains(symbol) && kmod.drivers_for("symbol:" + symbol).empty())
                reason = strf("it needs the symbol {}, which this kernel does not have", symbol);
        if (needs_signature && !kmod.is_signed(module))
            reason = "it has no signature, and this kernel takes only signed modules";
        if (reason)
            refusals[module] = {
                Code::module_failed, strf("the kernel will not load {}: {}", module, *reason),
                strf("Reinstall or rebuild {} for the running kernel, and run `rdmactl start`.",
                     kmod.path(module))};
    }
    return refusals;
}

}  // namespace rdmactl::host
