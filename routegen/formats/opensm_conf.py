"""The options that make OpenSM load a bundle, alone or merged into a site's own file."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from routegen.formats.files import Source, name_of, read_lines
from routegen.runtime.errors import InputError
from routegen.runtime.limits import SERVICE_LEVELS

_MARK = "# Set by routegen. The site's own values for these options are commented out above."
_END = "# End of routegen's options."
_REPLACED = "# replaced by routegen: "
_UNSET = ("", "(null)")
_PORT_KINDS = ("ca", "sw0", "swe", "rtr")
_LONGEST_LINE = 1021  # OpenSM reads the rest of a longer line as a new one

# NVIDIA's OpenSM. Mode 3 leaves the choice to the routing engine, and its source is closed, so only 0 counts as off.
_ADAPTIVE_MODES = ("ar_mode", "shield_mode", "ar_sl_mask")
_ADAPTIVE_ENGINE = re.compile(r"\b(ar_\w+|dfp2?)\b")

Table = list[tuple[int, int]]  # of VL arbitration: lanes and their weights


class Paths(NamedTuple):
    """Where OpenSM finds a bundle's LFTs, hop weights and QoS policy."""

    tables: PurePath
    weights: PurePath
    policy: PurePath


class Site(NamedTuple):
    """A site's opensm.conf."""

    name: str
    lines: list[str]
    partitions: Path | None = None  # its partitions.conf, if that is not where the file itself says
    lmc_gives_way: bool = False  # the user has asked for the bundle's LMC, so another here is no conflict

    @classmethod
    def read(cls, source: Source) -> "Site":
        return cls(name_of(source), read_lines(source, errors="surrogateescape"))

    def options(self) -> Iterator[tuple[int, str, str]]:
        """Line number, key and value, split as OpenSM does."""
        for number, line in enumerate(self.lines, 1):
            key, value, *_ = [*line.partition("#")[0].split(None, 1), "", ""]
            if key:
                yield number, key, value.strip().strip("\"'")

    def in_force(self) -> dict[str, str]:
        """The last value of each option, which is the one that OpenSM takes. Unset options are left out."""
        last = {key: value for _, key, value in self.options()}
        return {key: value for key, value in last.items() if value not in _UNSET}

    def merged_options(self) -> dict[str, str]:
        """The options that an earlier merge added."""
        block = self._block()
        return {key: value for number, key, value in self.options() if number in block}

    def own_text(self) -> str:
        """The file as it would be had nothing been merged into it."""
        block = self._block()
        own = (line.removeprefix(_REPLACED) for number, line in enumerate(self.lines, 1) if number not in block)
        return "\n".join(own).rstrip()

    def _block(self) -> range:
        """The line numbers of an earlier merge, marks included."""
        if _MARK not in self.lines:
            return range(0)
        last = self.lines.index(_MARK) + 1
        first = last - 1 if last > 1 and not self.lines[last - 2] else last  # with the blank line above
        if _END in self.lines[last:]:
            return range(first, self.lines.index(_END, last) + 2)
        known = _ours(Paths(*[PurePath()] * 3), 1, 2)  # the first release wrote no end mark
        for number, key, _ in self.options():
            last += number == last + 1 and key in known
        return range(first, last + 1)


def _ours(paths: Paths, lmc: int, lanes: int) -> dict[str, str]:
    for path in map(str, paths):
        if not path.isprintable() or "#" in path or len(path.encode()) > _LONGEST_LINE - 30:
            cause = f"OpenSM cannot take the path {path!r}: it has a #, a control character or too many bytes"
            raise InputError(f"{cause}. Choose another with --install-dir")
    options = {
        "routing_engine": "file,no_fallback",
        "lfts_file": str(paths.tables),
        "hop_weights_file": str(paths.weights),
        "lid_matrix_dump_file": "(null)",  # a matrix would outrank the weights
        "honor_guid2lid_file": "TRUE",
        "reassign_lids": "FALSE",
        "use_ucast_cache": "FALSE",
        "lmc": str(lmc),
    }
    if lmc:
        options["lmc_esp0"] = "FALSE"
    if lanes > 1:
        options |= {"qos": "TRUE", "qos_policy_file": str(paths.policy), "sm_sl": "0"}
        options |= lane_options(lanes, 0, [], [(lane, 64) for lane in range(lanes)])
    return options


def lane_options(lanes: int, high_limit: int, high: Table, low: Table) -> dict[str, str]:
    """SL n runs on lane n, under these arbitration tables."""
    high_text, low_text = (",".join(f"{lane}:{weight}" for lane, weight in table) or "0:0" for table in (high, low))
    operational = {"max_op_vls": str((lanes - 1).bit_length() + 1)} if lanes > 1 else {}  # n means 2 ** (n - 1) VLs
    return operational | {
        "qos_max_vls": str(lanes),
        "qos_high_limit": str(high_limit),
        "qos_vlarb_high": high_text,
        "qos_vlarb_low": low_text,
        "qos_sl2vl": ",".join(str(lane) for lane in lane_of_level(lanes)),
    }


def _overrides(ours: dict[str, str], lanes: int) -> dict[str, str]:
    """Options that are appended to a file unseen must also undo whatever in it could fold two lanes into one."""
    keys = ("max_vls", "sl2vl") if lanes > 1 else ()
    return {f"qos_{kind}_{key}": ours[f"qos_{key}"] for kind in _PORT_KINDS for key in keys}


def lane_of_level(lanes: int) -> list[int]:
    """The one SL2VL map. Levels that the routing does not use share lane 0."""
    return [level if level < lanes else 0 for level in range(SERVICE_LEVELS)]


def number_in(text: str) -> int | None:
    """A value as OpenSM reads it: hexadecimal after 0x, and octal after 0."""
    try:
        return int(text, 16 if text.lower().startswith("0x") else 8 if text.startswith("0") else 10)
    except ValueError:
        return None


def _adaptive_routing_off(key: str, value: str) -> str:
    """What to write in place of a setting that turns on adaptive routing, or nothing if it does not."""
    if key in _ADAPTIVE_MODES and number_in(value) != 0:
        return "0"
    if key == "adaptive_routing" and value.upper() not in ("FALSE", "0"):
        return "FALSE"
    if key == "adv_routing_engine" and value.lower() != "none":
        return "none"
    if key == "routing_engine" and _ADAPTIVE_ENGINE.search(value.lower()):
        return "updn"
    if key == "event_plugin_name" and "armgr" in (plugins := re.split(r"[,\s]+", value)):
        return " ".join(name for name in plugins if name != "armgr") or "(null)"
    return ""


def _sweeps_on(key: str, value: str) -> str:
    """What to write in place of a setting that turns off sweeps, or nothing if it does not."""
    if key == "sweep_on_trap" and value != "TRUE":  # to OpenSM, any other spelling is false
        return "TRUE"
    return "10" if key == "sweep_interval" and number_in(value) == 0 else ""


def require_static_routing_and_sweeps(site: Site) -> None:
    """Refuse a configuration under which the switches would not follow the LFTs, naming every option at fault."""
    options, line_of = site.in_force(), {key: number for number, key, _ in site.options()}
    causes, lines = [], []
    for remedy, why in (
        (_adaptive_routing_off, "adaptive routing overrides the tables, and voids the proof"),
        (_sweeps_on, "without sweeps, OpenSM reloads nothing when the fabric changes"),
    ):
        if found := {key: better for key, value in options.items() if (better := remedy(key, value))}:
            changes = ", ".join(f"`{key} {options[key]}` to `{better}`" for key, better in found.items())
            causes.append(f"{why}: change {changes}")
            lines += [line_of[key] for key in found]
    if causes:
        raise InputError(". Also, ".join(causes), site.name, min(lines))


def _require_multicast_on_lane_0(site: Site, lanes: int) -> None:
    """With QoS on, a partition's `sl=` is the SL of its multicast groups. The policy overrides it for unicast alone."""
    named = site.in_force().get("partition_config_file")
    path = site.partitions or Path(named or Path(site.name).parent / "partitions.conf")
    for number, line in enumerate(read_lines(path) if path.is_file() else (), 1):
        for text in re.findall(r"(?:^|,)\s*sl\s*=\s*(\w+)", line.partition("#")[0]):
            if 0 < (level := number_in(text) or 0) < lanes:
                cause = f"`sl={text}` puts multicast on lane {level}, and it is proved safe on lane 0 only"
                raise InputError(f"{cause}. Use SL 0 or one above {lanes - 1}, or --vls 1", str(path), number)


def _conflict(key: str, value: str, ours: dict[str, str], lanes: int) -> str:
    """Why the site's value cannot simply give way, or nothing."""
    if key == "lmc" and number_in(value) != int(ours["lmc"]):
        return f"the dump shows LMC {ours['lmc']}; take it from a fabric that runs with this file, or pass --lmc"
    if value.upper() == "TRUE" and ours.get(key) == "FALSE":
        return {
            "reassign_lids": "OpenSM would drop the LIDs that the tables assume",
            "use_ucast_cache": "OpenSM would not load new tables when told to",
            "lmc_esp0": "the tables have one LID per switch",
        }[key]
    if lanes == 1:
        return ""  # tables that are safe on one lane stay safe under any map of SLs to lanes
    if key == "qos" and value.upper() == "TRUE":
        return "the site has a QoS policy of its own, and routing on several lanes needs all of it. Use --vls 1"
    if key == "sm_sl" and number_in(value) != 0:
        return "the manager's traffic is proved safe on SL 0 only"
    # NVIDIA's OpenSM also has this limit for each kind of port, where 0 means none.
    limits_lanes = key == "max_op_vls" or (key.startswith("max_op_vls_") and number_in(value) != 0)
    if limits_lanes and (number_in(value) or 0) < int(ours["max_op_vls"]):
        return f"ports would run fewer than the {lanes} lanes that the routing needs. Raise it to {ours['max_op_vls']}"
    per_kind = any(key.startswith(f"qos_{kind}_") for kind in _PORT_KINDS)
    is_default = number_in(value) == (-1 if key.endswith("high_limit") else 0)
    if per_kind and not is_default and value != _overrides(ours, lanes).get(key):
        return "it would override the lanes' settings on some ports"
    return ""


def _require_no_conflict(site: Site, ours: dict[str, str], lanes: int) -> None:
    options, line_of = site.in_force(), {key: number for number, key, _ in site.options()}
    # These were routegen's own choice if they were merged in, or appended along with its policy.
    appended = lanes > 1 and options.get("qos_policy_file") == ours["qos_policy_file"]
    for key, value in options.items():
        if key in ("qos", "max_op_vls") and (appended or line_of[key] in site._block()):
            continue
        if key == "lmc" and site.lmc_gives_way:
            continue
        if why := _conflict(key, value, ours, lanes):
            raise InputError(f"`{key} {value}` conflicts with the bundle: {why}", site.name, line_of[key])


def _lines(options: Mapping[str, str]) -> str:
    return "".join(f"{key} {value}\n" for key, value in options.items())


def merge(site: Site, options: Mapping[str, str]) -> str:
    """The site's file with these options in place of any merged earlier. Its own values for them are commented out."""
    own = site._replace(lines=site.own_text().split("\n"))
    for number, key, _ in list(own.options()):
        if key in options:
            own.lines[number - 1] = (_REPLACED + own.lines[number - 1])[:_LONGEST_LINE].rstrip()
    text = "\n".join(own.lines) + "\n"
    return f"{text}\n{_MARK}\n{_lines(options)}{_END}\n" if options else text


def render(paths: Paths, lmc: int, lanes: int, site: Site | None = None) -> str:
    """A bundle's options, merged into the site's file if there is one. Merging again changes nothing."""
    ours = _ours(paths, lmc, lanes)
    if not site:
        return _lines(ours | _overrides(ours, lanes))
    require_static_routing_and_sweeps(site)
    _require_no_conflict(site, ours, lanes)
    if lanes > 1:
        _require_multicast_on_lane_0(site, lanes)
    return merge(site, ours)
