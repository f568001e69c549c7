"""A real Slurm on node1 and node2. Debian 13's cannot talk to Debian 12's, so there are no more."""

from harness import Guest, in_parallel

# Each test sets the clock forward from its snapshot, which must not make the nodes look silent.
SLURM_CONF = """\
ClusterName=lab
SlurmctldHost=node1(198.51.100.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdTimeout=3600
SchedulerParameters=batch_sched_delay=0
NodeName=node[1-2] NodeAddr=198.51.100.[1-2]
NodeName=node3 NodeAddr=198.51.100.3 State=DOWN Reason=spare
PartitionName=lab Nodes=ALL Default=YES
"""


def start_slurm(controller: Guest, other: Guest, more_settings: str = "") -> None:
    """Also starts Soft-RoCE."""

    def start(node: Guest) -> None:
        node.write("/etc/slurm/slurm.conf", SLURM_CONF + more_settings)
        node.run("rdmactl soft add fab0; rdmactl start; rdmactl wait")
        node.run(f"systemctl start munge {'slurmctld' if node is controller else ''} slurmd")

    in_parallel(start, [controller, other])
    wait_for_idle_nodes(controller)


def wait_for_idle_nodes(controller: Guest) -> None:
    controller.wait_until("[[ $(sinfo -h -N -n 'node[1-2]' -o %T | xargs) == 'idle idle' ]]")
