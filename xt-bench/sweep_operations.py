"""The operations of the sweep in NumPy and PyTorch, each like its twin in `src/bin/xt-sweep/operations.rs`.

A line gives a name, NumPy's function and PyTorch's, with `None` for one that is lacking. The functions are called with
the case's tensors and then its integers. xt's side ignores what follows a dot in a name.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from sweep_cases import (
    FLOATS,
    INTEGERS,
    LAYOUTS,
    USUAL_LAYOUTS,
    Arguments,
    Form,
    Operation,
    Shape,
    axes,
    axes_or_all,
    only,
    root,
)
from sweep_cases import Operand as X
from torch.nn.utils import rnn

OPERATIONS: dict[str, Operation] = {}
RNG = np.random.default_rng(0)
ORDERS = ("wide", "sorted", "reversed", "equal")
POSITIVE = ("positive",)


def add(name: str, numpy: Any, pytorch: Any, arguments: Arguments | None = None, **options: Any) -> None:
    OPERATIONS[name] = Operation(name, numpy, pytorch, arguments or Operation.arguments, **options)


def alike(names: str, family: Callable[..., None] = add, **options: Any) -> None:
    """Adds operations that the peers have under xt's name, if at all."""
    for name in names.split():
        family(name, getattr(np, name, None), getattr(torch, name), **options)


def given(*integers: int) -> Arguments:
    return lambda s, k: [X(s), *integers]


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def indices(bound: int, *shape: int) -> X:
    return X(shape, f"index{bound}")


def written(target: Any, index: Any, value: Any) -> Any:
    target[index] = value
    return target


VECTOR = only("vector", lambda n, short: (n,))
SIDE = only("vector", lambda n, short: (root(n),))
SQUARE = only("square", lambda n, short: (root(n), root(n)))
CUBE = only("cube", lambda n, short: (root(n, 3),) * 3)

# Views
view = partial(add, view=True)
view("reshape", lambda x, n: x.reshape(n, -1), lambda x, n: x.reshape(n, -1), lambda s, k: [X(s), s[1]])
view("flatten", lambda x: x.reshape(-1), torch.flatten)
view("flatten_axes", lambda x: x.reshape(-1, x.shape[2]), lambda x: x.flatten(0, 1), forms=CUBE)
view("permute", lambda x: x.transpose(1, 2, 0), lambda x: x.permute(1, 2, 0), forms=CUBE)
view("transpose", np.ndarray.transpose, torch.t)
view("swapaxes", lambda x: x.swapaxes(0, -1), lambda x: x.swapaxes(0, -1), forms=CUBE)
view("moveaxis", lambda x: np.moveaxis(x, 0, -1), lambda x: x.movedim(0, -1), forms=CUBE)
view("squeeze", np.ndarray.squeeze, torch.squeeze, lambda s, k: [X((s[0], 1, s[1]))])
view("unsqueeze", lambda x: x[:, None], lambda x: x.unsqueeze(1))
view("flip", np.flip, lambda x, k: x.flip(k), forms=axes)
view("broadcast_to", lambda x, *s: np.broadcast_to(x, s), torch.Tensor.expand, lambda s, k: [X((s[0], 1)), *s])
view("broadcast", np.broadcast_arrays, torch.broadcast_tensors, lambda s, k: [X((s[0], 1)), X((1, s[1]))])
halves = partial(view, arguments=lambda s, k: [X(s), k, s[k] // 2, s[k] - s[k] // 2], forms=axes)
halves("split", lambda x, k, a, b: np.split(x, [a], k), lambda x, k, a, b: x.split([a, b], k))
view("windows", lambda x, k: sliding_window_view(x, 2, k), lambda x, k: x.unfold(k, 2, 1), forms=axes)
view("diagonal", np.ndarray.diagonal, torch.diagonal)
view("slice", lambda x: x[1:, ::2], lambda x: x[1:, ::2])
view("row", lambda x: x[1], lambda x: x[1])
view("iter", list, torch.unbind, forms=SQUARE)
grid = partial(view, arguments=lambda s, k: [X(s), X(s)], forms=SIDE)
grid("meshgrid", partial(np.meshgrid, copy=False), partial(torch.meshgrid, indexing="xy"))
grid("meshgrid_ij", partial(np.meshgrid, copy=False, indexing="ij"), partial(torch.meshgrid, indexing="ij"))

# Single elements
alike("abs sign floor ceil round trunc exp expm1 sin cos tan atan sinh cosh tanh erf sigmoid square nan_to_num")
alike("sqrt rsqrt log1p log2 log10", fills=POSITIVE)
alike("log", fills=("positive", "sparse"))
alike("asin acos", fills=("unit",))
alike("isnan isinf isfinite isposinf isneginf logical_not", grad=False)
alike("bitwise_not", dtypes=INTEGERS)
add("neg", np.negative, torch.neg)
add("relu", lambda x: np.maximum(x, 0), torch.relu)
add("gelu", None, F.gelu, dtypes=FLOATS)
add("reciprocal", lambda x: 1 / x, torch.reciprocal, fills=POSITIVE)
add("contiguous", np.ascontiguousarray, torch.Tensor.contiguous, layouts=USUAL_LAYOUTS[1:])
for to in (*FLOATS, "int32", "bool"):
    casts = operator.methodcaller("astype", to), operator.methodcaller("to", getattr(torch, to))
    add(f"cast_{to}", *casts, dtypes=tuple(d for d in FLOATS + INTEGERS if d != to), grad=to in FLOATS)

# Pairs of elements
pair = partial(add, arguments=lambda s, k: [X(s), X(s)], layouts=(*USUAL_LAYOUTS, "both-transposed", "second-column"))
ratio = partial(pair, arguments=lambda s, k: [X(s), X(s, "positive")])
alike("add maximum minimum", pair)
alike("pow atan2", pair, fills=POSITIVE)
alike("bitwise_and bitwise_or bitwise_xor", pair, dtypes=INTEGERS)
alike("not_equal less less_equal greater greater_equal isclose", pair, grad=False)
alike("logical_and logical_or logical_xor", pair, fills=("sparse",), grad=False)
alike("allclose", pair, fills=("zero",), grad=False)
pair("sub", np.subtract, torch.sub)
pair("mul", np.multiply, torch.mul)
pair("equal", np.equal, torch.eq, grad=False)
ratio("div", np.divide, torch.div)
ratio("rem", np.remainder, torch.remainder)
ratio("floor_div", np.floor_divide, torch.floor_divide, grad=False)
add("mul_number", operator.mul, operator.mul, given(3))
add("div_number", operator.truediv, operator.truediv, given(3))
add("floor_div_number", operator.floordiv, operator.floordiv, given(3), grad=False)
add("pow_number.2", operator.pow, operator.pow, given(2))
add("pow_number.5", operator.pow, operator.pow, given(5))
add("less_number", operator.lt, operator.lt, given(1), grad=False)
add("clip", np.clip, torch.clamp, given(1, 5), ties=True)
add("clip_min", np.maximum, torch.clamp_min, given(1), ties=True)
add("clip_max", np.minimum, torch.clamp_max, given(1), ties=True)
choice = partial(pair, arguments=lambda s, k: [X(s), X(s), X(s, "mask")])
choice("select", lambda a, b, m: np.where(m, a, b), lambda a, b, m: torch.where(m, a, b))
masked = partial(add, arguments=lambda s, k: [X(s), X(s, "mask")])
masked("masked_fill", lambda x, m: np.where(m, 1, x), lambda x, m: x.masked_fill(m, 1))

# Writes in place. Both sides know them by the `assign` in their names.
write = partial(pair, layouts=(*USUAL_LAYOUTS[:3], "both-transposed", "second-column"), grad=False)
write("add_assign", operator.iadd, operator.iadd)
write("mul_assign", operator.imul, operator.imul, arguments=lambda s, k: [X(s), X(s, "one")])
write("assign", lambda x, y: written(x, ..., y), torch.Tensor.copy_)
write = partial(add, layouts=USUAL_LAYOUTS[:3], grad=False)
write("assign_number", lambda x: written(x, ..., 1), lambda x: x.fill_(1))
write("assign_mask", lambda x, m: written(x, m, 1), lambda x, m: written(x, m, 1), lambda s, k: [X(s), X(s, "mask")])
write = partial(write, arguments=lambda s, k: [X(s), X((s[0] // 2, s[1])), X((s[0] // 2,), f"distinct{s[0]}")])
write("assign_rows", lambda x, y, i: written(x, i, y), lambda x, y, i: written(x, i, y))
tail = partial(add, arguments=lambda s, k: [X(s), X((s[0] - 1, s[1]))])
tail("with_slice", lambda x, y: written(x.copy(), np.s_[1:], y), lambda x, y: written(x.clone(), np.s_[1:], y))

# Reductions and scans
reduction, along = partial(add, forms=axes_or_all), partial(add, forms=axes)
reduction("sum", np.ndarray.sum, torch.sum)
reduction("prod", np.ndarray.prod, torch.prod, fills=("sign",))
reduction("min", np.ndarray.min, torch.amin)
reduction("max", np.ndarray.max, torch.amax)
reduction("all", np.ndarray.all, torch.all, fills=POSITIVE, grad=False)
reduction("any", np.ndarray.any, torch.any, fills=("zero",), grad=False)
reduction("argmin", np.ndarray.argmin, torch.argmin, fills=("wide",), grad=False)
reduction("argmax", np.ndarray.argmax, torch.argmax, fills=("wide",), grad=False)
reduction("mean", np.ndarray.mean, torch.mean)
reduction("var", partial(np.var, ddof=1), torch.var)
reduction("std", partial(np.std, ddof=1), torch.std, ties=True)  # at equal values, rounding decides its gradient
reduction("var_biased", np.var, partial(torch.var, correction=0))
reduction("std_biased", np.std, partial(torch.std, correction=0), ties=True)
reduction("frobenius_norm", lambda x, k=None: np.linalg.norm(x, axis=k), lambda x, k=None: x.norm(dim=k))
reduction("logsumexp", None, lambda x, k=(0, 1): x.logsumexp(k))
along("cumsum", np.ndarray.cumsum, torch.cumsum)
along("cumprod", np.ndarray.cumprod, torch.cumprod, fills=("sign",))
alike("softmax log_softmax", along, dtypes=FLOATS)
along("diff", lambda x, k: np.diff(x, 1, k), lambda x, k: x.diff(1, k))


# Order
def first_sorted(x: np.ndarray, axis: int, k: int) -> np.ndarray:
    return np.sort(np.partition(x, k - 1, axis).take(range(k), axis), axis)


def last_sorted(x: np.ndarray, axis: int, k: int) -> np.ndarray:
    return np.flip(np.sort(np.partition(x, -k, axis).take(range(-k, 0), axis), axis), axis)


def unique_all(x: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.unique(x, return_index=True, return_inverse=True, return_counts=True)


LEVELS = [0.1, 0.5, 0.9]
order = partial(along, fills=ORDERS)
order("sort", np.sort, lambda x, k: x.sort(dim=k, stable=True)[0])
order("sort_descending", lambda x, k: np.flip(np.sort(x, k), k), lambda x, k: x.sort(k, True)[0], ties=True)
order("argsort", partial(np.argsort, stable=True), lambda x, k: x.argsort(dim=k, stable=True), grad=False)
order("argsort_descending", None, lambda x, k: x.argsort(dim=k, descending=True, stable=True), grad=False)
order("median", np.median, lambda x, k: x.quantile(0.5, k), ties=True)
order("quantile", lambda x, k: np.quantile(x, 0.3, k), lambda x, k: x.quantile(0.3, k), ties=True)
order("quantiles", lambda x, k: np.quantile(x, LEVELS, k), lambda x, k: x.quantile(x.new_tensor(LEVELS), k), ties=True)
top = partial(order, arguments=lambda s, k: [X(s), k, min(s[k] // 2, 20)], ties=True)
top("topk", last_sorted, lambda x, k, n: x.topk(n, k)[0])
top("topk_ascending", first_sorted, lambda x, k, n: x.topk(n, k, False)[0])
top("argtopk", None, lambda x, k, n: x.topk(n, k)[1], grad=False)
top("argtopk_ascending", None, lambda x, k, n: x.topk(n, k, False)[1], grad=False)
add("unique", np.unique, torch.unique, fills=ORDERS, grad=False)
add("unique_all", unique_all, None, fills=ORDERS, grad=False)
search = partial(add, arguments=lambda s, k: [X(s), X(s[:1], "sorted0")], fills=ORDERS, grad=False)
search("searchsorted", lambda x, a: a.searchsorted(x), lambda x, a: torch.searchsorted(a, x))
search("searchsorted_right", lambda x, a: a.searchsorted(x, "right"), lambda x, a: torch.searchsorted(a, x, right=True))
alike("bincount", forms=VECTOR, fills=POSITIVE, dtypes=INTEGERS)
weighted = partial(add, arguments=lambda s, k: [X(s), indices(root(s[0]), *s)], forms=VECTOR, grad=False)
weighted("bincount_weighted", lambda w, i: np.bincount(i, w), lambda w, i: i.bincount(w))
labels = partial(add, arguments=lambda s, k: [indices(s[1], s[0]), s[1]], dtypes=("int64",))
labels("one_hot", lambda i, n: (i[:, None] == np.arange(n)).astype("float32"), lambda i, n: F.one_hot(i, n).float())


# Indexing and moving
def added_at(x: np.ndarray, source: np.ndarray, at: np.ndarray, axis: int) -> np.ndarray:
    np.add.at(result := x.copy(), cast(Any, (slice(None),) * axis + (at,)), source)
    return result


along("take", np.ndarray.take, lambda x, i, k: x.index_select(k, i), lambda s, k: [X(s), indices(s[k], s[k]), k])
along("take_along_axis", np.take_along_axis, lambda x, i, k: x.gather(k, i), lambda s, k: [X(s), indices(s[k], *s), k])
scatter = partial(along, arguments=lambda s, k: [X(s), X(s), indices(s[k], s[k]), k])
scatter("index_add", added_at, lambda x, y, i, k: x.index_add(k, i, y))
masked("index_mask", operator.getitem, operator.getitem)
points = partial(add, arguments=lambda s, k: [X(s), indices(s[0], s[0] * s[1]), indices(s[1], s[0] * s[1])])
points("index_points", lambda x, i, j: x[i, j], lambda x, i, j: x[i, j])
add("nonzero", np.argwhere, torch.nonzero, fills=("sparse",), grad=False)
along("delete", np.delete, None, lambda s, k: [X(s), indices(s[k], s[k] // 3), k], grad=False)
along("delete_unique", lambda x, k: np.delete(x, 1, k), None, grad=False)
join = partial(along, arguments=lambda s, k: [X(s), X(s), k])
join("concatenate", lambda a, b, k: np.concatenate((a, b), k), lambda a, b, k: torch.cat((a, b), k))
join("stack", lambda a, b, k: np.stack((a, b), k), lambda a, b, k: torch.stack((a, b), k))
along("roll", lambda x, k, n: np.roll(x, n, k), lambda x, k, n: x.roll(n, k), lambda s, k: [X(s), k, s[k] // 3])
along("repeat", lambda x, k: x.repeat(2, k), lambda x, k: x.repeat_interleave(2, k))
along("repeat_each", np.repeat, torch.repeat_interleave, lambda s, k: [X(s), indices(3, s[k]), k])
along("tile", lambda x, *n: np.tile(x, n), torch.Tensor.tile, lambda s, k: [X(s), *resized((1,) * len(s), k, 2)])
add("pad", lambda x: np.pad(x, (1, 2)), lambda x: F.pad(x, (1, 2, 1, 2)))
alike("triu tril trace")
alike("diag", forms=SIDE)

# Products. Each class gives the shapes of both operands, for n elements and a short size k.
PRODUCTS: dict[str, Callable[[int, int], tuple[Shape, Shape]]] = {
    "tiny": lambda n, k: ((root(n, 5),) * 2,) * 2,
    "square": lambda n, k: ((root(n / 3),) * 2,) * 2,
    "dot": lambda n, k: ((n,), (n,)),
    "matrix-vector": lambda n, k: ((root(n), root(n)), (root(n),)),
    "vector-matrix": lambda n, k: ((root(n),), (root(n), root(n))),
    "narrow-vector": lambda n, k: ((n // k, k), (k,)),
    "few-rows": lambda n, k: ((k, root(n)), (root(n), root(n))),
    "few-columns": lambda n, k: ((root(n), root(n)), (root(n), k)),
    "short-inner": lambda n, k: ((root(n), k), (k, root(n))),
    "long-inner": lambda n, k: ((k, n // k), (n // k, k)),
    "tall": lambda n, k: ((n // k, k), (k, k)),
    "batched-tiny": lambda n, k: ((n // k**2 + 1, k, k),) * 2,
    "batched": lambda n, k: ((root(n / 3, 3),) * 3,) * 2,
    "batched-vector": lambda n, k: ((root(n, 3),) * 3, (root(n, 3), root(n, 3), 1)),
    "batched-shared": lambda n, k: ((root(n / 2, 3),) * 3, (root(n / 2, 3),) * 2),
}


def factors(name: str, n: int, short: int) -> dict[str, Any]:
    """A product's form, which has the second operand's shape in place of an axis."""
    return {name: PRODUCTS[name](n, short)}


times = partial(add, product=True, dtypes=(*FLOATS, "bfloat16", *INTEGERS), layouts=tuple(LAYOUTS)[:6])
for kind in PRODUCTS:
    times(f"matmul.{kind}", np.matmul, torch.matmul, lambda a, b: [X(a), X(b)], forms=partial(factors, kind))
times("matmul.large", np.matmul, torch.matmul, lambda s, k: [X(s), X(s)], forms=SQUARE, dtypes=FLOATS[:2])
# Only `sweep_free.py` gives this one shapes.
times("matmul.free", np.matmul, torch.matmul, lambda a, b: [X(a), X(b)], forms=lambda n, k: {}, dtypes=FLOATS[:2])
alike("outer", arguments=lambda s, k: [X(s), X(s)], forms=SIDE)
add("kron", np.kron, torch.kron, lambda s, k: [X((root(s[0]), root(s[1])))] * 2)
for kind, spec, operands, forms in (
    ("batched", "bij,bjk->bik", lambda s, k: [X(s), X(s)], CUBE),
    ("rows", "ij,ij->i", lambda s, k: [X(s), X(s)], SQUARE),
    ("chain", "ij,jk,k->i", lambda s, k: [X(s), X(s), X(s[:1])], only("square", lambda n, k: (root(n / 9),) * 2)),
):
    twins = partial(np.einsum, spec, optimize=kind != "rows"), partial(torch.einsum, spec)
    add(f"einsum_{kind}", *twins, operands, forms=forms, product=True)

# Creation, in the shape and dtype of the operand
new = partial(add, forms=VECTOR, layouts=("contiguous",), grad=False)
new("zeros", np.zeros_like, torch.zeros_like)
new("ones", np.ones_like, torch.ones_like)
new("full", lambda x: np.full_like(x, 3), lambda x: torch.full_like(x, 3))
WIDE = ("float32", "float64", "int64")
new("arange", lambda x: np.arange(len(x), dtype=x.dtype), lambda x: torch.arange(len(x), dtype=x.dtype), dtypes=WIDE)
new("eye", lambda x: np.eye(len(x), dtype=x.dtype), lambda x: torch.eye(len(x), dtype=x.dtype), forms=SIDE)
new = partial(new, dtypes=FLOATS)
new(
    "linspace",
    lambda x: np.linspace(0, 1, len(x), dtype=x.dtype),
    lambda x: torch.linspace(0, 1, len(x), dtype=x.dtype),
)
new(
    "logspace",
    lambda x: np.logspace(0, 1, len(x), dtype=x.dtype),
    lambda x: torch.logspace(0, 1, len(x), dtype=x.dtype),
)
draw = partial(new, drawn=True)
draw("rand", lambda x: RNG.random(x.shape, x.dtype), torch.rand_like)
draw("randn", lambda x: RNG.standard_normal(x.shape, x.dtype), torch.randn_like)
draw("uniform", lambda x: RNG.random(x.shape, x.dtype) * 2 + 1, lambda x: torch.empty_like(x).uniform_(1, 3))
draw("normal", lambda x: RNG.standard_normal(x.shape, x.dtype) * 3 + 1, lambda x: torch.empty_like(x).normal_(1, 3))
draw("truncated_normal", None, lambda x: torch.nn.init.trunc_normal_(torch.empty_like(x)))
draw("randint", lambda x: RNG.integers(0, 100, x.shape, x.dtype), lambda x: torch.randint_like(x, 100), dtypes=INTEGERS)
draw("bernoulli", None, lambda x: torch.empty_like(x).bernoulli_(0.3), dtypes=FLOATS + INTEGERS)
draw("permutation", lambda x: RNG.permutation(len(x)), lambda x: torch.randperm(len(x)), dtypes=("int64",))
draw = partial(add, fills=POSITIVE, dtypes=FLOATS, grad=False, drawn=True)
draw("multinomial", None, torch.multinomial, lambda s, k: [X(s), min(s[1] // 2, 20)])
draw("multinomial_with_replacement", None, partial(torch.multinomial, replacement=True), lambda s, k: [X(s), s[1]])


# Neural networks
def layer(name: str, pytorch: Any, arguments: Arguments | None = None, **options: Any) -> None:
    add(name, None, pytorch, arguments, **{"dtypes": FLOATS} | options)


def clipped(*gradients: torch.Tensor) -> list[torch.Tensor]:
    scale = (1 / (torch.nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
    return [gradient * scale for gradient in gradients]


def images(rank: int, n: int, short: int) -> dict[str, Form]:
    batch = root(n, 8)
    channels = {"few-channels": 3, "many-channels": root(n, 4)}
    return {name: ((batch, c, *[max(3, root(n / batch / c, rank))] * rank), None) for name, c in channels.items()}


def filters(size: int, stride: int, is_depthwise: bool, shape: Shape, axis: None) -> list[Any]:
    groups, outputs = (shape[1], shape[1]) if is_depthwise else (1, max(8, shape[1]))
    return [X(shape), X((outputs, shape[1] // groups, *[size] * (len(shape) - 2))), stride, size // 2, groups]


def convolved(x: torch.Tensor, weight: torch.Tensor, stride: int, padding: int, groups: int) -> torch.Tensor:
    return (F.conv1d if x.ndim == 3 else F.conv2d)(x, weight, None, stride, padding, 1, groups)


layer("silu", F.silu)
layer("softplus", F.softplus)
layer("leaky_relu", F.leaky_relu)
layer("gelu_tanh", partial(F.gelu, approximate="tanh"))
layer("dropout", partial(F.dropout, p=0.1), drawn=True)
layer("layer_norm", lambda x, w, b: F.layer_norm(x, w.shape, w, b), lambda s, k: [X(s), X(s[1:]), X(s[1:])])
layer("rms_norm", lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), lambda s, k: [X(s), X(s[1:])])
layer("embedding", lambda x, i: F.embedding(i, x), lambda s, k: [X(s), indices(s[0], s[0])])
for suffix, mode in (("", "mean"), ("_each", "none")):
    entropy, binary = (partial(loss, reduction=mode) for loss in (F.cross_entropy, F.binary_cross_entropy_with_logits))
    layer(f"cross_entropy{suffix}", entropy, lambda s, k: [X(s), indices(s[1], s[0])])
    layer(f"binary_cross_entropy{suffix}", binary, lambda s, k: [X(s), X(s, "unit")])
layer("squared_error", F.mse_loss, lambda s, k: [X(s), X(s)])
layer("clip_grad_norm", clipped, lambda s, k: [X(s), X(s[1:])], grad=False)
HEADS = only("heads", lambda n, short: (2, root(n, 8), root(n, 3) * 2, root(n, 4)))
attend = partial(layer, pytorch=lambda q, k, v, c: F.scaled_dot_product_attention(q, k, v, is_causal=c == 1))
attend("attention.full", arguments=lambda s, k: [X(s), X(s), X(s), 0], forms=HEADS, product=True)
attend("attention.causal", arguments=lambda s, k: [X(s), X(s), X(s), 1], forms=HEADS, product=True)
KERNELS = {"3": (3, 1, False), "1": (1, 1, False), "strided": (3, 2, False), "depthwise": (3, 1, True)}
for rank in (1, 2):
    spatial = partial(layer, forms=partial(images, rank))
    for kind, kernel in KERNELS.items():
        spatial(f"conv{rank}d.{kind}", convolved, partial(filters, *kernel))
    for pool in (f"max_pool{rank}d", f"avg_pool{rank}d"):
        spatial(f"{pool}.2", getattr(F, pool), given(2, 2), ties="max" in pool)
        spatial(f"{pool}.overlapping", getattr(F, pool), given(3, 2), ties="max" in pool)


# Sequences, which both sides cut from one padded batch within the timed call
def lengths(padded: torch.Tensor) -> list[int]:
    batch, steps = padded.shape[:2]
    return [steps - (at + batch // 2) % batch * steps // batch for at in range(batch)]


def sequences(padded: torch.Tensor) -> list[torch.Tensor]:
    return [row[:length] for row, length in zip(padded.unbind(), lengths(padded))]


def packed(padded: torch.Tensor) -> rnn.PackedSequence:
    return rnn.pack_padded_sequence(padded, lengths(padded), batch_first=True, enforce_sorted=False)


def batches(n: int, short: int) -> dict[str, Form]:
    side = root(n / short)
    return {"few-features": ((side, side, short), None), "many-features": ((root(n, 3),) * 3, None)}


batch = partial(layer, forms=batches, dtypes=FLOATS + INTEGERS)
batch("pad_sequence", lambda x: rnn.pad_sequence(sequences(x)))
batch("pack_sequence", lambda x: rnn.pack_sequence(sequences(x), enforce_sorted=False).data)
batch("pack_padded_sequence", lambda x: packed(x).data)
batch("pad_packed_sequence", lambda x: rnn.pad_packed_sequence(packed(x), batch_first=True)[0])
batch("unpack_sequence", lambda x: rnn.unpack_sequence(packed(x)))
labels("sequence_mask", lambda i, n: np.arange(n) < i[:, None], lambda i, n: torch.arange(n) < i[:, None])
