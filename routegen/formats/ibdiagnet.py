"""The folder that `ibdiagnet` leaves, by default `/var/tmp/ibdiagnet2`."""

from pathlib import Path

from routegen.formats.files import Source, note_input

_STEMS = ("ibdiagnet2", "ibdiagnet")  # the second is that of ibutils' older tool
# The endings of the files that show the cabling, the most telling first.
FABRIC_ENDINGS = ("db_csv", "ibnetdiscover", "lst", "net_dump")


def is_output_folder(folder: Source) -> bool:
    """Whether it holds a dump of the fabric or of its tables under a name that `ibdiagnet` gives."""
    return find_file(folder, *FABRIC_ENDINGS, "fdbs") is not None


def find_file(folder: Source, *endings: str) -> Path | None:
    """The file with the first of these endings, such as `fdbs`, `mcfdbs`, `psl` or `slvl`. It may be gzipped."""
    if not Path(folder).is_dir():
        return None
    note_input(folder)
    names = (f"{stem}.{ending}{packed}" for stem in _STEMS for ending in endings for packed in ("", ".gz"))
    return next((path for name in names if (path := Path(folder) / name).is_file()), None)
