// METRICS_FILE. Its directory often belongs to the collector's user, so nothing there is trusted.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "views/metrics/metrics.hpp"

namespace rdmactl::metrics {
namespace {

bool is_our_line(std::string_view line) {
    return line.starts_with("rdmactl_") || line.starts_with("# HELP rdmactl_") ||
           line.starts_with("# TYPE rdmactl_");
}

bool is_foreign(int directory, const std::string& name) {
    constexpr size_t max_size = size_t{256} << 20;
    const Fd file(
        openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!file) return errno != ENOENT;
    if (struct stat status{}; fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode))
        return true;
    const auto text = read_all(file.get(), max_size, Deadline(10s));
    return !text || !std::ranges::all_of(lines_of(*text), is_our_line);
}

Result<> replace_own(const Root& root, const std::string& path, std::string_view text) {
    const auto directory = TRY(root.open_directory(parent_of(path)));
    if (is_foreign(directory.get(), base_name(path)))
        return fail(Code::refused, "it is not a file of rdmactl's metrics, so it is left alone",
                    "Give METRICS_FILE another name, or remove that file.");
    return replace_at(directory.get(), base_name(path), {.content = text});
}

}  // namespace

Result<> publish(const Root& root, const std::string& path, std::string_view text) {
    auto written = replace_own(root, path, text);
    if (!written)
        written.error().message = strf("cannot write {}: {}", path, written.error().message);
    return written;
}

void withdraw(const Root& root, const std::string& path) {
    if (path.empty()) return;
    if (const auto directory = root.open_directory(parent_of(path));
        directory && !is_foreign(directory->get(), base_name(path)))
        unlinkat(directory->get(), base_name(path).c_str(), 0);
}

}  // namespace rdmactl::metrics
