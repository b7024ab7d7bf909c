"""A folder that stands for a host with one of OpenSM's packages, and stand-ins for the programs that reach it."""

import os
import signal
from contextlib import contextmanager, suppress
from unittest.mock import patch

# A unit is active while it has a file in run/units. `before-VERB` and `after-VERB` are a test's hooks.
SYSTEMCTL = """cd "$ROUTEGEN_ROOT" || exit
verb=$1; shift
case $verb in
list-units) ls run/units | sed -n '/^opensm@/s/$/ loaded active running/p'; exit;;
is-active) test -e "run/units/$1" && echo active; exit;;
esac
echo "$verb $*" >> run/calls
test ! -e run/before-$verb || . run/before-$verb || exit
for unit; do case $verb in start) touch "run/units/$unit";; stop) rm -f "run/units/$unit";; esac; done
test ! -e run/after-$verb || . run/after-$verb"""

# Runs the unit that `deploy` has written, if any, and takes up its drop-in, with paths moved under the mock's root.
_START_SERVICE = """setting() { cat $2 | sed -n "s,/var/lib/,$PWD&,; s/^$1=//p"; }
if test -e etc/systemd/system/routegen.service; then
    eval "$(setting ExecStart etc/systemd/system/routegen.service) > run/service.out 2>&1 & echo \\$! > run/service.pid"
    eval "export $(setting Environment etc/systemd/system/opensm*.d/routegen.conf)"
fi"""
_DEBIAN_UNIT = "[Service]\nExecStart=/usr/sbin/opensm --guid %I --log_file /var/log/opensm.%I.log\n"
PACKAGES = {
    "debian": {
        "lib/systemd/system/opensm.service": "[Service]\nType=oneshot\n",
        "lib/systemd/system/opensm@.service": _DEBIAN_UNIT,
        "etc/default/opensm": '#PORTS="0x1 0x2"\n\nPORTS=ALL\n',
    },
    "rhel": {
        "usr/lib/systemd/system/opensm.service": "[Service]\nType=forking\nExecStart=/usr/libexec/opensm-launch\n",
        "usr/libexec/opensm-launch": "# config: /etc/rdma/opensm.conf\n",
        "etc/sysconfig/opensm": "#PRIORITY=15\n",
    },
    "nvidia": {"etc/init.d/opensmd": ""},
}


def write_programs(folder, **scripts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


class MockHost:
    def __init__(self, root, package, guid):
        self.root, self.guid = root, guid
        self.unit = {"debian": f"opensm@{guid:#018x}.service", "rhel": "opensm.service"}.get(package, "opensmd.service")
        self.conf = root / "etc" / ("rdma" if package == "rhel" else "opensm") / "opensm.conf"
        self.cache = root / "var/cache/opensm/guid2lid"
        for folder in (self.conf.parent, self.cache.parent, root / "run/units", root / "var/lib"):
            folder.mkdir(parents=True)
        for name, text in (PACKAGES[package] | {"run/calls": ""}).items():
            self.write(name, text)
        self.add_port(guid)
        write_programs(
            root / "bin", systemctl=SYSTEMCTL, sminfo="exit 255", pkill='echo "pkill $*" >> "$ROUTEGEN_ROOT/run/calls"'
        )

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def add_port(self, guid, state="5: LinkUp"):
        gid = ":".join(f"fe80{0:012x}{guid:016x}"[at : at + 4] for at in range(0, 32, 4))
        for name, text in {"gids/0": gid, "phys_state": state, "link_layer": "InfiniBand"}.items():
            self.write(f"sys/class/infiniband/mlx5_{guid}/ports/1/{name}", f"{text}\n")

    def environment(self, path):
        return {"ROUTEGEN_ROOT": str(self.root), "PATH": f"{self.root / 'bin'}:{path}"}

    @contextmanager
    def entered(self):
        with patch.dict(os.environ, self.environment(os.environ["PATH"])):
            yield self

    def calls(self):
        """The commands that acted on a service since this was last asked."""
        made = (self.root / "run/calls").read_text().splitlines()
        self.write("run/calls", "")
        return made

    def state(self):
        """Every folder, file and active unit, with permissions. Bundles count by the files that are in sight."""
        paths = (path for top in ("etc", "var", "run/units") for path in (self.root / top).rglob("*"))
        shown = (path for path in paths if not any(part.startswith(".bundle-") for part in path.parts))
        return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in shown}

    def run_real_opensm(self, subnet):
        """Have the unit start OpenSM on ibsim, and put the operators' tools on the host."""
        started = f'ibsim-run opensm -F "{self.conf}" -f "$PWD/run/log" -d 2 > run/out 2>&1 & echo $! > run/pid'
        self.write("run/after-start", f'{_START_SERVICE}\n: > run/log; OSM_CACHE_DIR="{self.cache.parent}" {started}')
        self.write("run/after-kill", "kill -HUP $(cat run/pid)")
        gone = "kill $(cat $file); while grep -qs 'State:.[^Z]' /proc/$(cat $file)/status; do sleep 0.05; done"
        self.write("run/after-stop", f"for file in run/*pid; do test ! -e $file || {{ {gone}; rm $file; }}; done")
        tools = ("ibnetdiscover", "dump_fts", "sminfo")
        run = f'cd "{subnet.folder}" && PATH="{subnet.env["PATH"]}" exec ibsim-run'
        write_programs(self.root / "bin", **{tool: f'{run} {tool} "$@"' for tool in tools})
        subnet.callback(self._kill_opensm)

    def _kill_opensm(self):
        for pid in self.root.glob("run/*pid"):
            with suppress(ProcessLookupError):
                os.kill(int(pid.read_text()), signal.SIGKILL)
