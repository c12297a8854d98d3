//! Circular functions and their inverses. Each returns its value, and whether it covers the arguments.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use super::Real;

/// `x - turns * pi`, with `pi` in three parts, so that the result is accurate even where it is tiny.
#[inline(always)]
fn reduced<F: Real>(x: F, turns: F) -> F {
    turns.fma(-F::PI[2], turns.fma(-F::PI[1], turns.fma(-F::PI[0], x)))
}

/// Whether three parts are enough.
#[inline(always)]
fn is_moderate<F: Real>(x: F) -> bool {
    x.abs() < F::either(1e5, 1e12)
}

/// `x + x^3 p(x^2)`.
#[inline(always)]
fn odd_series<F: Real>(x: F, square: F, coefficients: &[F]) -> F {
    (x * square).fma(square.polynomial(coefficients), x)
}

#[inline(always)]
fn small_sin<F: Real>(r: F) -> F {
    odd_series(r, r * r, F::SIN)
}

#[inline(always)]
pub fn sin<F: Real>(x: F) -> (F, bool) {
    let rounded = x.fma(F::of(FRAC_1_PI), F::ROUNDER);
    let value = small_sin(reduced(x, rounded - F::ROUNDER)).limited(-F::ONE, F::ONE).negated_if_odd(rounded);
    (if x == F::ZERO { x } else { value }, is_moderate(x))
}

#[inline(always)]
pub fn cos<F: Real>(x: F) -> (F, bool) {
    let rounded = x.abs().fma(F::of(FRAC_1_PI), F::of(0.5)) + F::ROUNDER;
    let r = reduced(x.abs(), (rounded - F::ROUNDER) - F::of(0.5));
    // Near its peak the series is a rounding away from 1, and `cos(0)` must be exact.
    let value = if x.abs() < F::either(2e-4, 1e-8) {
        F::ONE
    } else {
        small_sin(r).limited(-F::ONE, F::ONE).negated_if_odd(rounded)
    };
    (value, is_moderate(x))
}

#[inline(always)]
pub fn tan<F: Real>(x: F) -> (F, bool) {
    let rounded = x.fma(F::of(FRAC_2_PI), F::ROUNDER);
    let r = reduced(x, (rounded - F::ROUNDER) * F::of(0.5));
    let (sine, cosine) = (small_sin(r), (r * r).fma((r * r).polynomial(F::COS), F::ONE));
    let (above, below) = if F::ONE.negated_if_odd(rounded) < F::ZERO { (-cosine, sine) } else { (sine, cosine) };
    (if x == F::ZERO { x } else { above / below }, is_moderate(x))
}

/// `asin |x|` if `|x| <= 1/2`, and otherwise half of `acos |x|`. Returns also whether it is the former.
#[inline(always)]
fn small_asin<F: Real>(x: F) -> (F, bool) {
    let is_near = x.abs() <= F::of(0.5);
    let square = if is_near { x * x } else { x.abs().fma(F::of(-0.5), F::of(0.5)) };
    (odd_series(if is_near { x.abs() } else { square.sqrt() }, square, F::ASIN), is_near)
}

/// `share * pi - angle`.
#[inline(always)]
fn from_pi<F: Real>(share: f64, angle: F) -> F {
    F::PI[0] * F::of(share) - (angle - F::PI[1] * F::of(share))
}

#[inline(always)]
pub fn asin<F: Real>(x: F) -> (F, bool) {
    let (angle, is_near) = small_asin(x);
    (if is_near { angle } else { from_pi(0.5, angle + angle) }.copysign(x), true)
}

#[inline(always)]
pub fn acos<F: Real>(x: F) -> (F, bool) {
    let (angle, is_near) = small_asin(x);
    let far = if x < F::ZERO { from_pi(1.0, angle + angle) } else { angle + angle };
    (if is_near { from_pi(0.5, angle.copysign(x)) } else { far }, true)
}

/// The angle of a point in the first quadrant.
#[inline(always)]
fn quadrant_angle<F: Real>(y: F, x: F) -> F {
    let (low, high) = if y > x { (x, y) } else { (y, x) };
    let ratio = low / high;
    let angle = odd_series(ratio, ratio * ratio, F::ATAN);
    if y > x { from_pi(0.5, angle) } else { angle }
}

#[inline(always)]
pub fn atan<F: Real>(x: F) -> (F, bool) {
    (quadrant_angle(x.abs(), F::ONE).copysign(x), true)
}

#[inline(always)]
pub fn atan2<F: Real>(y: F, x: F) -> (F, bool) {
    let angle = quadrant_angle(y.abs(), x.abs());
    (if x < F::ZERO { from_pi(1.0, angle) } else { angle }.copysign(y), !angle.is_missing())
}
