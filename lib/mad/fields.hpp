// Reading the attributes of the InfiniBand specification, volume 1, chapter 14.
#pragma once

#include <infiniband/mad.h>

#include <algorithm>

#include "mad/smp.hpp"

namespace rdmactl::mad {

template <size_t size>
uint32_t field(std::array<uint8_t, size> payload, MAD_FIELDS name) {
    return mad_get_field(payload.data(), 0, name);
}

inline std::string guid_field(Payload payload, MAD_FIELDS name) {
    return host::format_guid(mad_get_field64(payload.data(), 0, name));
}

// NodeDescription need not end with a NUL.
inline std::string description_in(const Payload& payload) {
    return {payload.begin(), std::ranges::find(payload, 0)};
}

inline bool is_switch(const Payload& node_info) {
    return field(node_info, IB_NODE_TYPE_F) == IB_NODE_SWITCH;
}

inline bool has_link(const Payload& port_info) {
    constexpr uint32_t down = 1;
    return field(port_info, IB_PORT_STATE_F) > down;
}

inline bool is_active(const Payload& port_info) {
    constexpr uint32_t active = 4;
    return field(port_info, IB_PORT_STATE_F) == active;
}

// CapabilityMask2, if the port has one.
inline uint32_t second_capabilities(const Payload& port_info) {
    constexpr uint32_t has_second_mask = 1U << 15;
    return (field(port_info, IB_PORT_CAPMASK_F) & has_second_mask) != 0
               ? field(port_info, IB_PORT_CAPMASK2_F)
               : 0;
}

inline bool has_manager(const Payload& port_info) {
    constexpr uint32_t is_sm = 1U << 1;
    return (field(port_info, IB_PORT_CAPMASK_F) & is_sm) != 0;
}

}  // namespace rdmactl::mad
