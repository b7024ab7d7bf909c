"""Numbers as people read them."""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def amount(load: float) -> str:
    return f"{load:,.{0 if load >= 100 else 1}f}".removesuffix(".0")


def fixed(value: float | None, digits: int, error: float | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{digits}f}" + ("" if error is None else f" ±{error:,.{digits}f}")
