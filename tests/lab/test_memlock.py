"""check memlock and memlock set against real PAM, sshd, systemd and verbs."""

import json
import os
import random
import textwrap

import pytest

MIB = 1 << 20
CASES = int(os.environ.get("RDMACTL_MEMLOCK_CASES", 25))
OURS = "/etc/security/limits.d/zz-rdmactl.conf"
SLEEPER = "[Service]\nExecStart=\nExecStart=/bin/sleep infinity\nType=exec\n"
SLEEPER += "[Unit]\nConditionPathExists=\n"


def codes(reply):
    return [finding["code"] for finding in reply["findings"]]


def service(reply, unit):
    return next(row for row in reply["services"] if row["unit"] == unit)


def over_ssh(guest, user="alice"):
    return guest.login(user, "ulimit -Sl; ulimit -Hl").out.split()


def mend(guest, arguments, code):
    """Expects this code first, runs its remedy, and expects health."""
    reply = guest.rdmactl(f"check memlock {arguments}", code=1)
    assert codes(reply)[0] == code
    guest.run(reply["findings"][0]["remedy"])
    assert guest.rdmactl(f"check memlock {arguments}")["ok"]
    return reply


@pytest.fixture(params=["node2", "node4"])
def either(request, guests):
    return guests[request.param]


@pytest.fixture
def host(node2):
    """Debian 12, with logins that have enough."""
    node2.write("/etc/security/limits.conf", "* - memlock unlimited\n")
    return node2


def random_line(rng):
    domains = "* * * alice alice bob root @alice @hpc @hpc @root @other :1000 :0 1000: 0:999 1001:1001"
    domains += " @:77 @:0 @77:77 @1000: @0:0 %hpc % 1000 @77 ALICE ali* \ufeff* : 5:x @1001:1000"
    domain = rng.choice(domains.split())
    if rng.random() < 0.04:
        return f"{domain} {rng.choice(['-', '-x', '- memlock'])}"
    number = str(rng.randrange(1, 20000))
    odd = ["64G", "1,000", "0x10", "010", "+7", "-1", "-2", "-", "INFINITY", "unlimted", "9" * 25]
    value = rng.choice([number] * 5 + ["unlimited"] * 2 + [rng.choice(odd)] * 3)
    kind = rng.choice(["-", "-", "-", "soft", "soft", "hard", "hard", "HARD", "both"])
    item = rng.choice(["memlock"] * 8 + ["MemLock", "memlok"])
    line = rng.choice([" ", "\t", "  ", " \t"]).join([domain, kind, item, value])
    before = rng.choice([""] * 12 + [" ", "#", "#" * 1023, " " * rng.randrange(995, 1020)])
    return before + line + rng.choice([""] * 8 + [" ", "\r", " # why", "#why", " extra"])


def random_case(rng):
    names = ["limits.conf", *rng.sample(["10-a.conf", "9-a.conf", "Z.conf", "a.conf", "b", ".c.conf"], 2)]
    files = {name: "\n".join(random_line(rng) for _ in range(rng.randrange(5))) for name in names}
    return {"user": rng.choice(["alice", "alice", "bob", "root"]), "files": files}


# In one process on the guest, as a round trip for each step would take far longer.
COMPARE = textwrap.dedent("""
    import json, pathlib, socket, subprocess, sys
    top = pathlib.Path("/etc/security")
    def output(*words): return subprocess.run(words, capture_output=True, text=True).stdout
    def check(user):
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect("/run/rdmactl/io.rdmactl")
            call = {"method": "io.rdmactl.CheckMemlock", "parameters": {"user": user}}
            daemon.sendall(json.dumps(call).encode() + bytes(1))
            reply = b""
            while not reply.endswith(bytes(1)): reply += daemon.recv(1 << 16) or sys.exit("no reply")
        return json.loads(reply[:-1])["parameters"]
    results = []
    for case in json.load(sys.stdin):
        for old in (top / "limits.d").iterdir(): old.unlink()
        for name, text in case["files"].items():
            (top / name if name == "limits.conf" else top / "limits.d" / name).write_bytes(text.encode())
        row = output("su", case["user"], "-s", "/bin/grep", "--", "-F", "locked", "/proc/self/limits")
        login = check(case["user"])["login"]
        real = [-1 if word == "unlimited" else int(word) for word in row.split()[3:5]]
        results.append([real, [login["soft_bytes"], login["hard_bytes"]]])
    json.dump(results, sys.stdout)
""")


def test_random_files_agree_with_a_real_su(either):
    rng = random.Random(f"memlock {either.suite}")
    cases = [random_case(rng) for _ in range(CASES)]
    either.write("/root/compare.py", COMPARE)
    # The other modules are slow, and have no say in the limit.
    either.write("/etc/pam.d/su", "auth sufficient pam_rootok.so\naccount required pam_permit.so\n"
                 "session required pam_limits.so\n")
    either.run("echo hpc:x:77:alice >>/etc/group; echo bob:x:1001:77::/:/bin/sh >>/etc/passwd")
    results = either.run("python3 /root/compare.py", stdin=json.dumps(cases), timeout=20 * CASES).json
    assert [(case, result) for case, result in zip(cases, results) if result[0] != result[1]] == []
    assert len({tuple(real) for real, _ in results}) > 8


def test_set_reaches_ssh_and_services_and_reset_undoes_it(either):
    listing = "find /etc/security /etc/systemd -type d -o -type f -size +0 | sort"
    before = either.out(listing)
    fresh = either.rdmactl("check memlock", user="alice", code=1)
    assert [str(fresh["login"][side] // 1024) for side in ("soft_bytes", "hard_bytes")] == over_ssh(either)

    assert either.rdmactl("memlock set unlimited", user="alice", code=4)["error"]["code"] == "not_permitted"
    assert "ambiguous" in either.run("rdmactl memlock set 65536", code=2).err
    assert "+root soft memlock unlimited" in either.out("rdmactl memlock set unlimited --dry-run")
    assert either.out(listing) == before

    assert "new login" in either.out("rdmactl memlock set unlimited")
    assert over_ssh(either) == over_ssh(either, "root") == ["unlimited"] * 2
    assert either.rdmactl("check memlock")["findings"] == []

    in_service = "systemd-run --quiet --pipe sh -c 'ulimit -l'"
    either.run("rdmactl memlock set 512MiB --services --user alice")
    assert either.out(in_service) == over_ssh(either)[0] == "524288"

    either.run("rdmactl memlock reset")
    assert either.out(listing) == before
    assert either.out(in_service) == "8192"


def test_each_login_fault_is_named_and_its_remedy_works(host):
    host.write("/etc/security/limits.d/zzz.conf", "# low\n* - memlock 64\n")
    reply = mend(host, "", "memlock_low")
    assert reply["login"]["source"] == "/etc/security/limits.d/zzz.conf:2"
    host.run("rdmactl memlock reset; echo 'alice - memlock 64G' >/etc/security/limits.d/zzz.conf")
    mend(host, "--user alice --need 64G", "memlock_line_misread")

    host.run("rm /etc/security/limits.d/zzz.conf; sed -i /pam_limits/d /etc/pam.d/sshd")
    assert over_ssh(host) == ["8192"] * 2
    assert mend(host, "", "pam_limits_missing")["login_services"][0]["soft_bytes"] == 8 * MIB
    assert over_ssh(host) == ["unlimited"] * 2


def test_a_launcher_that_is_set_but_not_restarted(host):
    host.write("/etc/systemd/system/slurmd.service.d/low.conf", SLEEPER + "[Service]\nLimitMEMLOCK=65536\n")
    host.run("systemctl daemon-reload; systemctl start slurmd")
    main_pid = "systemctl show --value -p MainPID slurmd"
    pid = host.out(main_pid)
    row = service(host.rdmactl("check memlock", code=1), "slurmd.service")
    assert (row["soft_bytes"], row["live_soft_bytes"]) == (65536, 65536)
    assert row["source"] == "/etc/systemd/system/slurmd.service.d/low.conf:8"

    assert "systemctl restart slurmd" in host.out("rdmactl memlock set unlimited --unit slurmd")
    assert host.out(main_pid) == pid
    row = service(mend(host, "", "memlock_low"), "slurmd.service")
    assert (row["soft_bytes"], row["live_soft_bytes"]) == (-1, 65536)
    assert host.out(f"prlimit -l -o soft --noheadings -p $({main_pid})") == "unlimited"


def test_registration_and_a_running_process(host):
    assert codes(host.rdmactl("check memlock --register 1M", code=1)) == ["no_device"]
    assert not host.ok("test -e /sys/module/ib_core")
    host.run("rdmactl soft add fab0; rdmactl start; rdmactl memlock set 4M --user alice")
    arguments = "check memlock --user alice --need 1M --register"
    assert host.rdmactl(f"{arguments} 3M")["registration"]["ok"]
    for user in ("root", "alice"):
        reply = host.rdmactl(f"{arguments} 5M", user=user, code=1)
        assert codes(reply) == ["memlock_low"] and reply["registration"]["user"] == "alice"
    assert host.rdmactl("check memlock --user root --register 1M", user="alice", code=4)
    assert host.rdmactl("check memlock --register 1T", code=1)["error"]["code"] == "refused"

    host.run("rdmactl memlock reset")
    server = "exec ibv_rc_pingpong -g 1 -s 1048576"
    with host.spawn(server, user="alice", properties=("LimitMEMLOCK=2M",)) as job:
        host.wait_until("ss -ltn | grep -q :18515")
        process = mend(host, f"--pid {job.pid}", "memlock_low")["process"]
    assert (process["soft_bytes"], process["cap_ipc_lock"], process["unit"]) == (2 * MIB, False, job.unit)
    assert MIB <= process["pinned_bytes"] < 2 * MIB


def test_no_edit_locks_anybody_out_or_tears_a_file(host):
    host.run("mount -t tmpfs -o size=4k tmpfs /etc/security/limits.d; rdmactl memlock set 1G")
    before = host.read(OURS)
    assert "No space left" in host.run("rdmactl memlock set 2G", code=1).err
    assert host.read(OURS) == before

    # The worker dies with its new file written, but not yet renamed.
    host.run("mount -o remount,size=1m /etc/security/limits.d")
    daemon = host.out("systemctl show --value -p MainPID rdmactld")
    with host.spawn(f"exec strace -f -e trace=fsync -e inject=fsync:signal=KILL -p {daemon}"):
        host.wait_until(f"grep -q 'TracerPid:.[1-9]' /proc/{daemon}/status")
        host.run("rdmactl memlock set 2G", code=1)
    assert host.read(OURS) == before
    assert host.out("rdmactl memlock reset >/dev/null; ls -A /etc/security/limits.d") == ""

    host.write("/etc/security/limits.conf", "")
    host.write("/etc/systemd/system/ssh.service.d/caps.conf", "[Service]\nCapabilityBoundingSet=~CAP_SYS_RESOURCE\n")
    host.run("systemctl daemon-reload; systemctl restart ssh")
    assert "lock users out" in host.run("rdmactl memlock set unlimited", code=1).err


def test_an_image_is_read_from_inside(node2):
    node2.run("""mkdir -p /srv/image/etc/security; cd /srv/image/etc; cp /etc/os-release .
        echo 'eve:x:1000:1000:::' >passwd; echo 'eve hard memlock 32' >passwd.limits
        ln -s /etc/passwd.limits security/limits.conf""")
    login = node2.rdmactl("check memlock --root /srv/image --user eve", user="alice", code=1)["login"]
    assert (login["hard_bytes"], login["hard_source"]) == (32768, "/etc/security/limits.conf:1")
    assert node2.rdmactl("check memlock --root /srv/image", code=1)["login"]["soft_bytes"] is None


def test_vma_tries_a_real_queue_pair(host):
    assert codes(host.rdmactl("check vma", code=5))[:2] == ["not_installed", "no_device"]
    assert not host.ok("test -e /sys/module/ib_core")

    # Debian has no libvma, and only the name of its file is read.
    host.run("""rdmactl soft add fab0; rdmactl start
        cd /usr/local/lib; touch libvma.so.9.8.60; ln -s libvma.so.9.8.60 libvma.so""")
    reply = host.rdmactl("check vma", code=1)
    assert (reply["library"]["version"], reply["cap_net_raw"], reply["preload"]) == ("9.8.60", True, None)
    assert codes(reply) == ["unsupported", "huge_pages_missing"]
    assert reply["ports"][0]["problem"].startswith("ibv_create_qp on rxe_fab0")

    assert codes(host.rdmactl("check vma", user="alice", code=1))[:2] == ["memlock_low", "capability_missing"]
    host.run("cp /bin/true /usr/local/bin/app; setcap cap_net_raw+ep /usr/local/bin/app")
    reply = host.rdmactl("check vma --user alice app", code=1)
    assert reply["cap_net_raw"] and reply["findings"][0]["remedy"] == "chmod u+s /usr/local/lib/libvma.so"
    assert "statically" in host.run("rdmactl check vma /sbin/ldconfig", code=1).out
