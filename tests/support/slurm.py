"""A real one-node Slurm cluster on loopback, with two simulated GPUs and no accounting."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

from .lab import SYSTEM_PATH, wait_until
from .sshd import free_port

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "squeue", "scancel", "scontrol", "sinfo")

_CONFIG = """\
ClusterName=loopback
SlurmctldHost={node}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
SlurmdParameters=config_overrides
MaxArraySize={max_array_size}
GresTypes=gpu
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes={node} Default=YES
PartitionName=scavenge Nodes={node} PreemptMode=CANCEL
PartitionName=urgent Nodes={node} PriorityTier=9
PartitionName=closed Nodes={node} State=DOWN
"""


class Cluster:
    def __init__(self, max_array_size=1001):
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        folder.chmod(0o755)
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        node, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
        (folder / "slurm.conf").write_text(
            _CONFIG.format(folder=folder, node=node, ports=ports, max_array_size=max_array_size)
        )
        for number in range(2):  # each is another /dev/null
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        munge_files = (
            f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")
        )
        self._daemons = []
        self._start("munged", "-F", "--force", f"--socket={folder}/munge.socket", *munge_files)
        wait_until((folder / "munge.socket").exists)
        self._start("slurmctld", "-D")
        self._start("slurmd", "-D", "-N", node)
        wait_until(lambda: "idle" in self.call("sinfo", "--noheader", check=False))

    def call(self, *command, check=True):
        env = {**os.environ, **self.env}
        return subprocess.run(
            command, env=env, capture_output=True, text=True, check=check, cwd=self.folder
        ).stdout

    def queue(self):
        return self.call("squeue", "--noheader", "--array", "--format=%i %T").splitlines()

    def clear(self):
        self.call("scancel", "--me")
        wait_until(lambda: not self.queue())

    def close(self):
        self.clear()
        for daemon in reversed(self._daemons):
            daemon.terminate()
            daemon.wait()
        shutil.rmtree(self.folder)

    def _start(self, program, *arguments):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [shutil.which(program, path=SYSTEM_PATH), *arguments]
        self._daemons.append(subprocess.Popen(command, env={**os.environ, **self.env}, **quiet))
