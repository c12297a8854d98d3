"""Reference values, and how far a correct implementation may stray from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from . import dtypes
from .dtypes import FLOATS, HALVES, Array, Scalar, cast, ulp, widen


class InvalidError(Exception):
    """docs/semantics.md makes this call an error."""


class UndecidedError(Exception):
    """Correct implementations may differ here by more than rounding."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidError(message)


def require_size(count: float) -> int:
    require(count < 2**60, "too many elements")
    return int(count)


@dataclass(frozen=True)
class Value:
    data: Array
    error: Array = field(default_factory=lambda: np.zeros(()))
    """Bounds, by element, the distance from a correct implementation's value. Broadcasts."""

    @property
    def dtype(self) -> str:
        return dtypes.name_of(self.data)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def errors(self) -> Array:
        return np.broadcast_to(self.error, self.shape)

    def certain(self) -> Array:
        """The data, for an operation that the least error could upset."""
        if self.error.any():
            raise UndecidedError("the result depends on rounding")
        return self.data


Operand: TypeAlias = Value | Scalar


@dataclass(frozen=True)
class Call:
    """One step, with its arguments looked up and its parameters decoded."""

    op: str
    args: Sequence[Operand]
    params: dict[str, Any]

    def get(self, key: str, default: Any = None) -> Any:
        value = self.params.get(key)
        return default if value is None else value

    def tensor(self, position: int = 0) -> Value:
        arg = self.args[position]
        assert isinstance(arg, Value), f"{self.op} takes a tensor"
        return arg


def exact(data: Any) -> Value:
    return Value(np.asarray(data))


def rounded(result: Array, dtype: str, error: Array | float = 0.0) -> Value:
    """Stores a high-precision result that may be off by `error` before it is rounded."""
    data = cast(result, dtype)
    bound = np.asarray(error, np.float64)
    if not bound.any():
        return Value(data)
    # Half a unit each for the rounding of the reference and of the implementation.
    total = np.where(bound == 0, 0.0, bound + ulp(np.abs(result) + bound, dtype))
    total = np.where(np.isnan(total), np.inf, total)
    return Value(data, np.where(np.isfinite(data), total, 0.0).astype(np.float64))


def common_dtype(operands: Sequence[Operand]) -> str:
    dtype = dtypes.promote(x.dtype for x in operands if isinstance(x, Value))
    for x in operands:
        if not isinstance(x, Value):
            dtype = dtypes.promote_weak(dtype, x)
    return dtype


def fits(scalar: Scalar, dtype: str) -> bool:
    if dtype not in dtypes.INTEGERS or isinstance(scalar, float):
        return True
    low, high = dtypes.limits(dtype)
    return low <= scalar <= high


def convert(operand: Operand, dtype: str) -> Value:
    """An explicit conversion, which always rounds."""
    if not isinstance(operand, Value):
        require(fits(operand, dtype), f"{operand} does not fit {dtype}")
        return Value(cast(np.array(operand), dtype))
    if operand.dtype == dtype:
        return operand
    data = cast(operand.data, dtype)
    if not operand.error.any():
        return Value(data)
    x = widen(operand.data)
    if dtype in FLOATS:
        return Value(data, rounded(x, dtype, operand.error).error)
    low, high = x - operand.error, x + operand.error
    if dtype == "bool":
        steady = np.sign(low) == np.sign(high)
    else:
        steady = cast(low, dtype) == cast(high, dtype)
    if not steady.all():
        raise UndecidedError("the cast depends on rounding")
    return Value(data)


def promoted(operand: Operand, dtype: str) -> Value:
    """An implicit conversion: one to a 16-bit float may stop at float32."""
    value = convert(operand, dtype)
    if dtype not in HALVES or value is operand:
        return value
    source = np.asarray(operand.data if isinstance(operand, Value) else operand, np.float64)
    gap = np.where(np.isfinite(source), np.abs(source - widen(value.data)), 0.0)
    if np.isinf(gap).any():
        raise UndecidedError("the operand overflows unless it is held in float32")
    return Value(value.data, np.where(gap > 0, gap + ulp(source, "float32"), 0.0))
