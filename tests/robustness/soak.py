"""Seeded faults of every kind, one after another, under `serve` and the real OpenSM on ibsim.

python -m tests.robustness.soak SHAPE [--events 1000] [--seed 1]

The full verifier judges what the switches hold after each event, and also at a random moment in the middle of it,
for which OpenSM is frozen.
"""

import argparse
import random
import signal
import statistics
import time
from collections import Counter
from tempfile import TemporaryDirectory

import psutil

import routegen
from routegen.fabric import Port
from routegen.fabric.failures import trunks_of, without
from tests.support.controller import host_cables, swapped
from tests.support.service import ServedSubnet

_MOST_DOWN = 3  # cables; and one switch


class Soak:
    def __init__(self, subnet, seed):
        self.subnet, self.rng, self.fabric = subnet, random.Random(seed), subnet.fabric
        self.manager = subnet.add_manager(sanitized=False).start("--hold", 1)
        self.home = self.fabric.switches[self.fabric.endpoints.switch[self.fabric.hosts[0]]].guid
        self.cables_down, self.switches_down, self.is_drained = set(), set(), False
        self.counts, self.loads, self.memory, self.outages = Counter(), [], [], {}

    def now(self, cables=(), switches=()):
        return without(self.fabric, {*self.cables_down, *cables}, {*self.switches_down, *switches})

    def type(self, *lines):
        self.subnet.emulator.stdin.write("".join(f"{line}\n" for line in lines).encode())

    def plugs(self, verb, *cables):
        plug = self.subnet.plug
        return [f"{verb} {plug(cable.a)} {plug(cable.b) * (verb == 'Link')}" for cable in cables]

    def spare_trunk(self):
        return self.rng.choice([each for each in trunks_of(self.now()) if len(self.now([each]).pieces) == 1] or [None])

    def other_host_cables(self):
        return [cable for cable in host_cables(self.now()) if self.subnet.home not in (cable.a.node, cable.b.node)]

    def cable(self):
        back = [each for each in sorted(self.cables_down) if not {each.a.node, each.b.node} & self.switches_down]
        if back and self.rng.random() < len(self.cables_down) / _MOST_DOWN:
            self.cables_down.remove(cable := self.rng.choice(back))
            self.type(*self.plugs("Link", cable))
        elif cable := self.spare_trunk():
            self.cables_down.add(cable)
            self.type(*self.plugs("Unlink", cable))

    def two_cables(self):
        """The second lands in the middle of the first one's transition."""
        self.cable()
        time.sleep(self.rng.uniform(0, 0.05))
        self.cable()

    def flapping_cable(self):
        for cable in filter(None, [self.spare_trunk()] * 3):
            for verb in ("Unlink", "Link"):
                self.type(*self.plugs(verb, cable))
                time.sleep(0.05)

    def switch(self):
        before = set(self.now().cables)
        if self.switches_down:
            self.switches_down.clear()
            self.type(*self.plugs("Link", *sorted(set(self.now().cables) - before)))
            return
        guid = self.rng.choice([guid for guid in self.fabric.switch_index if guid != self.home])
        if len(self.now(switches=[guid]).pieces) == 1:
            self.switches_down.add(guid)
            self.type(f"Unlink {self.subnet.plug(Port(guid, 0))}")

    def host_boots(self):
        cable = self.rng.choice(self.other_host_cables())
        self.type(*self.plugs("Unlink", cable))
        time.sleep(self.rng.uniform(0, 0.1))
        self.type(*self.plugs("Link", cable))

    def _swap(self, one, other):
        changed = swapped(self.fabric, one, other)
        rest = without(changed, self.cables_down, self.switches_down)
        if len({one.a.node, one.b.node, other.a.node, other.b.node}) == 4 and len(rest.pieces) == 1:
            new = sorted(set(changed.cables) - set(self.fabric.cables))
            self.fabric = changed
            self.type(*self.plugs("Unlink", one, other), *self.plugs("Link", *new))

    def hosts_move(self):
        self._swap(*self.rng.sample(self.other_host_cables(), 2))

    def plugs_swapped(self):
        """And swapped back, or the fabric would lose its shape."""
        before = self.fabric
        self._swap(*self.rng.sample(trunks_of(self.now()), 2))
        self.judge_at_rest()
        wrong, right = (
            sorted(set(a.cables) - set(b.cables)) for a, b in ((self.fabric, before), (before, self.fabric))
        )
        self.fabric = before
        self.type(*self.plugs("Unlink", *wrong), *self.plugs("Link", *right))

    def drain(self):
        if self.is_drained:
            routegen.undrain(self.manager.state)
        elif cable := self.spare_trunk():
            try:
                routegen.drain(self.manager.state, [f"{cable.a.node:#x}:{cable.a.number}"])
            except routegen.RoutingError:
                self.counts["drains refused"] += 1
        self.is_drained = not self.is_drained

    def service_killed(self):
        self.cable()
        time.sleep(self.rng.uniform(0, 0.05))
        self.manager.kill("service")
        self.manager.start_service("--hold", 1)

    def opensm_killed(self):
        self.cable()
        time.sleep(self.rng.uniform(0, 0.05))
        self.manager.kill("opensm")
        self.manager.start_opensm()

    def judge_in_passing(self):
        time.sleep(self.rng.uniform(0, 0.06))
        self.manager.opensm.send_signal(signal.SIGSTOP)
        try:
            tables = self.manager.held(multicast=False)
        except routegen.InputError:
            return  # ibsim was still plugging
        finally:
            self.manager.opensm.send_signal(signal.SIGCONT)
        self.counts["judged in passing"] += 1
        assert not [each for each in routegen.verify(tables).findings if each.cycle]

    def judge_at_rest(self):
        wanted = {cable[:2] for cable in self.now().cables}
        tables = self.manager.sound(lambda tables: {cable[:2] for cable in tables.fabric.cables} == wanted)
        for event in self.manager.at_rest(lambda status: not status["held"])["events"]:
            assert event["kind"] != "failed" or event["reason"] == "OpenSM has ended", event
            self.outages[event["time"]] = event["outage"], (event["repair"] or {}).get("withdrawn_entries", 0)
        return tables

    def run(self, events):
        """Until OpenSM activates a cable it carries nothing, so events that plug some in are judged at rest only."""
        weights = {"cable": 40, "two_cables": 10, "flapping_cable": 3, "switch": 12, "host_boots": 15, "hosts_move": 6}
        weights |= {"plugs_swapped": 4, "drain": 8, "service_killed": 0.5, "opensm_killed": 1.5}
        kinds = [*weights, *self.rng.choices(list(weights), list(weights.values()), k=events)][:events]
        for number, kind in enumerate(kinds, 1):
            self.counts[kind] += 1
            getattr(self, kind)()
            if kind in ("cable", "two_cables"):
                self.judge_in_passing()
            self.judge_at_rest()
            self.memory.append(psutil.Process(self.manager.service.pid).memory_info().rss >> 20)
            if number % 10 == 0 and not self.is_drained:
                tables = self.judge_at_rest()
                self.loads.append(
                    routegen.measure(tables).max_load / routegen.measure(routegen.route(tables.fabric)).max_load
                )
        return self


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape")
    parser.add_argument("--hosts", type=int)
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    fabric = routegen.generate(options.shape, hosts=options.hosts)
    with TemporaryDirectory() as folder, ServedSubnet(fabric, folder) as subnet:
        soak = Soak(subnet, options.seed).run(options.events)
    outages = [seconds for seconds, _ in soak.outages.values() if seconds]
    print(f"{options.shape}, {len(fabric.hosts)} hosts: no credit loop. {dict(soak.counts)}")
    print(f"Outage: median {statistics.median(outages):.3f} s, worst {max(outages):.3f} s")
    print(f"Changes that withdrew routes: {sum(bool(entries) for _, entries in soak.outages.values())}")
    print(f"Highest load over fresh tables': median {statistics.median(soak.loads):.2f}, worst {max(soak.loads):.2f}")
    print(f"The service's MiB by tenths of the run: {soak.memory[:: max(len(soak.memory) // 10, 1)]}")


if __name__ == "__main__":
    main()
