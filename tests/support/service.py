"""The real OpenSM on ibsim, with the plugin and `routegen serve`."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import routegen
from routegen.fabric import Kind
from tests.conftest import ROOT
from tests.support.opensm import Subnet, wait_for


@cache
def _built(sanitized):
    flags = "-g -fsanitize=address,undefined -fno-sanitize-recover=all" if sanitized else ""
    with TemporaryDirectory() as folder, patch.dict(os.environ, CFLAGS=f"{os.environ.get('CFLAGS', '')} {flags}"):
        return {path.name: path.read_bytes() for path in routegen.build_plugin(folder)}


class Manager:
    """One host's OpenSM and service. The plugin runs under the address sanitizer, which ends OpenSM at any fault."""

    def __init__(self, subnet, name="master", node=None, options="", sanitized=True):
        self.subnet, self.folder = subnet, subnet.folder / name
        self.state, self.log = self.folder / "state", self.folder / "opensm.log"
        self.state.mkdir(parents=True)
        for file, data in _built(sanitized).items():
            (self.state / file).write_bytes(data)
        (self.folder / "guid2lid").write_bytes((subnet.folder / "guid2lid").read_bytes())
        self.conf = f"force_log_flush TRUE\n{options}{(self.state / 'plugin.conf').read_text()}"
        self.env = subnet.env | {"OSM_CACHE_DIR": str(self.folder), "OSM_TMP_DIR": str(self.folder)}
        self.env |= {"LD_LIBRARY_PATH": f"{self.state}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}
        if node:
            self.env["SIM_HOST"] = ibsim_name(subnet.fabric, node).strip('"')
        self.sanitized, self.service, self.opensm = sanitized, None, None

    def _spawn(self, name, command, env):
        command = ["setpriv", "--pdeathsig", "KILL", *command]
        with (self.folder / f"{name}.out").open("a") as out:
            process = subprocess.Popen(command, env=env, cwd=self.folder, stdout=out, stderr=out)
        self.subnet.callback(process.wait)
        self.subnet.callback(process.kill)
        return process

    def start_service(self, *options):
        command = [sys.executable, ROOT / "cli.py", "serve", self.state, *map(str, options)]
        (self.state / "socket").unlink(missing_ok=True)
        self.service = self._spawn("service", command, self.env)
        wait_for(lambda: (self.state / "socket").exists() or self.service.poll() is not None, "the service", 280)
        assert self.service.poll() is None, self.output("service")

    def start_opensm(self):
        (self.folder / "opensm.conf").write_text(self.conf)
        self.log.write_text("")
        preload = subprocess.check_output(["ibsim-run", "printenv", "LD_PRELOAD"], env=self.env, text=True).strip()
        if self.sanitized:
            sanitizer = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
            preload = f"{sanitizer}:{preload}"
        # ibsim's library reads past its buffers, and a reply can free a MAD before `write` has been checked.
        (self.folder / "ignored").write_text("interceptor_via_lib:libumad2sim.so\ninterceptor_via_fun:umad_send\n")
        command = ["env", f"LD_PRELOAD={preload}", "opensm"]
        env = self.env | {"ASAN_OPTIONS": f"detect_leaks=0:suppressions={self.folder}/ignored"}
        self.opensm = self._spawn("opensm", [*command, "-F", self.folder / "opensm.conf", "-f", self.log], env)

    def start(self, *options):
        self.start_service(*options)
        self.start_opensm()
        self.at_rest()
        return self

    def kill(self, name):
        getattr(self, name).kill()
        getattr(self, name).wait()

    def output(self, name):
        return (self.folder / f"{name}.out").read_text(errors="replace")

    def sweeps(self):
        return self.log.read_text(errors="replace").count("SUBNET UP")

    def wait(self, condition, what, seconds=40):
        def alive_and():
            assert self.opensm.poll() is None, self.output("opensm").rpartition("=====")[2][:1500]
            return condition()

        try:
            return wait_for(alive_and, what, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log.read_text()[-1500:]}\n{self.output('service')[-2500:]}") from None

    def at_rest(self, condition=lambda status: True):
        """The status, once the service has nothing more to do and the condition holds."""

        def rests():
            status = routegen.status(self.state)
            return status["safe"] and status["settled"] and self.sweeps() and condition(status) and status

        return self.wait(rests, "the service to come to rest")

    def changed(self, *console_lines):
        """Type into ibsim's console, and wait for the sweep."""
        sweeps = self.sweeps()
        self.subnet.emulator.stdin.write("".join(f"{line}\n" for line in console_lines).encode())
        self.wait(lambda: self.sweeps() > sweeps, "a sweep")

    def held(self, multicast=True):
        """What the switches really hold, on the fabric as it is."""
        names = {"now": ("ibnetdiscover",), "now.fts": ("dump_fts", "-n"), "now.mfts": ("dump_fts", "-M")}
        for name, command in list(names.items())[: 2 + multicast]:
            (self.folder / name).write_text(self.subnet.run(*command))
        fabric = routegen.read_fabric(self.folder / "now")
        return routegen.read_tables(
            fabric, self.folder / "now.fts", multicast=self.folder / "now.mfts" if multicast else None
        )

    def sound(self, condition=lambda tables: True):
        """Wait until the full verifier finds nothing wrong with what the switches hold, and return that."""

        def judged():
            with suppress(routegen.InputError, subprocess.CalledProcessError):  # the fabric changed meanwhile
                tables = self.held()
                return routegen.verify(tables).safe and tables.groups and condition(tables) and tables

        return self.wait(judged, "safe and whole tables")


def ibsim_name(fabric, guid):
    return f'"{"S" if fabric.nodes[guid].kind is Kind.SWITCH else "H"}-{guid:016x}"'


class ServedSubnet(Subnet):
    """Programs run at the first host. All hosts are in one multicast group."""

    def __init__(self, fabric, folder):
        self.home = fabric.endpoints.ports[fabric.hosts[0]].node
        super().__init__(replace(fabric, origin=None), Path(folder), attach=self.home)

    def __enter__(self):
        super().__enter__()
        self.keep_lids()
        self.groups = self.join_multicast(self.fabric.endpoints.guid[self.fabric.hosts].tolist())
        return self

    def add_manager(self, name="master", node=None, options="", **more):
        return Manager(self, name, node, f"lmc {self.fabric.lmc}\n{self.groups}{options}", **more)

    def overwrite_block(self, lid):
        """Have a switch drop the packets for the first 64 LIDs, behind OpenSM's back."""
        script = (
            "import ctypes as c; mad = c.CDLL('libibmad.so.5'); mad.mad_rpc_open_port.restype = c.c_void_p;"
            "port = c.c_void_p(mad.mad_rpc_open_port(None, 0, (c.c_int * 2)(1, 0x81), 2));"
            f"target = (c.c_int * 64)({lid}); block = c.create_string_buffer(b'\\xff' * 64);"
            "mad.smp_set_via(block, target, 0x19, 0, 0, port)"
        )
        self.run(sys.executable, "-c", script)

    def plug(self, port):
        return ibsim_name(self.fabric, port.node) + (f"[{port.number}]" if port.number else "")
