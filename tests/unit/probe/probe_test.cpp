// Addresses, the two handshakes, admission and statistics.

#include "cli/commands/probe.hpp"

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "probe/client/histogram.hpp"
#include "probe/client/run.hpp"
#include "probe/responder/admission.hpp"
#include "probe/stock/stock.hpp"
#include "probe/verbs/scheduling.hpp"
#include "temp_tree.hpp"

namespace rdmactl::probe {
namespace {

using testing::HasSubstr;

host::Ip ip(const std::string& text) {
    return host::Ip::parse(text).value();
}

template <class T>
std::string_view outcome(const Result<T>& result) {
    return result ? "ok" : name_of(result.error().code);
}

TEST(Network, SubnetsHoldOnlyTheirOwnFamily) {
    const auto subnet = host::Subnet::parse("10.1.130.7/17").value();
    EXPECT_EQ(subnet.text(), "10.1.128.0/17");
    EXPECT_TRUE(subnet.contains(ip("::ffff:10.1.255.255")));
    EXPECT_FALSE(subnet.contains(ip("10.1.127.255")));
    EXPECT_FALSE(host::Subnet::parse("::/0")->contains(ip("10.0.0.1")));
    EXPECT_FALSE(host::Subnet::parse("0.0.0.0/0")->contains(ip("::1")));
    EXPECT_EQ(host::Subnet::parse("::ffff:10.0.0.0/104")->text(), "10.0.0.0/8");
    for (const char* bad : {"", "10.0.0.0/33", "10.0.0.0/", "10.0.0.0/-1", "node2", "::/129"})
        EXPECT_FALSE(host::Subnet::parse(bad)) << bad;
}

TEST(Network, KnowsWhatIsGloballyRoutable) {
    for (const char* inside :
         {"172.31.0.1", "100.127.0.1", "127.0.0.1", "::1", "fd12::1", "fe80::1"})
        EXPECT_FALSE(ip(inside).is_globally_routable()) << inside;
    for (const char* outside : {"172.32.0.1", "100.128.0.1", "11.0.0.1", "2001:db9::1"})
        EXPECT_TRUE(ip(outside).is_globally_routable()) << outside;
}

TEST(Network, AsksTheKernelForRoutes) {
    EXPECT_EQ(host::route_interface({}, ip("127.0.0.1")), "lo");
    EXPECT_EQ(host::route_interface({}, ip("127.0.0.1"), "no-such-link"), std::nullopt);
}

TEST(Wire, SpeaksTheStockAddress) {
    const std::string message =
        std::string("001a:000123:abcdef:00000000000000000000ffffc0000201") + '\0';
    const QpAddress address{0x1a, 0x123, 0xabcdef, "192.0.2.1"};
    EXPECT_EQ(encode_stock(address), message);
    EXPECT_EQ(decode_stock(message).value(), address);
    EXPECT_TRUE(is_stock(message));
    EXPECT_FALSE(is_stock(frame("{}")));
    EXPECT_EQ(outcome(decode_stock(message.substr(0, 51))), "protocol");
    EXPECT_EQ(outcome(decode_stock("0x1a" + message.substr(4))), "protocol");
}

TEST(Wire, ChecksTheHeader) {
    auto header = frame("{}").substr(0, header_size);
    const size_t size = frame("{}").size() - header_size;
    EXPECT_EQ(decode_header(header, size).value(), size);
    EXPECT_EQ(outcome(decode_header(header, size - 1)), "too_large");
    header[7] = 2;
    EXPECT_THAT(decode_header(header, size).error().message, HasSubstr("versions 1 and 2"));
}

TEST(Wire, ChecksEveryRange) {
    const auto open = [](const OpenRequest& wanted) {
        return outcome(
            decode_request(to_json(ControlRequest{.verb = ControlOp::open, .open = wanted})));
    };
    EXPECT_EQ(open({.mtu = 256, .size = max_message_size}), "ok");
    EXPECT_EQ(open({.mtu = 256, .size = max_message_size + 1}), "too_large");
    for (const OpenRequest& bad :
         {OpenRequest{.mtu = 1500, .size = 8}, OpenRequest{.mtu = 256, .size = 7},
          OpenRequest{.mtu = 256, .size = 8, .sl = 16},
          OpenRequest{.caller = {.qpn = 1 << 24}, .mtu = 256, .size = 8},
          OpenRequest{.caller = {.gid = "node3"}, .mtu = 256, .size = 8}})
        EXPECT_EQ(open(bad), "protocol") << to_json(bad);
    for (const char* bad : {R"({"verb":"open"})", R"({"verb":"sink"})", R"({"verb":"x"})", "[", ""})
        EXPECT_EQ(outcome(decode_request(bad)), "protocol") << bad;
    EXPECT_EQ(outcome(decode_reply(R"({"opened":{"mtu":0}})")), "protocol");
}

TEST(Stock, ChecksEveryByteOfThePayload) {
    std::vector<std::byte> payload(70000);
    fill_stock(payload);
    EXPECT_THAT(check_stock(payload).error().remedy.text, HasSubstr("-c"));
    mark_pages(payload);
    EXPECT_EQ(outcome(check_stock(payload)), "ok");
    payload.back() = std::byte{1};
    EXPECT_THAT(check_stock(payload).error().message, HasSubstr("byte 69999 is 0x01"));
}

std::string_view admission(const std::string& from, const std::string& file) {
    config::Config config;
    config.add_file("rdma.conf", file);
    const auto own = [] { return std::vector{host::Subnet::parse("11.1.0.1/16").value()}; };
    return outcome(check_allowed(ip(from), config, own));
}

TEST(Admission, FollowsTheAccessRule) {
    EXPECT_EQ(admission("10.0.0.1", ""), "ok");
    EXPECT_EQ(admission("11.1.2.3", "RESPONDER_ALLOW="), "ok");
    EXPECT_EQ(admission("11.2.2.3", "RESPONDER_ALLOW="), "responder_denied");
    EXPECT_EQ(admission("11.2.2.3", "RESPONDER_ALLOW='fd00::/8 11.2.0.0/16'"), "ok");
    EXPECT_EQ(admission("10.0.0.1", "RESPONDER_ALLOW=11.2.0.0/16"), "responder_denied");
}

TEST(Admission, ABrokenListAdmitsNobody) {
    EXPECT_EQ(admission("10.0.0.1", "RESPONDER_ALLOW=10.0.0.0/88"), "responder_denied");
    EXPECT_EQ(admission("10.0.0.1", "RESPONDER_ALLOW='10.9.0.0/16"), "responder_denied");
    EXPECT_EQ(admission("10.0.0.1", "SM_PRIORITY=99"), "ok");
}

TEST(Admission, AListAmongAFloodOfErrorsAdmitsNobody) {
    std::string flood;
    for (int line = 0; line < 200; ++line) flood += "SM_PRIORITY=99\n";
    EXPECT_EQ(admission("10.0.0.1", flood), "ok");
    EXPECT_EQ(admission("10.0.0.1", flood + "RESPONDER_ALLOW=10.0.0.0/88"), "responder_denied");
    EXPECT_EQ(admission("10.0.0.1", "RESPONDER_ALLOW=': sm_priority: '"), "responder_denied");
}

TEST(Admission, DropInsThatCannotBeSeenAdmitNobody) {
    for (const auto* link : {"/etc/rdma/rdma.conf.d", "/etc/rdma/rdma.conf.d/access.conf"}) {
        // Root can list any directory, but not one behind a loop of links.
        for (const auto* target : {link, "/home/hidden-by-the-sandbox"}) {
            const TempTree tree;
            tree.link(link, target);
            EXPECT_EQ(outcome(check_allowed(ip("10.0.0.1"), config::Config::load(tree.root()), {})),
                      "responder_denied")
                << link << " to " << target;
        }
    }
}

TEST(Admission, PinsNoMoreThanTheBound) {
    auto table = SessionTable::create().value();
    EXPECT_EQ(outcome(table.pin(0, max_pinned - 1)), "ok");
    EXPECT_EQ(outcome(table.pin(1, 2)), "responder_busy");
    EXPECT_EQ(outcome(table.pin(2, 1)), "ok");
    table.set_state(0, SessionTable::State::free);
    EXPECT_EQ(outcome(table.pin(1, 2)), "ok");
}

TEST(Histogram, IsExactAtTheEndsAndCloseInBetween) {
    Histogram times;
    for (uint64_t us = 1; us <= 10000; ++us) times.add(us * 1000);
    const auto summary = times.summary();
    EXPECT_EQ(summary.min, 1);
    EXPECT_EQ(summary.max, 10000);
    EXPECT_EQ(summary.mean, 5000.5);
    EXPECT_NEAR(summary.p50, 5000, 20);
    EXPECT_NEAR(summary.p99, 9900, 40);
}

TEST(Histogram, HoldsAnyValue) {
    for (const uint64_t nanoseconds : {0UL, 1UL, 255UL, 256UL, 1000003UL, (1UL << 41) - 1}) {
        Histogram times;
        times.add(nanoseconds);
        const auto bucket = times.buckets().at(0);
        EXPECT_LE(bucket.from_us, times.summary().p99);
        EXPECT_GT(bucket.to_us, times.summary().p99);
        EXPECT_THAT(cli::draw_histogram({bucket}), HasSubstr(" 1  █"));
    }
    Histogram times;
    times.add(UINT64_MAX);
    EXPECT_EQ(times.buckets().size(), 1U);
}

TEST(Numa, TakesTheAllowedCpusNextToTheDevice) {
    const auto cpus = [](const std::string& node, const std::string& list) {
        const std::string function = "/sys/class/infiniband/mlx5_0/device/";
        const TempTree tree{{function + "numa_node", node}, {function + "local_cpulist", list}};
        cpu_set_t allowed{};
        for (const int cpu : {0, 3, 4, 9, 64}) CPU_SET(cpu, &allowed);
        const auto local = local_cpus(tree.root(), "mlx5_0", allowed);
        Strings numbers;
        for (int cpu = 0; local && cpu < CPU_SETSIZE; ++cpu)
            if (CPU_ISSET(cpu, &*local)) numbers.push_back(std::to_string(cpu));
        return local ? join(numbers) : "anywhere";
    };
    EXPECT_EQ(cpus("1\n", "2-4,9,32-8191\n"), "3, 4, 9, 64");
    EXPECT_EQ(cpus("-1\n", "0-3\n"), "anywhere");
    EXPECT_EQ(cpus("0\n", "16-31\n"), "anywhere");
    EXPECT_EQ(cpus("0\n", "0,-3\n"), "anywhere");
}

TEST(Request, NamesTheBadOption) {
    const auto problem = [](api::ProbeRequest request) {
        request.hosts.emplace_back("node2");
        return check_request(request).error().message;
    };
    EXPECT_EQ(outcome(check_request({.hosts = Strings(max_hosts, "node2")})), "ok");
    EXPECT_THAT(problem({.hosts = Strings(max_hosts, "node2")}), HasSubstr("at most 4096"));
    EXPECT_THAT(problem({.hosts = {"a\nb"}}), HasSubstr("not the name of a host"));
    EXPECT_THAT(problem({.tuning = {.size = max_message_size + 1}}), HasSubstr("--size"));
    EXPECT_THAT(problem({.tuning = {.mtu = 1500}}), HasSubstr("--mtu"));
    EXPECT_THAT(problem({.tuning = {.iterations = 0}}), HasSubstr("--iters"));
    EXPECT_THAT(problem({.timeout = 0}), HasSubstr("--timeout"));
    EXPECT_EQ(outcome(check_request({})), "usage");
}

TEST(PortList, JoinsGidsToTheirSubnetsAcrossHoles) {
    const std::string port = "/sys/class/infiniband/mlx5_0/ports/1/";
    const TempTree tree{{port + "state", "4: ACTIVE\n"},
                        {port + "link_layer", "Ethernet\n"},
                        {port + "lid", "0x1\n"},
                        {port + "gids/5", "0000:0000:0000:0000:0000:ffff:0a00:0001\n"},
                        {port + "gid_attrs/types/5", "RoCE v2\n"},
                        {port + "gid_attrs/ndevs/5", "eth0\n"},
                        {port + "pkeys/0", "0xffff\n"},
                        {port + "pkeys/1", "0x0000\n"},
                        {"/sys/class/net/eth0/mtu", "9000\n"}};
    auto facts = facts_of(tree);
    facts.hardware->interfaces.at("eth0").addresses = {"10.0.0.1/20"};
    const auto advert = adverts_of(tree.root(), facts).at(0);
    EXPECT_TRUE(advert.is_usable());
    EXPECT_EQ(advert.lid, 0);
    EXPECT_EQ(advert.netdev_mtu, 9000);
    EXPECT_EQ(advert.pkeys, std::vector<uint16_t>{0xffff});
    ASSERT_EQ(advert.addresses.size(), 1U);
    EXPECT_EQ(advert.addresses[0].gid_index, 5);
    EXPECT_EQ(advert.addresses[0].subnet().text(), "10.0.0.0/20");
}

}  // namespace
}  // namespace rdmactl::probe
