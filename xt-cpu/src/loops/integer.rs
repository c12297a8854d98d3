//! Loops on integers.

use xt_core::DType::{self, *};
use xt_core::op::{Binary, Unary};

use super::{Loop, compiled, each};
use crate::lane::{Lane, with_type, with_word};
use crate::simd::Target;

macro_rules! with_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T => $body, Bool | UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64,
            Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64)
    };
}

macro_rules! with_signed {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T => $body, Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64)
    };
}

pub fn unary<S: Target>(target: S, function: Unary, dtype: DType) -> Loop {
    match function {
        Unary::Neg => with_word!(dtype.size(), T => each!(target, |x: T| x.wrapping_neg())),
        Unary::Abs => with_signed!(dtype, T => each!(target, |x: T| x.wrapping_abs())),
        Unary::Relu => with_signed!(dtype, T => each!(target, |x: T| x.max(0))),
        Unary::Sign => with_integer!(dtype, T => each!(target, |x: T| x.clamp(T::ZERO.saturating_sub(1), 1))),
        _ => unreachable!("{function:?} takes floats"),
    }
}

/// The floor of a quotient of integers of up to 50 bits. That never rounds up to the next integer, and unlike the
/// integer quotient it vectorises.
#[inline(always)]
fn floored(quotient: f64) -> i64 {
    // Adding 1.5 * 2^52 leaves the result in the lowest bits.
    const SHIFT: f64 = 6_755_399_441_055_744.0;
    (quotient.floor() + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64
}

/// The quotient rounded down, or 0 for a divisor of 0.
macro_rules! floor_div {
    ($T:ident, $a:ident, $b:ident) => {
        // A branch on the divisor would keep these loops scalar.
        if size_of::<$T>() <= 2 {
            // As in `floored`, with 1.5 * 2^23.
            ((($a as f32 / $b as f32).floor() + 12_582_912.0).to_bits() & u32::from($b != 0).wrapping_neg()) as $T
        } else if size_of::<$T>() <= 4 {
            (floored($a as f64 / $b as f64) & -i64::from($b != 0)) as $T
        } else if $b == 0 {
            0
        } else {
            let quotient = $a.wrapping_div($b);
            quotient.minus($T::from(quotient.times($b) != $a && ($a < $T::ZERO) != ($b < $T::ZERO)))
        }
    };
}

/// A wrapping power. A negative one is 0, but for the bases 1 and -1.
#[inline(always)]
fn power<T: Lane + Into<i128>>(mut base: T, exponent: T) -> T {
    let (mut result, whole) = (T::ONE, exponent.into());
    if whole < 0 && base.into().abs() != 1 {
        return T::ZERO;
    }
    let mut left = if whole < 0 { whole as u64 & 1 } else { whole as u64 };
    while left > 0 {
        result = if left & 1 == 1 { result.times(base) } else { result };
        (base, left) = (base.times(base), left >> 1);
    }
    result
}

/// The upper half of a product, from those of halves, which vectorise.
#[inline(always)]
fn mul_high(a: u64, b: u64) -> u64 {
    let low = |word: u64| word & 0xffff_ffff;
    let middle = (a >> 32) * low(b) + ((low(a) * low(b)) >> 32);
    (a >> 32) * (b >> 32) + (middle >> 32) + ((low(a) * (b >> 32) + low(middle)) >> 32)
}

/// Divides `i64`. If a tile's numbers are small enough, as they mostly are, that is done as for narrower ones.
fn wide_division<S: Target, const REMAINDER: bool>(target: S) -> Loop {
    compiled(
        target,
        #[inline(always)]
        |tile| {
            let (a, b, out) = (tile.operand::<i64>(0), tile.operand::<i64>(1), tile.out::<i64>());
            let result = |a: i64, b: i64, quotient: i64| match b {
                0 => 0,
                _ if REMAINDER => a.minus(b.times(quotient)),
                _ => quotient,
            };
            let mut high_bits = 0;
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = result(a, b, floored(a as f64 / b as f64));
                high_bits |= (a.wrapping_add(1 << 50) | b.wrapping_add(1 << 50)) >> 51;
            }
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b).take_while(|_| high_bits != 0) {
                *out = result(a, b, floor_div!(i64, a, b));
            }
        },
    )
}

pub fn binary<S: Target>(target: S, function: Binary, dtype: DType) -> Loop {
    match function {
        Binary::And => with_word!(dtype.size(), T => each!(target, |a: T, b: T| a & b)),
        Binary::Or => with_word!(dtype.size(), T => each!(target, |a: T, b: T| a | b)),
        Binary::Xor => with_word!(dtype.size(), T => each!(target, |a: T, b: T| a ^ b)),
        Binary::FloorDiv if dtype == Int64 => wide_division::<S, false>(target),
        Binary::Rem if dtype == Int64 => wide_division::<S, true>(target),
        Binary::FloorDiv => with_integer!(dtype, T => each!(target, |a: T, b: T| floor_div!(T, a, b))),
        Binary::Rem => {
            with_integer!(dtype, T => each!(target, |a: T, b: T| a.minus(b.times(floor_div!(T, a, b))) & T::from(b != 0).wrapping_neg()))
        }
        Binary::Pow => with_integer!(dtype, T => each!(target, |a: T, b: T| power(a, b))),
        Binary::ShiftRight if dtype == UInt32 => each!(target, |a: u32, b: u32| a.wrapping_shr(b)),
        Binary::ShiftRight => each!(target, |a: u64, b: u64| a.wrapping_shr(b as u32)),
        Binary::MulHigh => each!(target, |a: u64, b: u64| mul_high(a, b)),
        _ => unreachable!("{function:?} has no loop of its own for integers"),
    }
}
