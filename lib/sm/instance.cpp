#include "sm/instance.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

namespace rdmactl::sm {
namespace {

constexpr std::string_view runtime_directory = "/run/rdmactl/opensm";
constexpr std::string_view log_directory = "/var/log/rdmactl";
constexpr std::array cache_files{"guid2mkey", "neighbors", "guid2lid"};
constexpr size_t max_cache_size = size_t{64} << 20;
constexpr uint64_t max_log_read = uint64_t{4} << 20;
constexpr size_t max_evidence_lines = 8;
constexpr size_t max_evidence_length = 300;

// All zeros for a file that does not exist.
struct stat status_of(const Root& root, const std::string& path) {
    struct stat status{};
    if (stat(root.path(path).c_str(), &status) < 0) status = {};
    return status;
}

// A line without its time stamp. Anyone may read a failure, so keys go too.
std::string evidence_from(std::string_view line) {
    if (const auto arrow = line.find(" -> "); arrow != std::string_view::npos)
        line.remove_prefix(arrow + 4);
    std::string text(trim(line).substr(0, max_evidence_length));
    const auto lower = to_lower(text);
    for (auto at = lower.find("key"); at < text.size(); ++at)
        if (isdigit(static_cast<unsigned char>(text[at])) != 0) return text.substr(0, at) + "...";
    return text;
}

bool is_complaint(const std::string& line) {
    constexpr std::array signs{"err ", "error", "fatal", "fail", "cannot", "unable", "invalid"};
    const auto lower = to_lower(line);
    return !mentions(lower, "cached option") &&
           std::ranges::any_of(signs, [&lower](const char* sign) { return mentions(lower, sign); });
}

// The whole of a failure, which may quote a private file.
struct Cause {
    Error whole;
    RDMACTL_FIELDS(Cause, whole)
};

bool has_private_settings(const Root& root, const Instance& instance) {
    const auto anyone = root.for_anyone();
    const auto is_denied = [](const auto& read) { return !read && read.error().number == EACCES; };
    const auto site = config::OpensmConf::load(root, config::Config::load(root), instance.guid())
                          .value_or(config::OpensmConf{});
    return !config::is_public(root) || is_denied(config::load_partitions(anyone, site)) ||
           is_denied(config::load_partitions(anyone, instance.last_conf().value_or(site)));
}

int64_t seconds_since_boot() {
    return std::chrono::steady_clock::now().time_since_epoch() / 1s;
}

}  // namespace

// Long enough for an attempt that waits for the link, and the next one.
Admitted Admitted::from_now() {
    return {seconds_since_boot() + 5min / 1s};
}

bool Admitted::holds() const {
    return seconds_since_boot() < until_s;
}

std::string Instance::runtime_file(std::string_view name) const {
    return strf("{}/{}/{}", runtime_directory, guid_, to_lower(name));
}

std::string Instance::log_file() const {
    return strf("{}/opensm-{}.log", log_directory, guid_);
}

Result<> Instance::forget() const {
    for (const auto& name : root_.list(runtime_file("")))
        if (name != to_lower(Suspended::type_name)) TRY(root_.remove(runtime_file(name)));
    return {};
}

Result<> Instance::record_failure(const Error& error) const {
    TRY(leave(Cause{error}));
    const Error withheld{error.code,
                         strf("opensm on {} has failed, and only root may read why", guid_),
                         strf("sudo rdmactl sm status --port {}", guid_)};
    return root_.replace(runtime_file(Error::type_name),
                         to_json(has_private_settings(root_, *this) ? withheld : error));
}

std::optional<Error> Instance::failure() const {
    const auto shown = find<Error>();
    if (!shown) return std::nullopt;
    return find<Cause>().value_or(Cause{*shown}).whole;
}

Result<> Instance::write_conf(const Settings& settings, int priority) const {
    return root_.replace(conf_file(), settings.instance_conf(priority, cache_directory()),
                         private_mode);
}

std::optional<config::OpensmConf> Instance::last_conf() const {
    const auto text = root_.read(conf_file());
    return text ? std::optional(config::OpensmConf(*text)) : std::nullopt;
}

Result<config::Partitions> Instance::partitions() const {
    const auto conf = last_conf();
    if (!conf) return fail(Code::not_found, strf("{} is missing", conf_file()));
    return config::load_partitions(root_, *conf);
}

bool Instance::key_has_changed(const Settings& settings) const {
    return last_conf().value_or(settings.site).sm_key() != settings.site.sm_key();
}

Result<> Instance::adopt_cache() const {
    const auto stock = [](std::string_view name) {
        return strf("{}/{}", config::stock_opensm_cache, name);
    };
    const auto own = [this](std::string_view name) {
        return strf("{}/{}", cache_directory(), name);
    };
    const auto ours = status_of(root_, own("guid2lid"));
    if (ours.st_size > 0 && ours.st_mtime >= status_of(root_, stock("guid2lid")).st_mtime)
        return {};
    // The distribution's instances share one cache, which may describe another port's subnet.
    if (!mentions(root_.read(stock("guid2lid"), max_cache_size).value_or(""), guid_)) return {};
    for (const auto* name : cache_files)
        if (const auto content = root_.read(stock(name), max_cache_size))
            TRY(root_.replace(own(name), *content, private_mode));
    return {};
}

uint64_t Instance::log_size() const {
    return status_of(root_, log_file()).st_size;
}

Strings Instance::log_since(uint64_t offset) const {
    const auto size = log_size();
    if (offset > size) offset = 0;  // opensm empties a log that reaches its bound
    const bool cut = size - offset > max_log_read;
    if (cut) offset = size - max_log_read;

    const Fd file(open(root_.path(log_file()).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::string text(size - offset, '\0');
    const auto count = pread(file.get(), text.data(), text.size(), static_cast<off_t>(offset));
    text.resize(std::max<ssize_t>(count, 0));
    if (cut) text.erase(0, text.find('\n'));
    return split(text, "\n");
}

Strings logged_guids(const Root& root) {
    Strings guids;
    constexpr std::string_view prefix = "opensm-";
    for (const auto& name : root.list(log_directory))
        if (name.starts_with(prefix) && name.ends_with(".log"))
            guids.push_back(name.substr(prefix.size(), name.rfind('.') - prefix.size()));
    return guids;
}

bool dropped_partitions(const Strings& log) {
    int sweeps = 0;
    for (auto line = log.rbegin(); line != log.rend() && sweeps < 2; ++line) {
        if (mentions(*line, "Partition configuration in error")) return true;
        sweeps += mentions(*line, "SUBNET UP") ? 1 : 0;
    }
    return false;
}

Error explain_end(const std::string& guid, std::string_view how, const Strings& log) {
    Error error{Code::sm_failed, strf("opensm on {} {}", guid, how),
                strf("rdmactl sm logs --port {}", guid)};
    // Complaints from before it last came up did not end it.
    const auto came_up = std::find_if(log.rbegin(), log.rend(), [](const std::string& line) {
        return mentions(line, "SUBNET UP") || mentions(line, "Entering STANDBY");
    });
    for (auto line = came_up.base(); line != log.end(); ++line)
        if (auto text = evidence_from(*line); error.details.size() < max_evidence_lines &&
                                              is_complaint(text) && !contains(error.details, text))
            error.details.push_back(std::move(text));

    if (!error.details.empty())
        error.message += strf(": {}", error.details[0]);
    else
        for (size_t i = log.size() - std::min<size_t>(log.size(), 3); i < log.size(); ++i)
            error.details.push_back(evidence_from(log[i]));
    return error;
}

}  // namespace rdmactl::sm
