"""The thirteen data types: promotion, casts and rounding."""

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, TypeAlias

import jax
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

jax.config.update("jax_enable_x64", True)

Array: TypeAlias = NDArray[Any]
Scalar: TypeAlias = bool | int | float

UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = UNSIGNED + SIGNED
HALVES = ("float16", "bfloat16")
FULL_FLOATS = ("float32", "float64")
FLOATS = HALVES + FULL_FLOATS
NUMERIC = INTEGERS + FLOATS
ALL = ("bool", *NUMERIC)

_NAMES = {np.dtype(name): name for name in ALL}


def name_of(array: Array) -> str:
    return _NAMES[array.dtype]


@cache
def _promote_pair(a: str, b: str) -> str:
    return str(jax.numpy.promote_types(a, b).name)


def promote(dtypes: Iterable[str]) -> str:
    return reduce(_promote_pair, dtypes)


def promote_weak(dtype: str, scalar: Scalar) -> str:
    """The result type of a tensor with a Rust scalar."""
    if isinstance(scalar, float):
        return to_float(dtype)
    return "int64" if dtype == "bool" and not isinstance(scalar, bool) else dtype


def to_float(dtype: str) -> str:
    """The type to use where a float is needed."""
    if dtype in FLOATS:
        return dtype
    return "float64" if dtype in ("int64", "uint64") else "float32"


def to_total(dtype: str) -> str:
    """The type of a sum or product."""
    if dtype in FLOATS:
        return dtype
    return "uint64" if dtype in UNSIGNED else "int64"


def computed_in(dtype: str) -> str:
    return "float32" if dtype in HALVES else dtype


def limits(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


@cache
def float_info(dtype: str) -> Any:
    return ml_dtypes.finfo(np.dtype(dtype))


def epsilon(dtype: str) -> float:
    return float(float_info(dtype).eps)


def ulp(x: Array, dtype: str) -> Array:
    """The spacing of `dtype` at the magnitude of `x`."""
    info = float_info(dtype)
    size = np.clip(np.abs(x), float(info.smallest_normal), float(info.max))
    return np.asarray(np.ldexp(float(info.eps), np.frexp(size)[1] - 1))


def widen(x: Array) -> Array:
    """The same floats in a type with at least eleven more bits of precision."""
    return x.astype(np.longdouble if x.dtype == np.float64 else np.float64)


def cast(x: Array, dtype: str) -> Array:
    """xt's cast. `x` may also be extended precision."""
    x = np.asarray(x)
    if x.dtype == np.dtype(dtype):
        return x
    if _NAMES.get(x.dtype) in HALVES:
        x = x.astype(np.float32)
    with np.errstate(all="ignore"):
        if dtype in HALVES:
            return _round_to_odd(x).astype(dtype)
        if dtype in INTEGERS and x.dtype.kind == "f":
            low, high = (np.array(v, dtype).astype(np.longdouble) for v in limits(dtype))
            whole = np.trunc(np.where(np.isnan(x), 0, x).astype(np.longdouble))
            return np.asarray(np.clip(whole, low, high)).astype(dtype)
        return x.astype(dtype)


def _round_to_odd(x: Array) -> Array:
    """To float32, such that rounding on to a 16-bit float amounts to rounding once."""
    exact = x if x.dtype.kind == "f" else x.astype(np.longdouble)
    near = exact.astype(np.float32)
    inexact = (near != exact) & np.isfinite(near)
    overshot = inexact & (np.abs(near) > np.abs(exact))
    bits = (near.view(np.uint32) - overshot.astype(np.uint32)) | inexact.astype(np.uint32)
    return np.asarray(bits).view(np.float32)
