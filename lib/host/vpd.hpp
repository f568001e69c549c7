// An adapter's vital product data: what is printed on its label.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::host {

struct AdapterLabel {
    std::string product;
    std::string part;
    std::string serial;
    RDMACTL_FIELDS(AdapterLabel, product, part, serial)
};

// Only root may read it, and it is slow.
Result<std::string> read_vpd(const Root& root, const Device& device);
// What is absent or damaged stays empty.
AdapterLabel parse_vpd(std::string_view vpd);

}  // namespace rdmactl::host
