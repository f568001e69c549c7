// The two ends of a cable, as PortInfo describes them.

#include "mad/link.hpp"

#include <gtest/gtest.h>
#include <infiniband/mad.h>

namespace rdmactl::mad {
namespace {

constexpr uint32_t x1 = 1;
constexpr uint32_t x4 = 2;
constexpr uint32_t x2 = 16;
constexpr uint32_t fdr = 1;
constexpr uint32_t edr = 2;
constexpr uint32_t hdr = 4;

struct Modes {
    uint32_t widths;
    uint32_t extended_speeds;
};

LinkEnd end_with(Modes enabled, Modes active = {}) {
    LinkEnd end;
    auto* const info = end.port_info.data();
    mad_set_field(info, 0, IB_PORT_LINK_WIDTH_ENABLED_F, enabled.widths);
    mad_set_field(info, 0, IB_PORT_LINK_WIDTH_ACTIVE_F, active.widths);
    mad_set_field(info, 0, IB_PORT_LINK_SPEED_ENABLED_F, 7);
    mad_set_field(info, 0, IB_PORT_LINK_SPEED_ACTIVE_F, 4);
    mad_set_field(info, 0, IB_PORT_LINK_SPEED_EXT_ENABLED_F, enabled.extended_speeds);
    mad_set_field(info, 0, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, active.extended_speeds);
    mad_set_field(end.management_port.data(), 0, IB_PORT_CAPMASK_F, 1U << 14U);
    return end;
}

constexpr Modes all_of_hdr{x1 | x2 | x4, fdr | edr | hdr};

TEST(Link, IsSlowBelowWhatBothEndsEnable) {
    const auto link = link_between(end_with(all_of_hdr, {x1, edr}), end_with(all_of_hdr));
    EXPECT_TRUE(link.is_slow());
    EXPECT_EQ(link.active.text(), "1X EDR");
    EXPECT_EQ(link.possible.text(), "4X HDR");
    EXPECT_EQ(link.possible.gbps(), 200);
}

TEST(Link, AnOlderSwitchOrASplitPortIsNormal) {
    EXPECT_FALSE(
        link_between(end_with(all_of_hdr, {x4, edr}), end_with({x1 | x4, fdr | edr})).is_slow());
    EXPECT_FALSE(
        link_between(end_with(all_of_hdr, {x2, hdr}), end_with({x1 | x2, edr | hdr})).is_slow());
}

TEST(Link, ExtendedSpeedsCountOnlyWithTheirCapability) {
    auto old_switch = end_with(all_of_hdr);
    old_switch.management_port = {};
    const auto link = link_between(end_with(all_of_hdr, {x4, 0}), old_switch);
    EXPECT_EQ(link.possible.text(), "4X QDR");
    EXPECT_FALSE(link.is_slow());
}

}  // namespace
}  // namespace rdmactl::mad
