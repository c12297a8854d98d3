//! Division that rounds down, and its remainder, as NumPy has them.

use super::Real;

/// The quotient and the remainder, and whether this covers the arguments: the quotient must be small enough to be exact.
#[inline(always)]
pub fn floor_div_rem<F: Real>(a: F, b: F) -> ((F, F), bool) {
    let ratio = a / b;
    let guess = ratio.floor();
    // The ratio may have rounded up to an integer, and then the remainder has the wrong sign.
    let left = guess.fma(-b, a);
    let is_over = (left != F::ZERO) & ((left < F::ZERO) != (b < F::ZERO));
    let (quotient, remainder) = if is_over { (guess - F::ONE, left + b) } else { (guess, left) };
    ((quotient, remainder.copysign(b)), (ratio.abs() < F::either(4e6, 2e15)) & (b.abs() < F::HIGHEST))
}

/// The same for all arguments. Inlined, its slow `%` would be done for every element, to save a branch.
#[inline(never)]
pub fn any_floor_div_rem(a: f64, b: f64) -> (f64, f64) {
    let left = a % b;
    if b == 0.0 {
        return (a / b, left);
    }
    let is_over = left != 0.0 && (left < 0.0) != (b < 0.0);
    let quotient = ((a - left) / b - f64::from(is_over)).round();
    (if quotient == 0.0 { 0f64.copysign(a / b) } else { quotient }, if is_over { left + b } else { left }.copysign(b))
}
