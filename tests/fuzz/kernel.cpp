// The same bytes as the attributes of a netlink reply, as a record of the kernel's log, and as the
// memory of a cable's module.

#include <cstdlib>

#include "host/kernel_log.hpp"
#include "host/nldev.hpp"
#include "host/qos.hpp"
#include "host/transceiver.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    if (const auto line = host::parse_kernel_message(text, 1)) host::adapter_event_in(*line);

    std::ignore = host::read_transceiver([text](const host::ModuleRange& range) {
        const auto part = text.substr(std::min<size_t>(range.offset, text.size()), range.size);
        return std::vector<uint8_t>(part.begin(), part.end());
    });

    std::vector<char> buffer(MNL_NLMSG_HDRLEN + MNL_ALIGN(size));
    auto* const message = mnl_nlmsg_put_header(buffer.data());
    text.copy(static_cast<char*>(mnl_nlmsg_put_extra_header(message, size)), size);
    const auto attributes = host::Attributes::of(message);
    host::Holdings holdings;
    host::add_holdings(holdings, attributes);
    host::NetdevQos qos;
    host::apply_dcb(qos, host::parse_dcb(attributes));
    qos.map_text();
    for (int type = 0; type < 32; ++type)
        if (attributes.text(type).size() > size || attributes.bytes(type).size() > size)
            std::abort();
    return 0;
}
