//! Reading and writing by tensors of indices.

use std::ops::Range;
use std::sync::Mutex;

use smallvec::SmallVec;
use xt_core::layout::Layout;
use xt_core::op::Write;
use xt_core::{DType, Result};

use super::picks::Picks;
use super::{combine_run, write_plane};
use crate::copy::{self, Plane};
use crate::input::Input;
use crate::lane::{Lane, with_ring, with_word};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{prefetch, prefetch_run, vectorized, with_simd};
use crate::threads::{self, Shared};

/// The distances of more picks would leave the caches, and are quicker to find again than to keep.
const MANY_PICKS: usize = 256 << 10;

/// With this many picks for each place of a target, it pays to count in copies of that.
const PICKS_PER_PLACE: usize = 8;

/// # Safety
/// The operands must be valid and suit the primitive, and `out` must have room for the result.
pub unsafe fn gather(axis: usize, input: Input<'_>, indices: &[Input<'_>], out: Shared) -> Result<()> {
    let picks = Picks::new("take", input.layout, axis, indices);
    let (picked, width, first) = (picks.picked(), input.dtype.size(), input.first());
    let bytes = picked.count() * width;
    // Where the elements of a small pick lie, if they are apart.
    let few = if picked.count() <= 128 && !picked.is_contiguous() { picked.count() } else { 0 };
    let places: SmallVec<isize, 8> = (0..few).map(|at| picked.distance(at)).collect();
    // SAFETY: the distances are checked, and each pick has its own part of the result.
    let pick = |start: usize, distances: &[isize], base: isize| unsafe {
        let first = first.offset(base * width as isize);
        let (out, from) = (out.add(start * bytes), |distance: isize| first.offset(distance * width as isize));
        if bytes == width {
            return with_word!(width, T => for (to, &distance) in out.slice_mut::<T>(distances.len()).iter_mut().zip(distances) {
                *to = *first.cast::<T>().offset(distance);
            });
        }
        if few > 0 {
            return with_word!(width, T => for (at, &distance) in distances.iter().enumerate() {
                distances.get(at + 16).inspect(|&&later| prefetch(from(later).0));
                let to = out.add(at * bytes).slice_mut::<T>(few);
                to.iter_mut().zip(&places).for_each(|(to, place)| *to = *first.cast::<T>().offset(distance + place));
            });
        }
        if !picked.is_contiguous() {
            let each = distances.iter().enumerate();
            return each
                .for_each(|(at, &distance)| copy::gather_all(width, from(distance), &picked, out.add(at * bytes)));
        }
        match bytes {
            2..4 => return short_rows::<2>(first, distances, width, bytes, out),
            4..8 => return short_rows::<4>(first, distances, width, bytes, out),
            8..16 => return short_rows::<8>(first, distances, width, bytes, out),
            16..32 => return short_rows::<16>(first, distances, width, bytes, out),
            32..64 => return short_rows::<32>(first, distances, width, bytes, out),
            _ => {}
        }
        let ahead = (2048 / bytes).clamp(2, 16);
        with_simd!(simd => vectorized!(simd, for (at, &distance) in distances.iter().enumerate() {
            if let Some(&later) = distances.get(at + ahead) {
                prefetch_run(from(later).0, bytes.min(1024));
            }
            crate::runs::copy(out.add(at * bytes).0, from(distance).0, bytes);
        }));
    };
    let cost = picks.count * (if picks.is_shared { 2 } else { 8 } + picked.count());
    if picks.is_shared {
        // SAFETY: as required.
        let located = unsafe { picks.locate()? };
        threads::split(picks.count, cost, |parts| parts.for_each(|part| located.each_tile(part, pick)));
        return Ok(());
    }
    // SAFETY: as required.
    threads::try_split(picks.count, cost, |parts| unsafe {
        picks.each_tile(parts, |start, distances| pick(start, distances, 0))
    })
}

/// Copies a row of `bytes` from each distance, by two moves of `MOVE` bytes that may overlap.
unsafe fn short_rows<const MOVE: usize>(first: Shared, distances: &[isize], width: usize, bytes: usize, out: Shared) {
    let row = |distance: isize| first.offset(distance * width as isize);
    for (at, &distance) in distances.iter().enumerate() {
        distances.get(at + 16).inspect(|&&later| prefetch(row(later).0));
        for start in [0, bytes - MOVE] {
            // SAFETY: the caller's rows are valid, and `out` has room for them.
            unsafe { out.add(at * bytes + start).0.copy_from_nonoverlapping(row(distance).add(start).0, MOVE) };
        }
    }
}

/// # Safety
/// The operands must be valid and suit the primitive, and `out` must hold a target of this shape.
pub unsafe fn scatter(
    write: Write,
    axis: usize,
    indices: &[Input<'_>],
    value: Input<'_>,
    out: Shared,
    shape: &[usize],
) -> Result<()> {
    let target = Layout::contiguous(shape.into());
    let mut picks = Picks::new(write.name(), &target, axis, indices);
    let (inner, width, count) = (picks.picked().count(), value.dtype.size(), picks.count);
    if count == 0 {
        return Ok(());
    }
    let (access, examples) = (Access::of(&value), count / picks.each);
    // Every index is checked before anything is written.
    picks.is_shared &= inner == 1;
    if inner == 1 && !picks.is_shared {
        let write_all = |ranges: &mut dyn Iterator<Item = Range<usize>>, out: Shared| {
            let (mut reader, _staging) = Reader::with_scratch(&access, value.base);
            // SAFETY: as required, and `out` is one thread's where those picks lead.
            unsafe {
                picks.each_tile(ranges, |start, distances| {
                    let values = reader.tile(start, distances.len());
                    write_rows(write, value.dtype, values, out, distances, &(0..isize::MAX), 1);
                })
            }
        };
        // SAFETY: as required.
        unsafe {
            if write == Write::Add && value.dtype.is_integer() && count >= TILE.max(PICKS_PER_PLACE * target.count()) {
                return tally(value.dtype, count, target.count(), out, write_all);
            }
            if count > MANY_PICKS {
                threads::try_split(count, 2 * count, |parts| picks.each_tile(parts, |_, _| {}))?;
                return threads::try_split(examples, 4 * count, |parts| {
                    write_all(&mut parts.map(|own| own.start * picks.each..own.end * picks.each), out)
                });
            }
        }
    }
    // SAFETY: as required.
    let located = unsafe { picks.locate()? };
    // Threads divide the target, and each makes the writes to its part in their order.
    let (slab, bands) =
        (target.count() / examples, if inner >= 16 && examples < 8 { threads::thread_count() } else { 1 });
    let abreast = (TILE / inner).max(1);
    // SAFETY: the distances are in the target, and the parts are apart.
    threads::split(examples * bands, count * (if picks.is_shared { 1 } else { 4 } + inner), |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, value.base);
        for units in parts {
            if inner == 1 {
                located.each_tile(units.start * picks.each..units.end * picks.each, |start, distances, base| {
                    let (values, out) = (reader.tile(start, distances.len()), out.offset(base * width as isize));
                    write_rows(write, value.dtype, values, out, distances, &(0..isize::MAX), 1);
                });
                continue;
            }
            for (example, band) in units.map(|unit| (unit / bands, unit % bands)) {
                let bound = |band: usize| (example * slab + slab / inner * band / bands * inner) as isize;
                let (own, all) = (bound(band)..bound(band + 1), example * picks.each..(example + 1) * picks.each);
                for first in all.clone().step_by(abreast) {
                    let distances = &located.distances()[first..all.end.min(first + abreast)];
                    for (column, len) in tiles(0..inner).filter(|_| distances.iter().any(|at| own.contains(at))) {
                        let values = reader.tile(first * inner + column, distances.len() * len);
                        write_rows(write, value.dtype, values, out.add(column * width), distances, &own, len);
                    }
                }
            }
        }
    });
    Ok(())
}

/// Adds `count` integers to `len` places, in any order. Each thread has totals of its own, so `add` is given those, and
/// nothing is written if it fails.
unsafe fn tally(
    dtype: DType,
    count: usize,
    len: usize,
    out: Shared,
    add: impl Fn(&mut dyn Iterator<Item = Range<usize>>, Shared) -> Result<()> + Sync,
) -> Result<()> {
    let all = Mutex::new(SmallVec::<Scratch, 4>::new());
    // Each thread must have enough to do to repay its totals.
    threads::try_split(count, 4 * count / (1 + len / TILE), |parts| {
        let totals = Scratch::for_elements(Write::Add.name(), dtype, len)?;
        // SAFETY: it has that room.
        unsafe { totals.start.0.write_bytes(0, len * dtype.size()) };
        add(parts, totals.start).map(|()| all.lock().expect("nothing panics under this lock").push(totals))
    })?;
    for totals in all.into_inner().expect("nothing panics under this lock") {
        // SAFETY: both have `len` elements.
        unsafe { write_plane(Write::Add, dtype, Plane::dense(totals.start, len), Plane::dense(out, len), 1, len) };
    }
    Ok(())
}

/// Writes a row of `len` values at each distance that is in `own`.
unsafe fn write_rows(
    write: Write,
    dtype: DType,
    values: Shared,
    out: Shared,
    distances: &[isize],
    own: &Range<isize>,
    len: usize,
) {
    #[inline(always)]
    unsafe fn each<T: Lane>(
        values: Shared,
        out: Shared,
        distances: &[isize],
        own: &Range<isize>,
        len: usize,
        combine: impl Fn(T, T) -> T,
    ) {
        let (values, out) = (values.cast::<T>(), out.cast::<T>());
        // SAFETY: the caller has a row for each distance, and those are in the target.
        with_simd!(simd => vectorized!(simd, unsafe {
            if len == 1 {
                for (at, &distance) in distances.iter().enumerate() {
                    *out.offset(distance) = combine(*out.offset(distance), *values.add(at));
                }
                return;
            }
            for (at, &distance) in distances.iter().enumerate().filter(|pick| own.contains(pick.1)) {
                if let Some(&later) = distances.get(at + 4).filter(|later| own.contains(later)) {
                    prefetch_run(out.offset(later), len.min(256) * size_of::<T>());
                }
                combine_run(out.offset(distance), values.add(at * len), len, &combine);
            }
        }));
    }
    // SAFETY: as above.
    unsafe {
        match (write, dtype) {
            (Write::Set, _) => {
                with_word!(dtype.size(), T => each(values, out, distances, own, len, |_, value: T| value))
            }
            (Write::Add, DType::Bool) => each(values, out, distances, own, len, |a: u8, b| a | b),
            (Write::Add, _) => with_ring!(dtype, T => each(values, out, distances, own, len, T::plus)),
        }
    }
}
