"""OpenSM's engines, timed on ibsim and scored with routegen's figures."""

import re
import tempfile
from pathlib import Path

import numpy as np

import routegen
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import hops_from
from routegen.formats import lfts
from routegen.routing.demand import all_to_all
from routegen.routing.model import Levels, Routing, graph_of
from routegen.routing.trees import Trees, accumulate_loads
from tests.support.opensm import TIMING_LEVELS, Subnet

# name: engine, options
ENGINES = {
    "minhop": ("minhop", ""),
    "updn": ("updn", "root_guid_file roots\n"),
    "ftree": ("ftree", "root_guid_file roots\n"),
    "dor": ("dor", ""),
    "nue": ("nue", "nue_max_num_vls 1\n"),
    "nue-8": ("nue", "nue_max_num_vls 8\nqos TRUE\n"),
    "dfsssp": ("dfsssp", "qos TRUE\n"),
    "lash": ("lash", "qos TRUE\n"),
}


def _roots(fabric):
    """A tree's top level, or else the switch nearest to all hosts."""
    hops = hops_from(graph_of(fabric), np.unique(fabric.endpoints.switch[fabric.hosts]))
    level = hops.min(axis=0)
    top = np.flatnonzero(level == level.max())
    is_tree = level.max() > 0 and (hops[:, top] == level.max()).all(axis=0).any()
    return top if is_tree else [hops.sum(axis=0).argmin()]


def tables(fabric, name, seconds):
    """The routing, on one lane, with the lanes it asks for and its time. Nothing if it refuses or takes too long."""
    engine, options = ENGINES[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Subnet(fabric, folder) as subnet:
            subnet.keep_lids()
            (folder / "roots").write_text("".join(f"{fabric.switches[root].guid:#018x}\n" for root in _roots(fabric)))
            (folder / "levels").write_text(TIMING_LEVELS)
            for unwanted in ("opensm.fdbs", "opensm-lid-matrix.dump"):
                (folder / unwanted).symlink_to("/dev/null")
            subnet.conf.write_text(f"{options}per_module_logging_file levels\ntransaction_timeout 60000\n")
            try:
                if not subnet.start_opensm("-R", f"{engine},no_fallback", seconds=seconds):
                    return None
            except TimeoutError:
                return None
        routing = Routing(fabric, lfts.read(folder / "opensm-lfts.dump", fabric), Levels.single(fabric))
        logged = re.search(r"Lanes needed: (\d+)", subnet.log.read_text(errors="replace"))
        return routing, int(logged[1]) if logged else 8 if name == "nue-8" else 1, subnet.engine_seconds()


def run(fabric, name, seconds):
    """Nothing if the engine gives no tables, or loses a host."""
    if not (found := tables(fabric, name, seconds)):
        return None
    routing, lanes, spent = found
    try:
        figures = routegen.measure(routing)
    except routegen.InputError:
        return None
    return {"seconds": spent, "lanes": lanes, "max_load": figures.max_load, "ebb": figures.ebb, "loop": _loops(routing)}


def _loops(routing):
    """Whether traffic between hosts alone has a credit loop on one lane."""
    fabric, (row, supply) = routing.fabric, all_to_all(routing.fabric)
    hosts, ends = fabric.hosts, fabric.endpoints
    trees = Trees(ends.switch[hosts], row[hosts], supply, routing.ports[ends.lid[hosts]])
    return bool(short_cycle(routing.graph, accumulate_loads(routing.graph, trees)[1] > 0))
