//! The index of each row's extreme: the best tile is found with vectors, and only that one is searched.

use std::ops::Range;

use fearless_simd::prelude::*;
use xt_core::op::Reduction;
use xt_core::{DType, Result};

use crate::fold::{self, Fold, Max, Min};
use crate::input::Input;
use crate::lane::{Lane, Mask, with_lane};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

/// Longer rows are divided among threads.
const SEGMENT: usize = 32 * TILE;

/// # Safety
/// The input must be valid, and `out` must have room for an `i64` for each row.
pub unsafe fn run(reduction: Reduction, input: Input<'_>, out: Shared) -> Result<()> {
    // SAFETY: as required.
    unsafe {
        with_lane!(input.dtype, T => if reduction == Reduction::Min { rows::<T, Min>(input, out) } else { rows::<T, Max>(input, out) })
    }
}

/// Whether a later element takes the place of the best so far.
#[inline(always)]
fn beats<T: Lane, F: Fold>(later: T, best: T) -> bool {
    !best.is_missing() & (F::scalars(best, later) != best)
}

unsafe fn rows<T: Lane, F: Fold>(input: Input<'_>, out: Shared) -> Result<()> {
    let (count, len) = (input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (access, rows, segments) = (Access::of(&input), count / len, len.div_ceil(SEGMENT));
    let bests = Scratch::for_elements("argmax", DType::Int64, if segments > 1 { rows * segments } else { 0 })?;
    let indices = if segments > 1 { bests.start } else { out };
    // SAFETY: each unit is in the input, and has its own result.
    unsafe {
        threads::split(rows * segments, count, |parts| {
            let (mut reader, _staging) = Reader::with_scratch(&access, input.base);
            for units in parts {
                let found = indices.add(8 * units.start).slice_mut(units.len());
                with_simd!(simd => vectorized!(simd, search::<_, T, F>(simd, &mut reader, len, units, found)));
            }
        });
        let (mut reader, _staging) = Reader::with_scratch(&access, input.base);
        for row in (0..rows).filter(|_| segments > 1) {
            let found = indices.add(8 * row * segments).slice::<i64>(segments).iter();
            let valued = found.map(|&index| (index, *reader.tile(row * len + index as usize, 1).cast::<T>()));
            let best = valued.reduce(|best, later| if beats::<T, F>(later.1, best.1) { later } else { best });
            *out.cast::<i64>().add(row) = best.expect("there are segments").0;
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn search<S: Simd, T: Lane, F: Fold>(
    simd: S,
    reader: &mut Reader<'_>,
    len: usize,
    units: Range<usize>,
    found: &mut [i64],
) {
    // SAFETY: the caller's units are in the input.
    unsafe {
        if len <= TILE {
            for (at, found) in found.chunks_mut(TILE / len).enumerate() {
                let count = found.len() * len;
                let tile = reader.tile((units.start + at * (TILE / len)) * len, count).slice::<T>(count);
                for (row, found) in tile.chunks_exact(len).zip(found) {
                    *found = position(simd, row, fold::row::<S, T, F>(simd, row)) as i64;
                }
            }
            return;
        }
        let segments = len.div_ceil(SEGMENT);
        for (unit, found) in units.zip(found) {
            let (row, first) = (unit / segments * len, unit % segments * SEGMENT);
            let mut best = (F::identity(), first);
            for (start, count) in tiles(first..len.min(first + SEGMENT)) {
                let extreme = fold::row::<S, T, F>(simd, reader.tile(row + start, count).slice(count));
                best = if beats::<T, F>(extreme, best.0) { (extreme, start) } else { best };
            }
            let count = TILE.min(len - best.1);
            *found = (best.1 + position(simd, reader.tile(row + best.1, count).slice(count), best.0)) as i64;
        }
    }
}

/// The first place of a value that a row holds.
#[inline(always)]
fn position<S: Simd, T: Lane>(simd: S, row: &[T], value: T) -> usize {
    let (lanes, mut at) = (T::Vector::<S>::LEN, 0);
    // Four vectors at a time are skipped with one test.
    while !value.is_missing() && at + 4 * lanes <= row.len() {
        let mut is_here = Mask::<S, T>::from_bitmask(simd, 0);
        for part in row[at..at + 4 * lanes].chunks_exact(lanes) {
            is_here |= T::Vector::<S>::from_slice(simd, part).simd_eq(T::Vector::<S>::splat(simd, value));
        }
        if is_here.any_true() {
            break;
        }
        at += 4 * lanes;
    }
    while at + lanes <= row.len() {
        let vector = T::Vector::<S>::from_slice(simd, &row[at..at + lanes]);
        let hits = (vector.simd_eq(T::Vector::<S>::splat(simd, value)) | vector.simd_ne(vector)).to_bitmask();
        if hits != 0 {
            return at + hits.trailing_zeros() as usize;
        }
        at += lanes;
    }
    let mut hits = 0u64;
    for (bit, &element) in row[at..].iter().enumerate() {
        hits |= u64::from((element == value) | element.is_missing()) << bit;
    }
    at + hits.trailing_zeros() as usize
}
