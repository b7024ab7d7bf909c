"""The Petri net of one port of a cut-through router, from the inputs that ask for it to the FIFO at its link's far end.

A token is a packet or the room for one. The deterministic transition `tick` is the time that a packet takes on a
link. It hands a token to each stage, and the stages then decide in turn, by falling priority: arbitration, the link,
credits, the head of the far FIFO, and the inputs' next requests.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from routegen.models.petri import Arcs, Net, Timing, Transition

SOURCE_PACKETS = 64  # stands for a host's unbounded queue

Step = tuple[str, Arcs, Arcs]  # name, takes, gives


class Build(NamedTuple):
    """Sizes are in packets."""

    needs: tuple[int, ...]  # the room that each input needs: two to enter a ring. A host's link has no inputs
    output: int  # 0 if the port has no FIFO of its own
    far: int  # 0 if the link ends at a host


def _stages(build: Build) -> Iterator[list[Step]]:
    """The steps in one list compete by weight, and only when no step of an earlier list can fire."""
    credit = {"credit": 1} if build.far else {}
    arrival = {"far": 1} if build.far else {}
    grants: list[Step] = []
    for at, need in enumerate(build.needs):
        asks, granted = {f"asking {at}": 1, f"input {at}": 1}, {f"granted {at}": 1}
        if build.output:
            grants.append((f"grant {at}", {**asks, "room": need}, {**granted, "room": need - 1, "queued": 1}))
        else:
            room, spare = ({"credit": need}, {"credit": need - 1}) if build.far else ({}, {})
            grants.append((f"grant {at}", {**asks, **room, "link": 1}, {**granted, **spare, **arrival}))
    yield grants
    for at in range(len(build.needs)):
        yield [(f"refuse {at}", {f"asking {at}": 1, f"input {at}": 1}, {f"asking {at}": 1})]
    if build.output:
        yield [("send", {"queued": 1, "link": 1, **credit}, {"room": 1, **arrival})]
    yield [("link idles", {"link": 1}, {})]

    if build.far:
        yield [("late credit returns", {"late": 1, "head": 1}, {"credit": 1, "head": 1})]
        blocked, front = {"head": 1, "far": 1, "blocked": 1}, {"head": 1, "far": 1}
        yield [("is freed", blocked, {"left": 1}), ("stays blocked", blocked, {"far": 1, "blocked": 1})]
        yield [("passes", front, {"left": 1}), ("is blocked", front, {"far": 1, "blocked": 1})]
        yield [("is empty", {"head": 1}, {})]
        yield [("credit returns", {"left": 1}, credit), ("credit is late", {"left": 1}, {"late": 1})]

    for at in range(len(build.needs)):
        asking, granted, idle = {f"asking {at}": 1}, {f"granted {at}": 1}, {f"input {at}": 1}
        yield [(f"ask again {at}", granted, asking), (f"pause {at}", granted, {})]
        yield [(f"ask {at}", idle, asking), (f"rest {at}", idle, {})]


@lru_cache(maxsize=32)
def port_net(build: Build) -> Net:
    turns = {"link": 1, "head": int(build.far > 0), **{f"input {at}": 1 for at in range(len(build.needs))}}
    transitions = [Transition("tick", Timing.DETERMINISTIC, gives=turns)]
    if not build.needs:
        transitions.append(Transition("create", Timing.EXPONENTIAL, takes={"room": 1}, gives={"queued": 1}))
    for order, stage in enumerate(_stages(build)):
        transitions += [
            Transition(name, Timing.IMMEDIATE, takes=takes, gives=gives, priority=-order)
            for name, takes, gives in stage
        ]
    return Net({"room": build.output, "credit": build.far, "queued": 0, "far": 0}, transitions)
