"""OpenSM's cache of LIDs by port GUID."""

from collections.abc import Iterator

from routegen.fabric import Fabric


def render(fabric: Fabric) -> Iterator[str]:
    ends = fabric.endpoints
    for guid, lid, count in sorted(zip(ends.guid.tolist(), ends.lid.tolist(), ends.lid_count.tolist(), strict=True)):
        yield f"{guid:#018x} {lid:#06x} {lid + count - 1:#06x}\n\n"
