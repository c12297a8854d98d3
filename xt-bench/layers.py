"""The group `nn`: attention, and a convolutional training step."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch.nn.functional as F
from workloads import Inputs, add


def jax_attention(q: Any, k: Any, v: Any) -> Any:
    return jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in (q, k, v)), is_causal=True).swapaxes(1, 2)


def torch_convolution(x: Any, first: Any, second: Any) -> Any:
    x = F.max_pool2d(F.conv2d(x, first, padding=1).relu(), 2)
    x = F.conv2d(x, second, padding=1).relu()
    return (x * x).mean()


def jax_convolution(x: Any, first: Any, second: Any) -> Any:
    x = jax.nn.relu(jax.lax.conv(x, first, (1, 1), "SAME"))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    x = jax.nn.relu(jax.lax.conv(x, second, (1, 1), "SAME"))
    return (x * x).mean()


def images_and_filters(i: Inputs) -> list[np.ndarray]:
    def filters(outputs: int, inputs: int) -> np.ndarray:
        return (0.1 * i.rng.standard_normal((i.size(outputs), i.size(inputs), 3, 3))).astype(np.float32)

    return [i.normal(31, 3, 33, 33), filters(32, 3), filters(64, 32)]


add(
    "nn",
    "attention",
    lambda i: [i.normal(4, 8, 256, 64) for _ in range(3)],
    numpy=None,
    torch=lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    jax=jax_attention,
)
add(
    "nn",
    "convolution",
    images_and_filters,
    rtol=1e-3,
    params=slice(1, None),
    numpy=None,
    torch=torch_convolution,
    jax=jax_convolution,
)
