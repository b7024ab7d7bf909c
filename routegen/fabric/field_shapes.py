"""Topologies of diameter two that are built on a finite field."""

import itertools
from typing import NamedTuple

from routegen.fabric.shapes import Edges, Layout, each_place, require, switch_name

_LARGEST = 1000  # far past what InfiniBand's LIDs and ports allow


class _Field(NamedTuple):
    """An element's number has the coefficients of its polynomial as digits, so a prime field has the usual ones."""

    plus: list[list[int]]
    times: list[list[int]]
    powers: list[int]  # of the first primitive element, from 1 on


def _prime_power(order: int) -> tuple[int, int] | None:
    from flint import fmpz

    factors = fmpz(order).factor() if order < _LARGEST else []
    return (int(factors[0][0]), factors[0][1]) if len(factors) == 1 else None


def _field(prime: int, degree: int) -> _Field:
    from flint import fmpz_poly, fq_default_ctx

    field = fq_default_ctx(prime, degree)
    elements = [field(fmpz_poly(list(digits[::-1]))) for digits in each_place(*[prime] * degree)]
    number = {element: at for at, element in enumerate(elements)}
    orbits = ([number[base**power] for power in range(len(elements) - 1)] for base in elements[1:])
    return _Field(
        [[number[one + other] for other in elements] for one in elements],
        [[number[one * other] for other in elements] for one in elements],
        next(orbit for orbit in orbits if len(set(orbit)) == len(orbit)),
    )


def slim_fly(order: int) -> Layout:
    """The graph of McKay, Miller and Širáň, as Besta and Hoefler use it (SC 2014)."""
    power = _prime_power(order)
    require(
        order > 2 and bool(power), f"Slim Fly takes a prime power above 2 and below {_LARGEST:,}, such as 5, 8 or 9"
    )
    degree = (3 * order - (0, 1, 0, -1)[order % 4]) // 2

    def edges() -> Edges:
        plus, times, powers = _field(*power or ())
        # In an odd field these steps and their negatives are the generator sets. In an even one, -x is x.
        count = (order + 1) // 4 if order % 2 else order // 2
        for side in (0, 1):
            steps = [powers[(2 * each + side) % len(powers)] for each in range(count)]
            joined = sorted({tuple(sorted((one, plus[one][step]))) for one in range(order) for step in steps})
            for column, (one, other) in itertools.product(range(order), joined):
                yield f"sw-{side}-{column}-{one}", f"sw-{side}-{column}-{other}"
        for x, slope, offset in each_place(order, order, order):
            yield f"sw-0-{x}-{plus[times[slope][x]][offset]}", f"sw-1-{slope}-{offset}"

    return Layout(2 * order**2, degree, edges, lambda _: degree // 2)


def polar_fly(order: int) -> Layout:
    """The polarity graph of Erdős and Rényi, as Lakhotia et al. use it (SC 2022).

    Switches are the points of the projective plane, and two are joined if their vectors are orthogonal.
    """
    power = _prime_power(order)
    require(bool(power), f"PolarFly takes a prime power below {_LARGEST:,}, such as 7, 8 or 9")

    def edges() -> Edges:
        plus, times, _ = _field(*power or ())
        points = [(0, 0, 1), *((0, 1, z) for z in range(order)), *((1, y, z) for y, z in each_place(order, order))]
        for at, (x, y, z) in enumerate(points):
            by_x, by_y, by_z = times[x], times[y], times[z]
            for other in points[at + 1 :]:
                if not plus[plus[by_x[other[0]]][by_y[other[1]]]][by_z[other[2]]]:
                    yield switch_name("sw", (x, y, z)), switch_name("sw", other)

    return Layout(order**2 + order + 1, order + 1, edges, lambda _: (order + 1) // 2)
