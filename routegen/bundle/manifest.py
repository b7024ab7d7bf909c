"""A bundle's report.json. No checksum covers it, so each entry that is acted on is checked."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from routegen.bundle import layout
from routegen.formats.files import read_lines
from routegen.runtime.errors import InputError
from routegen.runtime.limits import SERVICE_LEVELS

Report = dict[str, Any]
_Check = Callable[[Any], object]


def _a(*kinds: type) -> _Check:
    return lambda value: type(value) in kinds


def _text(pattern: str) -> _Check:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value)


def _list_of(check: _Check) -> _Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _is_move(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(_GUID(entry.get("guid"))) and type(entry.get("former_lid")) is int


_GUID, _CHECKSUM = _text("0x[0-9a-f]{1,16}"), _text("[0-9a-f]{64}")
_PATH = _text("[^\0\ud800-\udc7f\udd00-\udfff]+")  # the other surrogates stand for bytes that are not UTF-8
_REQUIRED: dict[str, _Check] = {
    "format_version": lambda value: value in (1, layout.FORMAT_VERSION),
    "lanes": lambda value: type(value) is int and 1 <= value <= SERVICE_LEVELS,
    "study_only": _a(bool),
    "managers": _list_of(_GUID),
    "assigned_lids": _list_of(_is_move),
    "install_dir": _PATH,
    "merged_conf": lambda value: value is None or _PATH(value),
    "checksums": lambda value: isinstance(value, dict) and all(map(_CHECKSUM, value.values())),
}
_OPTIONAL: dict[str, _Check] = {
    **dict.fromkeys(("engine", "effort", "seed", "sl_per_direction"), _a(str, int, bool)),
    "usual_load": lambda value: type(value) in (int, float) and 0 <= value < 1e300,
    "repaired_from": _CHECKSUM,
    "steps": _list_of(_CHECKSUM),
    "safe_steps": _a(int, type(None)),
}


def read_report(path: Path) -> Report:
    try:
        report = json.loads("\n".join(read_lines(path)))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", str(path), error.lineno) from None
    except (ValueError, RecursionError):
        raise InputError("a number is too long, or the nesting too deep", str(path)) from None
    report = report if isinstance(report, dict) else {}
    if type(version := report.get("format_version")) is int and version > layout.FORMAT_VERSION:
        raise InputError(f"its format is version {version}, which needs a newer routegen", str(path.parent))
    for key, check in (_REQUIRED | _OPTIONAL).items():
        require(bool(check(report[key])) if key in report else key in _OPTIONAL, key, path)
    require(report["study_only"] == bool(report.get("sl_per_direction")), "study_only", path)
    require((report["lanes"] > 1) == (layout.POLICY in report["checksums"]), "lanes", path)
    require(report["lanes"] > 1 or not _loads_a_policy(path.resolve().parent), "lanes", path)
    return report


def _loads_a_policy(folder: Path) -> bool:
    """A policy that the bundle's opensm.conf does not name is only left over from an earlier copy."""
    policy, conf = folder / layout.POLICY, folder / layout.CONF
    return policy.exists() and conf.exists() and any(line.endswith(f"/{layout.POLICY}") for line in read_lines(conf))


def require(holds: bool, key: str, path: Path) -> None:
    if not holds:
        raise InputError(f'the entry "{key}" is missing or wrong', str(path))
