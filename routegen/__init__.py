"""Deadlock-free InfiniBand forwarding tables for OpenSM.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so that the command line starts at once.

Examples
--------
>>> fabric = routegen.read_fabric("topologies/torus.ibnetdiscover")
>>> routing = routegen.route(fabric)
>>> routegen.verify(routing).safe
True
>>> report = routegen.write_bundle(routing, "torus.routes")
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
