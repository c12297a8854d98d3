//! Results that take no arithmetic, for arguments that a function's ordinary form leaves out: zeros, NaN, and what is
//! outside its domain. Each returns a value, and whether that is the result.

use super::Real;
use crate::simd::inlined;

inlined! {
    pub fn missing<F: Real>(x: F) -> (F, bool) {
        (x, x.is_missing())
    }

    /// For `sin`, `cos` and `tan`.
    pub fn circular<F: Real>(x: F) -> (F, bool) {
        missing(x * F::ZERO)
    }

    /// For `sinh`, and for `expm1`, whose ordinary form covers all negative numbers.
    pub fn growth<F: Real>(x: F) -> (F, bool) {
        (x * F::HIGHEST, x.is_missing() | (x.abs() > F::either(90.0, 711.0)))
    }

    /// For any base.
    pub fn log<F: Real>(x: F) -> (F, bool) {
        (if x == F::ZERO { F::LOWEST } else { F::of(f64::NAN) }, x.is_missing() | (x <= F::ZERO))
    }

    pub fn pow<F: Real>(x: F, y: F) -> (F, bool) {
        let (is_whole, half) = (y.floor() == y, y * F::of(0.5));
        let size = if y > F::ZERO { F::ZERO } else { F::HIGHEST };
        let of_zero = if is_whole & (half.floor() != half) { size.copysign(x) } else { size };
        let value = if (x == F::ZERO) & !y.is_missing() { of_zero } else { F::of(f64::NAN) };
        let is_imaginary = (x < F::ZERO) & (x > F::LOWEST) & !is_whole;
        (if y == F::ZERO { F::ONE } else { value }, (x == F::ZERO) | x.is_missing() | is_imaginary)
    }

    pub fn atan2<F: Real>(y: F, x: F) -> (F, bool) {
        let size = x.abs() + y.abs();
        let angle = if F::ONE.copysign(x) < F::ZERO { F::PI[0] } else { F::ZERO };
        ((angle + size).copysign(y), size.is_missing() | (size == F::ZERO))
    }

    /// For a quotient or a remainder, which is `value` if the divisor is 0 or either is NaN.
    pub fn division<F: Real>(a: F, b: F, value: F) -> (F, bool) {
        (value, (b == F::ZERO) | a.is_missing() | b.is_missing())
    }
}
