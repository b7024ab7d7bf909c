"""Users' text, made safe to show, and put in order."""

import re


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot end a line or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def natural(name: str) -> list[str]:
    """A key to sort names by, with the numbers in them compared by value."""
    return [part.zfill(24) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]
