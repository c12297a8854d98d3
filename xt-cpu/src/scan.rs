//! Running sums and products.

use fearless_simd::prelude::*;
use xt_core::op::{Along, Reduction};

use crate::fold::{Fold, Prod, Sum};
use crate::kernels::Input;
use crate::lane::{Lane, with_total};
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

/// # Safety
/// The input must be valid, and `out` must have room for as many elements.
pub unsafe fn run(reduction: Reduction, along: Along, input: Input<'_>, out: Shared) {
    // SAFETY: as required.
    unsafe {
        with_total!(input.dtype, T => match reduction {
            Reduction::Sum => scan::<T, Sum, true>(along, input, out),
            // Another order of factors could overflow where theirs does not.
            _ => scan::<T, Prod, false>(along, input, out),
        });
    }
}

unsafe fn scan<T: Lane, F: Fold, const IN_VECTORS: bool>(along: Along, input: Input<'_>, out: Shared) {
    let (Along { outer, len, inner }, access) = (along, Access::of(&input));
    // Wide rows are divided into strips. Narrow ones are read many at a time.
    let strips = if inner >= 16 { inner.div_ceil(TILE) } else { 1 };
    // SAFETY: each unit has its own elements, and every earlier result that it reads is its own.
    threads::split(outer * strips, 2 * outer * len * inner, |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, input.base);
        let result = |start: usize| out.add(start * size_of::<T>());
        for units in parts {
            with_simd!(simd => vectorized!(simd, for unit in units {
                let (first, column) = (unit / strips * len * inner, unit % strips * TILE);
                if inner >= 16 {
                    let count = TILE.min(inner - column);
                    for start in (first + column..first + len * inner).step_by(inner) {
                        let (terms, totals) = (reader.tile(start, count).slice::<T>(count), result(start).slice_mut(count));
                        if start < first + inner {
                            totals.copy_from_slice(terms);
                            continue;
                        }
                        for ((total, &term), &above) in totals.iter_mut().zip(terms).zip(result(start - inner).slice(count)) {
                            *total = F::scalars(above, term);
                        }
                    }
                    continue;
                }
                for (start, count) in tiles(first..first + len * inner) {
                    let (terms, totals) = (reader.tile(start, count).slice::<T>(count), result(start).cast::<T>());
                    let mut done = 0;
                    if IN_VECTORS && inner == 1 {
                        let carry = if start == first { T::ZERO.times(T::ZERO.minus(T::ONE)) } else { *totals.sub(1) };
                        done = running_sum(simd, terms, result(start).slice_mut(count), carry);
                    }
                    for (at, &term) in terms.iter().enumerate().skip(done) {
                        *totals.add(at) = if start + at < first + inner { term } else { F::scalars(*totals.add(at).sub(inner), term) };
                    }
                }
            }));
        }
    });
}

/// Sums the whole vectors of a row, and returns how many elements that is.
#[inline(always)]
fn running_sum<S: Simd, T: Lane>(simd: S, terms: &[T], totals: &mut [T], carry: T) -> usize {
    let lanes = T::Vector::<S>::LEN;
    // For floats this is -0, which changes no sum.
    let nothing = T::Vector::<S>::splat(simd, T::ZERO.times(T::ZERO.minus(T::ONE)));
    let mut carry = T::Vector::<S>::splat(simd, carry);
    for (terms, totals) in terms.chunks_exact(lanes).zip(totals.chunks_exact_mut(lanes)) {
        let mut sums = T::Vector::<S>::from_slice(simd, terms);
        macro_rules! add_shifted {
            ($($lanes:literal: $($shift:literal)*;)*) => {$(
                if lanes == $lanes {
                    $(sums += nothing.slide::<{ $lanes - $shift }>(sums);)*
                }
            )*};
        }
        add_shifted!(2: 1; 4: 1 2; 8: 1 2 4; 16: 1 2 4 8;);
        (carry + sums).store_slice(totals);
        carry += T::Vector::<S>::splat(simd, sums[lanes - 1]);
    }
    terms.len() / lanes * lanes
}
