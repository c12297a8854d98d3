//! Logarithms and powers. Each returns its value, and whether it covers the arguments.
//!
//! With `x = 2^k m` and `s = (m - 1) / (m + 1)`, `log x` is `k ln 2 + 2 atanh s`. Only in `f32` is a plain
//! logarithm a polynomial in `m - 1` instead.

use std::f64::consts::{LOG2_E, LOG10_2, LOG10_E};

use super::Real;
use super::exponential::scaled_exp;

/// `k` and `log m`.
#[inline(always)]
fn parts<F: Real>(x: F) -> (F, F) {
    let (k, m) = x.exponent_and_mantissa();
    let excess = m - F::ONE;
    if !F::IS_DOUBLE {
        // For so few digits, a longer polynomial is quicker than a division.
        return (k, (excess * excess).fma(excess.polynomial(F::LOG), excess));
    }
    let s = excess / (m + F::ONE);
    // `2s` is `excess - s * excess`, which keeps the rounding of `s` out of the leading term.
    (k, s.fma((s * s).fma((s * s).polynomial(F::LOG), -excess), excess))
}

#[inline(always)]
pub fn log<F: Real>(x: F) -> (F, bool) {
    let (k, rest) = parts(x);
    (k.fma(F::LN_2[0], k.fma(F::LN_2[1], rest)), x.is_positive_normal())
}

#[inline(always)]
pub fn log2<F: Real>(x: F) -> (F, bool) {
    let (k, rest) = parts(x);
    (rest.fma(F::of(LOG2_E), k), x.is_positive_normal())
}

#[inline(always)]
pub fn log10<F: Real>(x: F) -> (F, bool) {
    let (k, rest) = parts(x);
    let tail = F::either(-1.432_098_883_8e-8, -2.803_728_127_785_170_4e-18);
    (k.fma(F::of(LOG10_2), rest.fma(F::of(LOG10_E), k * tail)), x.is_positive_normal())
}

#[inline(always)]
pub fn log1p<F: Real>(x: F) -> (F, bool) {
    let sum = F::ONE + x;
    let (k, rest) = parts(sum);
    let lost = (x - (sum - F::ONE)) / sum;
    (k.fma(F::LN_2[0], rest + k.fma(F::LN_2[1], lost)).copysign(x), sum.is_positive_normal())
}

/// A product, and its rounding error.
#[inline(always)]
fn exact_product<F: Real>(a: F, b: F) -> (F, F) {
    (a * b, a.fma(b, -(a * b)))
}

/// A sum whose first term is the larger or zero, and its rounding error.
#[inline(always)]
fn exact_sum<F: Real>(large: F, small: F) -> (F, F) {
    (large + small, small - ((large + small) - large))
}

/// `log x` as the sum of two floats, since `pow` magnifies its error by up to the largest exponent.
#[inline(always)]
fn precise_log<F: Real>(x: F) -> (F, F) {
    let (k, m) = x.exponent_and_mantissa();
    let excess = m - F::ONE;
    let inverse = F::ONE / (m + F::ONE);
    let s = excess * inverse;
    let s_tail = s.fma(-excess, s.fma(F::of(-2.0), excess)) * inverse;
    let (square, square_tail) = exact_product(s, s);
    let (cube, cube_tail) = exact_product(square, s);
    let two_thirds = (F::of(2.0 / 3.0), F::either(-1.986_821_492_5e-8, 3.700_743_415_417_188e-17));
    let (third, third_tail) = exact_product(cube, two_thirds.0);
    let third_tail = square_tail.fma(s, cube_tail).fma(two_thirds.0, cube.fma(two_thirds.1, third_tail));
    let slope = square.fma(square, square) + F::ONE;
    let tail = (cube * square).fma(square.polynomial(F::LOG_TAIL), (s_tail + s_tail).fma(slope, third_tail));
    let (whole, whole_tail) = exact_product(k, F::LN_2[0]);
    let (sum, first) = exact_sum(whole, s + s);
    let (sum, second) = exact_sum(sum, third);
    exact_sum(sum, tail + (k.fma(F::LN_2[1], whole_tail) + (first + second)))
}

#[inline(always)]
pub fn pow<F: Real>(x: F, y: F) -> (F, bool) {
    let (log, log_tail) = precise_log(x.abs());
    let (power, power_tail) = exact_product(log, y);
    let size = scaled_exp(F::ONE, power, Some(log_tail.fma(y, power_tail)));
    let is_whole = ((y + F::ROUNDER) - F::ROUNDER == y) & (y.abs() < F::of(1e6));
    let value = if x < F::ZERO { size.negated_if_odd(y + F::ROUNDER) } else { size };
    (value, x.abs().is_positive_normal() & (power.abs() < F::of(1e4)) & ((x > F::ZERO) | is_whole))
}
