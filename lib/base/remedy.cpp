#include "base/remedy.hpp"

#include "base/format.hpp"

namespace rdmactl {

std::string Remedy::line() const {
    return fix && fix->host ? strf("On {}: {}", *fix->host, fix->command) : text;
}

Remedy Remedy::on_host(const std::string& host) const {
    auto moved = *this;
    if (!empty()) moved.text = strf("On {}: {}", host, text);
    if (moved.fix) moved.fix->host = host;
    return moved;
}

Remedy fix_until_reboot(const std::string& command, Jobs jobs) {
    Remedy remedy(command);
    remedy.fix = Fix{.command = command, .disruptive = jobs == Jobs::disturbed};
    return remedy;
}

Remedy persistent_fix(const std::string& command, Jobs jobs) {
    auto remedy = fix_until_reboot(command, jobs);
    remedy.fix->persistent = true;
    return remedy;
}

}  // namespace rdmactl
