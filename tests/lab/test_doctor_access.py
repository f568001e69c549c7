"""As whom `doctor` and `healthcheck` look at the devices, and what a service's own files may do."""

import pytest

from stack_support import codes, start_responder, start_stacks

HELPERS = ("rdmactl-verbs", "rdmactl-probe")
# Stands where a helper does, in the service's mount namespace alone, and notes how it was run.
WITNESS = """#!/bin/sh
echo ${0##*/} $(id -un) $(awk '/^(CapEff|NoNewPrivs)/ {print $2}' /proc/$$/status) \
  tty=$(cut -d' ' -f7 /proc/$$/stat) secret=$SECRET >>/run/witness
exec /opt/real/${0##*/} "$@"
"""
OWN_HELPERS = tuple(f"BindReadOnlyPaths=/opt/witness:/usr/libexec/rdmactl/{name}" for name in HELPERS)
NO_CAPABILITY = "0000000000000000"


@pytest.fixture(scope="module", autouse=True)
def stack(node1):
    start_stacks(node1)
    start_responder(node1)
    node1.write("/opt/witness", WITNESS, 0o755)
    node1.write("/run/witness", "", 0o666)
    node1.run("rdmactl memlock set unlimited; cp -a /usr/libexec/rdmactl /opt/real; useradd bob; groupadd hpc")


def service(guest, user, *properties):
    job = guest.spawn("exec sleep infinity", user=user, properties=("Type=exec", "LimitMEMLOCK=infinity", *properties))
    return job.unit


def verdicts(reply):
    return {check["name"]: check["verdict"] for check in reply["checks"]}


def runs_of_own_helpers(guest, arguments):
    """Calls doctor from a terminal, with a secret in the environment. It must check everything."""
    command = f"rdmactl doctor {arguments} --timeout 90 --json >/run/reply"
    reply = guest.run(f": >/run/witness; SECRET=1 script -qec '{command}' /dev/null >&2; cat /run/reply").json
    assert [verdicts(reply)[name] for name in ("device nodes", "provider", "loopback")] == ["ok"] * 3, reply
    return guest.read("/run/witness").splitlines()


def as_only(user, capabilities=NO_CAPABILITY):
    return [f"{name} {user} {capabilities} 1 tty=0 secret=" for name in HELPERS]


def test_the_programs_of_a_users_service_run_as_nobody_else(node1):
    unit = service(node1, "alice", *OWN_HELPERS)
    assert runs_of_own_helpers(node1, f"--unit {unit}") == as_only("alice")
    for other in ("root", "bob"):
        assert runs_of_own_helpers(node1, f"--unit {unit} --user {other}") == []


def test_the_programs_of_a_root_service_get_only_its_capabilities(node1):
    unit = service(node1, "root", "CapabilityBoundingSet=CAP_IPC_LOCK", *OWN_HELPERS)
    assert runs_of_own_helpers(node1, f"--unit {unit} --user root") == as_only("root", "0000000000004000")
    assert runs_of_own_helpers(node1, f"--unit {unit} --user bob") == []


def test_a_service_that_starts_jobs_is_checked_as_an_ordinary_user(node1):
    unit = service(node1, "root", *OWN_HELPERS)
    assert runs_of_own_helpers(node1, f"--unit {unit}") == as_only("rdmactl")
    assert runs_of_own_helpers(node1, f"--unit {unit} --user bob") == as_only("bob")
    node1.run("sed -i /^rdmactl:/d /etc/passwd")
    assert runs_of_own_helpers(node1, f"--unit {unit}") == as_only("nobody")


def test_nothing_of_a_sandbox_runs_outside_it(node1):
    for sandbox in ("SystemCallFilter=~@mount", "PrivateUsers=yes"):
        assert runs_of_own_helpers(node1, f"--unit {service(node1, 'alice', sandbox, *OWN_HELPERS)}") == []

    node1.run("mkdir /opt/nss; echo 'passwd: own' >/opt/nss/nsswitch.conf; touch /opt/nss/passwd")
    own_users = [f"BindReadOnlyPaths=/opt/nss/{name}:/etc/{name}" for name in ("nsswitch.conf", "passwd")]
    unit = service(node1, "alice", "SystemCallFilter=~@mount", "Environment=LD_LIBRARY_PATH=/opt/own", *own_users)
    trace = "strace -f --seccomp-bpf -e trace=openat -o /run/trace"
    reply = node1.run(f"{trace} rdmactl doctor --unit {unit} --timeout 90 --json").json
    assert (reply["complete"], codes(reply)) == (False, ["unknown"]), reply
    opened = node1.read("/run/trace")
    assert "libibverbs" in opened and "libnss_own" not in opened and "/opt/own" not in opened


def start_in_image(guest, removed, *properties):
    """A service whose root is the host's without some files. Returns its unit and its process."""
    image = guest.out("mktemp -dp /run")
    guest.run(f"""cd {image}; chmod 755 .; mkdir upper work root
        mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
        cd root; rm -r usr/libexec/rdmactl {removed}""")
    settings = ("Type=exec", "User=alice", "LimitMEMLOCK=infinity", f"RootDirectory={image}/root", "MountAPIVFS=yes")
    guest.run(f"systemd-run --unit image {' '.join(f'-p {one}' for one in (*settings, *properties))} sleep infinity")
    return "image.service", guest.out("systemctl show -P MainPID image.service")


@pytest.mark.parametrize(
    "removed, setting, cause",
    [
        ("", "SystemCallFilter=~@mount", None),
        pytest.param("", "Nice=0", None, marks=pytest.mark.long),
        ("usr/lib/*/libibverbs.so*", "Nice=0", "library_missing"),
        pytest.param("etc/libibverbs.d", "Nice=0", "library_missing", marks=pytest.mark.long),
        pytest.param("", "PrivateDevices=yes", "device_hidden", marks=pytest.mark.long),
        ("", "LimitMEMLOCK=0", "memlock_low"),
    ],
)
def test_a_process_in_a_root_of_its_own_is_judged_as_it_is(node1, removed, setting, cause):
    unit, pid = start_in_image(node1, removed, setting)
    stock = "ibv_rc_pingpong -g 1 -n 5 -e"
    both = f"timeout 20 {stock} & for _ in $(seq 20); do {stock} localhost && exit; kill -0 $! || exit; sleep 0.2; done"
    limit = f"prlimit --memlock=$(prlimit -p {pid} --memlock --noheadings -o soft | tr -d ' ')"
    assert node1.ok(f"{limit} nsenter -t {pid} -m -r -S $(id -u alice) sh -c '{both}; false'") == (cause is None)
    for whom in (f"--pid {pid}", f"--unit {unit}"):
        reply = node1.rdmactl(f"doctor {whom} --timeout 60", code=1 if cause else 0)
        assert codes(reply)[:1] == ([cause] if cause else []), reply
        assert cause or (reply["verdict"], verdicts(reply)["loopback"]) == ("healthy", "ok")


def test_only_root_may_name_a_process_and_it_must_exist(node1):
    assert node1.rdmactl("doctor --pid 1", user="alice", code=4)["error"]["code"] == "not_permitted"
    assert node1.rdmactl("doctor --pid 4194303", code=None)["error"]["code"] == "not_found"
    assert node1.rdmactl("doctor --pid 1 --unit ssh", code=2)["error"]["code"] == "usage"


def test_a_service_of_the_kernel_has_no_limit_to_check(node1):
    node1.run("systemd-run --unit in-kernel -p Type=oneshot -p RemainAfterExit=yes -p LimitMEMLOCK=64K true")
    reply = node1.rdmactl("doctor --unit in-kernel --timeout 60")
    assert (reply["verdict"], reply["findings"]) == ("healthy", [])


def test_brief_prints_warnings_too(node1):
    node1.run("rdmactl memlock set 1G")
    (line,) = node1.out("rdmactl doctor --brief --timeout 60").splitlines()
    assert line.startswith("memlock_low: warning: ")


def test_devices_that_are_open_to_one_group_fail_nothing(node1):
    unit = service(node1, "root")
    for grant in (
        "chgrp -R hpc /dev/infiniband; chmod 750 /dev/infiniband; chmod 660 /dev/infiniband/*",
        "chgrp -R root /dev/infiniband; chmod -R g= /dev/infiniband; setfacl -Rm g:hpc:rwX /dev/infiniband",
    ):
        node1.run(grant)
        for command in ("healthcheck", f"healthcheck --unit {unit}"):
            reply = node1.rdmactl(f"{command} --timeout 60")
            assert (reply["decided"], reply["findings"]) == (True, []), grant
        assert node1.rdmactl("probe --loopback -e")["ok"]
    assert [node1.rdmactl("reload")["changed"] for _ in range(2)] == [True, False]
    assert node1.rdmactl("probe localhost -e")["ok"], "the responder is in the group too"
    assert "device_node_denied" in codes(node1.rdmactl("doctor --user alice", code=1))


def test_devices_of_one_user_are_no_fault_but_those_of_root_alone_are(node1):
    node1.run("chmod 600 /dev/infiniband/uverbs0; chown alice /dev/infiniband/uverbs0")
    reply = node1.rdmactl("healthcheck --timeout 60")
    assert (reply["decided"], codes(reply)) == (False, ["unknown"])
    node1.run("chown root: /dev/infiniband/uverbs0; chmod 660 /dev/infiniband/uverbs0")
    assert codes(node1.rdmactl("healthcheck --timeout 60", code=1)) == ["device_node_denied"]
