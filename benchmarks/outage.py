"""Seconds from pulling a cable until a pair that used it has a path again, under the real OpenSM on ibsim.

python -m benchmarks.outage SHAPE [ENGINE ...] [--cables 5] [--seed 1]

An engine is `serve`, `watch`, or one of OpenSM's own. Each meets the same pairs, one lost cable after another.
"""

import argparse
import random
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import routegen
from routegen.fabric import Port
from tests.conftest import ROOT
from tests.support.opensm import wait_for
from tests.support.service import ServedSubnet

_HOP = re.compile(r"\[(\d+)\] -> switch port \{(0x\w+)\}")
_LONGEST = 600  # seconds


def _start(subnet: ServedSubnet, engine: str) -> Path:
    """Returns OpenSM's log, once the subnet is up and nothing more is to come."""
    if engine == "serve":
        manager = subnet.add_manager(sanitized=False)
        manager.start_service()
        manager.start_opensm()
        wait_for(lambda: manager.sweeps() and routegen.status(manager.state)["settled"], "the service", _LONGEST)
        return manager.log
    if engine != "watch":
        subnet.conf.write_text(f"{subnet.groups}routing_engine {engine},no_fallback\n")
        assert subnet.start_opensm(seconds=_LONGEST)
        return subnet.log
    routegen.write_bundle(routegen.route(subnet.fabric), bundle := subnet.folder / "routes")
    subnet.conf.write_text(subnet.groups + (bundle / "opensm.conf").read_text())
    assert subnet.start_opensm(seconds=_LONGEST)
    tools = ["--discover", "ibsim-run ibnetdiscover", "--read-back", "ibsim-run dump_fts -n"]
    command = [sys.executable, ROOT / "cli.py", "watch", bundle, *tools, "--reload", f"kill -HUP {subnet.manager.pid}"]
    subnet.enter_context(subnet.running(command, out := subnet.folder / "watch.out", cwd=subnet.folder))
    wait_for(lambda: "The tables fit" in out.read_text(), "watch", _LONGEST)
    return subnet.log


def _path(subnet: ServedSubnet, pair: list[int]) -> list[tuple[str, str]]:
    """For each switch on it, the port that leads there and its GUID. Nothing if the pair has no path."""
    with suppress(subprocess.CalledProcessError):
        return _HOP.findall(subnet.run("ibtracert", *pair))
    return []


def _wait_until_quiet(log: Path, seconds: float) -> None:
    while time.time() < (until := log.stat().st_mtime + seconds):
        time.sleep(max(until - time.time(), 0))


def outages(fabric: routegen.Fabric, engine: str, cables: int, seed: int) -> list[float]:
    """Each cable is the first between switches on a pair's path, away from the switch that the tools hang on."""
    rng, ends, seconds = random.Random(seed), fabric.endpoints, list[float]()
    lids = ends.lid[fabric.hosts[ends.switch[fabric.hosts] != ends.switch[fabric.hosts[0]]]].tolist()
    home = fabric.switches[ends.switch[fabric.hosts[0]]].guid
    with TemporaryDirectory() as folder, ServedSubnet(fabric, folder) as subnet:
        log = _start(subnet, engine)
        while len(seconds) < cables:
            path = _path(subnet, pair := rng.sample(lids, 2))
            if len(path) < 2 or home in [int(guid, 16) for _, guid in path]:
                continue
            time.sleep(2)
            _wait_until_quiet(log, max([2, *seconds]) + len(fabric.hosts) / 1000)
            began = time.monotonic()
            subnet.console("Unlink", Port(int(path[0][1], 16), int(path[1][0])))
            wait_for(lambda: _path(subnet, pair)[:2] not in ([], path[:2]), "a new path", _LONGEST)  # noqa: B023
            seconds.append(time.monotonic() - began)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape")
    parser.add_argument("engines", nargs="*", default=["serve", "watch", "minhop", "nue"])
    parser.add_argument("--cables", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    fabric = routegen.generate(options.shape)
    print(f"{options.shape}, {len(fabric.hosts):,} hosts: median (worst) of {options.cables} cables")
    for engine in options.engines:
        seconds = outages(fabric, engine, options.cables, options.seed)
        print(f"{engine:8} {statistics.median(seconds):.2f} ({max(seconds):.2f})", flush=True)


if __name__ == "__main__":
    main()
