// What a switch says of itself by LLDP, and an adapter in its vital product data.

#include <gmock/gmock.h>

#include "host/lldp.hpp"
#include "host/vpd.hpp"

namespace rdmactl::host {
namespace {

using namespace std::string_literals;

std::string lldp_entry(std::string_view netdev, std::string_view chassis, std::string_view port,
                       std::string_view more = "") {
    return strf(
        R"({{"name":"{}","chassis":[{{"id":[{{"type":"mac","value":"0a:01"}}]{}}}],"port":[{{{}}}]{}}})",
        netdev, chassis, port, more);
}

LldpNeighbours heard(const Strings& entries) {
    return parse_neighbours(strf(R"({{"lldp":[{{"interface":[{}]}}]}})", join(entries))).value();
}

constexpr std::string_view named_port =
    R"("id":[{"type":"ifname","value":"swp1"}],"descr":[{"value":"to gpu7"}])";
constexpr std::string_view a_switch =
    R"(,"name":[{"value":"leaf1"}],"capability":[{"type":"Bridge","enabled":true}])";

TEST(Lldp, APortIsCalledByItsName) {
    EXPECT_EQ(heard({lldp_entry("eth0", a_switch, named_port)}).at(0).text(), "leaf1 port swp1");
    EXPECT_EQ(heard({lldp_entry(
                        "eth0", "",
                        R"("id":[{"type":"mac","value":"0a:02"}],"descr":[{"value":"Eth1/2\n"}])")})
                  .at(0)
                  .text(),
              "0a:01 port Eth1/2");
    EXPECT_TRUE(parse_neighbours(R"({"lldp":[{}]})").value().empty());
    EXPECT_FALSE(parse_neighbours(""));
}

TEST(Lldp, OnlyASingleSwitchIsTheFarEnd) {
    const auto leaf = lldp_entry("eth0", a_switch, named_port);
    EXPECT_EQ(heard({lldp_entry("eth0", "", named_port), leaf}).at(0).system, "leaf1");
    EXPECT_TRUE(heard({leaf, leaf}).empty());
    const auto* const station = R"(,"capability":[{"type":"Station","enabled":true}])";
    EXPECT_FALSE(heard({lldp_entry("eth0", station, named_port)}).at(0).is_switch);
}

TEST(Lldp, PfcCountsUnlessTheSwitchIsWilling) {
    const auto mask = [](std::string_view subtype, std::string_view bytes) {
        const auto tlv = strf(
            R"(,"unknown-tlvs":[{{"unknown-tlv":[{{"oui":"00,80,C2","subtype":"{}","value":"{}"}}]}}])",
            subtype, bytes);
        return heard({lldp_entry("eth0", a_switch, named_port, tlv)}).at(0).pfc_mask;
    };
    EXPECT_EQ(mask("11", "08,18"), 0x18);
    EXPECT_EQ(mask("11", "88,18"), std::nullopt);
    EXPECT_EQ(mask("11", "08"), std::nullopt);
    EXPECT_EQ(mask("12", "08,18"), std::nullopt);
}

TEST(Vpd, GivesTheLabelAndNoHalfOfOne) {
    const auto vpd =
        "\x82\x05\0CX-7 \x90\x16\0PN\x06MCX75 EC\x02"
        "A1SN\x05MT21\0\x78"s;
    const auto label = parse_vpd(vpd);
    EXPECT_EQ(std::tie(label.product, label.part, label.serial),
              std::tuple("CX-7", "MCX75", "MT21"));
    for (size_t size = 0; size + 1 < vpd.size(); ++size)
        EXPECT_EQ(parse_vpd(vpd.substr(0, size)).serial, "");
}

}  // namespace
}  // namespace rdmactl::host
