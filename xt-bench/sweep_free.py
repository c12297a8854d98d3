"""Cases of the sweep with random shapes, which find the slow corners that lie between its forms."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import cast

from sweep_cases import SIZES, Case, Form, Operation, Shape, axes, axes_or_all, matrices, spelled
from sweep_operations import OPERATIONS

EACH, PRODUCTS = 8, 500  # the cases of each operation, and of `matmul`


def between(rng: random.Random, least: float, most: float) -> int:
    """A size whose logarithm is uniform."""
    return round(least * (most / least) ** rng.random())


def shape_of(rng: random.Random, rank: int) -> Shape:
    elements, shares = between(rng, 2_000, 1_000_000), [rng.random() ** 2 + 0.02 for _ in range(rank)]
    return tuple(max(2, round(elements ** (share / sum(shares)))) for share in shares)


def factors(rng: random.Random) -> tuple[Shape, Shape]:
    """The shapes of a product or of a batch of them, of moderate size."""
    while True:
        batch = rng.choice([(), (between(rng, 2, 5_000),)])
        m, k, n = (between(rng, 0.7, 300 if batch else 4_000) for _ in range(3))
        count = math.prod(batch)
        if 3_000 < count * m * k * n < 1e8 and count * max(m * k, k * n, m * n) < 2e6:
            return (*batch, m, k), (*batch, k, n)


def case(rng: random.Random, operation: Operation, form: Form) -> Iterator[Case]:
    """A case with random factors, unless those make no sense together."""
    dtype, layout = rng.choice(operation.dtypes), rng.choice(operation.layouts[:1] * 2 + operation.layouts)
    title = "grad:" * (operation.grad and "float" in dtype and rng.random() < 0.3) + operation.name
    if arguments := spelled(operation, form, rng.choice(operation.fills), layout):
        size = min(SIZES, key=lambda size: abs(math.log(SIZES[size] / math.prod(form[0]))))
        made = Case(title, dtype, layout, size, "free", arguments)
        if all(0 not in operand.shape for operand in made.operands):
            yield made


def free_cases(seed: int) -> Iterator[Case]:
    rng = random.Random(seed)
    for operation in OPERATIONS.values():
        for _ in range(EACH if operation.forms in (matrices, axes, axes_or_all) and not operation.view else 0):
            rank = 2 if operation.forms is matrices else rng.choice([2, 3, 3, 4])
            form = shape_of(rng, rank), None if operation.forms is matrices else rng.randrange(rank)
            yield from case(rng, operation, form)
    for _ in range(PRODUCTS):
        yield from case(rng, OPERATIONS["matmul.free"], cast(Form, factors(rng)))
