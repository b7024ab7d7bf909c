"""Reading an argument that may be a bundle, bare tables or a fabric."""

from pathlib import Path

from routegen.bundle import layout
from routegen.bundle.read import read_bundle
from routegen.fabric import Fabric
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.lfts import holds_tables
from routegen.formats.live_tables import read_tables
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError


def is_bundle(path: Source) -> bool:
    return (Path(path) / layout.REPORT).exists()


def read_sides(*sources: Source, dump: Source | None = None) -> list[Fabric | Routing]:
    """Each is a bundle, a fabric, or bare tables. Those are read for `dump`, or else for a bundle among the others."""
    bare = [not is_bundle(each) and (Path(each).is_dir() or holds_tables(each)) for each in sources]
    read = {
        at: read_bundle(each) if is_bundle(each) else read_fabric(each)
        for at, each in enumerate(sources)
        if not bare[at]
    }
    fabrics = [read_fabric(dump)] if dump else [each.fabric for each in read.values() if isinstance(each, Routing)]
    if any(bare) and not fabrics:
        raise InputError("tables do not show the cabling; give its dump with --fabric", str(sources[bare.index(True)]))
    return [read_tables(fabrics[0], each) if bare[at] else read[at] for at, each in enumerate(sources)]


def read_routing(tables: Source, dump: Source | None = None) -> Routing:
    """A bundle, or the bare tables of `dump`."""
    (routing,) = read_sides(tables, dump=dump)
    if not isinstance(routing, Routing):
        raise InputError("this is a fabric, and holds no tables; `compute` makes them", str(tables))
    return routing
