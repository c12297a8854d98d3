"""Vector-Jacobian products of an evaluated program, from PyTorch in float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .dtypes import FLOATS, Array, epsilon, name_of
from .evaluate import Executed
from .ops import elementwise, movement
from .ops.reductions import row_layout
from .values import Call, UndecidedError, Value, convert

_RENAMED: dict[str, Callable[..., Tensor]] = {
    "rem": torch.remainder,
    "gelu": torch.nn.functional.gelu,
    "cast": torch.clone,
}
_ON_ROWS: dict[str, Callable[[Tensor, Call], Tensor]] = {
    "sum": lambda x, _: x.sum(-1),
    "prod": lambda x, _: x.prod(-1),
    "mean": lambda x, _: x.mean(-1),
    "min": lambda x, _: x.amin(-1),
    "max": lambda x, _: x.amax(-1),
    "median": lambda x, _: x.quantile(0.5, -1, interpolation="midpoint"),
    "frobenius_norm": lambda x, _: torch.linalg.vector_norm(x, dim=-1),
    "logsumexp": lambda x, _: x.logsumexp(-1),
    "var": lambda x, call: x.var(-1, correction=int(call.get("unbiased", True))),
    "std": lambda x, call: x.std(-1, correction=int(call.get("unbiased", True))),
}
_OTHERS: dict[str, Callable[..., Tensor]] = {
    "floor_div": lambda _, a, b: torch.div(a, b, rounding_mode="floor"),
    # Zero at the bounds: PyTorch's releases differ there.
    "clip": lambda call, x: x.where((x > call.get("min", -inf)) & (x < call.get("max", inf)), 0),
    "cumsum": lambda call, x: x.cumsum(call.params["axis"]),
    "cumprod": lambda call, x: x.cumprod(call.params["axis"]),
    "softmax": lambda call, x: x.softmax(call.params["axis"]),
    "log_softmax": lambda call, x: x.log_softmax(call.params["axis"]),
    "kron": lambda _, a, b: torch.kron(a.contiguous(), b.contiguous()),
    "einsum": lambda call, *xs: torch.einsum(call.params["spec"], *xs),
    "trace": lambda call, x: x.diagonal(call.get("k", 0), -2, -1).sum(-1),
    "index_add": lambda call, x, i, source: x.index_add(call.params["axis"], i.long(), source),
}
_ONLY_ADDING = {"add", "sub", "neg", "abs", "relu", "clip", "maximum", "minimum", "cast"}
_ONLY_ADDING |= {"sum", "cumsum", "trace", "index_add", *elementwise.STEPS, *movement.MAPS}
"""Backward passes that are exact on a seed of small multiples of a quarter."""

_CANCELLING = ("tanh", "sigmoid", "expm1", "gelu")
"""Their usual derivatives, such as `1 - y * y`, err by an absolute amount where they are small."""

_EPSILONS = 32
"""docs/semantics.md does not bound a gradient's error: this leaves room for any sound formula."""


@dataclass(frozen=True)
class Gradients:
    wrt: list[int]
    values: list[Array]
    rtol: float
    atol: float


def _tensor(x: Any) -> Tensor:
    return torch.from_numpy(np.array(x, np.float64))


def _forward(call: Call, args: Sequence[Tensor]) -> list[Tensor]:
    """Only the derivatives of the results are used; their values are the oracle's."""
    if call.op == "broadcast":
        return list(torch.broadcast_tensors(*args))
    if call.op in movement.MAPS:
        sources = [_tensor(movement.fill_value(call))]
        sources += [args[position] for position in movement.source_positions(call)]
        pool = torch.cat([x.flatten() for x in sources])
        return [
            _tensor(x.data) if isinstance(x, Value) else pool[torch.from_numpy(np.array(x))]
            for x in movement.element_map(call)
        ]
    if call.op in _ON_ROWS:
        order, rows, shape = row_layout(call)
        return [_ON_ROWS[call.op](args[0].permute(order).reshape(rows), call).reshape(shape)]
    if call.op in _OTHERS:
        return [_OTHERS[call.op](call, *args)]
    return [(_RENAMED.get(call.op) or getattr(torch, call.op))(*args)]


def _holding(x: Tensor, data: Array) -> Tensor:
    """`x` with other values, so that ties and kinks fall where the case's dtype puts them."""
    held = x.clone()
    held.detach().copy_(_tensor(data))
    return held


class _Noise:
    """Stands in for an implementation's rounding, to measure what a program makes of it."""

    def __init__(self, run: int, relative: float) -> None:
        self._random = np.random.default_rng(run)
        self._relative = relative

    def _signs(self, x: Tensor) -> Tensor:
        return _tensor(self._random.integers(0, 2, tuple(x.shape)) * 2 - 1)

    def _backward(self, gradient: Tensor) -> Tensor:
        if not gradient.isfinite().all():
            raise UndecidedError("a later step may mask this gradient or multiply it by zero")
        size = _largest(gradient.numpy()) * self._relative
        return gradient + self._signs(gradient) * size * (gradient != 0)

    def slope(self, x: Tensor) -> Tensor:
        return self._signs(x) * self._relative * x

    def __call__(self, x: Tensor, reference: Value) -> Tensor:
        noisy = x + self._signs(x) * _tensor(reference.errors)
        noisy.register_hook(self._backward)
        return noisy


def _largest(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def _backward(
    inputs: Sequence[Array], trace: Sequence[Executed], seed: Array, noise: _Noise | None
) -> dict[int, Array]:
    """The gradient of every float input that reaches the result."""
    values = [_tensor(x).requires_grad_(name_of(x) in FLOATS) for x in inputs]
    for step in trace:
        dtype = step.results[0].dtype
        is_live = dtype in FLOATS and not step.call.op.endswith("_like")
        if not (is_live and any(values[n].requires_grad for n in step.numbers if n is not None)):
            values += [_tensor(x.data) for x in step.results]
            continue
        args = [
            _tensor(convert(arg, dtype).data) if number is None else values[number]
            for number, arg in zip(step.numbers, step.call.args, strict=True)
        ]
        for x, reference in zip(_forward(step.call, args), step.results, strict=True):
            tilt = noise.slope(args[0]) if noise and step.call.op in _CANCELLING else 0
            held = _holding(x + tilt, reference.data)
            values.append(noise(held, reference) if noise and x.requires_grad else held)
    result = values[-len(trace[-1].results)]
    if not result.requires_grad:
        raise UndecidedError("no input reaches the result")
    result.backward(_tensor(seed))
    leaves = enumerate(values[: len(inputs)])
    return {number: x.grad.numpy() for number, x in leaves if x.grad is not None}


def gradients(inputs: Sequence[Array], trace: Sequence[Executed], seed: Array) -> Gradients:
    wanted = _backward(inputs, trace, seed, None)
    dtypes = {name_of(x) for x in inputs} | {x.dtype for step in trace for x in step.results}
    eps = max(epsilon(dtype) for dtype in dtypes if dtype in FLOATS)
    scale = max(_largest(x) for x in (seed, *wanted.values()))
    drift = 0.0
    for run in range(8 if sum(x.size for x in inputs) < 1000 else 2):
        noisy = _backward(inputs, trace, seed, _Noise(run, 4 * eps))
        with np.errstate(invalid="ignore"):
            drift = max(drift, *(_largest(np.asarray(noisy[n] - x)) for n, x in wanted.items()))
    if drift > 1000 * eps * max(scale, 1):
        raise UndecidedError("the gradient is ill-conditioned")
    rtol, atol = _EPSILONS * eps, _EPSILONS * eps * scale + 4 * drift
    if all(step.call.op in _ONLY_ADDING for step in trace):
        rtol = atol = 0.0
    values = [np.asarray(x + 0.0, inputs[number].dtype) for number, x in wanted.items()]
    return Gradients(list(wanted), values, rtol, atol)
