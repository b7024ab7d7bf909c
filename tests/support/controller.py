"""A controller on switches that are only arrays. The full verifier judges each step that it gives."""

import time
from dataclasses import replace

import numpy as np

import routegen
from routegen.analysis.fabric_changes import moved_to
from routegen.analysis.transition import transition_cycle
from routegen.analysis.walk import Counted, walk_tables
from routegen.fabric import Cable
from routegen.fabric.failures import trunks_of
from routegen.operations.control.controller import Controller, Policy
from routegen.operations.control.memory import Memory
from routegen.operations.control.warm_up import unrouted


class Controlled:
    def __init__(self, fabric, held=None, memory=None, **policy):
        self.controller = Controller(memory or Memory(), Policy(**{"patience": 60} | policy), lambda: None)
        self.tables = held or unrouted(fabric)
        self.decisions, self.lost_in_steps = [], 0
        self.see(fabric)

    def decide(self, fabric):
        """One call of the controller, without the balancing that follows."""
        decision = self.controller.decide(fabric, lambda cabled: moved_to(self.tables, cabled))
        final = self.controller.in_force
        tables = replace(moved_to(self.tables, final.fabric), damaged={})
        for step in decision.steps:
            ports = tables.ports.copy()
            ports[step.lids] = step.rows
            after = replace(tables, ports=ports, multicast=step.multicast)
            only_withdraws = ((ports == tables.ports) | (tables.graph.at[np.arange(ports.shape[1]), ports] < 0)).all()
            assert not transition_cycle(tables, after) or (only_withdraws and transition_cycle(tables, tables))
            self.lost_in_steps += int(walk_tables(after, Counted.BETWEEN_SWITCHES).failures.sum())
            tables = after
        assert np.array_equal(tables.ports, final.ports)
        assert np.array_equal(tables.multicast, final.multicast)
        assert routegen.verify(tables).safe
        self.tables = tables
        self.decisions.append(decision)
        return decision

    def see(self, fabric):
        """Call the controller until it has nothing better to give."""
        self.decide(fabric)
        for _ in range(10):
            self.controller.follow_up()
            if not self.controller.is_busy:
                return self.tables
            while not self.controller.has_tables_ready:
                time.sleep(0.002)
            self.decide(fabric)
        raise AssertionError("the controller does not come to rest")

    def users_of(self, cable):
        """The entries that lead into a cable."""
        index = self.tables.fabric.switch_index
        return sum(int((self.tables.ports[:, index[end.node]] == end.number).sum()) for end in cable[:2])


def swapped(fabric, one, other):
    """The fabric with the `b` plugs of two cables exchanged."""
    new = [Cable(*sorted([first.a, second.b]), first.link) for first, second in ((one, other), (other, one))]
    return replace(fabric, cables=tuple(sorted([*(each for each in fabric.cables if each not in (one, other)), *new])))


def host_cables(fabric):
    return sorted(set(fabric.cables) - set(trunks_of(fabric)))
