"""Runs a case's program under the rules of docs/semantics.md."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .dtypes import Array
from .encoding import Json, decode_scalar
from .ops import contractions, creation, elementwise, movement, reductions
from .values import Call, InvalidError, Operand, Value

_COMPUTING = creation.OPS | elementwise.OPS | reductions.OPS | contractions.OPS

OPERATIONS = frozenset(_COMPUTING.keys() | movement.MAPS.keys())


@dataclass(frozen=True)
class Executed:
    """A step that has run. `numbers` has each argument's value number, if it is a tensor."""

    call: Call
    numbers: Sequence[int | None]
    results: Sequence[Value]


def apply(call: Call) -> list[Value]:
    """Raises `InvalidError` where xt must return an error."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            if call.op in movement.MAPS:
                return movement.move(call)
            return [_COMPUTING[call.op](call)]
        except (ValueError, IndexError, OverflowError) as refusal:
            raise InvalidError(str(refusal)) from refusal


def evaluate(inputs: Sequence[Array], steps: Sequence[Json]) -> list[Executed]:
    values = [Value(x) for x in inputs]
    trace = []
    for step in steps:
        args = [_argument(arg, values) for arg in step["args"]]
        params = {k: _parameter(v, values) for k, v in step.items() if k not in ("op", "args")}
        call = Call(step["op"], args, params)
        numbers = [arg if isinstance(arg, int) else None for arg in step["args"]]
        trace.append(Executed(call, numbers, apply(call)))
        values += trace[-1].results
    return trace


def _argument(arg: int | Json, values: Sequence[Value]) -> Operand:
    if isinstance(arg, int):
        return values[arg]
    ((kind, scalar),) = arg.items()
    return float(scalar) if kind == "float" else decode_scalar(scalar)


def _parameter(item: Any, values: Sequence[Value]) -> Any:
    match item:
        case list():
            return [_parameter(element, values) for element in item]
        case {"slice": bounds}:
            return slice(*bounds)
        case {"value": number}:
            return values[number]
        case "nan" | "inf" | "-inf":
            return float(item)
        case "...":
            return ...
        case "new":
            return None
    return item
