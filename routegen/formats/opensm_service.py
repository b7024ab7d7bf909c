"""How a host starts OpenSM, read from its package's unit files and the site's changes to them, and how it runs now."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, NamedTuple

from routegen.formats.files import Source, read_lines
from routegen.formats.opensm_conf import Site, number_in
from routegen.runtime.errors import InputError

if TYPE_CHECKING:
    import psutil

TEMPLATE = "opensm@.service"  # Debian and Ubuntu start one instance of it for each port
_UNIT_FOLDERS = ("etc/systemd/system", "run/systemd/system", "usr/lib/systemd/system", "lib/systemd/system")
_SETTINGS = ("etc/default/opensm", "etc/sysconfig/opensm")
_LAUNCHER = "usr/libexec/opensm-launch"  # of RHEL and its kin

# The arguments of OpenSM that bear on a bundle, under the names that they have in opensm.conf.
_WITH_VALUE = {
    "config": ("F", "config"),
    "guid": ("g", "guid"),
    "lmc": ("l", "lmc"),
    "sweep_interval": ("s", "sweep"),
    "routing_engine": ("R", "routing_engine"),
    "lfts_file": ("U", "lfts_file"),
    "lid_matrix_dump_file": ("M", "lid_matrix_file"),
    "hop_weights_file": ("w", "hop_weights_file"),
    "partition_config_file": ("P", "Pconfig"),
    "qos_policy_file": ("Y", "qos_policy_file"),
    "sm_sl": ("sm_sl",),
    "dump_files_dir": ("dump_files_dir",),
}
_SWITCHES = {"reassign_lids": ("r", "reassign_lids"), "use_ucast_cache": ("A", "ucast_cache"), "qos": ("Q", "qos")}


class Instance(NamedTuple):
    """One OpenSM that a host's services start."""

    unit: str
    conf: Path
    arguments: dict[str, str]  # from its command line, which overrides `conf`
    cache: Path  # holds guid2lid
    folder: Path  # where the package keeps opensm.conf and partitions.conf

    def site(self) -> Site:
        """Debian's package comes with no configuration file."""
        return Site.read(self.conf) if self.conf.exists() else Site(str(self.conf), [])

    def options(self) -> dict[str, str]:
        return self.site().in_force() | self.arguments

    def guid(self) -> int | None:
        """The port that it is told to use. With none, it takes the first that is up."""
        return number_in(self.options().get("guid", "")) or None


class Running(NamedTuple):
    """An OpenSM that runs on this host."""

    process: "psutil.Process"
    tables: Path | None  # the file that it loads its LFTs from
    subnet_list: Path  # which it rewrites after each heavy sweep


def running() -> Iterator[Running]:
    """By each one's own command line, configuration and environment, as far as this user may read them."""
    import psutil  # only a run that replaces a bundle pays for the import

    for process in psutil.process_iter(["name"]):
        details = {}
        with suppress(psutil.Error):
            details = process.as_dict(["cmdline", "cwd", "environ"]) if process.info["name"] == "opensm" else {}
        if not details.get("cmdline"):
            continue
        folder, options = Path(details["cwd"] or "/"), arguments_in(details["cmdline"])
        usual = [root_folder() / "etc" / name / "opensm.conf" for name in ("opensm", "rdma")]
        with suppress(InputError, OSError):
            confs = [folder / options["config"]] if "config" in options else usual
            options = next((Site.read(conf).in_force() for conf in confs if conf.is_file()), {}) | options
        dumps = options.get("dump_files_dir") or (details["environ"] or {}).get("OSM_TMP_DIR") or "/var/log"
        tables = folder / options["lfts_file"] if "lfts_file" in options else None
        yield Running(process, tables, folder / dumps / "opensm-subnet.lst")


def root_folder(given: Source | None = None) -> Path:
    """The folder that stands for `/`."""
    return Path(given or os.environ.get("ROUTEGEN_ROOT") or "/").absolute()


def under(root: Path, path: Source) -> Path:
    """Where a path of the host is found, given the folder that stands for `/`."""
    return Path(path) if Path(path).is_relative_to(root) else root / str(path).lstrip("/")


def arguments_in(words: Sequence[str]) -> dict[str, str]:
    """The options that a command line of OpenSM sets. A long one may have one dash or two."""
    found: dict[str, str] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.lstrip("-").partition("=") if word.startswith("-") else ("", "", "")
        found |= {key: "TRUE" for key, names in _SWITCHES.items() if name in names}
        for key, names in _WITH_VALUE.items():
            if name in names:
                found[key] = value if equals else following
            elif word.startswith(f"-{names[0]}") and (names[0] in "FRUMY" or word[2:3].isdigit() or word[2:3] == "/"):
                found[key] = word[2:]
    return found


def ports(root: Path) -> dict[int, bool]:
    """The GUIDs of the host's ports, and whether each has an InfiniBand link that is up."""
    found = {}
    for port in sorted(root.glob("sys/class/infiniband/*/ports/*")):
        if (port / "link_layer").read_text().strip() == "InfiniBand":
            guid = int((port / "gids/0").read_text().strip().replace(":", "")[16:], 16)
            found[guid] = "LinkUp" in (port / "phys_state").read_text()
    return found


def instances(root: Path, started: Iterable[str] = ()) -> list[Instance]:
    """Each OpenSM that the host is set up to start. `started` names instances of Debian's unit that run."""
    settings = {key: value for name in _SETTINGS for key, value in _variables(root / name).items()}
    found: list[Instance] = []
    if _unit_files(root, "opensmd.service") or (root / "etc/init.d/opensmd").exists():
        found.append(_instance(root, "opensmd.service", "etc/opensm", settings))
    if _unit_files(root, TEMPLATE):
        found += (_instance(root, unit, "etc/opensm", {}) for unit in _debians_units(root, settings, started))
    elif _unit_files(root, "opensm.service"):
        found += _launched(root, settings)
    return found


def _debians_units(root: Path, settings: dict[str, str], started: Iterable[str]) -> list[str]:
    """The template's instances, or the unit that starts them if no port is in sight."""
    named = settings.get("PORTS", "ALL").split()
    guids = [f"{guid:#018x}" for guid in ports(root)] if named == ["ALL"] else [] if named == ["NONE"] else named
    units = sorted({*started, *(f"opensm@{guid}.service" for guid in guids)})
    return units or ([] if named == ["NONE"] else ["opensm.service"])


def _launched(root: Path, settings: dict[str, str]) -> list[Instance]:
    """RHEL's script starts an OpenSM for each of `GUIDS`, or else for each numbered configuration file, or else one."""
    launcher = root / _LAUNCHER
    in_rdma = (root / "etc/rdma/opensm.conf").exists() or (launcher.exists() and b"/etc/rdma" in launcher.read_bytes())
    plain = _instance(root, "opensm.service", "etc/rdma" if in_rdma else "etc/opensm", settings)
    by_guid = [plain._replace(arguments=plain.arguments | {"guid": guid}) for guid in settings.get("GUIDS", "").split()]
    return by_guid or [plain._replace(conf=conf) for conf in sorted(plain.folder.glob("opensm.conf.[0-9]*"))] or [plain]


def _instance(root: Path, unit: str, folder: str, settings: dict[str, str]) -> Instance:
    variables, command = dict(settings), "$OPTIONS"  # which is what the init scripts pass
    for path in _unit_files(root, unit):
        for number, key, value in _assignments(path):
            if key == "Environment":
                variables |= dict(word.partition("=")[::2] for word in _words(value, path, number))
            elif key == "EnvironmentFile":
                variables |= _variables(under(root, value.removeprefix("-")))
            elif key == "ExecStart" and value:
                command = value if re.match(r"\S*/opensm(-launch)?(\s|$)", value) else "$OPTIONS"
    port = unit.removesuffix(".service").partition("@")[2]
    command = Template(re.sub("%[iI]", port, command)).safe_substitute(defaultdict(str, variables))
    arguments = arguments_in(_words(command, unit))
    conf = under(root, arguments.pop("config", f"{folder}/opensm.conf"))
    return Instance(
        unit, conf, arguments, under(root, variables.get("OSM_CACHE_DIR") or "var/cache/opensm"), root / folder
    )


def _unit_files(root: Path, unit: str) -> list[Path]:
    """A unit's file and its drop-ins, in the order in which systemd reads them. A masked unit has none."""
    names = [unit, re.sub(r"@.*\.", "@.", unit)]
    paths = [root / folder / name for name in names for folder in _UNIT_FOLDERS]
    main = next(filter(Path.exists, paths), None)
    drop_ins = {each.name: each for path in reversed(paths) for each in Path(f"{path}.d").glob("*.conf")}
    return [main, *map(drop_ins.__getitem__, sorted(drop_ins))] if main and main.is_file() else []


def _assignments(path: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, name and value, in a unit file or a shell script of settings."""
    text = "\n".join(read_lines(path))
    for found in re.finditer(r"(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*((?:.*\\\n)*.*)", text):
        yield text.count("\n", 0, found.start()) + 1, found[1], found[2].replace("\\\n", " ").strip()


def _variables(path: Path) -> dict[str, str]:
    found = _assignments(path) if path.is_file() else ()
    return {key: " ".join(_words(value, path, number)) for number, key, value in found}


def _words(text: str, source: Source, line: int = 0) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        raise InputError("a quotation does not end on this line", str(source), line) from None
