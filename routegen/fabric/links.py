"""Link widths and speeds."""

import re
from typing import NamedTuple

from routegen.errors import InputError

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
