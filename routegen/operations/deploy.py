"""Putting the plugin, or a bundle, into this host's OpenSM with a restart, and taking it out again."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from routegen.bundle import layout
from routegen.bundle.folder import check_usable
from routegen.bundle.manifest import Report
from routegen.bundle.read import read_bundle, reading
from routegen.bundle.sources import is_bundle
from routegen.bundle.write import Destination
from routegen.formats import guid2lid, opensm_conf
from routegen.formats.files import Source
from routegen.formats.opensm_conf import Site
from routegen.formats.opensm_service import under
from routegen.operations.change import Backup, Change, alone, changing
from routegen.operations.control.status import status
from routegen.operations.host import SERVICE, Host, active, systemctl
from routegen.operations.plugin import build, setup
from routegen.operations.preflight import Preflight, preflight
from routegen.operations.staging import deployable, unchanged
from routegen.operations.subnet_manager import ReadBack, discovered, master_guid
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError

_START_SECONDS = 120.0  # for OpenSM to start, sweep and load the tables


def deploy(
    bundle: Source | None = None,
    *,
    dry_run: bool = False,
    undo: bool = False,
    drained: bool = False,
    discover: str = "ibnetdiscover --full",
    read_back: str | None = None,
    settle: float | None = None,
    opensm_conf: Source | None = None,
    root: Source | None = None,
    jobs_command: str | None = None,
) -> dict[str, Any]:
    """Make routegen the routing engine of this host's OpenSM, or put a bundle into it, whole or not at all.

    It finds OpenSM's service and files, backs them up, and merges its options into this host's opensm.conf. Then it
    restarts OpenSM and waits until the switches hold the tables. A second run changes nothing.

    Without a bundle, it builds the plugin and writes a systemd unit for `serve`. The service takes the fabric over in
    safe steps, so jobs may run. A bundle is first checked against the fabric. It is copied to its ``install_dir``, and
    its LIDs are merged into guid2lid.

    Parameters
    ----------
    bundle : path, optional
        A bundle, or a folder of `build_plugin`'s to run the service on in place of ``/var/lib/routegen``.
    dry_run : bool
        Check and plan, but change nothing. A refusal is then returned, not raised.
    undo : bool
        Take back the last deployment on this host.
    drained : bool
        No jobs run, so any transition will do. The bundle must still fit the fabric.
    discover : str
        A shell command that prints the fabric as it is now.
    read_back, settle
        As for `install`, but the switches get 120 seconds by default.
    opensm_conf : path, optional
        OpenSM's configuration file, where a script of the site's own chooses it.
    root : path, optional
        A folder that stands for ``/``. The default is ``$ROUTEGEN_ROOT``, or else ``/``.
    jobs_command : str, optional
        As for `serve`. Later deployments keep it, until one gives an empty command.

    Returns
    -------
    dict
        ``units`` and ``confs`` are OpenSM's on this host. ``files`` are those that change, ``options`` the settings
        merged in, and ``changed`` says whether anything does. ``read_back`` says whether the switches were seen to
        hold the tables, and ``master`` names the port of a master on another host. There are also ``backup``,
        ``dry_run``, ``undo``, ``refusal``, ``unchecked`` and ``service``, which is the folder of `serve` or None.

    Raises
    ------
    RoutingError
        If the bundle is not safe or does not fit the fabric, or if the jobs must be drained first.
    InputError
        If the bundle, the fabric or OpenSM's service cannot be found, or the host's configuration conflicts.
    OutputError
        If a step failed. The host has then been put back as it was.

    Examples
    --------
    A dry run on a folder that stands for a host with NVIDIA's packages, with no fabric in sight:

    >>> from pathlib import Path
    >>> Path("host/etc/init.d").mkdir(parents=True)
    >>> Path("host/etc/init.d/opensmd").touch()
    >>> report = routegen.write_bundle(routegen.route(routegen.generate("fattree2:4x2"), "updown"), "new.routes")
    >>> plan = routegen.deploy("new.routes", dry_run=True, discover="false", root="host")
    >>> plan["units"], plan["options"]["routing_engine"]
    (['opensmd.service'], 'file,no_fallback')
    """
    is_plugin = not undo and (bundle is None or (Path(bundle, build.CONF).exists() and not is_bundle(bundle)))
    service_folder = Path(bundle or setup.DEFAULT_FOLDER).absolute() if is_plugin else None
    if jobs_command and not is_plugin:
        raise InputError("--jobs-command is for the service. With a bundle, give it to `watch`")
    host = Host.find(root, opensm_conf)
    run = _Run(host, discover, ReadBack.chosen(read_back, settle, _START_SECONDS), dry_run, drained)
    with alone(host.root):
        if undo:
            run.undo()
        elif service_folder:
            run.deploy_plugin(service_folder, jobs_command)
        else:
            with deployable(Path(bundle or "")) as staged:
                run.deploy(*staged)
    return {
        "dry_run": dry_run,
        "undo": undo,
        "service": service_folder and str(service_folder),
        "changed": run.restarts,
        "units": run.units or run.host.units,
        "confs": sorted({str(instance.conf) for instance in run.host.instances}),
        "files": list(map(str, run.files)),
        "options": run.options,
        "backup": run.backup and str(run.backup),
        "read_back": run.is_held and not (dry_run and run.restarts),
        "master": run.master and f"{run.master:#018x}",
        "refusal": run.refusal,
        "unchecked": run.unchecked,
    }


@dataclass
class _Run:
    """One call of `deploy`: what was asked, and then what was found and done."""

    host: Host
    discover: str
    read_back: ReadBack
    dry_run: bool
    drained: bool

    units: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    own_ports: set[int] = field(default_factory=set)
    restarts: bool = False
    had_master: bool = False
    is_held: bool = False
    master: int | None = None
    backup: Path | None = None
    refusal: str | None = None

    def deploy(self, bundle: Path, routing: Routing, report: Report) -> None:
        self.host = host = self.host.serving(set(routing.fabric.endpoints.guid.tolist()))
        installed, lids = Path(report["install_dir"]), guid2lid.lids_of(routing.fabric)
        target = under(host.root, installed)

        confs = {}
        for path, site in host.sites().items():
            to = Destination(bundle, installed, site._replace(lmc_gives_way="lmc" in routing.settings))
            text = to.conf(routing.fabric.lmc, routing.lanes)
            merged = Site(site.name, text.split("\n"))
            self.options = merged.merged_options()
            if merged.in_force() != site.in_force():
                confs[path] = text
        host.require_not_overridden(self.options)
        caches = [cache for cache in host.lid_caches if not lids.items() <= guid2lid.read(cache).items()]
        if copies := not _holds_bundle(target, report["checksums"]):
            check_usable(target, layout.NAMES)
        self.files = [*[target] * copies, *confs, *caches]

        found = self._check(routing)
        is_settled = self.is_held or not self.read_back.command or self.master
        is_whole = active(host.units) and not Backup.unfinished(host.root)
        self.restarts = bool(self.files) or not (is_settled and is_whole)
        if found and self.restarts:
            steps = ". `routegen install` takes a repair's safe steps" if report.get("steps") else ""
            self._refuse_unless_safe(found.misfit, found.faults, steps)
        elif found:
            self._refuse_unless_safe(found.misfit, [])
        if self.dry_run or not self.restarts:
            return

        with changing(host.root, [*active([SERVICE]), *host.units]) as change:
            if copies:
                with unchanged(bundle, report):
                    change.copy_bundle(bundle, target)
            for path, text in confs.items():
                change.write(path, text)
            for cache in host.lid_caches:  # read again, since OpenSM writes it as it stops
                if not lids.items() <= guid2lid.read(cache).items():
                    _merge_lids(change, cache, lids)
            self._start(host.units, found)
        self.backup = change.backup.folder

    def deploy_plugin(self, folder: Path, jobs_command: str | None) -> None:
        host, files = self.host, setup.files_for(self.host, folder, jobs_command)
        for path, site in host.sites().items():
            self.options = setup.options_for(site)
            merged = Site(site.name, opensm_conf.merge(site, self.options).split("\n"))
            opensm_conf.require_static_routing_and_sweeps(merged)
            if merged.in_force() != site.in_force():
                files[path] = "\n".join(merged.lines).encode(errors="surrogateescape")
        host.require_not_overridden(self.options)
        files = {path: data for path, data in files.items() if not path.exists() or path.read_bytes() != data}
        self.files, self.units, self.own_ports = list(files), [SERVICE, *host.units], host.port_guids()
        runs = SERVICE in active(self.units) and active(host.units) and not Backup.unfinished(host.root)
        self.restarts = bool(files) or not runs or not self._is_served(under(host.root, folder))
        if self.dry_run or not self.restarts:
            return
        setup.compile_kernels(host.root)
        with changing(host.root, self.units) as change:
            for path, data in files.items():
                change.write(path, data)
            change.backup.reload_units()
            systemctl("start", *self.units)
            deadline = time.monotonic() + self.read_back.settle
            while not self._is_served(under(host.root, folder)):
                if not active(host.units) or time.monotonic() > deadline:
                    raise InputError(f"OpenSM has got no tables from the service. See its log, and that of {SERVICE}")
                time.sleep(0.2)
        self.backup = change.backup.folder

    def _is_served(self, folder: Path) -> bool:
        """Whether the switches have confirmed the service's tables, or OpenSM is connected to it as a standby."""
        with suppress(InputError):
            found = status(folder)
            self.is_held = bool(found["safe"])
            return self.is_held or bool(found["opensm"] and self._other_master())
        return False

    def undo(self) -> None:
        root = self.host.root
        unfinished = Backup.unfinished(root)
        if not (backup := unfinished or Backup.latest(root)):
            raise InputError("there is no deployment to undo on this host")
        self.units, self.files = backup.record.units, list(map(Path, backup.record.paths))
        self.restarts, self.backup = True, backup.folder

        found = None
        if backup.record.was_active and active(self.units) and SERVICE not in backup.record.was_active:
            if earlier := self._earlier_bundle(backup):
                if found := self._check(read_bundle(earlier)):
                    self._refuse_unless_safe(found.misfit, found.faults)
            else:
                self._refuse_unless_safe("", ["the routing that comes back is not known beforehand"])
        if self.dry_run:
            return
        if unfinished:
            unfinished.roll_back()
            return

        in_force = self._bundle_named_in(self.host.instances[0].site())
        deployed = guid2lid.read(in_force / layout.LIDS) if in_force else {}
        with changing(root, self.units, undoes=backup) as change:
            for path in self.files:
                _take_back(change, backup, path, deployed)
            change.backup.reload_units()
            self._start(backup.record.was_active, found)

    def _earlier_bundle(self, backup: Backup) -> Path | None:
        """Where the bundle is now that OpenSM read before a deployment, if it read one and that can be told."""
        conf = self.host.instances[0].conf
        folder = self._bundle_named_in(_site_in(backup.copy_of(conf) if conf in self.files else conf))
        if folder and folder in self.files:
            folder = backup.copy_of(folder)
        elif conf not in self.files:
            return None  # it was replaced in place, so no copy is left
        return folder if folder and (folder / layout.REPORT).exists() else None

    def _bundle_named_in(self, site: Site) -> Path | None:
        options = site.in_force()
        loads_files = options.get("routing_engine", "").startswith("file") and "lfts_file" in options
        return under(self.host.root, options["lfts_file"]).parent if loads_files else None

    def _check(self, routing: Routing) -> Preflight | None:
        """Hold the routing against the fabric. Only a dry run does without that."""
        self.own_ports = self.host.port_guids()
        try:
            live = discovered(self.discover)
        except InputError as error:
            if not self.dry_run:
                raise InputError(f"the bundle cannot be checked against the fabric: {error}") from None
            self.unchecked.append(f"the fabric and the transition, without which nothing is deployed: {error}")
            return None
        origin = {live.origin} if live.origin else set()
        self.own_ports |= origin
        managers = {guid for instance in self.host.instances if (guid := instance.guid())} or origin
        in_force = self._bundle_named_in(self.host.instances[0].site())
        found = preflight(routing, live, managers, in_force, self.read_back, bool(self._other_master()))
        self.is_held = found.is_held
        return found

    def _refuse_unless_safe(self, misfit: str, faults: Iterable[str], advice: str = "") -> None:
        if misfit:
            self.refusal = misfit
        elif (why := "; ".join(faults)) and not self.drained:
            self.refusal = f"the transition is not proved safe: {why}. Drain the jobs, and pass --drained{advice}"
        if self.refusal and not self.dry_run:
            raise RoutingError(self.refusal)

    def _other_master(self) -> int | None:
        """A standby loads no tables, so there is nothing of its own to read back."""
        master = master_guid()
        self.had_master |= bool(master)
        self.master = master if self.own_ports and master not in self.own_ports else None
        return self.master

    def _start(self, units: list[str], found: Preflight | None) -> None:
        def is_standby() -> int | None:
            require_running()
            return self._other_master()

        def require_running() -> None:
            if not active(units):
                raise InputError(f"{', '.join(units)} did not stay up. See OpenSM's log")

        if units:
            systemctl("start", *units)
            self.master = None
            if self.is_held and self.had_master:  # the tables stay as they were, so they do not show that OpenSM is up
                self.read_back.wait_for_master()
            self.is_held = bool(found and self.read_back.wait_for(found.expected, unless=is_standby))
            require_running()


def _holds_bundle(folder: Path, checksums: dict[str, str]) -> bool:
    with suppress(InputError), reading(folder) as (_, report):
        return bool(report["checksums"] == checksums)
    return False


def _site_in(path: Path) -> Site:
    return Site.read(path) if path.exists() else Site(str(path), [])


def _merge_lids(change: Change, cache: Path, lids: guid2lid.Lids) -> None:
    change.write(cache, "".join(guid2lid.render_lids(guid2lid.merge(guid2lid.read(cache), lids))))


def _take_back(change: Change, backup: Backup, path: Path, deployed: guid2lid.Lids) -> None:
    """Restore a path, but keep the options that the site has changed since, and the LIDs of hosts added since."""
    copy = backup.copy_of(path)
    if path.name == layout.LIDS:
        before = guid2lid.read(copy)
        if guid2lid.read(path).keys() - deployed.keys() - before.keys():
            return _merge_lids(change, path, before)
    elif path.is_file() and path.name != build.LIBRARY:
        now, earlier = Site.read(path), _site_in(copy)
        if now.merged_options() and now.own_text() != earlier.own_text():
            return change.write(path, opensm_conf.merge(now, earlier.merged_options()))
    return change.restore(backup, path)
