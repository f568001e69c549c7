"""What the recorder cannot read from a manual. It stops with a name that is missing here."""

# For a flag's value, by the name that rdmactl(1) gives it. programs.run() provides the files.
VALUES = {
    "BYTES": "1024",
    "DEVICE": "mlx5_0",
    "DIR": "image",
    "FILE": "host.json",
    "GBPS": "100",
    "GROUP": "alice",
    "GUID|DEV/N": "mlx5_0/1",
    "HOST": "127.0.0.1",
    "K": "2",
    "N": "1",
    "PID": "1",
    "PORT": "18600",
    "P_KEY": "0x8001",
    "SECONDS": "0.5",
    "SERVICE": "slurmd",
    "SIZE": "1M",
    "TIME": "50us",
    "TOOL": "apt",
    "UNIT": "slurmd",
    "USER": "alice",
    "X": "2.5",
    "clush|srun": "srun",
}
FLAG_VALUES = {"--duration": "8h", "--html": "page.html"}

ARGUMENTS = {
    "CODE": "port_down",
    "FILE": "host.json",
    "FROM": "gpu001",
    "HOST": "127.0.0.1",
    "KEY": "IPOIB_LOAD",
    "LIBRARY": "ucx",
    "NAME": "qperf",
    "NETDEV": "eth0",
    "NODESET": "a,b",
    "OTHER": "other.json",
    "PROGRAM": "true",
    "SIZE": "1G",
    "TEXT": "leaf1",
    "TO": "gpu117",
    "VALUE": "yes",
}
# In place of the usual arguments, where a command or one of its flags needs others.
OTHER_ARGUMENTS = {
    "config check": "",
    "doctor --from": "",
    "fabric topology": "--slurm",
    "packages install": "qperf --dry-run",
    "packages remove": "qperf --dry-run",
    "pingpong --prefetch": "127.0.0.1 --odp",
    "probe --loopback": "",
    "probe --prefetch": "127.0.0.1 --odp",
}

# Each is run by an ordinary user on a host without RDMA, and its exit code is recorded with the
# value of this key of its reply.
COMMAND_LINES = {
    "config show": "ok",
    "config check /etc/absent.conf": "ok",
    "config set EXPECT_PORTS 8 --root image": "changed",
    "config set EXPECT_PORTS 8 --root image --dry-run": "changed",
    "config unset EXPECT_PORTS --root image": "changed",
    "config set EXPECT_PORTS ''": "error.code",
    "config set EXPECT_PORTS": "error.code",
    "enable --root image": "changed",
    "sm enable --port 0x0002c90300000021 --root image": "changed",
    "memlock set unlimited --services --root image": "changed",
    "memlock set 65536": "error.code",
    "status": "state",
    "status --from /etc/passwd": "error.code",
    "doctor --from /etc/passwd": "error.code",
    "diff host.json host.json": "ok",
    "doctor": "ok",
    "env": "ok",
    "wait --timeout 0.01": "ok",
    "probe 127.0.0.1 -s 4K": "ok",
    "probe": "error.code",
    "pingpong -x": "error.code",
    "sm status": "changed",
    "start": "error.code",
    "start --dry-run": "error.code",
    "sm start --port a/1 --port b/1": "error.code",
    "memlock set 1G --user a --user b": "error.code",
    "packages install --yes": "error.code",
    "check vma": "ok",
    "nonsense": "error.code",
}

# A value other than the default for each key of rdma.conf, written as `config show` gives it.
SETTINGS = {
    "NFSoRDMA_PORT": "20050",
    "EXTRA_MODULES": "nvidia_peermem",
    "SOFT_ROCE": "eth0 eth1",
    "SOFT_IWARP": "eth2",
    "SM_START": "yes",
    "SM_PORTS": "0x0002c90300000021 mlx5_1/1",
    "SM_PRIORITY": "7",
    "SM_BINARY": "/opt/opensm",
    "SM_CONFIG": "/opt/opensm.conf",
    "SM_FAST_TAKEOVER": "yes",
    "RESPONDER": "no",
    "RESPONDER_PORT": "18600",
    "RESPONDER_ALLOW": "192.0.2.0/24 2001:db8::1",
    "ROCE_TCLASS": "106",
    "IB_SL": "3",
    "MEMLOCK_NEED": "64G",
    "EXPECT_PORTS": "8",
    "EXPECT_RATE": "400 mlx5_8=200",
    "EXPECT_MTU": "4200",
    "IGNORE_PORTS": "mlx5_an* eth3",
    "MONITOR_PEERS": "gpu[001-064]",
    "MONITOR_FABRIC": "yes",
    "MONITOR_INTERVAL": "30s",
    "METRICS_FILE": "/run/rdmactl.prom",
    "LOG_LEVEL": "debug",
}

# Keys that the manual names in its text, and not in a table of replies.
KEYS_IN_PROSE = {
    "status": "devices[]{ports[]{device,role}}",
    "mesh": "suspects[]{ends[]} acceptance.hosts[]{rails[]{port,ok,firmware,worst_bandwidth_gbps,worst_rtt_us,link_drops,counters}}",
    "packages": "changed",
}
# The same for methods. Every method that has `changed` keeps that too.
METHOD_KEYS_IN_PROSE = {"GetFacts": "facts format"}

# Parameters that the interface definition has only for the CLI of an earlier release.
INTERNAL_PARAMETERS = {"method Probe | takes .tuning.sl number"}

# Where the manual lists the values of a key: the command, the key, the page, and either the heading
# of a table's first column or a pattern for the text.
VALUES_IN_TABLES = [
    ("start", "steps[].outcome", "stack.md", "Outcome"),
    ("start", "steps[].action", "stack.md", "Step"),
    ("stop", "blockers[].kind", "stack.md", "Blocker's `kind`"),
    ("status", "state", "stack.md", "`state`"),
    ("status", "devices[].ports[].role", "ports.md", "Role"),
    ("sm status", "ports[].state", "subnet-manager.md", "State of ours"),
]
VALUES_IN_PROSE = [
    ("start", "findings[].severity", "interface.md", r"(?<=`severity` )\(.*?\)"),
    ("start", "findings[].where", "interface.md", r"(?<=`where` )\(.*?\)"),
    ("status", "devices[].ports[].role", "ports.md", r"port of the `\w+` is checked"),
    ("sm partitions", "partitions[].members[].actual", "interface.md", r"a membership is .*?\|"),
]
