"""Link widths and speeds."""

import re
from typing import NamedTuple

from routegen.runtime.errors import InputError

# Data rate of one physical lane in Gb/s, after line coding.
LANE_GBPS = {
    "SDR": 2.0,
    "DDR": 4.0,
    "QDR": 8.0,
    "FDR10": 10.0,
    "FDR": 13.636,
    "EDR": 25.0,
    "HDR": 50.0,
    "NDR": 100.0,
    "XDR": 200.0,
}
_SIGNALLING = {
    "2": "SDR",
    "5": "DDR",
    "10": "QDR",
    "14": "FDR",
    "25": "EDR",
    **dict.fromkeys(("50", "53"), "HDR"),
    **dict.fromkeys(("100", "106"), "NDR"),
    **dict.fromkeys(("200", "212"), "XDR"),
}
RATE = re.compile(rf"\b(1|2|4|8|12)x\s*({'|'.join(LANE_GBPS)})\b", re.IGNORECASE | re.ASCII)


class Link(NamedTuple):
    """How a cable runs. `lanes` is the number of data VLs that both its ports can run, or 0 if unknown."""

    width: int = 4
    speed: str = "EDR"
    lanes: int = 0

    @classmethod
    def parse(cls, text: str) -> "Link":
        """From the form `4xHDR`."""
        found = RATE.fullmatch(text.strip())
        if not found:
            raise InputError(f"{text!r} is no link rate; write 1x, 2x, 4x, 8x or 12x and one of {', '.join(LANE_GBPS)}")
        return cls(int(found[1]), found[2].upper())

    @property
    def gbps(self) -> float:
        return self.width * LANE_GBPS[self.speed]

    def __str__(self) -> str:
        return f"{self.width}x{self.speed}"


def weaker(one: Link | None, other: Link | None) -> Link | None:
    """The two ends of a cable may report different rates."""
    if one == other or not one or not other:
        return one or other
    lanes = min((link.lanes for link in (one, other) if link.lanes), default=0)
    return min(one, other, key=lambda link: (link.gbps, link))._replace(lanes=lanes)


def from_signalling(width: str, speed: str) -> Link | None:
    """From a lane's signalling rate in Gb/s, as iblinkinfo and OpenSM print it."""
    named = _SIGNALLING.get(speed.partition(".")[0], speed)
    return Link.parse(f"{width}x{named}") if RATE.fullmatch(f"{width}x{named}") else None
