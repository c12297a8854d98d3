"""The accuracy bounds of docs/semantics.md as numbers."""

import math

import numpy as np

from ..dtypes import Array, computed_in, epsilon

FUNCTION_ULPS = 3.5
"""With the half unit of the final rounding, the 4 ULP of docs/semantics.md."""

GELU_ABSOLUTE = {"float32": 1e-7, "float64": 1e-15}


def roundoff(dtype: str) -> float:
    """The relative error of one correctly rounded operation."""
    return epsilon(computed_in(dtype)) / 2


def sum_depth(count: int) -> float:
    """How many roundings a term may meet: any order if short, else pairwise over blocks."""
    return min(count, 64 + math.log2(max(count, 1)))


def dot_depth(count: int) -> float:
    """The same for a dot product, which may run in sequence; long ones err at random."""
    return 1 + min(count, 32 + math.sqrt(count))


def on_grid(x: Array, steps: int = 16) -> bool:
    """Whether all elements are multiples of `1 / steps`."""
    return bool((np.rint(x * steps) == x * steps).all())


def sum_error(magnitude: Array, depth: Array | float, dtype: str, grid: int | None) -> Array:
    """The error of adding terms whose absolute values total `magnitude`.

    There is none, in any order, while multiples of `1 / grid` fit the significand.
    """
    error = np.asarray(depth * roundoff(dtype) * magnitude)
    if grid is None:
        return error
    return np.where(magnitude * grid <= 1 / roundoff(dtype), 0.0, error)
