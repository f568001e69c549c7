// What the lab's modules never do. It holds the layouts themselves to ethtool.
#include "host/transceiver.hpp"

#include <gtest/gtest.h>

#include <array>

namespace rdmactl::host {
namespace {

// A QSFP28 whose pages all have the same bytes.
struct FakeModule {
    std::array<uint8_t, 256> bytes{0x11};
    std::vector<ModuleRange> reads;

    Result<Cable> read() {
        return read_transceiver([this](const ModuleRange& range) {
            reads.push_back(range);
            const auto* const first = &bytes.at(range.offset);
            return std::vector<uint8_t>(first, first + range.size);
        });
    }
};

TEST(Transceiver, BlankLimitsAreNoneAndTextIsEscaped) {
    FakeModule module;
    std::ranges::copy(std::string_view("ACME\033[2J  "), &module.bytes[148]);
    const auto cable = module.read().value();
    EXPECT_EQ(cable.vendor, "ACME\\x1b[2J");
    EXPECT_FALSE(cable.temperature_c || cable.rx_limits || cable.temperature_limits);
    EXPECT_EQ(cable.lanes.at(0).rx_dbm, -40);
    EXPECT_FALSE(cable.lanes.at(0).tx_dbm);
}

TEST(Transceiver, LeavesTheLatchedFlagsAlone) {
    FakeModule module;
    ASSERT_TRUE(module.read());
    for (const auto& range : module.reads)
        EXPECT_TRUE(range.offset + range.size <= 3 || range.offset >= 22) << range.offset;
}

TEST(Transceiver, TemperaturesHaveASign) {
    FakeModule module;
    module.bytes[22] = 0xfb;
    module.bytes[23] = 0x80;
    EXPECT_EQ(module.read().value().temperature_c, -4.5);
}

TEST(Transceiver, AnUnknownKindAndAShortAnswerAreErrors) {
    FakeModule module;
    module.bytes[0] = 0x7f;
    EXPECT_EQ(module.read().error().code, Code::unsupported);
    EXPECT_FALSE(read_transceiver([](const ModuleRange&) { return std::vector<uint8_t>{0x11}; }));
}

}  // namespace
}  // namespace rdmactl::host
