//! Conversions. The 16-bit floats convert only to and from `f32`.

use fearless_simd::Simd;
use half::f16;
use half::slice::HalfFloatSliceExt;
use xt_core::DType::{self, *};
use xt_core::element::{integer_to_odd, round_to_odd};

use super::{Loop, Tile, compiled, each};
use crate::lane::{Lane, with_lane, with_ring, with_type, with_word};
use crate::simd::with_simd;

#[allow(clippy::unnecessary_cast, reason = "the tables include each type with itself")]
pub fn between<S: Simd>(simd: S, from: DType, to: DType) -> Loop {
    if from == to || !from.is_float() && to.is_integer() && from.size() == to.size() {
        return with_word!(from.size(), T => each!(simd, |x: T| x));
    }
    match (from, to) {
        (_, Bool) => with_ring!(from, T => each!(simd, |x: T| u8::from(x != T::ZERO))),
        (_, Float32) => with_lane!(from, T => each!(simd, |x: T| x as f32)),
        (_, Float64) => with_lane!(from, T => each!(simd, |x: T| x as f64)),
        (Float32, _) => from_float::<S, f32>(simd, to),
        (Float64, _) => from_float::<S, f64>(simd, to),
        _ if from.size() > to.size() => {
            with_word!(from.size(), T => with_word!(to.size(), U => each!(simd, |x: T| x as U)))
        }
        _ => with_type!(from, T => with_word!(to.size(), U => each!(simd, |x: T| x as U)),
            Bool | UInt8 => u8, UInt16 => u16, UInt32 => u32, Int8 => i8, Int16 => i16, Int32 => i32),
    }
}

/// The same as `as`, which the compiler does not vectorise.
fn from_float<S: Simd, F: crate::math::Real>(simd: S, to: DType) -> Loop {
    with_type!(to, T => each!(simd, |x: F| {
        let x = x.to_f64();
        let is_inside = (x >= T::MIN as f64) & (x < T::MAX as f64);
        // SAFETY: the value is in range.
        let inside: T = unsafe { if is_inside { x } else { 0.0 }.to_int_unchecked() };
        if x >= T::MAX as f64 { T::MAX } else if x < T::MIN as f64 { T::MIN } else { inside }
    }), UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64, Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64)
}

/// Converts to an `f32` from which a 16-bit float rounds as if from the original.
pub fn to_odd(from: DType) -> Loop {
    with_simd!(simd => match from {
        Float64 => each!(simd, |x: f64| round_to_odd(x)),
        Int32 => each!(simd, |x: i32| round_to_odd(x.into())),
        UInt32 => each!(simd, |x: u32| round_to_odd(x.into())),
        Int64 => each!(simd, |x: i64| integer_to_odd(x.unsigned_abs(), x < 0)),
        UInt64 => each!(simd, |x: u64| integer_to_odd(x, false)),
        _ => between(simd, from, Float32),
    })
}

/// Converts a 16-bit float to `f32`.
pub fn widening(from: DType) -> Loop {
    with_simd!(simd => match from {
        BFloat16 => each!(simd, |x: u16| u32::from(x) << 16),
        _ => compiled(simd, #[inline(always)] move |tile| widen(simd, tile)),
    })
}

/// Rounds `f32` to a 16-bit float.
pub fn narrowing(to: DType) -> Loop {
    with_simd!(simd => match to {
        BFloat16 => each!(simd, |x: f32| {
            let nearest_even = x.to_bits().wrapping_add(0x7fff + (x.to_bits() >> 16 & 1));
            (if x.is_nan() { x.to_bits() | 0x40_0000 } else { nearest_even } >> 16) as u16
        }),
        _ => compiled(simd, #[inline(always)] move |tile| narrow(simd, tile)),
    })
}

// `half` detects the conversion instructions, but cannot inline them, which makes it several times slower.
#[inline(always)]
fn widen<S: Simd>(simd: S, tile: &Tile) {
    let (from, to, mut done) = (tile.operand::<f16>(0), tile.out::<f32>(), 0);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: these levels have the instructions, and each vector lies in both slices.
    unsafe {
        use std::arch::x86_64::*;
        while simd.level().as_avx512().is_some() && done + 16 <= from.len() {
            _mm512_storeu_ps(
                to.as_mut_ptr().add(done),
                _mm512_cvtph_ps(_mm256_loadu_si256(from.as_ptr().add(done).cast())),
            );
            done += 16;
        }
        while simd.level().as_avx2().is_some() && done + 8 <= from.len() {
            _mm256_storeu_ps(
                to.as_mut_ptr().add(done),
                _mm256_cvtph_ps(_mm_loadu_si128(from.as_ptr().add(done).cast())),
            );
            done += 8;
        }
    }
    if done < from.len() {
        from[done..].convert_to_f32_slice(&mut to[done..]);
    }
}

#[inline(always)]
fn narrow<S: Simd>(simd: S, tile: &Tile) {
    let (from, to, mut done) = (tile.operand::<f32>(0), tile.out::<f16>(), 0);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        use std::arch::x86_64::*;
        while simd.level().as_avx512().is_some() && done + 16 <= from.len() {
            let halves = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_loadu_ps(from.as_ptr().add(done)));
            _mm256_storeu_si256(to.as_mut_ptr().add(done).cast(), halves);
            done += 16;
        }
        while simd.level().as_avx2().is_some() && done + 8 <= from.len() {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.as_ptr().add(done)));
            _mm_storeu_si128(to.as_mut_ptr().add(done).cast(), halves);
            done += 8;
        }
    }
    if done < from.len() {
        to[done..].convert_from_f32_slice(&from[done..]);
    }
}
