"""Deadlock-free InfiniBand forwarding tables for OpenSM.

    fabric = routegen.read_fabric("topo.ibnetdiscover")
    routing = routegen.route(fabric)
    assert routegen.verify(routing).safe
    print(routegen.measure(routing))
    routegen.write_bundle(routing, "topo.routes")

Each name is imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from routegen.version import __version__ as __version__

if TYPE_CHECKING:
    from routegen.analysis.description import describe as describe
    from routegen.analysis.differences import diff as diff
    from routegen.analysis.figures import Figures as Figures
    from routegen.analysis.figures import channel_loads as channel_loads
    from routegen.analysis.figures import measure as measure
    from routegen.analysis.trace import trace as trace
    from routegen.analysis.verdict import Verdict as Verdict
    from routegen.analysis.verify import verify as verify
    from routegen.bundle.read import read_bundle as read_bundle
    from routegen.bundle.write import write_bundle as write_bundle
    from routegen.engines import route as route
    from routegen.fabric import Fabric as Fabric
    from routegen.fabric.failures import fail as fail
    from routegen.fabric.failures import shuffle_ports as shuffle_ports
    from routegen.fabric.generate import generate as generate
    from routegen.fabric.graphs import from_networkx as from_networkx
    from routegen.fabric.graphs import to_networkx as to_networkx
    from routegen.formats.fabrics import read_fabric as read_fabric
    from routegen.formats.fabrics import write_fabric as write_fabric
    from routegen.formats.live_tables import read_tables as read_tables
    from routegen.formats.traffic_csv import read_traffic as read_traffic
    from routegen.models.broadcast import model_broadcast as model_broadcast
    from routegen.models.router import model_router as model_router
    from routegen.operations.install import install as install
    from routegen.operations.watch import watch as watch
    from routegen.report.page import write_report as write_report
    from routegen.routing.model import Routing as Routing
    from routegen.runtime.errors import InputError as InputError
    from routegen.runtime.errors import OutputError as OutputError
    from routegen.runtime.errors import RoutegenError as RoutegenError
    from routegen.runtime.errors import RoutingError as RoutingError
    from routegen.runtime.mpi import on_all_ranks as on_all_ranks
    from routegen.sim.arbitration import TrafficClass as TrafficClass
    from routegen.sim.dimensions import dimension_study as dimension_study
    from routegen.sim.qos import qos as qos
    from routegen.sim.settings import Router as Router
    from routegen.sim.sweep import simulate as simulate
    from routegen.workflows.audit import audit as audit
    from routegen.workflows.benchmark import assess as assess
    from routegen.workflows.benchmark import benchmark as benchmark
    from routegen.workflows.comparison import Comparison as Comparison
    from routegen.workflows.compute import compute as compute
    from routegen.workflows.export import export as export
    from routegen.workflows.repair import repair as repair
    from routegen.workflows.repair_bundle import repair_bundle as repair_bundle
    from routegen.workflows.whatif import effect_of as effect_of
    from routegen.workflows.whatif import named_failure as named_failure
    from routegen.workflows.whatif import single_failures as single_failures
    from routegen.workflows.whatif import whatif as whatif

_MODULES = {
    "analysis.differences": ("diff",),
    "analysis.trace": ("trace",),
    "workflows.audit": ("audit",),
    "formats.live_tables": ("read_tables",),
    "analysis.figures": ("Figures", "channel_loads", "measure"),
    "analysis.description": ("describe",),
    "analysis.verdict": ("Verdict",),
    "analysis.verify": ("verify",),
    "workflows.compute": ("compute",),
    "workflows.export": ("export",),
    "bundle.read": ("read_bundle",),
    "bundle.write": ("write_bundle",),
    "workflows.benchmark": ("assess", "benchmark"),
    "workflows.comparison": ("Comparison",),
    "engines": ("route",),
    "runtime.errors": ("InputError", "OutputError", "RoutegenError", "RoutingError"),
    "fabric": ("Fabric",),
    "fabric.failures": ("fail", "shuffle_ports"),
    "fabric.generate": ("generate",),
    "fabric.graphs": ("from_networkx", "to_networkx"),
    "formats.fabrics": ("read_fabric", "write_fabric"),
    "formats.traffic_csv": ("read_traffic",),
    "models.broadcast": ("model_broadcast",),
    "models.router": ("model_router",),
    "report.page": ("write_report",),
    "runtime.mpi": ("on_all_ranks",),
    "routing.model": ("Routing",),
    "sim.arbitration": ("TrafficClass",),
    "sim.dimensions": ("dimension_study",),
    "sim.qos": ("qos",),
    "sim.settings": ("Router",),
    "sim.sweep": ("simulate",),
    "operations.install": ("install",),
    "workflows.repair_bundle": ("repair_bundle",),
    "workflows.repair": ("repair",),
    "operations.watch": ("watch",),
    "workflows.whatif": ("effect_of", "named_failure", "single_failures", "whatif"),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOME)

    def __getattr__(name: str) -> object:
        if name not in _HOME:
            raise AttributeError(f"module 'routegen' has no attribute {name!r}")
        return getattr(import_module(f"routegen.{_HOME[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOME]
