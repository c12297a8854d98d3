//! Conversions. Those of 16-bit floats go by way of `f32`, in `halves`.

use xt_core::DType::{self, *};
use xt_core::element::{integer_to_odd, round_to_odd};

use super::{Loop, each};
use crate::lane::{Lane, with_lane, with_ring, with_type, with_word};
use crate::simd::{Target, with_target};

#[allow(clippy::unnecessary_cast, reason = "the tables include each type with itself")]
pub fn between<S: Target>(target: S, from: DType, to: DType) -> Loop {
    if from == to || !from.is_float() && to.is_integer() && from.size() == to.size() {
        return with_word!(from.size(), T => each!(target, |x: T| x));
    }
    match (from, to) {
        (_, Bool) => with_ring!(from, T => each!(target, |x: T| u8::from(x != T::ZERO))),
        (_, Float32) => with_lane!(from, T => each!(target, |x: T| x as f32)),
        (Int64, Float64) if !S::HAS_WIDE_CONVERSIONS => each!(target, |x: i64| by_halves(x)),
        (_, Float64) => with_lane!(from, T => each!(target, |x: T| x as f64)),
        (Float32, _) => from_float::<S, f32>(target, to),
        (Float64, _) => from_float::<S, f64>(target, to),
        _ if from.size() > to.size() => {
            with_word!(from.size(), T => with_word!(to.size(), U => each!(target, |x: T| x as U)))
        }
        _ => with_type!(from, T => with_word!(to.size(), U => each!(target, |x: T| x as U)),
            Bool | UInt8 => u8, UInt16 => u16, UInt32 => u32, Int8 => i8, Int16 => i16, Int32 => i32),
    }
}

/// The same as `as`. Each half of the bits becomes a float by a bit pattern, and only their sum is rounded.
#[inline(always)]
fn by_halves(x: i64) -> f64 {
    const LOW: f64 = (1u64 << 52) as f64;
    const HIGH: f64 = (1u128 << 84) as f64;
    let high = f64::from_bits(HIGH.to_bits() | (x ^ i64::MIN) as u64 >> 32) - (HIGH + LOW - i64::MIN as f64);
    high + f64::from_bits(LOW.to_bits() | x as u64 & 0xffff_ffff)
}

/// The same as `as`, which the compiler does not vectorise.
fn from_float<S: Target, F: crate::math::Real>(target: S, to: DType) -> Loop {
    with_type!(to, T => each!(target, |x: F| {
        // The greatest integer may round up to a float that is out of range, and then the one below that is the limit.
        let (least, most) = (F::of(T::MIN as f64), F::of(T::MAX as f64));
        let is_exact = most.to_f64() as u128 == T::MAX as u128;
        let limit = if is_exact { most } else { most * F::either(1.0 - f64::from(f32::EPSILON) / 2.0, 1.0f64.next_down()) };
        // SAFETY: the value is in range.
        let inside: T = unsafe { if x.is_missing() { F::ZERO } else { x.limited(least, limit) }.to_f64().to_int_unchecked() };
        if !is_exact && x >= most { T::MAX } else { inside }
    }), UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64, Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64)
}

/// Converts to an `f32` from which a 16-bit float rounds as if from the original.
pub fn to_odd(from: DType) -> Loop {
    with_target!(target => match from {
        Float64 => each!(target, |x: f64| round_to_odd(x)),
        Int32 => each!(target, |x: i32| round_to_odd(x.into())),
        UInt32 => each!(target, |x: u32| round_to_odd(x.into())),
        Int64 => each!(target, |x: i64| integer_to_odd(x.unsigned_abs(), x < 0)),
        UInt64 => each!(target, |x: u64| integer_to_odd(x, false)),
        _ => between(target, from, Float32),
    })
}
