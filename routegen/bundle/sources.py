"""Reading an argument that may be a bundle, bare tables, a fabric, or ibdiagnet's folder, which has the last two."""

from pathlib import Path

from routegen.bundle import layout
from routegen.bundle.read import read_bundle
from routegen.fabric import Fabric
from routegen.formats import ibdiagnet
from routegen.formats.fabrics import is_shape, read_fabric
from routegen.formats.files import Source
from routegen.formats.lfts import holds_tables
from routegen.formats.live_tables import read_tables
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError


def is_bundle(path: Source) -> bool:
    return (Path(path) / layout.REPORT).exists()


def read_sides(*sources: Source, dump: Source | None = None) -> list[Fabric | Routing]:
    """Each is a bundle, a fabric, or tables. Bare ones are read for `dump`, or else for a routing among the others."""
    given = read_fabric(dump) if dump else None
    sides = [_read_alone(each, given) for each in sources]
    fabric = next((each.fabric for each in sides if isinstance(each, Routing)), None)
    found = []
    for source, side in zip(sources, sides, strict=True):
        if side:
            found.append(side)
        elif fabric:
            found.append(read_tables(fabric, source))
        else:
            raise InputError("tables do not show the cabling; give its dump with --fabric", str(source))
    return found


def _read_alone(source: Source, fabric: Fabric | None) -> Fabric | Routing | None:
    """Nothing, for tables whose cabling is not known."""
    if is_shape(source):
        return read_fabric(source)
    if is_bundle(source):
        return read_bundle(source)
    if ibdiagnet.find_file(source, *ibdiagnet.FABRIC_ENDINGS):
        if not ibdiagnet.find_file(source, "fdbs"):
            return read_fabric(source)
        return read_tables(fabric or read_fabric(source), source)
    if Path(source).is_dir() or holds_tables(source):
        return fabric and read_tables(fabric, source)
    return read_fabric(source)


def read_routing(tables: Source, dump: Source | None = None) -> Routing:
    """A bundle, or the bare tables of `dump`."""
    (routing,) = read_sides(tables, dump=dump)
    if not isinstance(routing, Routing):
        raise InputError("this is a fabric, and holds no tables; `compute` makes them", str(tables))
    return routing
