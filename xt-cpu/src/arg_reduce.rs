//! The index of each row's extreme: the best tile is found with vectors, and only that one is searched.

use fearless_simd::prelude::*;
use xt_core::op::Reduction;
use xt_core::{DType, Result};

use crate::fold::{Folder, folder};
use crate::input::Input;
use crate::lane::{Lane, Mask, with_ring};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

/// Longer rows are divided among threads.
const SEGMENT: usize = 32 * TILE;

/// # Safety
/// The input must be valid, and `out` must have room for an `i64` for each row.
pub unsafe fn run(reduction: Reduction, input: Input<'_>, out: Shared) -> Result<()> {
    let (count, len) = (input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (access, rows, segments) = (Access::of(&input), count / len, len.div_ceil(SEGMENT));
    let search = || Search::new(reduction, &access, input);
    // SAFETY: each unit is in the input, and has its own result.
    unsafe {
        if len <= TILE || len <= 4 * TILE && access.run_start().is_some() {
            let group = (TILE / len).max(1);
            threads::split(rows, count, |parts| {
                let mut search = search();
                for (first, end) in
                    parts.flat_map(|part| part.clone().step_by(group).map(move |first| (first, part.end)))
                {
                    let found = out.add(8 * first).slice_mut(group.min(end - first));
                    let tile = search.reader.tile(first * len, found.len() * len);
                    search.in_rows(tile, len, found);
                }
            });
            return Ok(());
        }
        let bests = Scratch::for_elements("argmax", DType::Int64, rows * segments)?;
        threads::split(rows * segments, count, |parts| {
            let mut search = search();
            for unit in parts.flatten() {
                let (row, first) = (unit / segments * len, unit % segments * SEGMENT);
                let (first, end) = (row + first, row + len.min(first + SEGMENT));
                let tile = |at: usize| (first + at * TILE, TILE.min(end - first - at * TILE));
                let (start, count) = tile(search.best_of((end - first).div_ceil(TILE), tile));
                let (tile, mut found) = (search.reader.tile(start, count), [0]);
                search.find_extremes(tile, count, &mut found);
                *bests.start.cast::<usize>().add(unit) = start + found[0] as usize;
            }
        });
        let mut search = search();
        for (row, bests) in bests.start.slice::<usize>(rows * segments).chunks_exact(segments).enumerate() {
            let best = bests[if segments > 1 { search.best_of(segments, |at| (bests[at], 1)) } else { 0 }];
            *out.cast::<i64>().add(row) = (best - row * len) as i64;
        }
    }
    Ok(())
}

/// One thread's search.
struct Search<'a> {
    dtype: DType,
    folder: &'static dyn Folder,
    reader: Reader<'a>,
    _staging: Scratch,
    /// The extremes of the rows that were last searched, and then room for those of many tiles.
    extremes: Scratch,
}

impl<'a> Search<'a> {
    fn new(reduction: Reduction, access: &'a Access, Input { base, dtype, .. }: Input<'_>) -> Self {
        let ((reader, _staging), extremes) =
            (Reader::with_scratch(access, base), Scratch::bounded((1 + TILE) * dtype.size()));
        Self { dtype, folder: folder(reduction, dtype), reader, _staging, extremes }
    }

    /// Finds the first extreme in each of some neighbouring rows, which hold at most a tile unless they are one.
    unsafe fn in_rows(&self, rows: Shared, len: usize, found: &mut [i64]) {
        // SAFETY: the caller's rows are valid, and the scratch has room.
        unsafe {
            self.folder.whole(rows, self.extremes.start, found.len(), len, 1);
            self.find_extremes(rows, len, found);
        }
    }

    /// The same for rows whose extremes are the last ones.
    unsafe fn find_extremes(&self, rows: Shared, len: usize, found: &mut [i64]) {
        // SAFETY: as above.
        with_simd!(simd => with_ring!(self.dtype, T => vectorized!(simd, unsafe {
            let (rows, extremes) = (rows.slice::<T>(found.len() * len), self.extremes.start.slice::<T>(found.len()));
            for ((row, &extreme), found) in rows.chunks_exact(len).zip(extremes).zip(found) {
                *found = position(simd, row, extreme) as i64;
            }
        })));
    }

    /// The first of `count` tiles that holds the extreme of all, given each one's start and length.
    unsafe fn best_of(&mut self, count: usize, tile: impl Fn(usize) -> (usize, usize)) -> usize {
        let (width, mut best) = (self.dtype.size(), None);
        for first in (0..count).step_by(TILE - 1) {
            let mut rivals = best.into_iter().chain(first..count.min(first + TILE - 1));
            let (row, mut len, mut found) = (self.extremes.start.add(width), 0, [0]);
            // SAFETY: the caller's tiles are in the input, and the scratch has room.
            unsafe {
                for (start, count) in rivals.clone().map(&tile) {
                    self.folder.whole(self.reader.tile(start, count), row.add(len * width), 1, count, 1);
                    len += 1;
                }
                self.in_rows(row, len, &mut found);
            }
            best = rivals.nth(found[0] as usize);
        }
        best.expect("there are tiles")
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
