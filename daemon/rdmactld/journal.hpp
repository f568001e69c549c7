// Structured entries in the systemd journal.
#pragma once

#include <syslog.h>

#include "base/text.hpp"

namespace rdmactl::daemon {

// Each field is NAME=value.
void journal(int priority, std::string_view message, const Strings& fields = {});

}  // namespace rdmactl::daemon
