//! The vectors in which the tiles of a product are computed.

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use crate::lane::{self, Lane};
use crate::simd::{has_masks, inlined, registers};
use crate::target::Target;

/// A proof that the processor has some instructions, and what a tile needs of them. Addresses must be valid for a
/// vector, or for `count` elements, which is at least one.
pub trait Unit: Copy {
    type Element: Lane;
    type Vector: Copy;

    const LANES: usize = size_of::<Self::Vector>() / size_of::<Self::Element>();
    /// The most vectors in a row of the tile that is kept in registers.
    const VECTORS: usize;
    const HAS_MASKS: bool;

    fn target(self) -> impl Target;
    fn splat(self, value: Self::Element) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    unsafe fn load(self, from: *const Self::Element) -> Self::Vector;
    unsafe fn store(self, vector: Self::Vector, to: *mut Self::Element);
    unsafe fn load_part(self, from: *const Self::Element, count: usize) -> Self::Vector;
    unsafe fn store_part(self, vector: Self::Vector, to: *mut Self::Element, count: usize);
}

/// The vectors of a level.
#[derive(Clone, Copy)]
pub struct Native<S, T>(S, PhantomData<T>);

impl<S, T> Native<S, T> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(simd, PhantomData)
    }
}

impl<S: Simd, T: Lane> Unit for Native<S, T> {
    type Element = T;
    type Vector = T::Vector<S>;

    const VECTORS: usize = registers::<S>() / 8;
    const HAS_MASKS: bool = has_masks::<S>(size_of::<T>());

    inlined! {
        fn target(self) -> impl Target {
            self.0
        }
        fn splat(self, value: T) -> Self::Vector {
            Self::Vector::splat(self.0, value)
        }
        fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            a + b
        }
        fn multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
            T::multiply_add::<S>(a, b, c)
        }
        unsafe fn load(self, from: *const T) -> Self::Vector {
            // SAFETY: as required.
            unsafe { lane::load(self.0, from) }
        }
        unsafe fn store(self, vector: Self::Vector, to: *mut T) {
            // SAFETY: as required.
            unsafe { lane::store(vector, to) }
        }
        unsafe fn load_part(self, from: *const T, count: usize) -> Self::Vector {
            // SAFETY: as required.
            unsafe { lane::load_part(self.0, from, count) }
        }
        unsafe fn store_part(self, vector: Self::Vector, to: *mut T, count: usize) {
            // SAFETY: as required.
            unsafe { lane::store_part(vector, to, count) }
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub use self::avx512::Avx512;

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::marker::PhantomData;

    use super::Unit;
    use crate::simd::{LEVEL, inlined};
    use crate::target::{BasicAvx512, Target};

    /// AVX-512's vectors, whatever the level.
    #[derive(Clone, Copy)]
    pub struct Avx512<T>(BasicAvx512, PhantomData<T>);

    impl<T> Avx512<T> {
        /// The unit for rows of some elements. Skylake does those that fit AVX2's vectors sooner in them.
        #[inline(always)]
        pub fn for_rows(len: usize) -> Option<Self> {
            let target = BasicAvx512::get()?;
            (len > 32 / size_of::<T>() || LEVEL.as_avx512().is_some()).then_some(Self(target, PhantomData))
        }
    }

    macro_rules! units {
        ($($type:ident in $vector:ident: $splat:ident, $add:ident, $load:ident, $store:ident, |$a:ident, $b:ident, $c:ident| $fused:expr;)*) => {$(
            // SAFETY: in each method, the unit proves that the instructions are there, and addresses are as required.
            impl Unit for Avx512<$type> {
                type Element = $type;
                type Vector = $vector;

                const VECTORS: usize = 4;
                const HAS_MASKS: bool = true;

                inlined! {
                    fn target(self) -> impl Target {
                        self.0
                    }
                    fn splat(self, value: $type) -> $vector {
                        // SAFETY: as above.
                        unsafe { $splat(value as _) }
                    }
                    fn add(self, a: $vector, b: $vector) -> $vector {
                        // SAFETY: as above.
                        unsafe { $add(a, b) }
                    }
                    fn multiply_add(self, $a: $vector, $b: $vector, $c: $vector) -> $vector {
                        // SAFETY: as above.
                        unsafe { $fused }
                    }
                    unsafe fn load(self, from: *const $type) -> $vector {
                        // SAFETY: as above.
                        unsafe { from.cast::<$vector>().read_unaligned() }
                    }
                    unsafe fn store(self, vector: $vector, to: *mut $type) {
                        // SAFETY: as above.
                        unsafe { to.cast::<$vector>().write_unaligned(vector) }
                    }
                    unsafe fn load_part(self, from: *const $type, count: usize) -> $vector {
                        // SAFETY: as above.
                        unsafe { $load(((1u32 << count) - 1) as _, from.cast()) }
                    }
                    unsafe fn store_part(self, vector: $vector, to: *mut $type, count: usize) {
                        // SAFETY: as above.
                        unsafe { $store(to.cast(), ((1u32 << count) - 1) as _, vector) }
                    }
                }
            }
        )*};
    }

    units! {
        f32 in __m512: _mm512_set1_ps, _mm512_add_ps, _mm512_maskz_loadu_ps, _mm512_mask_storeu_ps,
            |a, b, c| _mm512_fmadd_ps(a, b, c);
        f64 in __m512d: _mm512_set1_pd, _mm512_add_pd, _mm512_maskz_loadu_pd, _mm512_mask_storeu_pd,
            |a, b, c| _mm512_fmadd_pd(a, b, c);
        u32 in __m512i: _mm512_set1_epi32, _mm512_add_epi32, _mm512_maskz_loadu_epi32, _mm512_mask_storeu_epi32,
            |a, b, c| _mm512_add_epi32(_mm512_mullo_epi32(a, b), c);
        u64 in __m512i: _mm512_set1_epi64, _mm512_add_epi64, _mm512_maskz_loadu_epi64, _mm512_mask_storeu_epi64,
            |a, b, c| _mm512_add_epi64(_mm512_mullo_epi64(a, b), c);
    }
}
