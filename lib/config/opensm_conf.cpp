#include "config/opensm_conf.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text_file.hpp"

namespace rdmactl::config {
namespace {

// Debian and NVIDIA; Red Hat.
constexpr std::array usual_files{"/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"};

// The name and the value on a line. Both are empty for a comment.
std::pair<std::string, std::string> option_on(std::string_view whole) {
    const auto spaced = plain_text(whole.substr(0, whole.find('#')));
    const auto line = trim(spaced);
    const auto key = line.substr(0, line.find_first_of(white_space));
    return {std::string(key), std::string(trim(line.substr(key.size())))};
}

// opensm skips what it cannot read, and would run with the wrong keys or routing. No value is
// quoted, as it may be a key.
Result<OpensmConf> checked_conf(const std::string& path, std::string_view text) {
    int number = 0;
    for (const auto line : lines_of(text)) {
        ++number;
        const auto [key, value] = option_on(line);
        const bool is_path = mentions(value, "/");
        if (!is_ascii(key) || (!is_ascii(value) && !is_path))
            return fail(Code::bad_config,
                        strf("{}:{}: the option has a character that is not ASCII, such as a curly "
                             "quote, so opensm would ignore it",
                             path, number),
                        strf("Type line {} of {} again.", number, path));
    }
    return OpensmConf(text);
}

}  // namespace

OpensmConf::OpensmConf(std::string_view text) {
    for (const auto& line : split(text, "\r\n"))
        if (auto option = option_on(line); !option.first.empty())
            options_.push_back(std::move(option));
}

Result<std::vector<OpensmConf>> OpensmConf::load_all(const Root& root, const Config& config) {
    const auto& chosen = config.setting(Key::sm_config);
    std::vector<OpensmConf> files(1);
    bool has_main = false;
    for (const auto& path : chosen.value.empty() ? Strings(usual_files.begin(), usual_files.end())
                                                 : Strings{chosen.value}) {
        const auto text = root.read_text(path);
        // opensm itself would carry on with its defaults, and so with the wrong keys and routing.
        if (!text && text.error().code != Code::bad_config && !chosen.value.empty())
            return fail(Code::bad_config,
                        strf("{}: SM_CONFIG: {}", chosen.source, text.error().message),
                        "Create that file, or run: rdmactl config unset SM_CONFIG");
        if (!text && text.error().code != Code::not_found) return Failure(text.error());
        if (text && !std::exchange(has_main, true)) files[0] = TRY(checked_conf(path, *text));
        const auto stem = base_name(path) + ".";
        for (const auto& name : root.list(parent_of(path))) {
            if (!name.starts_with(stem) || !parse_int<uint8_t>(name.substr(stem.size()))) continue;
            const auto sibling = strf("{}/{}", parent_of(path), name);
            files.push_back(TRY(checked_conf(sibling, TRY(root.read_text(sibling)))));
        }
    }
    return files;
}

Result<OpensmConf> OpensmConf::load(const Root& root, const Config& config,
                                    std::string_view port_guid) {
    const auto files = TRY(load_all(root, config));
    const auto own = std::ranges::find(files, port_guid, &OpensmConf::guid);
    return own == files.end() || port_guid.empty() ? files[0] : *own;
}

std::string OpensmConf::guid() const {
    const auto guid = number("guid").value_or(0);
    return guid == 0 ? "" : strf("{:#018x}", guid);
}

std::string opensm_cache(std::string_view port_guid) {
    return strf("/var/lib/rdmactl/opensm/{}", port_guid);
}

std::vector<uint64_t> management_keys(const Root& root, const OpensmConf& site,
                                      std::string_view port_guid) {
    constexpr size_t max_cache_size = size_t{64} << 20;
    const auto configured = site.number("m_key").value_or(0);
    for (const auto& directory : {opensm_cache(port_guid), std::string(stock_opensm_cache)}) {
        const auto cache = root.read(directory + "/guid2mkey", max_cache_size).value_or("");
        for (const auto line : lines_of(cache)) {
            if (!line.starts_with(port_guid)) continue;
            const auto cached =
                parse_int<uint64_t>(trim(line.substr(port_guid.size())), 16).value_or(0);
            // A port whose key is 0 takes any.
            if (cached == 0 || cached == configured) return {configured};
            return {cached, configured};
        }
    }
    return {configured};
}

std::string OpensmConf::value(std::string_view key) const {
    std::string_view last;
    for (const auto& option : options_)
        if (option.first == key) last = option.second;
    return std::string(trim(last, "\"'"));
}

std::optional<uint64_t> OpensmConf::number(std::string_view key) const {
    const auto text = to_lower(value(key));
    if (text.starts_with("0x")) return parse_int<uint64_t>(text, 16);
    return parse_int<uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

}  // namespace rdmactl::config
