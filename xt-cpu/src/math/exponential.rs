//! The exponential, and the functions built on it. Each returns its value, and whether it covers the argument.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::Real;

/// For `x + tail = k ln 2 + r`, returns `k + rounder` and `exp(r) - 1`.
#[inline(always)]
fn reduced<F: Real>(x: F, tail: Option<F>, rounder: F) -> (F, F) {
    let rounded = x.fma(F::of(LOG2_E), rounder);
    let k = rounded - rounder;
    let r = k.fma(-F::LN_2[0], x);
    let r = match tail {
        Some(tail) => r + k.fma(-F::LN_2[1], tail),
        None => k.fma(-F::LN_2[1], r),
    };
    (rounded, (r * r).fma(r.polynomial(F::EXP), r))
}

/// `factor * exp(x + tail)`, for a tiny tail. It overflows and underflows only as the product does.
#[inline(always)]
pub(super) fn scaled_exp<F: Real>(factor: F, x: F, tail: Option<F>) -> F {
    let rounder = F::EXPONENT_ROUNDER + (F::EXPONENT_ROUNDER - F::ROUNDER);
    // Intel's processors take ten times as long over a product that underflows. Here both powers of two are 0 instead.
    let vanishing = (F::ROUNDER - rounder) * F::LN_2[0];
    let x = if x < F::either(-110.0, -760.0) { vanishing } else { x.limited(F::LOWEST, F::either(90.0, 711.0)) };
    let (rounded, excess) = reduced(x, tail, rounder);
    let (first, second) = rounded.halved_power_of_two();
    let scale = factor * first;
    excess.fma(scale, scale) * second
}

/// `exp(x) - 1`, where `2^k` is normal.
#[inline(always)]
fn moderate_expm1<F: Real>(x: F) -> F {
    let (rounded, excess) = reduced(x, None, F::EXPONENT_ROUNDER);
    let scale = rounded.power_of_two();
    scale.fma(excess, scale - F::ONE)
}

#[inline(always)]
fn moderate<F: Real>() -> F {
    F::either(87.0, 708.0)
}

#[inline(always)]
pub fn exp<F: Real>(x: F) -> (F, bool) {
    (scaled_exp(F::ONE, x, None), x.is_almost_any())
}

#[inline(always)]
pub fn expm1<F: Real>(x: F) -> (F, bool) {
    (moderate_expm1(x.limited(F::of(-50.0), moderate())).copysign(x), x < moderate())
}

#[inline(always)]
pub fn sinh<F: Real>(x: F) -> (F, bool) {
    let excess = moderate_expm1(x.abs());
    ((F::of(0.5) * (excess + excess / (excess + F::ONE))).copysign(x), x.abs() < moderate())
}

#[inline(always)]
pub fn cosh<F: Real>(x: F) -> (F, bool) {
    let half = scaled_exp(F::of(0.5), x.abs(), None);
    (half + F::of(0.25) / half, x.is_almost_any())
}

/// By the rule for a sum, with `|x| = k ln 2 / 2 + r`, where the first part's `tanh` is `(2^k - 1) / (2^k + 1)`.
#[inline(always)]
pub fn tanh<F: Real>(x: F) -> (F, bool) {
    let size = if x.abs() > F::of(20.0) { F::of(20.0) } else { x.abs() };
    let rounded = size.fma(F::of(2.0 * LOG2_E), F::EXPONENT_ROUNDER);
    let r = (rounded - F::EXPONENT_ROUNDER).fma(F::of(-0.5) * F::LN_2[0], size);
    let rest = (r * r * r).fma((r * r).polynomial(F::TANH), r);
    let (below, above) = (rounded.power_of_two() - F::ONE, rounded.power_of_two() + F::ONE);
    ((rest.fma(above, below) / rest.fma(below, above)).copysign(x), true)
}

#[inline(always)]
pub fn sigmoid<F: Real>(x: F) -> (F, bool) {
    let small = scaled_exp(F::ONE, -x.abs(), None);
    (if x < F::ZERO { small } else { F::ONE } / (F::ONE + small), x.is_almost_any())
}

#[inline(always)]
pub fn erf<F: Real>(x: F) -> (F, bool) {
    let size = x.abs().limited(F::ZERO, F::either(4.0, 6.0));
    let near = size.fma((size * size).polynomial(F::ERF), size);
    let far = moderate_expm1((size - F::ONE).polynomial(F::LOG_ERFC));
    (if size < F::ONE { near } else { far }.copysign(x), x.is_almost_any())
}

/// `factor * erfc(x / sqrt(2))`, for `x >= 0`.
#[inline(always)]
fn normal_tails<F: Real>(factor: F, x: F) -> F {
    let inverse = F::ONE / x.fma(F::of(FRAC_1_SQRT_2), F::of(3.0));
    let ratio = x.fma(F::of(FRAC_1_SQRT_2), F::of(-3.0)) * inverse;
    // The rounding of the square would be magnified by its size.
    let scaled = x * F::of(-0.5);
    let power = scaled * x;
    scaled_exp(factor * inverse * ratio.polynomial(F::ERFC), power, Some(scaled.fma(x, -power)))
}

#[inline(always)]
pub fn gelu<F: Real>(x: F) -> (F, bool) {
    let size = x.abs().limited(F::ZERO, F::either(15.0, 39.1));
    let tail = normal_tails(F::of(0.5) * size, size);
    (if x > F::ZERO { x - tail } else { tail.copysign(x) }, x > F::LOWEST)
}
