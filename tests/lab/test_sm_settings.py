"""opensm's own files and keys, with the real opensm over ibsim."""

import random

import pytest

from harness import wait_for
from ibsim import GUID, UNIT, Fabric
from stack_support import codes

OURS = GUID["ours"]
SITE = "/etc/opensm/opensm.conf"
PARTITIONS = "/etc/opensm/partitions.conf"
TENANTS = f"Default=0x7fff: ALL=limited, SELF=full;\nblue=5: {GUID['low']}=full, {GUID['high']};\n"
MAIN_PID = f"$(systemctl show --value --property MainPID {UNIT})"
LOG = f"/var/log/rdmactl/opensm-{OURS}.log"
# A sweep that rdmactl did not ask for.
HANG_UP = f"""
    before=$(grep -c 'SUBNET UP' {LOG}); kill -HUP $pid
    until [[ $(grep -c 'SUBNET UP' {LOG}) -gt $before ]]; do :; done"""


@pytest.fixture(scope="module")
def fabric(node4):
    attached = Fabric(node4)
    attached.reset()
    return attached


def members(reply, pkey):
    partitions = [one for one in reply["partitions"] if one["pkey"] == pkey]
    return {member["name"]: member["actual"] for one in partitions for member in one["members"] if member["actual"]}


def test_a_typo_never_drops_the_partitions_unseen(node4, fabric):
    typo = TENANTS.replace("0x0002", "Ox0002", 1)
    node4.write(PARTITIONS, typo)
    assert f"{PARTITIONS}:2: " in node4.rdmactl("sm start", code=1)["error"]["message"]
    assert not node4.ok(f"systemctl start {UNIT}") and fabric.master() is None

    node4.write(PARTITIONS, TENANTS)
    node4.run("rdmactl sm start; rdmactl start")
    assert members(node4.rdmactl("sm partitions"), "0x0005") == {"low": "full", "high": "limited"}
    node4.write(PARTITIONS, typo)
    pid = node4.out(f"echo {MAIN_PID}")
    for command in ("sm sweep", "sm restart", "restart --force"):
        assert node4.rdmactl(command, code=1)["error"]["code"] == "partition_config", command
    assert node4.out(f"echo {MAIN_PID}") == pid
    assert "partition_config" in codes(node4.rdmactl("status", code=None, user="alice"))
    assert members(node4.rdmactl("sm partitions", code=1), "0x0005") != {}

    node4.run(f"pid={pid}; {HANG_UP}")
    node4.write(PARTITIONS, TENANTS)
    (dropped,) = node4.rdmactl("sm status", code=1, user="alice")["findings"]
    assert "dropped every partition" in dropped["message"]
    reply = node4.rdmactl("sm partitions", code=1)
    assert members(reply, "0x0005") == {} and set(codes(reply)) == {"partition_config"}
    node4.run(dropped["remedy"])
    assert node4.rdmactl("sm status")["findings"] == node4.rdmactl("sm partitions")["findings"] == []


def generated_file(chance):
    """Rules from the whole grammar, and every other time a slip of one character."""

    def some(*choices):
        return [chance.choice(choices) for _ in range(chance.randrange(4))]

    text = ""
    for _ in range(chance.randint(1, 3)):
        header = [chance.choice(("a=0x8005", "b = 6", "7", "Default=0x7fff", "c=012", "Default"))]
        header += some("ipoib", "mtu=4", "sl=99", "defmember=full", "d=both", "bogus", "")
        ports = some("ALL", "A=f", "ALL_CAS=limited", "ALL_S", "SELF=full", "N", f"{GUID['low']}=", f"{GUID['high']}=x", "0x77")
        items = "".join(port + chance.choice((",", ", ", "\n", " # note;\n\t")) for port in ports)
        text += f"{','.join(header)} : {items}{chance.choice(('', 'mgid=ff12::1,sl=1' + chr(10)))}{GUID['spare']};{chance.choice((' ', chr(10)))}"
    if chance.random() < 0.5:
        at = chance.choice([index for index, letter in enumerate(text) if letter in ";:=,x\n"])
        text = text[:at] + chance.choice(("", "\r\n", "o", ":")) + text[at + 1 :]
    return text


def test_our_verdict_is_opensms_on_generated_files(node4, fabric):
    chance = random.Random(1)
    files = [generated_file(chance) for _ in range(40)]
    node4.run("rdmactl sm start")
    verdicts = []
    pid = node4.out(f"echo {MAIN_PID}")
    for text in files:
        script = f"""
            cat >{PARTITIONS}; pid={pid}; size=$(stat -c %s {LOG}); {HANG_UP}
            tail -c +$size {LOG} | grep -q 'configuration in error' && echo rejected >&2; rdmactl sm partitions --json"""
        done = node4.run(script, stdin=text, code=None)
        errors = [one["message"] for one in done.json["findings"] if one["severity"] == "error"]
        # What opensm makes of these depends on what earlier lines left in its buffer.
        if not any("reads past it" in error for error in errors):
            assert ["would drop every partition" in error for error in errors] == [True] * ("rejected" in done.err), (text, errors)
            verdicts.append(bool(errors))
    assert min(verdicts.count(True), verdicts.count(False)) >= 5


def test_another_sm_key_never_gets_a_second_master(node4, fabric):
    fabric.start_plain("high", 1, "master", options="sm_key 0x5ec2e7\n")
    for command in ("sm start", "sm start --force --priority 9"):
        refused = node4.run(f"rdmactl {command} --json", code=1)
        assert refused.json["error"]["code"] == "sm_conflict" and "5ec2e7" not in refused.out
    assert not node4.ok(f"systemctl start {UNIT}")
    assert "5ec2e7" not in node4.out("rdmactl sm stop; rdmactl sm status --json; rdmactl fabric scan --json", code=None)

    node4.write(SITE, "sm_key 0x5ec2e7\n")
    assert node4.rdmactl("sm start --priority 9")["ports"][0]["state"] == "master"
    node4.write(SITE, "sm_key 0x1234\n")
    for command in ("sm sweep", "sm restart"):
        assert node4.rdmactl(command, code=1)["error"]["code"] == "sm_conflict"
    node4.run("rdmactl sm stop")
    assert fabric.master() == GUID["high"]


def test_what_runs_is_kept_and_rdma_conf_is_applied(node4, fabric):
    copy = f"/run/rdmactl/opensm/{OURS}/opensm.conf"
    assert node4.rdmactl("sm start --priority 4 --dry-run")["changed"] and fabric.master() is None
    node4.run("rdmactl start; rdmactl sm start --priority 4")
    assert "sminfo_polling_timeout" not in node4.read(copy)
    assert [node4.rdmactl("sm enable")["changed"] for _ in range(2)] == [True, False]
    assert node4.out("rdmactl config get SM_PORTS; rdmactl config get SM_PRIORITY").split() == [OURS, "4"]
    assert not any(node4.rdmactl(command)["changed"] for command in ("sm start", "reload"))

    pid = node4.out(f"echo {MAIN_PID}")
    node4.run("rdmactl config set SM_PRIORITY 11")
    assert [node4.rdmactl("reload")["changed"] for _ in range(2)] == [True, False]
    assert fabric.sminfo().priority == 11 and node4.out(f"echo {MAIN_PID}") == pid
    node4.run(f"echo junk | tee /run/rdmactl/opensm/{OURS}/{{run,wishes}}; rdmactl sm sweep")
    assert fabric.sminfo().priority == 11

    assert "no_standby" in codes(node4.rdmactl("sm stop --dry-run")) and fabric.master() == OURS
    assert [node4.rdmactl("sm stop")["changed"] for _ in range(2)] == [True, False]
    node4.run("rdmactl config set LOG_LEVEL debug; rdma link add rxe0 type rxe netdev fab0")
    wait_for(lambda: node4.ok("journalctl -u rdmactld | grep 'step start_sm'"), "the new device to be taken up")
    assert node4.rdmactl("sm status", code=3)["ports"][0]["state"] == "stopped"
