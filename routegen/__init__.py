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
    from routegen.analysis.differences import diff as diff
    from routegen.analysis.figures import Figures as Figures
    from routegen.analysis.figures import channel_loads as channel_loads
    from routegen.analysis.figures import measure as measure
    from routegen.analysis.paths import trace as trace
    from routegen.analysis.shape import describe as describe
    from routegen.analysis.verdict import Verdict as Verdict
    from routegen.analysis.verify import verify as verify
    from routegen.bundle.audit import audit as audit
    from routegen.bundle.jobs import compute as compute
    from routegen.bundle.jobs import export as export
    from routegen.bundle.read import read_bundle as read_bundle
    from routegen.bundle.write import write_bundle as write_bundle
    from routegen.comparison.jobs import assess as assess
    from routegen.comparison.jobs import benchmark as benchmark
    from routegen.comparison.results import Comparison as Comparison
    from routegen.engines import route as route
    from routegen.errors import InputError as InputError
    from routegen.errors import OutputError as OutputError
    from routegen.errors import RoutegenError as RoutegenError
    from routegen.errors import RoutingError as RoutingError
    from routegen.fabric import Fabric as Fabric
    from routegen.fabric.failures import fail as fail
    from routegen.fabric.failures import shuffle_ports as shuffle_ports
    from routegen.fabric.generate import generate as generate
    from routegen.fabric.graphs import from_networkx as from_networkx
    from routegen.fabric.graphs import to_networkx as to_networkx
    from routegen.formats.fabrics import read_fabric as read_fabric
    from routegen.formats.fabrics import write_fabric as write_fabric
    from routegen.formats.live_tables import read_tables as read_tables
    from routegen.formats.traffic import read_traffic as read_traffic
    from routegen.models.broadcast import model_broadcast as model_broadcast
    from routegen.models.router import model_router as model_router
    from routegen.ranks import on_all_ranks as on_all_ranks
    from routegen.report.page import write_report as write_report
    from routegen.routing import Routing as Routing
    from routegen.sim.arbitration import TrafficClass as TrafficClass
    from routegen.sim.dimensions import dimension_study as dimension_study
    from routegen.sim.qos import qos as qos
    from routegen.sim.settings import Router as Router
    from routegen.sim.sweep import simulate as simulate
    from routegen.upkeep.install import install as install
    from routegen.upkeep.jobs import repair_bundle as repair_bundle
    from routegen.upkeep.repair import repair as repair
    from routegen.upkeep.watch import watch as watch
    from routegen.upkeep.whatif import effect_of as effect_of
    from routegen.upkeep.whatif import named_failure as named_failure
    from routegen.upkeep.whatif import single_failures as single_failures
    from routegen.upkeep.whatif import whatif as whatif

_MODULES = {
    "analysis.differences": ("diff",),
    "analysis.paths": ("trace",),
    "bundle.audit": ("audit",),
    "formats.live_tables": ("read_tables",),
    "analysis.figures": ("Figures", "channel_loads", "measure"),
    "analysis.shape": ("describe",),
    "analysis.verdict": ("Verdict",),
    "analysis.verify": ("verify",),
    "bundle.jobs": ("compute", "export"),
    "bundle.read": ("read_bundle",),
    "bundle.write": ("write_bundle",),
    "comparison.jobs": ("assess", "benchmark"),
    "comparison.results": ("Comparison",),
    "engines": ("route",),
    "errors": ("InputError", "OutputError", "RoutegenError", "RoutingError"),
    "fabric": ("Fabric",),
    "fabric.failures": ("fail", "shuffle_ports"),
    "fabric.generate": ("generate",),
    "fabric.graphs": ("from_networkx", "to_networkx"),
    "formats.fabrics": ("read_fabric", "write_fabric"),
    "formats.traffic": ("read_traffic",),
    "models.broadcast": ("model_broadcast",),
    "models.router": ("model_router",),
    "report.page": ("write_report",),
    "ranks": ("on_all_ranks",),
    "routing": ("Routing",),
    "sim.arbitration": ("TrafficClass",),
    "sim.dimensions": ("dimension_study",),
    "sim.qos": ("qos",),
    "sim.settings": ("Router",),
    "sim.sweep": ("simulate",),
    "upkeep.install": ("install",),
    "upkeep.jobs": ("repair_bundle",),
    "upkeep.repair": ("repair",),
    "upkeep.watch": ("watch",),
    "upkeep.whatif": ("effect_of", "named_failure", "single_failures", "whatif"),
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
