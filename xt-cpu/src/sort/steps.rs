//! The two steps of a quicksort, each in the best unit for its keys.

use super::network;
use crate::lane::Lane;
use crate::simd::{prefetch, vectorized};
use crate::unit::{KeyUnit, Unit, with_unit};

/// What is sorted. Each address must hold `len` keys.
pub trait Key: Lane + Ord {
    /// The most keys that `sort_few` takes, which is at least 32.
    fn few() -> usize;

    /// Sorts from one place to another, which may be the same.
    unsafe fn sort_few(from: *const Self, to: *mut Self, len: usize);

    /// Moves the keys below the pivot to the start of `to` and the others to its end, and returns how many are below.
    unsafe fn partition(from: *const Self, to: *mut Self, len: usize, pivot: Self) -> usize;
}

macro_rules! keys {
    ($($type:ident)*) => {$(
        impl Key for $type {
            fn few() -> usize {
                with_unit!(Self, unit => network::capacity(unit))
            }

            #[inline(never)]
            unsafe fn sort_few(from: *const Self, to: *mut Self, len: usize) {
                // SAFETY: as the trait requires.
                with_unit!(Self, unit => vectorized!(unit.target(), unsafe { network::sort(unit, from, to, len) }))
            }

            unsafe fn partition(from: *const Self, to: *mut Self, len: usize, pivot: Self) -> usize {
                // SAFETY: as the trait requires.
                with_unit!(Self, unit => vectorized!(unit.target(), unsafe { partition(unit, from, to, len, pivot) }))
            }
        }
    )*};
}
keys!(u32 u64);

#[inline(always)]
unsafe fn partition<U: KeyUnit<Element = K>, K: Key>(
    unit: U,
    from: *const K,
    to: *mut K,
    len: usize,
    pivot: K,
) -> usize {
    let (lanes, pivots) = (U::LANES, unit.splat(pivot));
    let (mut low, mut high) = (0, len);
    // SAFETY: the gap between the two ends is as long as what is still to be read. Each write goes to both ends,
    // and whatever does not belong at one is overwritten later.
    unsafe {
        for at in 0..len % lanes {
            let key = *from.add(at);
            (*to.add(low), *to.add(high - 1)) = (key, key);
            (low, high) = (low + usize::from(key < pivot), high - usize::from(key >= pivot));
        }
        for at in (len % lanes..len).step_by(lanes) {
            prefetch(from.add(at).wrapping_byte_add(512));
            prefetch(to.add(low).wrapping_byte_add(256));
            prefetch(to.add(high).wrapping_byte_sub(320));
            let (divided, below) = unit.divided(unit.load(from.add(at)), pivots);
            unit.store(divided, to.add(low));
            unit.store(divided, to.add(high - lanes));
            (low, high) = (low + below, high + below - lanes);
        }
    }
    low
}
