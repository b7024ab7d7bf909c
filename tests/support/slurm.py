"""A real Slurm whose controller and nodes listen on loopback ports, with all its files in one folder."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

from routegen.formats import hostlist
from tests.support.opensm import SEARCH_PATH, wait_for

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "squeue", "scontrol", "sinfo")


def lacking():
    """Why Slurm cannot be run here, if so. Its daemons bind to the address of this host's name, and no other."""
    if missing := [each for each in PROGRAMS if not shutil.which(each, path=SEARCH_PATH)]:
        return f"needs {', '.join(missing)}: apt-get install slurmctld slurmd slurm-client"
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback and os.geteuid():
        return "needs root, or a host name that stands for a loopback address"
    return ""


class Slurm(ExitStack):
    def __init__(self, folder, nodes, options=""):
        super().__init__()
        self.folder, self.nodes, self.options = folder, nodes, options
        self.conf = folder / "slurm.conf"
        self.env = os.environ | {"SLURM_CONF": str(self.conf), "PATH": SEARCH_PATH}
        self.host, self.prefix = socket.gethostname().partition(".")[0], []
        if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            self.host, self.prefix = (
                "localhost",
                ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-"],
            )

    def start(self, *, with_nodes=True):
        folder, user = self.folder, getpass.getuser()
        folder.mkdir(exist_ok=True)
        with ExitStack() as held:
            servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(len(self.nodes) + 1)]
            port, *ports = (each.getsockname()[1] for each in servers)
        self.conf.write_text(
            f"ClusterName=test\nSlurmctldHost={self.host}(127.0.0.1)\nSlurmctldPort={port}\n"
            f"SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={folder}/munge\n"
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nProctrackType=proctrack/pgid\nMpiDefault=none\n"
            f"StateSaveLocation={folder}\nSlurmctldPidFile={folder}/pid\nSlurmctldLogFile={folder}/log\n"
            f"SlurmdSpoolDir={folder}/%n\nSlurmdPidFile={folder}/%n.pid\nSlurmdLogFile={folder}/%n.log\n"
            "MailProg=/bin/true\nMessageTimeout=5\nReturnToService=2\nSlurmdParameters=config_overrides\n"
            f"SchedulerParameters=batch_sched_delay=0,sched_min_interval=0\n{self.options}\n"
            + "".join(f"NodeName={n} NodeAddr=127.0.0.1 Port={p}\n" for n, p in zip(self.nodes, ports, strict=True))
            + f"PartitionName=all Nodes={hostlist.fold(self.nodes)} Default=YES\n"
        )
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        self._spawn("munged", "--foreground", "--force", *(f"--{key}={folder / name}" for key, name in files.items()))
        wait_for((folder / "munge").exists, "munged", 30)
        self.controller = self._spawn("slurmctld", "-D", "-c")
        wait_for(lambda: "Running as primary" in self.log() or self.controller.poll() is not None, "slurmctld", 60)
        assert self.controller.poll() is None, self.log()
        for node in self.nodes if with_nodes else ():
            self._spawn("slurmd", "-D", "-N", node)
        wait_for(lambda: not with_nodes or self.run("sinfo", "-h", "-o", "%t").split() == ["idle"], "the nodes", 60)
        return self

    def _spawn(self, *command):
        with (self.folder / f"{command[0]}.out").open("a") as out:
            process = subprocess.Popen([*self.prefix, *command], env=self.env, cwd=self.folder, stdout=out, stderr=out)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def log(self):
        return (self.folder / "slurmctld.out").read_text(errors="replace")

    def run(self, *command):
        options = {"env": self.env, "cwd": self.folder, "timeout": 60}
        return subprocess.check_output(command, text=True, **options)

    def submit(self, nodes, *options):
        """A job that lasts until the cluster is taken down."""
        (alive := self.folder / "alive").touch()
        self.callback(alive.unlink, missing_ok=True)
        script = f"while [ -e {alive} ]; do sleep 0.2; done"
        job = self.run("sbatch", "--parsable", "-w", ",".join(nodes), *options, "--wrap", script).strip()
        self.callback(self._end, job)
        return job

    def _end(self, job):
        """While the daemons still run, or the job's own daemon would outlive them."""
        (self.folder / "alive").unlink(missing_ok=True)
        wait_for(lambda: job not in self.run("squeue", "-h", "-t", "R,CG", "-o", "%i").split(), "the job to end", 30)
