"""Prints `src/math/coefficients.rs`: for each function, the shortest Chebyshev fit that is accurate enough."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 60
TINY = mp.mpf(10) ** -14  # keeps the ratios below away from 0 / 0


@dataclass
class Fit:
    """`weight` is the most by which an error in the polynomial scales to a relative error of the function."""

    name: str
    doc: str
    function: Callable[[Any], Any]
    interval: tuple[float, float]
    weight: float


def of_square(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: function(mp.sqrt(z + TINY**2 * 1e6))


def erfc_scaled(u: Any) -> Any:
    x = 3 * (1 + u) / (1 - u)
    return mp.erfc(x) * mp.exp(x * x) * (x + 3)


def fits(is_double: bool) -> list[Fit]:
    reach = 27.5 if is_double else 10.3
    return [
        Fit("EXP", "`(exp(r) - 1 - r) / r^2`, for `|r| < 0.35`", lambda r: mp.hyp1f1(1, 3, r) / 2, (-0.35, 0.35), 0.3),
        Fit(
            "TANH",
            "`(tanh(r) - r) / r^3` in `r^2`, for `|r| < 0.175`",
            of_square(lambda r: (mp.tanh(r) - r) / r**3),
            (0, 0.0306),
            0.03,
        ),
        Fit(
            "LOG",
            "`(2 atanh(s) - 2s) / s^3` in `s^2`, for `|s| < 0.172`. In `f32`, `(log(m) - e) / e^2` in `e = m - 1`",
            lambda z: 2 * mp.hyp2f1(1, 1.5, 2.5, z) / 3 if is_double else -mp.hyp2f1(1, 2, 3, -z) / 2,
            (0, 0.0296) if is_double else (-0.293, 0.4143),
            0.015 if is_double else 0.5,
        ),
        Fit(
            "LOG_TAIL",
            "`(2 atanh(s) - 2s - 2s^3 / 3) / s^5` in `s^2`, to the precision that `pow` needs",
            lambda z: 2 * mp.hyp2f1(1, 2.5, 3.5, z) / 5,
            (0, 0.0296),
            0.00044 * (745 if is_double else 104),
        ),
        Fit(
            "SIN",
            "`(sin(r) - r) / r^3` in `r^2`, for `|r| < 1.6`",
            of_square(lambda r: (mp.sin(r) - r) / r**3),
            (0, 2.56),
            4,
        ),
        Fit(
            "COS",
            "`(cos(r) - 1) / r^2` in `r^2`, for `|r| < 0.8`",
            of_square(lambda r: (mp.cos(r) - 1) / r**2),
            (0, 0.64),
            1,
        ),
        Fit(
            "ASIN",
            "`(asin(x) - x) / x^3` in `x^2`, for `|x| <= 0.5`",
            of_square(lambda x: (mp.asin(x) - x) / x**3),
            (0, 0.25),
            0.5,
        ),
        Fit(
            "ATAN",
            "`(atan(x) - x) / x^3` in `x^2`, for `|x| <= 1`",
            of_square(lambda x: (mp.atan(x) - x) / x**3),
            (0, 1),
            1,
        ),
        Fit("ERF", "`erf(x) / x - 1` in `x^2`, for `|x| <= 1`", of_square(lambda x: mp.erf(x) / x - 1), (0, 1), 1),
        Fit(
            "LOG_ERFC",
            "`log(erfc(x))` in `x - 1`, from 1 to where `erf` rounds to 1",
            lambda t: mp.log(mp.erfc(1 + t)),
            (0, 5 if is_double else 3),
            0.2,
        ),
        Fit(
            "ERFC",
            "`erfc(x) exp(x^2) (x + 3)` in `(x - 3) / (x + 3)`, from 0 to where `erfc` underflows",
            erfc_scaled,
            (-1, (reach - 3) / (reach + 3)),
            1.5,
        ),
    ]


def shortest(fit: Fit, kind: type[np.floating[Any]]) -> list[str]:
    for terms in range(2, 40):
        coefficients, error = mp.chebyfit(fit.function, fit.interval, terms, error=True)
        if error * fit.weight < float(np.finfo(kind).eps) / 4:
            return [np.format_float_scientific(kind(float(c)), trim="-") for c in coefficients]
    raise ValueError(f"{fit.name} does not converge")


def main() -> None:
    print("//! Polynomials, the highest power first. `tools/fit_polynomials.py` writes this file.\n")
    print("pub trait Coefficients: Sized + 'static {")
    for fit in fits(True):
        print(f"    /// {fit.doc}.\n    const {fit.name}: &[Self];")
    print("}")
    for name, kind in (("f32", np.float32), ("f64", np.float64)):
        print(f"\n#[rustfmt::skip]\nimpl Coefficients for {name} {{")
        for fit in fits(name == "f64"):
            numbers = shortest(fit, kind)
            rows = [", ".join(numbers[at : at + 4]) for at in range(0, len(numbers), 4)]
            print(f"    const {fit.name}: &[Self] = &[", *(f"        {row}," for row in rows), "    ];", sep="\n")
        print("}")


if __name__ == "__main__":
    main()
