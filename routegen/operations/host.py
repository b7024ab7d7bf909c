"""This host's OpenSM: which service and files are really its, and how to stop, start and signal it."""

import os
import re
import shlex
import socket
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from routegen.formats import opensm_service
from routegen.formats.files import Source
from routegen.formats.opensm_conf import Site, require_static_routing_and_sweeps
from routegen.formats.opensm_service import Instance, root_folder, under
from routegen.runtime.errors import InputError

SERVICE = "routegen.service"  # the unit of `serve`


def notify_systemd() -> None:
    """Tell systemd, if it has started us, that we are ready and not hung. sd_notify(3) describes the message."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, re.sub("^@", "\0", address))


def systemctl(*words: str, check: bool = True) -> str:
    """What the command printed. It has a session of its own, so that a second Ctrl-C cannot cut a roll-back short."""
    command = ["systemctl", *words]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    except OSError as error:
        raise InputError(f"cannot run systemctl: {error.strerror}") from None
    if done.returncode and check:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"`{shlex.join(command)}` exited with {done.returncode}{': ' if said else ''}{said}")
    return done.stdout.decode(errors="replace")


def active(units: Sequence[str]) -> list[str]:
    """Those of the units that run."""
    return [unit for unit in units if systemctl("is-active", unit, check=False).strip() in ("active", "activating")]


@dataclass(frozen=True)
class Host:
    """The instances of OpenSM on this host, or those of them that a deployment concerns."""

    root: Path  # stands for /
    instances: tuple[Instance, ...]

    @classmethod
    def find(cls, root: Source | None = None, conf: Source | None = None) -> "Host":
        """`conf` names the configuration file, for a service that starts OpenSM through a script of the site's own."""
        folder = root_folder(root)
        found = opensm_service.instances(folder)
        if any(each.unit != "opensmd.service" for each in found) or not found:
            listed = systemctl("list-units", "--state=active", "--plain", "--no-legend", "opensm@*", check=False)
            found = opensm_service.instances(folder, [word for word in listed.split() if word.startswith("opensm@")])
        if not found:
            raise InputError(
                "no service on this host starts OpenSM: opensm@GUID, opensm and opensmd are missing, masked, "
                "or turned off by PORTS=NONE"
            )
        nvidias = [each for each in found if each.unit == "opensmd.service"]
        if nvidias and (others := found[len(nvidias) :]):  # one package was installed over another
            found = others if active([each.unit for each in others]) else nvidias
        return cls(folder, tuple(each._replace(conf=Path(conf).absolute()) if conf else each for each in found))

    @property
    def units(self) -> list[str]:
        return sorted({instance.unit for instance in self.instances})

    @property
    def lid_caches(self) -> list[Path]:
        return sorted({instance.cache / "guid2lid" for instance in self.instances})

    def port_guids(self) -> set[int]:
        """The host's own ports."""
        return {*opensm_service.ports(self.root), *filter(None, (instance.guid() for instance in self.instances))}

    def serving(self, guids: Collection[int]) -> "Host":
        """The instances that manage the fabric with these ports. Refuses if a file of theirs serves another too."""
        is_up = opensm_service.ports(self.root)
        here = [each for each in self.instances if (guid := each.guid()) is None or guid in guids]
        confs = {each.conf for each in here or self.instances}
        chosen = tuple(each for each in self.instances if each.conf in confs)
        for each in chosen:
            if (guid := each.guid()) and guid not in guids and is_up.get(guid):
                raise InputError(
                    f"{each.unit} manages port {guid:#018x}, which is not in this fabric, and would load the same "
                    "tables. Give it a configuration file of its own, or do not start it",
                    str(each.conf),
                )
        return replace(self, instances=chosen)

    def sites(self) -> dict[Path, Site]:
        """Each configuration file, with the partitions file that goes with it."""
        return {
            each.conf: each.site()._replace(
                partitions=under(
                    self.root, each.options().get("partition_config_file", each.folder / "partitions.conf")
                )
            )
            for each in self.instances
        }

    def require_not_overridden(self, options: Mapping[str, str]) -> None:
        """Refuse a command line that would outrank these options, or that turns off sweeps."""
        for each in self.instances:
            source = f"the command line of {each.unit}"
            require_static_routing_and_sweeps(Site(source, [f"{key} {value}" for key, value in each.arguments.items()]))
            for key, value in each.arguments.items():
                if options.get(key, value) != value:
                    raise InputError(f"it sets `{key} {value}`, which outranks {each.conf}. Take that out", source)

    def reload_command(self) -> str:
        """A shell command that sends SIGHUP to OpenSM itself.

        Debian's `opensm` unit holds no process. Those of RHEL and NVIDIA hold scripts too, which the signal would end.
        """
        if all("@" in unit for unit in self.units):
            return shlex.join(["systemctl", "kill", "--signal=HUP", *(active(self.units) or self.units)])
        return "pkill --signal HUP --exact opensm"


def reload_command() -> str:
    """The default of `--reload`."""
    try:
        return Host.find().reload_command()
    except InputError as error:
        raise InputError(f"{error}. Name a command that sends it SIGHUP with --reload") from None
