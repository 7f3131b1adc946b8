"""The simple functions of a size that a number may stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from math import isclose
from typing import Any, TypeAlias

import numpy as np

from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.reals import Float, compute

Formula: TypeAlias = "Dim | Float"
Point: TypeAlias = Mapping[Expr, int]

LEAST_TELLING = 8  # of smaller sizes, too many numbers are multiples by chance

_HALVES: list[Callable[[Any], Any]] = [lambda s: s // 2, lambda s: (s + 1) // 2, lambda s: (s - 1) // 2]
_LARGER: list[Callable[[Any], Any]] = [lambda s: s + 1, lambda s: 2 * s, lambda s: 2 * s - 1]
_SHARES = [(1, 4), (3, 4), (1, 3), (2, 3)]
_POWERS = (1, -1, 0.5, -0.5, 2, -2)
_DIVISORS = (1, 2, 3, 4, 5, 8, 10, 16)


def is_close(left: float, right: float) -> bool:
    """As close as float32 keeps a number."""
    return isclose(left, right, rel_tol=5e-7)


def as_fraction(number: int, size: Dim, saved: int) -> Dim | None:
    """A half, a quarter or a third of `size`, if that is what the number was. A 1 is a half at most."""
    for half in _HALVES:
        if half(saved) == number:
            return half(size)  # type: ignore[no-any-return]
    shares = (top * size // bottom for top, bottom in _SHARES if top * saved // bottom == number > 1)
    return next(shares, None)


def as_integer(number: int, size: Dim, saved: int) -> Iterator[Dim]:
    """The plainest formula comes first."""
    for form in (lambda s: s, lambda s: s - 1, *_HALVES, *(_LARGER if saved >= LEAST_TELLING else ())):
        if form(saved) == abs(number):
            yield form(size) * (-1 if number < 0 else 1)


def as_real(number: float, size: Dim, saved: int) -> Iterator[Float]:
    sign = -1 if number < 0 else 1
    for scale, power in (1, 1), (1, -1), (1, 0.5), (1, -0.5), (0.5, 1), (2, -1):
        for less in 0, 1:
            if saved > less and is_close(scale * (saved - less) ** power, abs(number)):
                yield scaled_power(sign * scale, size - less, power)
    for form in _LARGER if saved >= LEAST_TELLING else ():
        if is_close(1 / form(saved), abs(number)):
            yield scaled_power(sign, form(size), -1)
    if saved > 1 and is_close(np.log(saved), number):
        yield compute("log", "float64", size)
    if float(number).is_integer():
        yield from (scaled_power(1, each, 1) for each in as_integer(int(number), size, saved))


def scaled_power(scale: float, size: Dim, power: float) -> Float:
    """In float64, as Python worked it out."""
    base = compute({1: "positive", 0.5: "sqrt", 2: "square"}[abs(power)], "float64", size)
    if power < 0:
        return compute("divide", "float64", float(scale), base)
    return base if scale == 1 else compute("multiply", "float64", float(scale), base)


def fitted(numbers: Sequence[Any], points: Sequence[Point], sizes: Sequence[Dim]) -> Formula | None:
    """The plainest formula of one of `sizes` that gives each number at its point."""
    series = {size: [substitute(size, point) for point in points] for size in sizes}
    series = {size: values for size, values in series.items() if len(set(values)) > 1}
    fits = _integer_fits if isinstance(numbers[0], int) else _real_fits
    found = (fit for size, values in series.items() for fit in fits(numbers, size, values))
    return min(found, key=lambda fit: fit[0], default=(0, None))[1]


def _integer_fits(numbers: Sequence[int], size: Dim, values: list[int]) -> Iterator[tuple[float, Formula]]:
    """(a*size + b) // divisor, rounded down, up or to the nearest, with how far each is from plain."""
    (low, at_low), *_, (high, at_high) = sorted(zip(values, numbers, strict=True))
    for divisor in _DIVISORS:
        scale = round(divisor * (at_high - at_low) / (high - low))
        for rounding in dict.fromkeys([0, divisor - 1, divisor // 2]):
            offsets = {n - (scale * v + rounding) // divisor for n, v in zip(numbers, values, strict=True)}
            if scale and len(offsets) == 1:
                offset = offsets.pop()
                cost = divisor + abs(scale) + abs(offset) / 2 + bool(rounding)
                yield cost, (scale * size + rounding) // divisor + offset


def _real_fits(numbers: Sequence[float], size: Dim, values: list[int]) -> Iterator[tuple[float, Formula]]:
    for power, less in product(_POWERS, (0, 1, -1)):
        if min(values) > less:
            first, *others = (n / (v - less) ** power for n, v in zip(numbers, values, strict=True))
            if all(is_close(first, other) for other in others):
                plain = Fraction(first).limit_denominator(10_000)
                scale = float(plain) if is_close(float(plain), first) else first
                yield abs(less) + (scale != 1), scaled_power(scale, size - less, power)
    if all(float(number).is_integer() for number in numbers):
        for cost, whole in _integer_fits(list(map(int, numbers)), size, values):
            yield cost, scaled_power(1, whole, 1)  # type: ignore[arg-type]
