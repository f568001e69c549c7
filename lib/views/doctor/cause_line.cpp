#include "views/doctor/cause_line.hpp"

#include "base/account.hpp"
#include "config/config.hpp"

namespace rdmactl::doctor {

std::string cause_line(const Finding& cause) {
    constexpr std::string_view quotes = "'\"`";
    constexpr std::string_view special = "$\\|!";
    constexpr std::string_view cut = "...";

    const auto text = replace_all(join(split(cause.message), " "), "µ", "u");
    auto line = strf("{}: ", name_of(cause.code));
    for (const char letter : text) {
        if (contains(quotes, letter)) continue;
        if (letter >= ' ' && letter <= '~' && !contains(special, letter))
            line += letter;
        else if (!line.ends_with('?'))
            line += '?';
    }
    if (line.size() > max_cause_line) line.replace(max_cause_line - cut.size(), line.size(), cut);
    return line;
}

Finding public_cause(Finding cause) {
    if (is_host_root() && !config::is_public({}))
        cause.message = strf("{}sudo rdmactl doctor gives the details",
                             cause.port ? strf("on {}; ", *cause.port) : "");
    return cause;
}

}  // namespace rdmactl::doctor
