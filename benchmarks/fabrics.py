"""The fabrics that routegen is compared with OpenSM on. Real dumps come from the folder in ROUTEGEN_FABRICS."""

import os
from pathlib import Path

import routegen
from tests.support.fabrics import emulable, with_shuffled_lids

# name: shape, hosts per switch, parallel cables, share of cables lost, ports in no order
GENERATED = {
    "fattree2-1152-faulty": ("fattree2:48x24", None, 1, 0.03, True),
    "fattree3-2000": ("fattree3:20", None, 1, 0, False),
    "fattree3-4394-faulty": ("fattree3:26", None, 1, 0.03, True),
    "fattree3-tapered-faulty": ("fattree3:20x16x5", 16, 1, 0.02, False),
    "torus-7x6x5": ("torus:7x6x5", 6, 2, 0, True),
    "torus-9x8x7-faulty": ("torus:9x8x7", 4, 1, 0.02, True),
    "torus-16x16-faulty": ("torus:16x16", 4, 1, 0.01, False),
    "hypercube-9-faulty": ("hypercube:9", 3, 1, 0.03, True),
    "hyperx-13x11-faulty": ("hyperx:13x11", 8, 1, 0.02, True),
    "dragonfly-2100-faulty": ("dragonfly:14x7x25", 6, 1, 0.01, True),
    "dragonflyplus-2100-faulty": ("dragonflyplus:10x21", None, 1, 0.02, True),
    "slimfly-1936": ("slimfly:11", None, 1, 0, True),
    "kautz-1280": ("kautz:4x4", 4, 1, 0, False),
    "random-2400": ("random:300x14", 8, 1, 0, False),
}
REAL = ("hdr-directors", "selene-compute")
NAMES = (*(REAL if os.environ.get("ROUTEGEN_FABRICS") else ()), *GENERATED)


def build(name):
    """One of `NAMES`, or a file."""
    if name in GENERATED:
        shape, hosts, parallel, lost, unordered = GENERATED[name]
        fabric = routegen.fail(routegen.generate(shape, hosts=hosts, parallel=parallel, seed=7), cables=lost, seed=7)
        return with_shuffled_lids(routegen.shuffle_ports(fabric, 7) if unordered else fabric)
    file = Path(os.environ["ROUTEGEN_FABRICS"], f"{name}.ibnetdiscover") if name in REAL else name
    return emulable(routegen.read_fabric(file))
