//! Conversions between the 16-bit floats and `f32`.

use half::f16;
use half::slice::HalfFloatSliceExt;
use xt_core::DType;

use super::{Loop, compiled};
use crate::lane::Lane;
use crate::simd::{Target, with_target};
use crate::threads::Shared;
use crate::unit::Unit;

macro_rules! converting {
    ($convert:ident) => {
        with_target!(target => compiled(target, #[inline(always)] move |tile| $convert(target, tile.operand(0), tile.out())))
    };
}

/// The loop from a 16-bit float to `f32`.
pub fn widening(from: DType) -> Loop {
    if from == DType::BFloat16 { converting!(widen_brain) } else { converting!(widen_half) }
}

/// The loop that rounds `f32` to a 16-bit float.
pub fn narrowing(to: DType) -> Loop {
    if to == DType::BFloat16 { converting!(narrow_brain) } else { converting!(narrow_half) }
}

/// Widens `count` elements, of `bfloat16` if `BRAIN` and otherwise of `float16`, to the first lanes of a vector.
///
/// # Safety
/// They must be readable, and the lanes must be `f32`.
#[inline(always)]
pub unsafe fn widened<U: Unit, const BRAIN: bool>(unit: U, from: *const u16, count: usize) -> U::Vector {
    let mut wide = unit.splat(Lane::ZERO);
    let (from, to) = (Shared(from.cast_mut().cast()), Shared((&raw mut wide).cast()));
    // SAFETY: as required.
    unsafe {
        if BRAIN {
            widen_brain(unit.target(), from.slice(count), to.slice_mut(count))
        } else {
            widen_half(unit.target(), from.slice(count), to.slice_mut(count))
        }
    }
    wide
}

#[inline(always)]
fn widen_brain<S: Target>(_: S, from: &[u16], to: &mut [u32]) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = u32::from(from) << 16;
    }
}

#[inline(always)]
pub fn narrow_brain<S: Target>(_: S, from: &[f32], to: &mut [u16]) {
    for (to, from) in to.iter_mut().zip(from) {
        let nearest_even = from.to_bits().wrapping_add(0x7fff + (from.to_bits() >> 16 & 1));
        *to = (if from.is_nan() { from.to_bits() | 0x40_0000 } else { nearest_even } >> 16) as u16;
    }
}

// `half` detects the conversion instructions, but cannot inline them, which makes it several times slower.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut))]
fn widen_half<S: Target>(_: S, from: &[f16], to: &mut [f32]) {
    assert!(from.len() == to.len());
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: these targets have the instructions, and each vector lies in both slices.
    unsafe {
        use std::arch::x86_64::*;
        while S::VECTOR_BYTES == 64 && done + 16 <= from.len() {
            _mm512_storeu_ps(
                to.as_mut_ptr().add(done),
                _mm512_cvtph_ps(_mm256_loadu_si256(from.as_ptr().add(done).cast())),
            );
            done += 16;
        }
        while S::VECTOR_BYTES >= 32 && done + 8 <= from.len() {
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
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut))]
pub fn narrow_half<S: Target>(_: S, from: &[f32], to: &mut [f16]) {
    assert!(from.len() == to.len());
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        use std::arch::x86_64::*;
        while S::VECTOR_BYTES == 64 && done + 16 <= from.len() {
            let halves = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_loadu_ps(from.as_ptr().add(done)));
            _mm256_storeu_si256(to.as_mut_ptr().add(done).cast(), halves);
            done += 16;
        }
        while S::VECTOR_BYTES >= 32 && done + 8 <= from.len() {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.as_ptr().add(done)));
            _mm_storeu_si128(to.as_mut_ptr().add(done).cast(), halves);
            done += 8;
        }
    }
    if done < from.len() {
        to[done..].convert_from_f32_slice(&from[done..]);
    }
}
