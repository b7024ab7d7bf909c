"""What must hold before a bundle goes into service."""

from contextlib import suppress
from pathlib import Path
from shlex import quote

from routegen.analysis.differences import diff
from routegen.bundle import layout
from routegen.bundle.manifest import Report, read_report
from routegen.bundle.read import read_bundle
from routegen.formats.opensm_conf import Site
from routegen.formats.opensm_service import instances, root_folder, running, under
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError


def deploy_commands(folder: Path, report: Report) -> list[str]:
    """To run as root on each host that runs OpenSM."""
    return [] if report["study_only"] else [f"routegen deploy {quote(str(folder.absolute()))}"]


def transition_faults(old: Routing, new: Routing) -> list[str]:
    """Why jobs cannot run while OpenSM goes from one routing to the other."""
    if (old.fabric.lmc, old.lanes) != (new.fabric.lmc, new.lanes):
        return ["the LMC or the number of lanes changes"]
    return list(diff(old, new)["transition_reasons"])


def require_safe_replacement(folder: Path, routing: Routing, site: Site | None = None) -> None:
    """Refuse an unsafe transition in the folder that OpenSM reads, which it would make unasked at its next sweep."""
    if not (folder / layout.TABLES).exists() or not _is_read_by_opensm(folder, site):
        return
    try:
        faults = transition_faults(read_bundle(folder), routing)
    except InputError as error:
        faults = [f"the bundle in force cannot be read ({error})"]
    faults += ["the new bundle is for study only"] * routing.study_only
    if faults:
        raise RoutingError(
            f"OpenSM reads {folder}, and the transition is not safe: {'; '.join(faults)}. "
            "Write to another folder, or drain the jobs and pass --drained"
        )


def _is_read_by_opensm(folder: Path, site: Site | None) -> bool:
    """By the configuration of this host's service, of any OpenSM that runs, or that the user has named."""
    root = root_folder()
    confs = [root / "etc/opensm/opensm.conf", root / "etc/rdma/opensm.conf"]
    tables = [site.in_force().get("lfts_file")] if site else []
    with suppress(InputError):
        confs += map(Path, filter(None, [read_report(folder / layout.REPORT)["merged_conf"]]))
    with suppress(InputError, OSError):
        for instance in instances(root):
            confs.append(instance.conf)
            tables.append(instance.arguments.get("lfts_file"))
    tables += [str(each.tables) for each in running() if each.tables]
    for conf in confs:
        with suppress(InputError, OSError):  # most do not exist, and a user who cannot read one does not run OpenSM
            tables.append(Site.read(conf).in_force().get("lfts_file") if conf.is_file() else None)
    folders = [Path(path).parent for path in tables if path]
    return folder.resolve() in {each.resolve() for path in folders for each in (path, under(root, path))}
