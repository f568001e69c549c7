// The storage that a host is set up for, from files as people write them.

#include "host/storage.hpp"

#include <gmock/gmock.h>

#include "temp_tree.hpp"

namespace rdmactl::host {
namespace {

using testing::ElementsAre;

Strings storage_uses(const TempTree& tree) {
    Strings found;
    for (const auto& use : read_storage_uses(tree.root()))
        found.push_back(strf("{} {} {}{}{}{}", use.title, use.host, use.port,
                             use.is_on_demand ? " on demand" : "",
                             use.is_connected ? " connected" : "",
                             use.mounted_over.empty() ? "" : " " + use.mounted_over));
    return found;
}

TEST(Storage, FstabAndTheMountsGiveEachServerOnce) {
    const TempTree tree{
        {"/etc/fstab",
         "\xef\xbb\xbf# a:/x /x nfs rdma\r\n"
         "a:/home\t/home/ nfs4 rw,proto=rdma 0 0\r\n"
         "  [fd00::1]:/b /my\\040data nfs rdma,port=2050,noauto\n"
         "c:/c /c nfs proto=rdma,noauto,x-systemd.automount\n"
         "d:/d /d nfs rdma\n"
         "e:/e /e nfs proto=tcp\n"
         "broken nfs\n"},
        {"/proc/self/mountinfo",
         "30 1 0:50 / /home rw - nfs4 a:/home rw,proto=rdma,port=20049,addr=10.0.0.1\n"
         "31 1 0:51 / /d rw - nfs4 d:/d rw,proto=tcp,addr=10.0.0.4\n"}};
    EXPECT_THAT(storage_uses(tree),
                ElementsAre("the mount /home 10.0.0.1 20049",
                            "/my data in /etc/fstab fd00::1 2050 on demand",
                            "/c in /etc/fstab c 20049", "/d in /etc/fstab d 20049 tcp"));
}

TEST(Storage, NvmeHasControllersADiscoveryFileAndTargets) {
    const std::string port = "/sys/kernel/config/nvmet/ports/1/";
    const TempTree tree{
        {"/sys/class/nvme/nvme0/transport", "pcie\n"},
        {"/sys/class/nvme/nvme1/transport", "rdma\n"},
        {"/sys/class/nvme/nvme1/address", "traddr=10.0.0.2,trsvcid=4421\n"},
        {"/sys/class/nvme/nvme1/state", "live\n"},
        {"/etc/nvme/discovery.conf",
         "# --transport=rdma --traddr=10.0.0.9\n--transport=rdma --traddr=10.0.0.3\r\n"
         "-t tcp -a 10.0.0.4\n-a 10.0.0.5 -t rdma -s 8009\n-t rdma\n"},
        {port + "addr_trtype", "rdma\n"},
        {port + "addr_traddr", "10.0.0.1\n"},
        {port + "subsystems/nqn", ""}};
    EXPECT_THAT(storage_uses(tree), ElementsAre("the controller nvme1 10.0.0.2 4421 connected",
                                                "a line of /etc/nvme/discovery.conf 10.0.0.3 4420",
                                                "a line of /etc/nvme/discovery.conf 10.0.0.5 8009",
                                                "NVMe target port 1 10.0.0.1 4420"));
}

TEST(Storage, NfsConfSaysWhereTheServerListens) {
    const auto port_by = [](const std::string& text, const std::string& drop_in = "") {
        const TempTree tree{{"/etc/nfs.conf", text}, {"/etc/nfs.conf.d/a.conf", drop_in}};
        return configured_nfs_rdma_port(tree.root()).value_or(0);
    };
    EXPECT_EQ(port_by("[nfsd]\n# rdma=y\n[mountd]\nrdma=y\n"), 0);
    EXPECT_EQ(port_by("[ NFSD ]\r\n RDMA = \"Yes\" # fast\r\n"), 20049);
    EXPECT_EQ(port_by("[nfsd]\nrdma=y\nrdma-port=2050\n"), 2050);
    EXPECT_EQ(port_by("[nfsd]\nrdma=2051\n"), 2051);
    EXPECT_EQ(port_by("[nfsd]\nrdma=y\n", "[nfsd]\nrdma=n\n"), 0);
}

}  // namespace
}  // namespace rdmactl::host
