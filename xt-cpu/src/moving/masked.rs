//! Keeping what a mask selects. Chunks are counted first, so that each knows where its results go.

use std::ops::Range;

use fearless_simd::prelude::*;
use xt_core::{Result, ensure};

use crate::input::Input;
use crate::lane::{Lane, load, store, with_word};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{AHEAD, prefetch, vectorized, with_simd};
use crate::threads::{self, Parts, Shared};

const CHUNK: usize = 8 * TILE;

/// A mask, and how many true elements come before each of its chunks.
struct Counted<'a> {
    mask: Input<'a>,
    access: Access,
    before: Vec<usize>,
}

impl<'a> Counted<'a> {
    unsafe fn new(mask: Input<'a>, expected: usize) -> Result<Self> {
        let (access, len) = (Access::of(&mask), mask.layout.count());
        let mut before = vec![0usize; len.div_ceil(CHUNK)];
        let counts = Shared(before.as_mut_ptr().cast());
        // SAFETY: the caller's mask is valid, and each chunk has its own count.
        threads::split(before.len(), len / 4, |parts| unsafe {
            let (mut reader, _staging) = Reader::with_scratch(&access, mask.base);
            for chunk in parts.flatten() {
                with_simd!(simd => vectorized!(simd, for (start, len) in tiles(chunk * CHUNK..len.min((chunk + 1) * CHUNK)) {
                    let ones = reader.tile(start, len).slice::<u8>(len).iter().fold(0u16, |ones, &bit| ones + u16::from(bit));
                    *counts.cast::<usize>().add(chunk) += usize::from(ones);
                }));
            }
        });
        let total = before.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
        ensure!(total == expected, Index, "delete", "{total} positions are left, not {expected}: some indices repeat");
        Ok(Self { mask, access, before })
    }

    /// Calls `visit` with each tile of some chunks, its mask, and the results before it. That returns how many it adds.
    unsafe fn each_tile(&self, parts: &mut Parts<'_>, mut visit: impl FnMut(Range<usize>, &[u8], usize) -> usize) {
        let (mut reader, _staging) = Reader::with_scratch(&self.access, self.mask.base);
        for chunks in parts {
            let mut done = self.before[chunks.start];
            for (start, len) in tiles(chunks.start * CHUNK..self.mask.layout.count().min(chunks.end * CHUNK)) {
                // SAFETY: the tile is in the mask.
                done += visit(start..start + len, unsafe { reader.tile(start, len).slice(len) }, done);
            }
        }
    }
}

/// Packs the selected values, and returns how many they are.
///
/// # Safety
/// There must be a value for each element of the mask, and room for all of them at `to`.
unsafe fn pack<T: Lane>(values: *const T, mask: &[u8], to: *mut T) -> usize {
    #[inline(always)]
    unsafe fn with<S: Simd, T: Lane>(simd: S, values: *const T, mask: &[u8], to: *mut T) -> usize {
        let (bytes, lanes, mut count) = (S::u8s::LEN, T::Vector::<S>::LEN, 0);
        let whole = mask.len() / bytes * bytes;
        // SAFETY: no more has been written than read, so each store has room.
        unsafe {
            for start in (0..whole).step_by(bytes) {
                let bits = load::<S, S::u8s>(simd, mask.as_ptr().add(start)).simd_ne(0).to_bitmask();
                for at in (0..bytes).step_by(lanes) {
                    let bits = bits >> at & u64::MAX >> (64 - lanes);
                    let vector: T::Vector<S> = load(simd, values.add(start + at));
                    prefetch(values.add(start + at).wrapping_byte_add(AHEAD));
                    store(vector.compress_merge(SimdMask::from_bitmask(simd, bits), vector), to.add(count));
                    count += bits.count_ones() as usize;
                }
            }
            for (at, &bit) in mask.iter().enumerate().skip(whole) {
                *to.add(count) = *values.add(at);
                count += usize::from(bit);
            }
        }
        count
    }
    // SAFETY: as required.
    with_simd!(simd => vectorized!(simd, unsafe { with(simd, values, mask, to) }))
}

/// # Safety
/// The operands must be valid and of one shape, and `out` must have room for `count` elements.
pub unsafe fn compress(input: Input<'_>, mask: Input<'_>, out: Shared, count: usize) -> Result<()> {
    let (access, width) = (Access::of(&input), input.dtype.size());
    // SAFETY: as required, and each chunk's results have their own place.
    unsafe {
        let counted = Counted::new(mask, count)?;
        threads::split(counted.before.len(), 2 * mask.layout.count(), |parts| {
            let ((mut reader, _staging), packed) =
                (Reader::with_scratch(&access, input.base), Scratch::bounded(TILE * width));
            counted.each_tile(parts, |tile, mask, done| {
                let values = reader.tile(tile.start, tile.len());
                let count = with_word!(width, T => pack::<T>(values.cast(), mask, packed.start.cast()));
                crate::runs::copy(out.add(done * width).0, packed.start.0, count * width);
                count
            });
        });
    }
    Ok(())
}

/// # Safety
/// The mask must be valid, and `out` must have room for the coordinates of `count` elements.
pub unsafe fn nonzero(mask: Input<'_>, out: Shared, count: usize) -> Result<()> {
    static POSITIONS: [u32; TILE] = {
        let (mut positions, mut at) = ([0; TILE], 0);
        while at < TILE {
            positions[at] = at as u32;
            at += 1;
        }
        positions
    };
    let shape = &mask.layout.shape[..];
    // SAFETY: as required, and each chunk's results have their own place.
    unsafe {
        let counted = Counted::new(mask, count)?;
        threads::split(counted.before.len(), mask.layout.count() + 8 * count, |parts| {
            let mut packed = [0u32; TILE];
            counted.each_tile(parts, |tile, mask, done| {
                let count = pack(POSITIONS.as_ptr(), mask, packed.as_mut_ptr());
                coordinates(
                    shape,
                    tile.start,
                    &packed[..count],
                    out.add(8 * done * shape.len()).slice_mut(count * shape.len()),
                );
                count
            });
        });
    }
    Ok(())
}

/// Writes the coordinates of ascending positions after `start`. It divides only when the row changes.
fn coordinates(shape: &[usize], start: usize, mut positions: &[u32], mut out: &mut [i64]) {
    let (rank, columns) = (shape.len(), shape[shape.len() - 1]);
    if rank == 2 && columns < 64 {
        // Most rows would hold one position or none. The product is exact for so few columns and positions.
        let (line, skipped, reciprocal) = (start / columns, (start % columns) as u32, (1 << 20) / columns as u32 + 1);
        for (out, &position) in out.as_chunks_mut().0.iter_mut().zip(positions) {
            let down = ((position + skipped) * reciprocal) >> 20;
            *out = [line as i64 + i64::from(down), (position + skipped - down * columns as u32).into()];
        }
        return;
    }
    while let Some(&first) = positions.first() {
        let mut line = (start + first as usize) / columns;
        let shift = start as i64 - (line * columns) as i64;
        let count = positions.partition_point(|&position| i64::from(position) + shift < columns as i64);
        let (row, own) = (&positions[..count], out.split_off_mut(..count * rank).expect("each position has room"));
        positions = &positions[count..];
        match rank {
            1 => own.iter_mut().zip(row).for_each(|(out, &position)| *out = i64::from(position) + shift),
            2 => own
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(row)
                .for_each(|(out, &at)| *out = [line as i64, i64::from(at) + shift]),
            _ => {
                for (axis, &size) in shape[..rank - 1].iter().enumerate().rev() {
                    own[axis..].iter_mut().step_by(rank).for_each(|out| *out = (line % size) as i64);
                    line /= size;
                }
                own[rank - 1..].iter_mut().step_by(rank).zip(row).for_each(|(out, &at)| *out = i64::from(at) + shift);
            }
        }
    }
}
