//! Running sums and products.

use fearless_simd::prelude::*;
use xt_core::op::{Along, Reduction};

use crate::fold::{Fold, Prod, Sum};
use crate::input::Input;
use crate::lane::{Lane, load, store, with_total};
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{AHEAD, prefetch, vectorized, with_simd};
use crate::threads::{self, Shared};

/// # Safety
/// The input must be valid, and `out` must have room for as many elements.
pub unsafe fn run(reduction: Reduction, along: Along, input: Input<'_>, out: Shared) {
    let (Along { outer, len, inner }, access) = (along, Access::of(&input));
    // Wide rows are divided into strips. Narrow ones are read many at a time.
    let (slab, is_wide) = (len * inner, inner >= 64);
    let strips = if is_wide { inner.div_ceil(TILE) } else { 1 };
    // SAFETY: each unit has its own elements, and every earlier result that it reads is its own.
    threads::split(outer * strips, 4 * outer * slab, |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, input.base);
        // Scans a tile that starts in the slab at `first`.
        let mut scan = |first: usize, start: usize, count: usize| {
            let (terms, totals) = (reader.tile(start, count), out.add(start * input.dtype.size()));
            with_simd!(simd => with_total!(input.dtype, T => match reduction {
                Reduction::Sum => slabs::<_, T, Sum, true>(simd, terms.slice(count), totals.cast(), start - first, along),
                // Another order of factors could overflow where theirs does not.
                _ => slabs::<_, T, Prod, false>(simd, terms.slice(count), totals.cast(), start - first, along),
            }));
        };
        for units in parts {
            if is_wide {
                for (first, column) in units.map(|unit| (unit / strips * slab, unit % strips * TILE)) {
                    (first + column..first + slab)
                        .step_by(inner)
                        .for_each(|start| scan(first, start, TILE.min(inner - column)));
                }
                continue;
            }
            // A tile holds whole slabs, or starts a whole number of tiles into one, whatever the units.
            let group = (TILE / slab).max(1);
            for first in units.clone().step_by(group).map(|unit| unit * slab) {
                tiles(first..(units.end * slab).min(first + group * slab))
                    .for_each(|(start, count)| scan(first, start, count));
            }
        }
    });
}

/// Writes the totals of whole slabs, or of the part of one that comes after `done` terms.
#[inline(always)]
unsafe fn slabs<S: Simd, T: Lane, F: Fold, const IN_VECTORS: bool>(
    simd: S,
    terms: &[T],
    totals: *mut T,
    done: usize,
    Along { len, inner, .. }: Along,
) {
    vectorized!(
        simd,
        for (at, terms) in terms.chunks(len * inner).enumerate() {
            // SAFETY: the caller has room for the totals, and has written the earlier ones.
            unsafe { extend::<S, T, F, IN_VECTORS>(simd, terms, totals.add(at * len * inner), done, inner) };
        }
    );
}

/// Writes the totals of some terms, which come after `done` others of their slab. Each follows the one `inner` before.
#[inline(always)]
unsafe fn extend<S: Simd, T: Lane, F: Fold, const IN_VECTORS: bool>(
    simd: S,
    terms: &[T],
    totals: *mut T,
    done: usize,
    inner: usize,
) {
    // SAFETY: the caller has room for the totals, and has written the earlier ones.
    unsafe {
        if inner == 1 {
            let mut total = if done > 0 {
                *totals.sub(1)
            } else if IN_VECTORS {
                nothing()
            } else {
                F::identity()
            };
            let whole = if IN_VECTORS {
                running_sum(simd, terms, Shared(totals.cast()).slice_mut(terms.len()), total)
            } else {
                0
            };
            total = if whole > 0 { *totals.add(whole - 1) } else { total };
            for (at, &term) in terms.iter().enumerate().skip(whole) {
                total = F::scalars(total, term);
                *totals.add(at) = total;
            }
            return;
        }
        let mut at = inner.saturating_sub(done).min(terms.len());
        crate::runs::copy(totals, terms.as_ptr(), at);
        let lanes = T::Vector::<S>::LEN;
        // A load from parts of two recent stores would wait for both to reach the cache.
        let is_in_vectors = inner.is_multiple_of(lanes) || inner >= 4 * lanes;
        while is_in_vectors && at + lanes <= terms.len() {
            let (above, term): (T::Vector<S>, _) =
                (load(simd, totals.add(at).sub(inner)), load(simd, terms.as_ptr().add(at)));
            prefetch(totals.add(at).wrapping_byte_add(AHEAD));
            store(F::vectors(above, term), totals.add(at));
            at += lanes;
        }
        for (at, &term) in terms.iter().enumerate().skip(at) {
            *totals.add(at) = F::scalars(*totals.add(at).sub(inner), term);
        }
    }
}

/// What changes no sum: for floats, -0.
#[inline(always)]
fn nothing<T: Lane>() -> T {
    T::ZERO.times(T::ZERO.minus(T::ONE))
}

/// Sums the whole vectors of a row, and returns how many elements that is.
#[inline(always)]
fn running_sum<S: Simd, T: Lane>(simd: S, terms: &[T], totals: &mut [T], carry: T) -> usize {
    let lanes = T::Vector::<S>::LEN;
    let nothing = T::Vector::<S>::splat(simd, nothing());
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
        prefetch(terms.as_ptr().wrapping_byte_add(AHEAD));
        prefetch(totals.as_ptr().wrapping_byte_add(AHEAD));
        (carry + sums).store_slice(totals);
        carry += T::Vector::<S>::splat(simd, sums[lanes - 1]);
    }
    terms.len() / lanes * lanes
}
