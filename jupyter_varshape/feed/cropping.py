"""How much of an output axis belongs to the input, when the input was padded at its far end."""

from fractions import Fraction
from math import ceil

import numpy as np

from jupyter_varshape.symbolic.evaluate import Program, substitute
from jupyter_varshape.symbolic.expr import Dim, Expr

_FAR = 1 << 20
_SPAN = 1 << 12
_LONG_RUN = 720_720 << 10  # a multiple of every likely stride


def input_part(length: Expr, axis: Expr, unpadded: Expr) -> Dim:
    """What to keep of `length`, an output's formula in the padded `axis`, for an input of `unpadded`.

    Mostly that is the formula at the unpadded size. A formula such as a U-Net's 16*(H//16) climbs in stairs,
    and means nothing between accepted sizes, so there the padding is taken off at the formula's slope.
    """
    program = Program([length], [axis])
    slope = Fraction(program.at(_FAR + _LONG_RUN)[0] - program.at(_FAR)[0], _LONG_RUN).limit_denominator(
        _SPAN
    )
    tallest_stair = np.diff(program.over(np.arange(_FAR, _FAR + _SPAN))[0]).max()
    if tallest_stair <= ceil(slope):
        part: Dim = substitute(length, {axis: unpadded})
        return part
    return length - (axis - unpadded) * slope.numerator // slope.denominator
