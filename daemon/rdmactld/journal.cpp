#include "daemon/rdmactld/journal.hpp"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

namespace rdmactl::daemon {

void journal(int priority, std::string_view message, const Strings& fields) {
    Strings entry{"MESSAGE=" + printable(message), strf("PRIORITY={}", priority),
                  "SYSLOG_IDENTIFIER=rdmactld"};
    for (const auto& field : fields) entry.push_back(printable(field));
    std::vector<iovec> parts;
    parts.reserve(entry.size());
    for (auto& field : entry) parts.push_back({field.data(), field.size()});
    sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
}

}  // namespace rdmactl::daemon
