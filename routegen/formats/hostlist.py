"""Node lists as Slurm writes them, such as `login1,node[01-16,40]`."""

import math
import re
from collections.abc import Iterable
from itertools import groupby, product

from ClusterShell.RangeSet import RangeSet, RangeSetException

from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LISTED_NAMES

_RANGE = r"\s*[0-9]+(?:-[0-9]+)?\s*"
_BRACKETS = re.compile(rf"\[({_RANGE}(?:,{_RANGE})*)\]")
_TERM = re.compile(r"(?:\[[^][]*\]|[^,])+")


def expand(text: str) -> list[str]:
    """The names in the order in which they are written. Brackets that hold no numbers stay as they are."""
    terms = [_BRACKETS.split(term.strip()) for term in _TERM.findall(text) if term.strip()]
    try:
        if sum(math.prod(map(_size, parts[1::2])) for parts in terms) > MAX_LISTED_NAMES:
            raise InputError(f'the node list "{text[:80]}" is over the limit of {MAX_LISTED_NAMES:,} names')
        choices = [[_numbers(part) if at % 2 else [part] for at, part in enumerate(parts)] for parts in terms]
    except (RangeSetException, ValueError):
        cause = "a range runs from the lower number to the higher, and both have the same leading zeros"
        raise InputError(f'"{text[:80]}" is not a node list: {cause}') from None
    return ["".join(parts) for term in choices for parts in product(*term)]


def fold(names: Iterable[str]) -> str:
    """A node list that `expand` turns into these names, in this order, which the library's own folding would lose."""
    terms = []
    for (prefix, digits), found in groupby(map(_numbered, names), lambda parts: parts[:2]):
        numbers = [parts[2] for parts in found]
        runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
        ranges = ",".join(f"{run[0]:0{digits}}" + f"-{run[-1]:0{digits}}" * (len(run) > 1) for run in runs)
        if not digits:
            terms += [prefix] * len(numbers)
        else:
            terms.append(prefix + (f"[{ranges}]" if len(numbers) > 1 else ranges))
    return ",".join(terms)


def _numbered(name: str) -> tuple[str, int, int]:
    """The text before the number that ends a name, the count of its digits, and its value."""
    found = re.fullmatch(r"(.*?)([0-9]{1,9})", name)
    return (found[1], len(found[2]), int(found[2])) if found else (name, 0, 0)


def is_only_a_list(text: str) -> bool:
    """Whether some brackets cannot be a shell pattern's set of digits: `[1-16]` and `[1,3]`, but not `[1-6]`."""
    return any(re.search(r",|[0-9]{2}-|-[0-9]{2}", ranges) for ranges in _BRACKETS.findall(text))


def _size(ranges: str) -> int:
    """Counted without the library, which would spell the numbers out."""
    return sum(abs(int(each.rpartition("-")[2]) - int(each.partition("-")[0])) + 1 for each in ranges.split(","))


def _numbers(ranges: str) -> list[str]:
    """One range at a time, as a `RangeSet` sorts what it holds."""
    return [number for each in ranges.split(",") for number in RangeSet(each.strip()).striter()]
