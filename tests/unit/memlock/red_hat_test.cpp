// A host that is laid out as authselect and Red Hat's packages do it.

#include <gmock/gmock.h>

#include "memlock/memlock.hpp"
#include "temp_tree.hpp"

namespace rdmactl::memlock {
namespace {

struct RedHatImage : TempTree {
    explicit RedHatImage(const std::string& limits_line)
        : TempTree{{"/etc/os-release",
                    "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"9.4\"\n"},
                   {"/etc/passwd",
                    "root:x:0:0::/root:/bin/bash\nalice:x:1000:1000::/home/alice:/bin/bash\n"},
                   {"/etc/ssh/sshd_config", "Include /etc/ssh/sshd_config.d/*.conf\n#UsePAM no\n"},
                   {"/etc/ssh/sshd_config.d/50-redhat.conf", "UsePAM yes\n"},
                   {"/usr/sbin/sshd", ""},
                   {"/etc/pam.d/sshd",
                    "auth substack password-auth\nsession required pam_loginuid.so\nsession "
                    "include password-auth\nsession include postlogin\n"},
                   {"/etc/security/limits.d/95-rdma.conf", "* - memlock unlimited\n"}} {
        write(
            "/etc/authselect/password-auth",
            "session optional pam_keyinit.so revoke\n" + limits_line +
                "-session optional pam_systemd.so\nsession [success=1 default=ignore] "
                "pam_succeed_if.so service in crond quiet use_uid\nsession required pam_unix.so\n");
        write("/etc/authselect/postlogin", "session optional pam_umask.so silent\n");
        for (const std::string name : {"password-auth", "postlogin"})
            link("/etc/pam.d/" + name, "/etc/authselect/" + name);
    }

    api::MemlockReply check_alice() const {
        return check({.user = "alice"}, {.root = root(), .deadline = Deadline(10s)}).value();
    }
};

TEST(RedHat, ALoginReachesPamLimitsThroughAuthselect) {
    for (const auto* line : {"session required pam_limits.so\n",
                             "session required /usr/lib64/security/pam_limits.so\n"}) {
        const auto reply = RedHatImage(line).check_alice();
        EXPECT_EQ(reply.login.soft_bytes, unlimited);
        EXPECT_EQ(reply.login.source, "/etc/security/limits.d/95-rdma.conf:1");
        EXPECT_FALSE(has_code(reply.findings, Code::pam_limits_missing));
    }
}

TEST(RedHat, AProfileWithoutPamLimitsIsNamed) {
    EXPECT_TRUE(has_code(RedHatImage("").check_alice().findings, Code::pam_limits_missing));
}

}  // namespace
}  // namespace rdmactl::memlock
