"""The options that make OpenSM load a bundle, alone or merged into a site's own file."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from routegen.formats.files import Source, name_of, read_lines
from routegen.runtime.errors import InputError
from routegen.runtime.limits import SERVICE_LEVELS

_MARK = "# Set by routegen. The site's own values for these options are commented out above."
_REPLACED = "# replaced by routegen: "
_UNSET = ("", "(null)")
_PORT_KINDS = ("ca", "sw0", "swe", "rtr")
_LONGEST_LINE = 1021  # OpenSM reads the rest of a longer line as a new one

Table = list[tuple[int, int]]  # of arbitration: lanes and their weights


class Paths(NamedTuple):
    tables: PurePath
    matrix: PurePath
    policy: PurePath


class Site(NamedTuple):
    """A site's opensm.conf."""

    name: str
    lines: list[str]

    @classmethod
    def read(cls, source: Source) -> "Site":
        return cls(name_of(source), read_lines(source, errors="surrogateescape"))

    def options(self) -> Iterator[tuple[int, str, str]]:
        """Line number, key and value, split as OpenSM does."""
        for number, line in enumerate(self.lines, 1):
            key, value, *_ = [*line.partition("#")[0].split(None, 1), "", ""]
            if key:
                yield number, key, value.strip().strip("\"'")


def _ours(paths: Paths, lmc: int, lanes: int) -> dict[str, str]:
    for path in map(str, paths):
        if not path.isprintable() or "#" in path or len(path.encode()) > _LONGEST_LINE - 30:
            cause = f"OpenSM cannot take the path {path!r}: it has a #, a control character or too many bytes"
            raise InputError(f"{cause}. Choose another with --install-dir")
    options = {
        "routing_engine": "file,no_fallback",
        "lfts_file": str(paths.tables),
        "lid_matrix_dump_file": str(paths.matrix),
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
    return {
        "qos_max_vls": str(lanes),
        "qos_high_limit": str(high_limit),
        "qos_vlarb_high": high_text,
        "qos_vlarb_low": low_text,
        "qos_sl2vl": ",".join(str(lane) for lane in lane_of_level(lanes)),
    }


def _overrides(ours: dict[str, str], lanes: int) -> dict[str, str]:
    """Options that are appended to a file unseen must also undo whatever in it could fold two lanes into one."""
    if lanes == 1:
        return {}
    by_kind = {f"qos_{kind}_{key}": ours[f"qos_{key}"] for kind in _PORT_KINDS for key in ("max_vls", "sl2vl")}
    return {"max_op_vls": str((lanes - 1).bit_length() + 1), **by_kind}


def lane_of_level(lanes: int) -> list[int]:
    """The one SL2VL map. Levels that the routing does not use share lane 0."""
    return [level if level < lanes else 0 for level in range(SERVICE_LEVELS)]


def _number(text: str) -> int | None:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        return None


def _conflict(key: str, value: str, ours: dict[str, str], lanes: int, merged_before: bool) -> str:
    """Why the site's value cannot simply give way, or nothing."""
    if key == "lmc" and _number(value) != int(ours["lmc"]):
        return f"the dump shows LMC {ours['lmc']}; take it from a fabric that runs with this file"
    if value.upper() == "TRUE" and ours.get(key) == "FALSE":
        return {
            "reassign_lids": "OpenSM would drop the LIDs that the tables assume",
            "use_ucast_cache": "OpenSM would not load new tables when told to",
            "lmc_esp0": "the tables have one LID per switch",
        }[key]
    if lanes == 1:
        return ""  # tables that are safe on one lane stay safe under any map of SLs to lanes
    if key == "qos" and value.upper() == "TRUE" and not merged_before:
        return "the site has a QoS policy of its own, and routing on several lanes needs all of it. Use --vls 1"
    if key == "sm_sl" and _number(value) != 0:
        return "the manager's traffic is proved safe on SL 0 only"
    if key == "max_op_vls" and 1 << min(max((_number(value) or 1) - 1, 0), 4) < lanes:
        return f"ports would run fewer than the {lanes} lanes that the routing needs"
    per_kind = any(key.startswith(f"qos_{kind}_") for kind in _PORT_KINDS)
    if per_kind and value not in _UNSET and _number(value) != (-1 if key.endswith("high_limit") else 0):
        return "it would override the lanes' settings on some ports"
    return ""


def render(paths: Paths, lmc: int, lanes: int, site: Site | None = None) -> str:
    """The site's lines stay as they are, but for the options that routegen sets. Merging again changes nothing."""
    ours = _ours(paths, lmc, lanes)
    block = "".join(f"{key} {value}\n" for key, value in ours.items())
    if not site:
        return block + "".join(f"{key} {value}\n" for key, value in _overrides(ours, lanes).items())
    lines, options = list(site.lines), list(site.options())
    mark, ever_ours = lines.index(_MARK) + 1 if _MARK in lines else 0, _ours(paths, 1, 2)
    earlier = {mark}  # the line numbers of an earlier merge's block
    for number, key, _ in options:
        if mark and number - 1 in earlier and key in ever_ours:
            earlier.add(number)
    for key, (number, value) in {key: (number, value) for number, key, value in options}.items():
        if why := _conflict(key, value, ours, lanes, number in earlier):
            raise InputError(f"`{key} {value}` conflicts with the bundle: {why}", site.name, number)
    for number, key, _ in options:
        if key in ours:
            lines[number - 1] = (_REPLACED + lines[number - 1])[:_LONGEST_LINE]
    kept = "\n".join(line for number, line in enumerate(lines, 1) if number not in earlier)
    return f"{kept.rstrip()}\n\n{_MARK}\n{block}\n"
