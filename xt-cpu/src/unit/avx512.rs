//! AVX-512's units, with no instruction that Skylake lacks.
#![allow(clippy::undocumented_unsafe_blocks, reason = "a unit proves that each intrinsic's instruction is there")]

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::{FloatUnit, KeyUnit, Unit, methods};
use crate::simd::{BasicAvx512, Target, inlined};

/// AVX-512's vectors, whatever the level.
#[derive(Clone, Copy)]
pub struct Avx512<T>(BasicAvx512, PhantomData<T>);

impl<T> Avx512<T> {
    /// The unit for rows of some elements. Skylake does those that fit AVX2's vectors sooner in them.
    #[inline(always)]
    pub fn for_rows(len: usize) -> Option<Self> {
        BasicAvx512::if_worthwhile(len > 32 / size_of::<T>()).map(|target| Self(target, PhantomData))
    }
}

macro_rules! units {
    ($($type:ident in $vector:ident: $splat:ident, $add:ident, $mul:ident, $fused:expr,
        $total:ident, $blend:ident, $load:ident, $store:ident;)*) => {$(
        impl Unit for Avx512<$type> {
            type Element = $type;
            type Vector = $vector;

            const REGISTERS: usize = 32;
            const HAS_MASKS: bool = true;

            methods! {
                add(a, b) -> Vector = unsafe { $add(a, b) };
                mul(a, b) -> Vector = unsafe { $mul(a, b) };
                multiply_add(a, b, c) -> Vector = unsafe { $fused(a, b, c) };
                total(a) -> Element = unsafe { $total(a) as _ };
            }

            inlined! {
                fn target(self) -> impl Target {
                    self.0
                }
                fn splat(self, value: $type) -> $vector {
                    unsafe { $splat(value as _) }
                }
                fn blended(self, bits: u64, set: $vector, clear: $vector) -> $vector {
                    unsafe { $blend(bits as _, clear, set) }
                }
                unsafe fn load(self, from: *const $type) -> $vector {
                    unsafe { from.cast::<$vector>().read_unaligned() }
                }
                unsafe fn store(self, vector: $vector, to: *mut $type) {
                    unsafe { to.cast::<$vector>().write_unaligned(vector) }
                }
                unsafe fn load_part(self, from: *const $type, count: usize) -> $vector {
                    unsafe { $load(((1u32 << count) - 1) as _, from.cast()) }
                }
                unsafe fn store_part(self, vector: $vector, to: *mut $type, count: usize) {
                    unsafe { $store(to.cast(), ((1u32 << count) - 1) as _, vector) }
                }
            }
        }
    )*};
}

units! {
    f32 in __m512: _mm512_set1_ps, _mm512_add_ps, _mm512_mul_ps, _mm512_fmadd_ps,
        _mm512_reduce_add_ps, _mm512_mask_blend_ps, _mm512_maskz_loadu_ps, _mm512_mask_storeu_ps;
    f64 in __m512d: _mm512_set1_pd, _mm512_add_pd, _mm512_mul_pd, _mm512_fmadd_pd,
        _mm512_reduce_add_pd, _mm512_mask_blend_pd, _mm512_maskz_loadu_pd, _mm512_mask_storeu_pd;
    u32 in __m512i: _mm512_set1_epi32, _mm512_add_epi32, _mm512_mullo_epi32, multiply_add_32,
        _mm512_reduce_add_epi32, _mm512_mask_blend_epi32, _mm512_maskz_loadu_epi32, _mm512_mask_storeu_epi32;
    u64 in __m512i: _mm512_set1_epi64, _mm512_add_epi64, _mm512_mullo_epi64, multiply_add_64,
        _mm512_reduce_add_epi64, _mm512_mask_blend_epi64, _mm512_maskz_loadu_epi64, _mm512_mask_storeu_epi64;
}

inlined! {
    unsafe fn multiply_add_32(a: __m512i, b: __m512i, c: __m512i) -> __m512i {
        unsafe { _mm512_add_epi32(_mm512_mullo_epi32(a, b), c) }
    }
    unsafe fn multiply_add_64(a: __m512i, b: __m512i, c: __m512i) -> __m512i {
        unsafe { _mm512_add_epi64(_mm512_mullo_epi64(a, b), c) }
    }
}

macro_rules! float_units {
    ($($type:ident by $mask:ident: $sub:ident, $div:ident, $xor:ident, $abs:ident, $sqrt:ident, $compare:ident;)*) => {$(
        impl FloatUnit for Avx512<$type> {
            type Mask = $mask;

            methods! {
                sub(a, b) -> Vector = unsafe { $sub(a, b) };
                div(a, b) -> Vector = unsafe { $div(a, b) };
                abs(a) -> Vector = unsafe { $abs(a) };
                sqrt(a) -> Vector = unsafe { $sqrt(a) };
                equal(a, b) -> Mask = unsafe { $compare::<_CMP_EQ_OQ>(a, b) };
                not_equal(a, b) -> Mask = unsafe { $compare::<_CMP_NEQ_UQ>(a, b) };
                less(a, b) -> Mask = unsafe { $compare::<_CMP_LT_OQ>(a, b) };
                less_equal(a, b) -> Mask = unsafe { $compare::<_CMP_LE_OQ>(a, b) };
            }

            inlined! {
                fn neg(self, a: Self::Vector) -> Self::Vector {
                    unsafe { $xor(a, self.splat(-0.0)) }
                }
                fn select(self, mask: $mask, set: Self::Vector, clear: Self::Vector) -> Self::Vector {
                    self.blended(mask.into(), set, clear)
                }
            }
        }
    )*};
}

float_units! {
    f32 by __mmask16: _mm512_sub_ps, _mm512_div_ps, _mm512_xor_ps, _mm512_abs_ps, _mm512_sqrt_ps,
        _mm512_cmp_ps_mask;
    f64 by __mmask8: _mm512_sub_pd, _mm512_div_pd, _mm512_xor_pd, _mm512_abs_pd, _mm512_sqrt_pd,
        _mm512_cmp_pd_mask;
}

/// A constant vector that holds an expression of each lane's index.
macro_rules! indices {
    ($type:ident, |$lane:ident| $index:expr) => {
        const {
            let (mut indices, mut $lane) = ([0; 64 / size_of::<$type>()], 0);
            while $lane < indices.len() {
                indices[$lane] = $index as $type;
                $lane += 1;
            }
            unsafe { std::mem::transmute::<[$type; _], __m512i>(indices) }
        }
    };
}

macro_rules! key_units {
    ($($type:ident: $min:ident, $max:ident, $less:ident, $permute:ident, $merge:ident, $compress:ident;)*) => {$(
        impl KeyUnit for Avx512<$type> {
            methods! {
                min(a, b) -> Vector = unsafe { $min(a, b) };
                max(a, b) -> Vector = unsafe { $max(a, b) };
            }

            inlined! {
                fn swapped<const XOR: usize>(self, keys: __m512i) -> __m512i {
                    let partners = indices!($type, |lane| (lane ^ XOR));
                    unsafe { $permute(partners, keys) }
                }
                fn interleaved(self, a: __m512i, b: __m512i) -> (__m512i, __m512i) {
                    let first = indices!($type, |lane| (lane / 2 + lane % 2 * Self::LANES));
                    let second = self.add(first, self.splat(Self::LANES as $type / 2));
                    unsafe { ($merge(a, first, b), $merge(a, second, b)) }
                }
                fn divided(self, keys: __m512i, pivots: __m512i) -> (__m512i, usize) {
                    // With zeros for the other lanes, each `compress` would wait for the last on AMD processors.
                    let is_below = unsafe { $less(keys, pivots) };
                    let others = self.swapped::<{ 64 / size_of::<$type>() - 1 }>(unsafe { $compress(keys, !is_below, keys) });
                    (unsafe { $compress(others, is_below, keys) }, is_below.count_ones() as usize)
                }
            }
        }
    )*};
}

key_units! {
    u32: _mm512_min_epu32, _mm512_max_epu32, _mm512_cmplt_epu32_mask,
        _mm512_permutexvar_epi32, _mm512_permutex2var_epi32, _mm512_mask_compress_epi32;
    u64: _mm512_min_epu64, _mm512_max_epu64, _mm512_cmplt_epu64_mask,
        _mm512_permutexvar_epi64, _mm512_permutex2var_epi64, _mm512_mask_compress_epi64;
}
