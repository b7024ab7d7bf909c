"""Cables between switches that keep dropping."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from routegen.fabric import Port

Ends = tuple[Port, Port]

_DROPS, _WINDOW = 3, 600.0  # so many in so many seconds
_SWITCH_GOING_OFF = 10.0  # seconds. A sweep may see a switch's cables go before it misses the switch


@dataclass
class Flaps:
    hold: float  # the seconds that a flapping cable must stay up before it is used again
    drops: dict[Ends, list[float]] = field(default_factory=dict)
    held: dict[Ends, float | None] = field(default_factory=dict)  # since when each has been up, if it is

    def note(self, lost: Iterable[Ends], gained: Iterable[Ends], switches: Collection[int], now: float) -> None:
        """Count the drops of cables whose switches are both still among these."""
        for ends in lost:
            self.drops[ends] = [*self.drops.get(ends, []), now][-_DROPS - 1 :]
            if ends in self.held:
                self.held[ends] = None
        for ends, times in list(self.drops.items()):
            if not all(port.node in switches for port in ends):
                times = [time for time in times if now - time > _SWITCH_GOING_OFF]
            self.drops[ends] = [time for time in times if now - time <= _WINDOW]
            if not self.drops[ends]:
                del self.drops[ends]
        for ends in gained:
            if ends in self.held or len(self.drops.get(ends, ())) >= _DROPS:
                self.held[ends] = now

    def held_back(self, now: float) -> set[Ends]:
        """The cables that are up, but are not to be used yet."""
        for ends, since in list(self.held.items()):
            if since is not None and now - since >= self.hold:
                del self.held[ends]
                self.drops.pop(ends, None)
        return {ends for ends, since in self.held.items() if since is not None}
