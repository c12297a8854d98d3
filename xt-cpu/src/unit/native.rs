//! The units of `fearless_simd`'s levels.

use std::marker::PhantomData;

use fearless_simd::SimdFloat;
use fearless_simd::prelude::*;

use super::{FloatUnit, KeyUnit, Unit, methods};
use crate::lane::{self, Lane, Mask};
use crate::simd::{Target, has_masks, inlined, registers};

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

    const REGISTERS: usize = registers::<S>();
    const HAS_MASKS: bool = has_masks::<S>(size_of::<T>());

    methods! {
        add(a, b) -> Vector = a + b;
        mul(a, b) -> Vector = a * b;
        multiply_add(a, b, c) -> Vector = T::multiply_add::<S>(a, b, c);
        total(a) -> Element = a.reduce_sum();
    }

    inlined! {
        fn target(self) -> impl Target {
            self.0
        }
        fn splat(self, value: T) -> Self::Vector {
            Self::Vector::splat(self.0, value)
        }
        fn blended(self, bits: u64, set: Self::Vector, clear: Self::Vector) -> Self::Vector {
            Mask::<S, T>::from_bitmask(self.0, bits).select(set, clear)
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

impl<S: Simd, T: Lane<Vector<S>: SimdFloat<S>>> FloatUnit for Native<S, T> {
    type Mask = Mask<S, T>;

    methods! {
        sub(a, b) -> Vector = a - b;
        div(a, b) -> Vector = a / b;
        neg(a) -> Vector = -a;
        abs(a) -> Vector = a.abs();
        sqrt(a) -> Vector = a.sqrt();
        equal(a, b) -> Mask = a.simd_eq(b);
        not_equal(a, b) -> Mask = a.simd_ne(b);
        less(a, b) -> Mask = a.simd_lt(b);
        less_equal(a, b) -> Mask = a.simd_le(b);
    }

    #[inline(always)]
    fn select(self, mask: Self::Mask, set: Self::Vector, clear: Self::Vector) -> Self::Vector {
        mask.select(set, clear)
    }
}

impl<S: Simd, T: Lane + Ord> KeyUnit for Native<S, T> {
    methods! {
        min(a, b) -> Vector = a.min(b);
        max(a, b) -> Vector = a.max(b);
    }

    inlined! {
        fn swapped<const XOR: usize>(self, keys: Self::Vector) -> Self::Vector {
            let bytes = <Self::Vector as SimdBase<S>>::ByteVector::from_fn(
                self.0,
                #[inline(always)]
                |at| (at ^ (XOR * size_of::<T>())) as u8,
            );
            keys.swizzle_dyn(bytes)
        }
        fn interleaved(self, a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector) {
            a.interleave(b)
        }
        fn divided(self, keys: Self::Vector, pivots: Self::Vector) -> (Self::Vector, usize) {
            let is_below = keys.simd_lt(pivots);
            let others = keys.compress_merge(!is_below, keys).reverse();
            (keys.compress_merge(is_below, others), is_below.to_bitmask().count_ones() as usize)
        }
    }
}
