//! Sorting many short rows side by side. An element's rank is the number of those in its row that come before it.

use fearless_simd::prelude::*;
use xt_core::op::Sort;

use super::keys::{Bits, Order};
use crate::copy::{self, Plane};
use crate::input::Input;
use crate::lane::{load, store};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE};
use crate::simd::{keep_loop, level_bytes, vectorized, with_simd};
use crate::threads::{self, Shared};

/// Whether rows are short enough. The work grows with the square of the length, and a vector's rows share it.
pub fn suits(rows: usize, len: usize, width: usize) -> bool {
    len <= if width < 8 && rows >= 8 { 32 } else { 24 }
}

/// # Safety
/// As for [`super::run`].
pub unsafe fn rows<B: Bits>(sort: &Sort, order: Order<B>, access: &Access, input: Input<'_>, out: Shared) {
    let (count, len) = (input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (width, kept, lanes) = (size_of::<B>(), sort.ranks.len(), level_bytes() / size_of::<B>());
    let (group, result_width) = (TILE / len / lanes * lanes, if sort.indices { 8 } else { width });
    // SAFETY: each row has its own results, and the scratch holds three tiles.
    threads::split(count / len, 8 * count, |parts| unsafe {
        let ((mut reader, _staging), scratch) =
            (Reader::with_scratch(access, input.base), Scratch::bounded(3 * 8 * TILE));
        let [keys, ranks, whole] = [0, 1, 2].map(|at| scratch.start.add(at * 8 * TILE));
        for (first, end) in parts.flat_map(|part| part.clone().step_by(group).map(move |first| (first, part.end))) {
            let rows = group.min(end - first);
            let (tile, pitch) = (reader.tile(first * len, rows * len), rows.next_multiple_of(lanes));
            if rows < pitch {
                keys.0.write_bytes(0, len * pitch * width);
            }
            copy::plane(width, Plane::dense(tile, len).transposed(), Plane::dense(keys, pitch), len, rows);
            with_simd!(simd => vectorized!(simd, rank(simd, order, keys.slice_mut(len * pitch), ranks.cast(), pitch)));
            let (out, ranks) = (out.add(first * kept * result_width), Plane::dense(ranks, pitch));
            let sorted = if kept == len { out } else { whole };
            match sort.indices {
                true => place::<B, i64>(ranks, [rows, len], sorted.cast(), |_, column| column as i64),
                false => place::<B, B>(ranks, [rows, len], sorted.cast(), |row, column| {
                    *tile.cast::<B>().add(row * len + column)
                }),
            }
            if kept < len {
                let wanted = Plane::dense(whole, len).from(0, sort.ranks.start, result_width);
                copy::plane(result_width, wanted, Plane::dense(out, kept), rows, kept);
            }
        }
    });
}

/// Turns elements into keys and finds their ranks. Both lie column by column, `pitch` apart, which is whole vectors.
#[inline(always)]
unsafe fn rank<S: Simd, B: Bits>(simd: S, order: Order<B>, keys: &mut [B], ranks: *mut B, pitch: usize) {
    keys.iter_mut().for_each(|key| *key = order.key(*key).0);
    let (zero, one) = (B::Vector::<S>::splat(simd, B::ZERO), B::Vector::<S>::splat(simd, B::ONE));
    for row in (0..pitch).step_by(B::Vector::<S>::LEN) {
        // Ranks start as if each row were in order, and each pair that is not corrects both of its own.
        let mut in_order = zero;
        for at in (row..keys.len()).step_by(pitch) {
            // SAFETY: the caller's columns have these vectors, and each rank is written before it is read.
            unsafe {
                let (own, mut rank, mut earlier): (B::Vector<S>, _, _) =
                    (load(simd, keys.as_ptr().add(at)), in_order, row);
                while earlier < at {
                    let swaps =
                        own.simd_lt(load::<S, B::Vector<S>>(simd, keys.as_ptr().add(earlier))).select(one, zero);
                    store(swaps + load::<S, B::Vector<S>>(simd, ranks.add(earlier)), ranks.add(earlier));
                    (rank, earlier) = (rank - swaps, earlier + pitch);
                    keep_loop();
                }
                store(rank, ranks.add(at));
            }
            in_order += one;
        }
    }
}

/// Writes a result for each element, at its rank in its row.
#[inline(always)]
unsafe fn place<B: Bits, R>(ranks: Plane, [rows, len]: [usize; 2], out: *mut R, result: impl Fn(usize, usize) -> R) {
    for column in 0..len {
        for row in 0..rows {
            // SAFETY: the caller has a rank for each element, and it is less than `len`.
            unsafe { out.add(row * len + (*ranks.at::<B>(column, row)).into() as usize).write(result(row, column)) };
        }
    }
}
