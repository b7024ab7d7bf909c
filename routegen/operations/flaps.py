"""Cables between switches that come and go."""

from routegen.fabric import Fabric, Port
from routegen.fabric.failures import trunks_of, without

_FLAPPING = 3  # drops, with no steady spell between them


class Flaps:
    def __init__(self, hold: float) -> None:
        """A cable is trusted again once it has been up for `hold` seconds without a break."""
        self._hold = hold
        self._up: set[tuple[Port, Port]] = set()
        self._drops: dict[tuple[Port, Port], int] = {}
        self._last_down: dict[tuple[Port, Port], float] = {}

    def steady_part(self, seen: Fabric, routed: Fabric, now: float) -> Fabric:
        """What was seen, less the cables that came back lately or keep dropping, unless the fabric needs them."""
        cables = {(cable.a, cable.b): cable for cable in trunks_of(seen)}
        in_use = {(cable.a, cable.b) for cable in trunks_of(routed)}
        for ends in (self._up or in_use) - cables.keys():
            self._drops[ends] = self._drops.get(ends, 0) + 1
        self._up, fabric = set(cables), seen
        for ends, drops in list(self._drops.items()):
            if ends not in cables:
                self._last_down[ends] = now
            elif now - self._last_down[ends] >= self._hold:
                del self._drops[ends], self._last_down[ends]
            elif (ends not in in_use or drops >= _FLAPPING) and len(
                (less := without(fabric, [cables[ends]])).pieces
            ) == 1:
                fabric = less
        return fabric
