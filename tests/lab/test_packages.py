"""packages with the real apt, dnf and zypper, from repositories on the guest's own disk."""

import pytest

# Empty packages with the dependencies of the real ones. openmpi stands for other software.
RPMS = {
    "opensm-libs": "",
    "opensm": "Requires: opensm-libs",
    "perftest": "",
    "openmpi": "Requires: perftest",
    "infiniband-diags": "Provides: libibmad",
    "rdmactl": "Requires: libibmad",
}


def steps(plan):
    return {step["name"]: (step["action"], step["requested"]) for step in plan["steps"]}


def listed(guest, arguments="", **options):
    return {row["name"]: row for row in guest.rdmactl(f"packages list {arguments}", **options)["packages"]}


def test_apt_lists_plans_and_asks(node2):
    packages = listed(node2, user="alice")
    assert packages["opensm"]["version"] == node2.out("dpkg-query -W -f '${Version}' opensm")
    assert [packages[name]["state"] for name in ("qperf", "libvma")] == ["available", "unavailable"]
    assert "do not have libvma" in node2.run("rdmactl packages install vma --yes", code=5).err
    assert node2.run("rdmactl packages install qperf --yes", user="alice", code=4).err
    assert node2.run("rdmactl packages remove bash --yes", code=2).err

    plan = steps(node2.rdmactl("packages install devel --dry-run"))
    assert plan["libibverbs-dev"] == ("install", True) and plan["libnl-3-dev"] == ("install", False)
    assert "libibmad-dev" not in plan
    assert "qperf" in node2.run("rdmactl packages install qperf", stdin="n\n", code=1).out
    assert not node2.ok("test -e /usr/bin/qperf -o -e /usr/include/infiniband/verbs.h")


def test_apt_refuses_to_take_other_software_or_what_runs(node2):
    error = node2.rdmactl("packages remove core --yes", code=1)["error"]
    assert error["code"] == "refused" and "rdmactl" in error["details"]
    node2.run("rdmactl soft add fab0; rdmactl start")
    error = node2.rdmactl("packages remove rdma-core --yes", code=1)["error"]
    assert error["remedy"] == "rdmactl stop"
    node2.run("test -e /lib/udev/rdma_rename")


def test_installing_opensm_starts_no_subnet_manager(node2):
    # With ib_umad loaded, nothing but rdmactl stands between the package and its unit.
    node2.run("modprobe ib_umad; rdmactl packages remove sm", stdin="y\n")
    node2.run("test ! -e /usr/sbin/opensm; dpkg --purge opensm")
    assert node2.rdmactl("packages install sm --yes")["applied"]
    state = node2.out("systemctl show -p ExecMainPID,UnitFileState,DropInPaths opensm")
    assert sorted(state.split()) == ["DropInPaths=", "ExecMainPID=0", "UnitFileState=disabled"]
    assert node2.rdmactl("packages install sm")["steps"] == []


@pytest.fixture(scope="module")
def rpm_host(node2):
    spec = "Name: all\nVersion: 1.0\nRelease: 1\nSummary: -\nLicense: MIT\nBuildArch: noarch\n%description\n"
    for name, requires in RPMS.items():
        spec += f"%package -n {name}\nSummary: -\n{requires}\n%description -n {name}\n%files -n {name}\n"
    node2.write("/srv/rpm/all.spec", spec)
    for directory in ("/etc/yum.repos.d", "/etc/zypp/repos.d"):
        node2.write(f"{directory}/lab.repo", "[lab]\nname=lab\nbaseurl=file:///srv/rpm\ngpgcheck=0\n")
    # Debian keeps rpm's database in the home directory, where zypper does not look.
    node2.write("/etc/rpm/macros.lab", "%_dbpath /var/lib/rpm\n")
    node2.run("cd /srv/rpm; rpmbuild --quiet -bb -D '_rpmdir /srv/rpm' all.spec; createrepo_c -q .; rpm --initdb")
    return node2


@pytest.mark.parametrize(("manager", "release"), [("dnf", "rhel"), ("zypper", "sles")])
def test_rpm_managers(rpm_host, manager, release):
    rpm_host.run("rm /etc/os-release; cat >/etc/os-release", stdin=f"ID={release}\nVERSION_ID=9\n")
    plan = rpm_host.rdmactl("packages install sm --yes")
    assert plan["manager"] == manager
    assert steps(plan) == {"opensm": ("install", True), "opensm-libs": ("install", False)}
    packages = listed(rpm_host)
    assert packages["opensm"]["version"] == "1.0-1"
    assert [packages[name]["state"] for name in ("perftest", "qperf")] == ["available", "unavailable"]

    rpm_host.run("rpm -i /srv/rpm/noarch/{perftest,openmpi}-1*")
    assert rpm_host.rdmactl("packages remove tools --yes", code=1)["error"]["details"] == ["openmpi"]
    rpm_host.run("rdmactl packages remove opensm --yes")
    left = rpm_host.out("rpm -qa --qf '%{NAME} '; rpm -e perftest openmpi opensm-libs")
    assert sorted(left.split()) == ["openmpi", "opensm-libs", "perftest"]


def test_red_hats_tools_can_be_removed_although_one_holds_our_library(rpm_host):
    rpm_host.run("rm /etc/os-release; cat >/etc/os-release", stdin="ID=rhel\nVERSION_ID=9\n")
    rpm_host.run("rpm -i /srv/rpm/noarch/{perftest,infiniband-diags,rdmactl}-1*")
    plan = rpm_host.rdmactl("packages remove tools --yes")
    assert steps(plan) == {"perftest": ("remove", True)} and "libibmad" in plan["notes"][0]
    assert sorted(rpm_host.out("rpm -qa --qf '%{NAME} '").split()) == ["infiniband-diags", "rdmactl"]
