"""A bundle's report.json. No checksum covers it, so each entry that is acted on is checked."""

import json
import re
from pathlib import Path
from typing import Any

from routegen.bundle import layout
from routegen.formats.files import read_lines
from routegen.formats.opensm_conf import Site
from routegen.runtime.errors import InputError

Report = dict[str, Any]


def read_report(path: Path) -> Report:
    """The report, which has a checksum for each file that the bundle must have or that OpenSM would load."""
    try:
        report = json.loads("\n".join(read_lines(path)))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", str(path), error.lineno) from None
    except (ValueError, RecursionError):
        raise InputError("a number is too long, or the nesting too deep", str(path)) from None
    report = report if isinstance(report, dict) else {}
    if type(version := report.get("format_version")) is int and version > layout.FORMAT_VERSION:
        raise InputError(f"its format is version {version}, which needs a newer routegen", str(path.parent))
    _validate(report, path)
    require(report["study_only"] == bool(report.get("sl_per_direction")), "study_only", path)

    listed, loaded = report["checksums"].keys(), _loaded_files(path.resolve().parent)
    require((report["lanes"] > 1) == (layout.POLICY in listed), "lanes", path)
    require(report["lanes"] > 1 or layout.POLICY not in loaded, "lanes", path)
    needed = {layout.TABLES, layout.MATRIX, layout.LIDS, layout.FABRIC, *loaded}
    needed.update([layout.CONF] * (not report["study_only"]), [layout.WEIGHTS] * (report["format_version"] > 1))
    require(needed <= listed <= set(layout.NAMES) - {layout.REPORT}, "checksums", path)
    return report


def _validate(report: Report, path: Path) -> None:
    # Imported here, so that commands which read no bundle do not pay for it.
    import msgspec

    from routegen.bundle.report_schema import ReportSchema

    try:
        msgspec.convert(report, ReportSchema)
    except msgspec.ValidationError as error:
        # The message ends with the entry's path, such as `$.managers[0]`, or with the name of a missing one.
        entry = re.findall(r"`(?:\$\.)?(\w+)", str(error))[-1]
        raise InputError(f'the entry "{entry}" is missing or wrong ({error})', str(path)) from None
    except UnicodeEncodeError:
        raise InputError("a name in it is not valid Unicode", str(path)) from None


def _loaded_files(folder: Path) -> set[str]:
    """The folder's opensm.conf, and those of a bundle's files that it names. Others are left from an earlier copy."""
    if not (folder / layout.CONF).is_file():
        return set()
    values = {key: value for _, key, value in Site.read(folder / layout.CONF).options()}
    named = {value.rpartition("/")[2] for value in values.values()}
    return {layout.CONF, *(name for name in layout.NAMES if name in named and (folder / name).exists())}


def require(holds: bool, key: str, path: Path) -> None:
    if not holds:
        raise InputError(f'the entry "{key}" is missing or wrong', str(path))
