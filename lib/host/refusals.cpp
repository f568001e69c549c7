#include "host/refusals.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <set>

#include "host/modules.hpp"

namespace rdmactl::host {
namespace {

struct LogRecord {
    time_t time = 0;
    std::string text;
};

// Empty for a user who may not read the kernel's log.
std::vector<LogRecord> read_kernel_log(const Root& root) {
    struct sysinfo system{};
    sysinfo(&system);
    const time_t boot = time(nullptr) - system.uptime;
    const Fd log(open(root.path("/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    std::vector<LogRecord> records;
    std::array<char, 8192> buffer;
    // Each read gives one record: "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT".
    for (ssize_t size = 0; (size = read(log.get(), buffer.data(), buffer.size())) > 0;) {
        const std::string_view record(buffer.data(), size);
        const auto line = record.substr(0, record.find('\n'));
        const auto head = split(line.substr(0, line.find(';')), ",");
        if (head.size() >= 3)
            records.push_back({boot + parse_int<time_t>(head[2]).value_or(0) / 1'000'000,
                               std::string(line.substr(line.find(';') + 1))});
    }
    return records;
}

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

// Only a complaint about the file as it is now counts.
std::optional<std::string> logged_refusal(const std::vector<LogRecord>& log,
                                          const std::string& module, const std::string& path) {
    struct stat file{};
    stat(path.c_str(), &file);
    for (const auto& [when, text] : log)
        for (const auto* const complaint : {"disagrees about version", "version magic"})
            if (when >= file.st_ctime - 1 && text.starts_with(strf("{}: {}", module, complaint)))
                return "it was built for another kernel, which logged: " + text;
    return std::nullopt;
}

}  // namespace

std::map<std::string, Error> find_refusals(const Root& root, const Strings& modules) {
    const Kmod kmod(root);
    const auto log = read_kernel_log(root);
    const auto exports = read_exports(root);
    const bool needs_signature = root.attribute("/sys/module/module/parameters/sig_enforce") == "Y";
    std::map<std::string, Error> refusals;
    for (const auto& module : modules) {
        auto reason = logged_refusal(log, module, kmod.path(module));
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
