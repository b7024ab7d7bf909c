"""The fabric model, and ways to make and change one."""

from routegen.fabric.links import Link
from routegen.fabric.model import Address, Cable, Fabric, Kind, Node, Port

__all__ = ["Address", "Cable", "Fabric", "Kind", "Link", "Node", "Port"]
