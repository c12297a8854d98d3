"""The group `formula2`: more formulas, with other patterns of broadcasts and reductions than the first group's."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch
from workloads import Code, Inputs, M, add


def black_scholes(xp: Any, erf: Code) -> Code:
    def cdf(x: Any) -> Any:
        return 0.5 * (1.0 + erf(x * 0.5**0.5))

    def price(spot: Any, strike: Any, years: Any) -> Any:
        spread = 0.3 * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + 0.065 * years) / spread
        return spot * cdf(d1) - strike * xp.exp(-0.02 * years) * cdf(d1 - spread)

    return price


def mandelbrot(xp: Any, re: Any, im: Any) -> Any:
    x, y = re, im
    for _ in range(4):
        inside = x * x + y * y < 4.0
        x, y = xp.where(inside, x * x - y * y + re, x), xp.where(inside, 2.0 * x * y + im, y)
    return x, y


def batch_norm(xp: Any, x: Any, scale: Any, shift: Any) -> Any:
    centred = x - x.mean(axis=0)
    return centred / xp.sqrt((centred * centred).mean(axis=0) + 1e-5) * scale + shift


def lstm_cell(xp: Any, gates: Any, cell: Any) -> Any:
    def sigmoid(x: Any) -> Any:
        return 1.0 / (1.0 + xp.exp(-x))

    cell = sigmoid(gates[:, 1]) * cell + sigmoid(gates[:, 0]) * xp.tanh(gates[:, 2])
    return sigmoid(gates[:, 3]) * xp.tanh(cell), cell


def lstm_inputs(i: Inputs) -> list[np.ndarray]:
    return [np.stack([i.normal(512, 1024) for _ in range(4)], 1), i.normal(512, 1024)]


def n_body(xp: Any, positions: Any, masses: Any) -> Any:
    apart = positions[:, None, :] - positions[None, :, :]
    squares = (apart * apart).sum(axis=-1) + 0.01
    return (apart * (masses / (squares * xp.sqrt(squares)))[:, :, None]).sum(axis=1)


def rms_norm(xp: Any, x: Any, weight: Any) -> Any:
    return x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6) * weight


def huber(xp: Any, a: Any, b: Any) -> Any:
    gap = xp.abs(a - b)
    return xp.where(gap < 1.0, 0.5 * gap * gap, gap - 0.5).mean()


def cosine(xp: Any, a: Any, b: Any) -> Any:
    return (a * b).sum(axis=-1) / xp.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))


def rotary(xp: Any, x: Any, angles: Any) -> Any:
    cos, sin = xp.cos(angles), xp.sin(angles)
    return x[0] * cos - x[1] * sin, x[0] * sin + x[1] * cos


def rotary_inputs(i: Inputs) -> list[np.ndarray]:
    return [np.stack([i.normal(32, 1024, 64) for _ in range(2)]), i.normal(1024, 64)]


def gaussian_density(xp: Any, x: Any, mean: Any, deviation: Any) -> Any:
    return (-0.5 * ((x - mean) / deviation) ** 2 - xp.log(deviation) - 0.9189385332).sum(axis=-1)


GROUP = "formula2"
add(
    GROUP,
    "black_scholes",
    lambda i: [i.positive(M) for _ in range(3)],
    numpy=black_scholes(np, scipy.special.erf),
    torch=black_scholes(torch, torch.erf),
    jax=black_scholes(jnp, jax.scipy.special.erf),
)
add(GROUP, "mandelbrot", lambda i: [i.normal(M, scale=0.1) for _ in range(2)], mandelbrot)
add(GROUP, "batch_norm", lambda i: [i.normal(4096, 512), i.positive(512), i.normal(512)], batch_norm)
add(GROUP, "lstm_cell", lstm_inputs, lstm_cell)
add(GROUP, "n_body", lambda i: [i.normal(1024, 3), i.positive(1024)], n_body, rtol=1e-3)
add(GROUP, "rms_norm", lambda i: [i.normal(2048, 1024), i.positive(1024)], rms_norm)
add(GROUP, "huber", lambda i: [i.normal(2 * M), i.normal(2 * M)], huber)
add(GROUP, "cosine", lambda i: [i.normal(8192, 384), i.normal(8192, 384)], cosine)
add(GROUP, "rotary", rotary_inputs, rotary)
add(GROUP, "gaussian_density", lambda i: [i.normal(50_000, 64), i.normal(64), i.positive(64)], gaussian_density)
