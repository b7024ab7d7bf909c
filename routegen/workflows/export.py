"""`export`: a bundle in another program's format."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from routegen.bundle.read import read_bundle
from routegen.formats import ibdmchk, slurm_topology
from routegen.formats.files import Source, protecting_inputs, replace_files
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError

EXPORTS: dict[str, Callable[[Routing], Mapping[str, Iterable[bytes]]]] = {
    "ibdmchk": ibdmchk.render,
    "slurm-topology": slurm_topology.render,
    "host-order": slurm_topology.render_host_order,
}


def export(bundle: Source, form: str, folder: Source) -> list[Path]:
    """Write a bundle in another program's format.

    Parameters
    ----------
    bundle : str or path
        A folder that `compute` wrote.
    form : {"ibdmchk", "slurm-topology", "host-order"}
        The files for ibdmchk, to get a second opinion; Slurm's topology.conf; or host-order.txt, the hosts in the order
        in which shifts are free of contention.
    folder : str or path
        Where to write them. It is made if need be.

    Returns
    -------
    list of Path
        The files that were written.

    Raises
    ------
    InputError
        If the format is unknown, or the bundle is damaged or lacks what the format needs.
    OutputError
        If a file cannot be written, or would replace one inside a bundle.

    Examples
    --------
    >>> _ = routegen.write_bundle(routegen.route(routegen.generate("mesh:2x2")), "mesh.routes")
    >>> [path.name for path in routegen.export("mesh.routes", "ibdmchk", "for-ibdmchk")][:2]
    ['opensm-subnet.lst', 'opensm.fdbs']
    """
    if form not in EXPORTS:
        raise InputError(f"there is no format {form!r}; choose from {', '.join(EXPORTS)}")
    with protecting_inputs(bundle):
        contents = {Path(folder) / name: chunks for name, chunks in EXPORTS[form](read_bundle(bundle)).items()}
        replace_files(contents)
    return list(contents)
