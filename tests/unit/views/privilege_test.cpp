// As whom the files that a service chooses may run.

#include "views/doctor/privilege.hpp"

#include <elf.h>

#include "temp_tree.hpp"

namespace rdmactl::doctor {
namespace {

const Account superuser{"root", 0, 0};
const Account alice{"alice", 1000, 1000, {1000}};

// Process 7 of a.service, seen from a login.
class ServicePrivilege : public testing::Test {
  protected:
    ServicePrivilege() {
        set_status(0, "000001ffffffffff");
        set_secure(false);
    }

    void set_status(uid_t id, std::string_view capabilities, std::string_view more = "") {
        tree.write("/proc/7/status",
                   strf("Uid:\t{0}\t{0}\nGid:\t{0}\t{0}\nGroups:\t44\nCapEff:\t{1}\n{2}", id,
                        capabilities, more));
    }

    void set_secure(bool is_secure) {
        const unsigned long vector[] = {AT_PAGESZ,           4096,    AT_SECURE,
                                        is_secure ? 1U : 0U, AT_NULL, 0};
        tree.write("/proc/7/auxv", {reinterpret_cast<const char*>(vector), sizeof vector});
    }

    bool covers(const Account& account) const {
        return read_privilege(tree.root(), 7).value().covers(account);
    }

    TempTree tree{{"/proc/7/cgroup", "0::/system.slice/a.service\n"},
                  {"/proc/self/cgroup", "0::/user.slice/session-1.scope\n"}};
};

TEST_F(ServicePrivilege, RootCoversOthersOnlyIfItCanBecomeThem) {
    EXPECT_TRUE(covers(superuser) && covers(alice));
    set_status(0, "0000000000004000");
    EXPECT_TRUE(covers(superuser));
    EXPECT_FALSE(covers(alice));
}

TEST_F(ServicePrivilege, AUserCoversItselfInItsOwnGroups) {
    set_status(1000, "0");
    EXPECT_TRUE(covers(alice) && covers({"alice", 1000, 1000, {44}}));
    EXPECT_FALSE(covers({"alice", 1000, 1000, {27}}));
    EXPECT_FALSE(covers({"bob", 1001, 1000}));
    EXPECT_FALSE(covers(superuser));
}

TEST_F(ServicePrivilege, AFilterCoversOnlyWhatTheServiceStartedItself) {
    for (const auto* const filter : {"NoNewPrivs:\t1\n", "Seccomp:\t2\n"}) {
        set_status(1000, "0", filter);
        EXPECT_FALSE(covers(alice)) << filter;
    }
    tree.write("/proc/self/cgroup", "0::/system.slice/a.service\n");
    EXPECT_TRUE(covers(alice));
}

TEST_F(ServicePrivilege, AProfileCoversNothing) {
    for (const auto* const label : {"unconfined\n", "system_u:system_r:unconfined_service_t:s0"}) {
        tree.write("/proc/7/attr/current", label);
        EXPECT_TRUE(covers(alice)) << label;
    }
    for (const auto* const label : {"a (enforce)\n", "system_u:system_r:httpd_t:s0"}) {
        tree.write("/proc/7/attr/current", label);
        EXPECT_FALSE(covers(alice)) << label;
    }
}

TEST_F(ServicePrivilege, CapabilitiesOfAnotherUserNamespaceCoverNothing) {
    tree.link("/proc/self/ns/user", "user:[1]");
    tree.link("/proc/7/ns/user", "user:[2]");
    EXPECT_FALSE(covers(alice));
}

TEST_F(ServicePrivilege, ASetUserIdProgramCoversNothing) {
    set_secure(true);
    EXPECT_FALSE(covers(alice));
}

}  // namespace
}  // namespace rdmactl::doctor
