"""Link widths, speeds and virtual lanes (VLs)."""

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
# A lane's signalling rate in Gb/s, in each form that the diagnostic tools print.
_SIGNALLING = {
    "SDR": "2.5",
    "DDR": "5 5.0",
    "QDR": "10 10.0",
    "FDR10": "10.3125",
    "FDR": "14 14.0 14.0625",
    "EDR": "25 25.0 25.78125",
    "HDR": "50 50.0 53.125",
    "NDR": "100 100.0 106.25",
    "XDR": "200 200.0 212.5",
}
_SPEED_BY_SIGNALLING = {form: speed for speed, forms in _SIGNALLING.items() for form in forms.split()}
# The codes of PortInfo: LinkWidthActive, and VLCap or OperationalVLs.
WIDTH_BY_CODE = {1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
LANES_BY_CODE = {1: 1, 2: 2, 3: 4, 4: 8, 5: 15}
RATE = re.compile(rf"\b(1|2|4|8|12)x\s*({'|'.join(LANE_GBPS)})\b", re.IGNORECASE | re.ASCII)


class Link(NamedTuple):
    """How a cable runs. The counts are of data VLs, and 0 if the dump does not say."""

    width: int = 4
    speed: str = "EDR"
    lanes: int = 0  # that both ports can run (VLCap)
    operational_lanes: int = 0  # that both ports run now (OperationalVLs), which OpenSM's `max_op_vls` limits

    @classmethod
    def parse(cls, text: str, source: str = "", line: int = 0) -> "Link":
        """From the form `4xHDR`. `source` and `line` are for the message."""
        found = RATE.fullmatch(text.strip())
        if not found:
            known = f"a rate is 1x, 2x, 4x, 8x or 12x and one of {', '.join(LANE_GBPS)}"
            raise InputError(f"{text.strip()[:80]!r} is no link rate that routegen knows; {known}", source, line)
        return cls(int(found[1]), found[2].upper())

    @classmethod
    def from_signalling(cls, width: str, speed: str, source: str, line: int) -> "Link":
        """From a width such as `4x` and a lane's signalling rate such as `25.78125`, or the speed's name."""
        return cls.parse(f"{width.lower().removesuffix('x')}x {_SPEED_BY_SIGNALLING.get(speed, speed)}", source, line)

    @property
    def gbps(self) -> float:
        return self.width * LANE_GBPS[self.speed]

    def __str__(self) -> str:
        return f"{self.width}x{self.speed}"


def weaker(one: Link | None, other: Link | None) -> Link | None:
    """What a cable can do whose two ends report different rates or VLs."""
    if one == other or not one or not other:
        return one or other
    return min(one, other, key=lambda link: (link.gbps, link))._replace(
        lanes=min(filter(None, (one.lanes, other.lanes)), default=0),
        operational_lanes=min(filter(None, (one.operational_lanes, other.operational_lanes)), default=0),
    )
