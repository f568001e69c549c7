#include <gmock/gmock.h>

#include "fake_host.hpp"
#include "views/usage/meter.hpp"

namespace rdmactl::usage {
namespace {

TEST(Rates, InfiniBandCountsWords) {
    PortRates rates{.line_gbps = 400};
    advance(rates, {{"port_xmit_data", 0}, {"port_rcv_data", 0}, {"port_xmit_packets", 5}},
            {{"port_xmit_data", 12'500'000'000}, {"port_rcv_data", 500}, {"port_xmit_packets", 25}},
            2);
    EXPECT_EQ(rates.tx_bytes_per_second, 25e9);
    EXPECT_EQ(rates.rx_bytes_per_second, 1000);
    EXPECT_EQ(rates.tx_packets_per_second, 10);
    EXPECT_EQ(rates.line_share, 0.5);
    EXPECT_FALSE(rates.rx_packets_per_second || rates.errors);
}

TEST(Rates, AFullCounterIsUnknownAndAFallIsAReset) {
    PortRates rates;
    advance(rates, {{"port_xmit_data", UINT32_MAX}, {"port_rcv_data", 900}},
            {{"port_xmit_data", UINT32_MAX}, {"port_rcv_data", 10}}, 1);
    EXPECT_FALSE(rates.tx_bytes_per_second);
    EXPECT_EQ(rates.rx_bytes_per_second, 40);
}

TEST(Rates, TroubleAddsUpFromTheFirstReading) {
    const auto reading = [](uint64_t count) {
        return host::Counters{{"symbol_error", count},
                              {"packet_seq_err", 2 * count},
                              {"netdev_rx_pause_ctrl_phy", 3 * count},
                              {"np_ecn_marked_roce_packets", 4 * count}};
    };
    PortRates rates;
    advance(rates, {}, reading(100), 1);
    advance(rates, reading(100), reading(101), 1);
    EXPECT_EQ(rates.rising, reading(1));
    advance(rates, reading(101), reading(101), 1);
    EXPECT_TRUE(rates.rising.empty());
    EXPECT_EQ(std::tuple(rates.errors, rates.retransmissions, rates.pauses, rates.congestion_marks),
              std::tuple(1, 2, 3, 4));
}

TEST(Meter, ItDoesNotReadACounterAgainThatHasFailed) {
    const TempTree tree;
    const FakeAdapter adapter{"mlx5_0"};
    adapter.add(tree);
    tree.write(adapter.port() + "/counters/symbol_error", "N/A (no PMA)\n");
    Meter meter(tree.root());
    EXPECT_EQ(meter.read_ports().ports.at(0).line_gbps, 200);
    tree.write(adapter.port() + "/counters/symbol_error", "1\n");
    tree.write(adapter.port() + "/state", "1: DOWN\n");
    const auto port = meter.read_ports().ports.at(0);
    EXPECT_EQ(port.state, host::PortState::down);
    EXPECT_FALSE(port.errors || port.line_gbps);
}

AdapterUser user_in(const std::string& cgroup) {
    const TempTree tree{
        {"/proc/8/status", "Tgid:\t7\nUid:\t0\t0\t0\t0\n"},
        {"/proc/7/comm", "python\n"},
        {"/proc/7/cgroup", cgroup},
        {"/proc/3/cmdline", "slurmstepd: [812.0]"},
        {"/sys/fs/cgroup/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/slurm/cgroup.procs",
         "3\n"}};
    UserNames names;
    return name_users(tree.root(), {{"mlx5_0", 8}}, names).at(0);
}

TEST(Users, AThreadStandsForItsProcessAndItsJob) {
    EXPECT_EQ(user_in("").pid, 7);
    EXPECT_EQ(user_in("0::/system.slice/slurmstepd.scope/job_12/step_0/user/task_0").job_id, "12");
    EXPECT_EQ(user_in("0::/system.slice/n1_slurmstepd.scope/job_12/step_batch/user").job_id, "12");
    EXPECT_EQ(user_in("0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0").job_id,
              "812");
    EXPECT_EQ(user_in("5:pids:/\n4:freezer:/slurm_n1/uid_5/job_34/step_0\n").job_id, "34");
    EXPECT_FALSE(user_in("0::/user.slice/user@5.service/slurmstepd.scope/job_12/step_0").job_id);
    const std::string id(64, 'a');
    EXPECT_EQ(
        user_in(
            strf("0::/kubepods.slice/kubepods-burstable-pod1_2.slice/cri-containerd-{}.scope", id))
            .container,
        id.substr(0, 12));
    EXPECT_EQ(user_in("0::/kubepods/burstable/pod1/" + id).container, id.substr(0, 12));
}

}  // namespace
}  // namespace rdmactl::usage
