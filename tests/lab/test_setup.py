"""The keys that set a node up, on Soft-RoCE: what they touch, what they refuse, and what they take back."""

import pytest
from harness import wait_for
from probing import start_soft_roce
from rails import KEYS, cm_class, lost, mtu, network_state, setup_steps
from stack_support import codes


@pytest.fixture(scope="module")
def started(node4):
    start_soft_roce(node4, netdevs=("fab0", "fab1"))
    node4.run("rdmactl memlock set unlimited")


def test_only_differences_are_written_and_only_ours_are_taken_back(node4, started):
    node4.run("""
        sysctl -qw net.ipv4.conf.fab1.arp_ignore=2; ip link set fab1 mtu 2000; ip rule add from 10.7.0.1 table 7
        ip link add link fab0 name fab0.7 type vlan id 7; ip link set fab0.7 up; ip address add 10.7.0.4/16 dev fab0.7
        ip route add 10.8.0.0/16 via inet6 fe80::1 dev fab0.7""")
    node4.wait_until("[[ -z $(ip -oneline address show tentative) ]]")
    before = network_state(node4)
    node4.run(f"rdmactl config set {KEYS}; rdmactl wait")
    assert {one["severity"] for one in lost(node4)} == {"warning"}
    planned = setup_steps(node4.rdmactl("reload --dry-run"))
    assert ("fab0.7", "planned", "MTU 9000 in place of 1500") in planned
    assert network_state(node4) == before and node4.out("ls /sys/kernel/config/rdma_cm") == ""

    reply = node4.rdmactl("reload")
    assert sorted(setup_steps(reply)) == sorted((subject, "done", detail) for subject, _, detail in planned)
    assert ["has no PFC" in one["message"] for one in reply["findings"]] == [True, True]
    assert [mtu(node4, name) for name in ("fab0", "fab1", "fab0.7", "mgmt0")] == [9000, 9000, 9000, 1500]
    assert cm_class(node4, "rxe_fab0") == 106
    assert "via inet6 fe80::1 dev fab0.7 table" in node4.out(f"ip route get {node4.fab1[:-1]}9 from 10.7.0.4")
    assert node4.out("sysctl -n net.ipv4.conf.fab{0,1}.arp_ignore net.ipv4.neigh.default.gc_thresh3").split() == ["1", "2", "8704"]
    again = node4.rdmactl("reload")
    assert not again["changed"] and setup_steps(again) == []

    node4.run("for key in ROCE_TCLASS ROCE_PFC ROCE_MTU RAIL_ROUTING; do rdmactl config unset $key; done; rdmactl reload")
    assert network_state(node4) == before and cm_class(node4, "rxe_fab0") == 0
    node4.run("test ! -e /run/rdmactl/setup.json")


def test_the_default_routes_interface_is_left_alone_until_it_is_named(node4, started):
    node4.run("ip route add default via 192.0.2.254; ip route add default via 203.0.113.254 metric 50")
    node4.run("rdmactl config set ROCE_MTU=9000 RAIL_ROUTING=yes")
    assert "it has the default route" in node4.out("rdmactl reload")
    assert (mtu(node4, "fab0"), mtu(node4, "fab1")) == (1500, 9000)
    # The rail's own default route does not take the management network.
    assert "dev mgmt0" in node4.out(f"ip route get 198.51.100.9 from {node4.fab1}")
    assert "dev fab1" in node4.out(f"ip route get 10.0.0.1 from {node4.fab1}")

    node4.run("ip route del default via 192.0.2.254; ip address add 10.5.0.4/24 dev fab1")
    node4.wait_until("ip rule | grep -q 10.5.0.4")
    assert (mtu(node4, "fab0"), mtu(node4, "fab1")) == (1500, 9000)

    node4.run("ip route add default via 192.0.2.254; rdmactl config set ROCE_PORTS='fab0 fab7'")
    assert "ROCE_PORTS names fab7" in node4.out("rdmactl reload")
    assert (mtu(node4, "fab0"), mtu(node4, "fab1")) == (9000, 1500) and "10.5.0.4" not in node4.out("ip rule")


def test_a_port_in_use_keeps_its_link(node4, started):
    node4.run("rdmactl config set ROCE_MTU=9000 ROCE_TCLASS=106")
    with node4.spawn("exec ibv_rc_pingpong -d rxe_fab1 -g 1", user="alice") as job:
        node4.wait_until("ss -Hltn | grep -q :18515")
        reply = node4.rdmactl("reload", code=1)
        assert [one["pid"] for one in reply["blockers"]] == [job.pid] and "fab1 is in use" in reply["error"]["message"]
        assert (mtu(node4, "fab0"), mtu(node4, "fab1"), cm_class(node4, "rxe_fab1")) == (9000, 1500, 106)
    node4.run("ip link set fab0 mtu 1400")
    wait_for(lambda: mtu(node4, "fab0") == 9000, "the daemon to have looked")
    (finding,) = lost(node4, user="alice")
    assert finding["severity"] == "warning" and "in use" in finding["message"] and mtu(node4, "fab1") == 1500
    node4.run(finding["fix"]["command"])
    assert finding["fix"]["disruptive"] and mtu(node4, "fab1") == 9000

    # One that was in effect comes back by itself after the job, whether or not a reload was refused.
    with node4.spawn("exec ibv_rc_pingpong -d rxe_fab1 -g 1", user="alice"):
        node4.wait_until("ss -Hltn | grep -q :18515")
        node4.run("ip link set fab1 mtu 1400; rdmactl reload", code=1)
    node4.run("ip address add 10.5.0.4/24 dev fab0; rdmactl wait")
    assert mtu(node4, "fab1") == 9000


def test_what_is_lost_comes_back_but_not_for_ever(node4, started):
    node4.run("rdmactl config set ROCE_MTU=9000 ROCE_TCLASS=106 RAIL_ROUTING=yes; rdmactl reload")
    wanted = network_state(node4)
    # An edit has no effect until the reload.
    node4.run(f"rdmactl config set ROCE_TCLASS 96; systemctl restart rdmactld; ip rule del from {node4.fab0}; rdmactl wait")
    node4.run("rdma link del rxe_fab1; rdma link add rxe_fab1 type rxe netdev fab1; rdmactl config set ROCE_TCLASS 106; rdmactl wait")
    assert sorted(network_state(node4).splitlines()) == sorted(wanted.splitlines()) and cm_class(node4, "rxe_fab1") == 106

    rival = "while :; do grep -qx 1500 /sys/class/net/fab0/mtu || { ip link set fab0 mtu 1500; echo back; }; sleep 0.1; done"
    with node4.spawn(rival) as job:
        (finding,) = wait_for(lambda: [one for one in lost(node4) if "putting it back" in one["message"]], "the daemon to stop")
        assert job.output().count("back") <= 4
    assert (finding["severity"], finding["key"], finding["fix"]) == ("error", "ROCE_MTU", None)
    node4.run("rdmactl wait --timeout 1", code=1)
    assert node4.rdmactl("healthcheck --timeout 60")["ok"]
    node4.run("journalctl -u rdmactld RDMACTL_CODE=setting_lost | grep ROCE_MTU; rdmactl reload; rdmactl wait")


def test_a_step_that_fails_is_undone(node4, started):
    node4.run("ip link add link fab0 name small type macsec; ip address add 10.6.0.4/24 dev small; ip link set small up")
    node4.wait_until("grep -qx small /sys/class/infiniband/rxe_fab0/ports/1/gid_attrs/ndevs/* 2>/dev/null")
    node4.run("rdmactl config set ROCE_MTU 9000")
    reply = node4.rdmactl("reload", code=1)
    assert [step[:2] for step in setup_steps(reply)] == [("fab0", "undone"), ("small", "failed"), ("fab1", "done")]
    assert "refused MTU 9000" in reply["error"]["message"] and mtu(node4, "fab0") == 1500
    assert node4.rdmactl("status", code=1)["started"]


def test_damage_costs_no_setting(node4, started):
    before = network_state(node4)
    node4.run("rdmactl config set ROCE_MTU=9000 RAIL_ROUTING=yes; rdmactl reload; echo ROCE_MTU=9k >>/etc/rdma/rdma.conf")
    assert "bad_config" in codes(node4.rdmactl("reload")) and mtu(node4, "fab0") == 9000
    node4.run("rdmactl config unset ROCE_MTU; rdmactl reload; echo '{' >/run/rdmactl/setup.json")
    node4.run("rdmactl config unset RAIL_ROUTING; rdmactl reload")
    assert [line for line in network_state(node4).splitlines() if "/arp_" not in line] == [
        line for line in before.splitlines() if "/arp_" not in line
    ]
    text = node4.read("/etc/rdma/rdma.conf")
    for words, code in (("ROCE_MTU=9000 ROCE_PFC=8", 6), ("ROCE_MTU=9000 roce_mtu=4200", 2), ("ROCE_MTU=9000 yes", 2), ("ROCE_MTU", 2)):
        node4.run(f"rdmactl config set {words}", code=code)
    assert node4.read("/etc/rdma/rdma.conf") == text


def test_the_refusals_of_other_vendors(node4, started):
    def pfc():
        return node4.out("dcb pfc show dev fab0 prio-pfc; dcb app show dev fab0 dscp-prio")

    def refusal():
        return node4.rdmactl("reload", code=1)["error"]

    def become(**parameters):
        node4.run("\n".join(f"echo {value} >/sys/module/softdcb/parameters/{name}" for name, value in parameters.items()))

    node4.run("modprobe softdcb; rdmactl config set ROCE_TCLASS=160 ROCE_PFC=5 ROCE_PORTS=fab0")
    assert "its firmware takes that from the switch by DCBX" in refusal()["message"]

    become(firmware=0, no_lossless_queue=1)
    before = pfc()
    error = refusal()
    assert "the driver refused PFC on priority 5: Invalid argument" in error["message"] and "bnxt_en" in error["remedy"]
    assert pfc() == before and "5:1" not in node4.out("dcb ets show dev fab0 prio-tc")

    become(no_lossless_queue=0)
    node4.run("rdmactl reload")
    assert "5:on" in pfc() and "CS5:5" in pfc() and "5:1" in node4.out("dcb ets show dev fab0 prio-tc")

    become(vendor="ice")
    node4.run("rdmactl config set ROCE_PFC 4; rdmactl reload")
    assert "4:on 5:off" in pfc() and "CS5:4" in pfc() and "CS5:5" not in pfc()
    node4.run("rdmactl config unset ROCE_PFC; rdmactl reload")
    assert pfc() == before

    node4.run("""
        rdmactl soft remove fab0; ip link add bond0 type bond; ip link set fab0 down master bond0; ip link set bond0 up
        ip address add 10.6.0.4/24 dev bond0; rdmactl soft add bond0; rdmactl config set ROCE_PFC=3 ROCE_PORTS=bond0""")
    error = refusal()
    assert "fab0 has" in error["message"] and "ice refuses in a bond" in error["remedy"]
