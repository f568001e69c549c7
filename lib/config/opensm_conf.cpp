#include "config/opensm_conf.hpp"

#include <array>

namespace rdmactl::config {

// Debian and NVIDIA; Red Hat.
constexpr std::array usual_files{"/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"};

OpensmConf::OpensmConf(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    for (const auto& whole : split(text, "\r\n")) {
        const auto line = trim(std::string_view(whole).substr(0, whole.find('#')));
        const auto key = line.substr(0, line.find_first_of(white_space));
        if (!key.empty()) options_.emplace_back(key, trim(line.substr(key.size())));
    }
}

Result<OpensmConf> OpensmConf::load(const Root& root, const Config& config) {
    const auto& chosen = config.setting(Key::sm_config);
    if (chosen.value.empty()) {
        for (const auto* path : usual_files)
            if (root.exists(path)) return OpensmConf(TRY(root.read(path)));
        return OpensmConf{};
    }
    const auto text = root.read(chosen.value);
    if (text) return OpensmConf(*text);
    // opensm itself would carry on with its defaults, and so with the wrong keys and routing.
    return fail(Code::bad_config, strf("{}: SM_CONFIG: {}", chosen.source, text.error().message),
                "Create that file, or run: rdmactl config set SM_CONFIG ''");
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
