// The same bytes as partitions.conf and as opensm.conf.

#include "config/partitions.hpp"

#include <cstdlib>

#include "sm/settings.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    if (const auto file = config::parse_partitions("/f", text);
        file && file->partitions.at(0).pkey != config::default_pkey)
        std::abort();
    // Whatever the site wrote, the instance gets our priority and the site's key.
    const sm::Settings settings{.site = config::OpensmConf(text)};
    const config::OpensmConf copy(settings.instance_conf(7, "/cache"));
    if (copy.number("sm_priority") != 7 || copy.sm_key() != settings.site.sm_key()) std::abort();
    return 0;
}
