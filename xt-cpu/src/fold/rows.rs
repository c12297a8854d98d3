//! Folding rows. The order of a row's operations depends on its length alone.

use fearless_simd::prelude::*;

use super::terms::Terms;
use super::{Fold, Work};
use crate::lane::{Lane, Mask, Shuffle, load, new_lanes, store};
use crate::reader::TILE;
use crate::simd::{keep_loop, vectorized};

/// Rows of at most this many vectors are folded many at a time.
pub const SHORT_VECTORS: usize = 8;

/// The short rows that are halved together in registers.
const GROUP: usize = 8;

/// Folds a row of `len` terms for each element of `out`.
///
/// # Safety
/// The rows must be valid, and not empty. If they are shorter than a vector, the terms must go on from the end of one
/// row into the next.
#[inline(always)]
pub unsafe fn rows<S: Simd, T: Lane, F: Fold>(simd: S, terms: impl Terms<T>, len: usize, out: &mut [T]) {
    if len > SHORT_VECTORS * T::Vector::<S>::LEN {
        return vectorized!(simd, {
            for (at, out) in out.iter_mut().enumerate() {
                // SAFETY: as required.
                *out = unsafe { row::<S, T, F>(simd, terms.row(at), len) };
            }
        });
    }
    vectorized!(simd, {
        let (lanes, count) = (T::Vector::<S>::LEN, out.len());
        let (mut work, most, mut done) = (Work::<T>::EMPTY, TILE >> len.next_power_of_two().min(lanes).ilog2(), 0);
        while done < count {
            // Rows that do not fill a group overlap the one before, or else each is all the rows of its own.
            let own = match count - done {
                left if 2 * len <= lanes || len < lanes && left <= GROUP => done..done + left.min(most),
                // A vector from the last row would pass the end.
                left if len < lanes => done..done + (left - 1).min(most) / GROUP * GROUP,
                left if left >= GROUP => done..done + left.min(most) / GROUP * GROUP,
                _ if count >= GROUP => count - GROUP..count,
                _ => done..done + 1,
            };
            done = own.end;
            let is_grouped = len >= lanes || 2 * len > lanes && done < count;
            // SAFETY: as required, and those rows take at most a tile of the work.
            unsafe { short_rows::<S, T, F>(simd, terms.row(own.start), len, is_grouped, &mut out[own], work.start()) }
        }
    });
}

/// Folds one row.
///
/// # Safety
/// It must be valid, and not empty.
#[inline(always)]
unsafe fn row<S: Simd, T: Lane, F: Fold>(simd: S, row: impl Terms<T>, len: usize) -> T {
    // SAFETY: as required.
    unsafe {
        if len >= T::Vector::<S>::LEN {
            // A sum shows a NaN for one more instruction. It is NaN for opposite infinities too, which only costs time.
            let (totals, sums) = in_vectors::<S, T, F>(simd, row, len);
            if !(F::MAY_DROP_NAN && sums.simd_ne(sums).any_true()) {
                return F::lanes(totals);
            }
        }
        let mut total = row.element(0);
        for at in 1..len {
            if F::MAY_DROP_NAN && total.is_missing() {
                break;
            }
            total = F::scalars(total, row.element(at));
        }
        total
    }
}

/// Folds a row of at least one vector to one vector, and also sums it, in case that is used.
#[inline(always)]
unsafe fn in_vectors<S: Simd, T: Lane, F: Fold>(
    simd: S,
    row: impl Terms<T>,
    len: usize,
) -> (T::Vector<S>, T::Vector<S>) {
    let lanes = T::Vector::<S>::LEN;
    let (identity, last) = (T::Vector::<S>::splat(simd, F::identity()), len - lanes);
    // SAFETY: each vector starts at or before `last`.
    unsafe {
        let (mut total, mut sum, mut at) = (identity, T::Vector::<S>::splat(simd, T::ZERO), 0);
        if last > 3 * lanes {
            let mut totals = [identity; 4];
            while at + 3 * lanes < last {
                for line in 0..4 * lanes * size_of::<T>() / 64 {
                    row.prefetch(at + line * 64 / size_of::<T>());
                }
                let mut terms = totals;
                for (total, term) in totals.iter_mut().zip(&mut terms) {
                    *term = row.vector(simd, at);
                    (*total, at) = (F::vectors(*total, *term), at + lanes);
                }
                sum += (terms[0] + terms[1]) + (terms[2] + terms[3]);
            }
            total = F::vectors(F::vectors(totals[0], totals[1]), F::vectors(totals[2], totals[3]));
        }
        while at < last {
            let term = row.vector(simd, at);
            (total, sum, at) = (F::vectors(total, term), sum + term, at + lanes);
        }
        // This comes last, since a jump ahead would keep the processor from foreseeing the others.
        let term = row.vector(simd, last);
        let is_new = Mask::<S, T>::from_bitmask(simd, new_lanes(len, lanes));
        (F::vectors(total, is_new.select(term, identity)), sum + term)
    }
}

/// Folds neighbouring lanes in pairs.
#[inline(always)]
fn halved<S: Simd, V: SimdBase<S>, F: Fold>(first: V, second: V) -> V {
    let (even, odd) = first.deinterleave(second);
    F::exactly(even, odd)
}

/// Folds short rows. Many rows share each vector, and are halved until one element is left.
///
/// # Safety
/// As for [`rows`], and `work` must have room for each row, padded to a power of two or cut to a vector, and for
/// two vectors. Grouped rows must be one or fill groups, and each must start a whole vector. The bits are the same
/// either way.
#[inline(always)]
unsafe fn short_rows<S: Simd, T: Lane, F: Fold>(
    simd: S,
    terms: impl Terms<T>,
    len: usize,
    is_grouped: bool,
    out: &mut [T],
    work: *mut T,
) {
    let (lanes, rows, identity) = (T::Vector::<S>::LEN, out.len(), T::Vector::<S>::splat(simd, F::identity()));
    let mut padded = len.next_power_of_two().min(lanes);
    // SAFETY: each load is in the rows or in what has been written.
    unsafe {
        if is_grouped {
            let (last, step) = (len.saturating_sub(lanes), usize::from(rows > 1));
            let is_new =
                Mask::<S, T>::from_bitmask(simd, if len < lanes { (1 << len) - 1 } else { new_lanes(len, lanes) });
            let (kept, mut group, mut to) = (GROUP.div_ceil(lanes), terms, work);
            for _ in 0..rows.div_ceil(GROUP) {
                let (mut totals, mut at) = ([identity; GROUP], 0);
                for (own, total) in totals.iter_mut().enumerate() {
                    *total = is_new.select(group.row(own * step).vector(simd, last), identity);
                }
                while at < last {
                    for (own, total) in totals.iter_mut().enumerate() {
                        *total = F::exactly(*total, group.row(own * step).vector(simd, at));
                    }
                    at += lanes;
                    // Keeps the compiler from unrolling a loop that is so short.
                    keep_loop();
                }
                for vectors in [4, 2, 1] {
                    for at in 0..if vectors >= kept { vectors } else { 0 } {
                        totals[at] = halved::<S, _, F>(totals[2 * at], totals[2 * at + 1]);
                    }
                }
                for (at, &total) in totals[..kept].iter().enumerate() {
                    store(total, to.add(at * lanes));
                }
                (group, to) = (group.row(GROUP), to.add(kept * lanes));
            }
            padded /= GROUP;
        } else {
            let (abreast, shift) = (lanes >> padded.ilog2(), padded.ilog2());
            let spread = Shuffle::<S, T>::of_rows(simd, padded, [len, 1]);
            let taken = (0..abreast).fold(0, |bits, row| bits | ((1 << len) - 1) << (row << shift));
            let is_taken = Mask::<S, T>::from_bitmask(simd, taken);
            let (mut row, mut to) = (0, work);
            while row < rows {
                let (own, left, mut vector) = (terms.row(row), (rows - row) * len, identity);
                if left >= lanes {
                    vector = own.vector(simd, 0);
                } else {
                    for at in 0..left {
                        vector.as_mut_slice()[at] = own.element(at);
                        keep_loop();
                    }
                }
                store(is_taken.select(spread.apply(vector), identity), to);
                (row, to) = (row + abreast, to.add(lanes));
            }
        }
        while padded > 1 {
            let vectors = (rows * padded).div_ceil(lanes);
            store(identity, work.add(vectors * lanes));
            for at in 0..vectors.div_ceil(2) {
                let pair = work.add(2 * at * lanes);
                store(
                    halved::<S, T::Vector<S>, F>(load(simd, pair), load(simd, pair.add(lanes))),
                    work.add(at * lanes),
                );
            }
            padded /= 2;
        }
        crate::runs::copy(out.as_mut_ptr(), work, rows);
    }
}
