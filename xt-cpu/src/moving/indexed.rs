//! Reading and writing by tensors of indices.

use std::ops::Range;

use smallvec::SmallVec;
use xt_core::backend::index_fault;
use xt_core::layout::Layout;
use xt_core::op::Write;
use xt_core::{DType, Result};

use super::write_plane;
use crate::copy::{self, Plane};
use crate::kernels::Input;
use crate::lane::{Lane, with_ring, with_word};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{prefetch, vectorized, with_simd};
use crate::threads::{self, Shared};

/// Turns indices into distances in the indexed tensor.
struct Picks<'a> {
    name: &'static str,
    indexed: &'a Layout,
    axis: usize,
    batch: Layout,
    indices: SmallVec<[(Shared, Access); 1]>,
    /// The picks in all, and in each example of the batch.
    count: usize,
    each: usize,
}

impl<'a> Picks<'a> {
    fn new(name: &'static str, indexed: &'a Layout, axis: usize, indices: &[Input<'_>]) -> Self {
        let (count, each) = (indices[0].layout.count(), indices[0].layout.shape[axis]);
        let indices = indices.iter().map(|input| (input.base, Access::of(input))).collect();
        Self { name, indexed, axis, batch: indexed.only(0..axis).merged(), indices, count, each }
    }

    /// The layout of what one pick takes.
    fn picked(&self) -> Layout {
        self.indexed.only(self.axis + self.indices.len()..self.indexed.shape.len()).merged()
    }

    /// Calls `visit` with the first pick and the distances of each tile of some ranges.
    unsafe fn each_tile(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        mut visit: impl FnMut(usize, &[isize]),
    ) -> Result<()> {
        let readers = self.indices.iter().map(|(base, access)| Reader::with_scratch(access, *base));
        let mut readers: SmallVec<[_; 1]> = readers.collect();
        let scratch = Scratch::bounded(8 * TILE);
        for (start, len) in ranges.flat_map(tiles) {
            // SAFETY: the scratch holds a tile.
            let distances = unsafe { scratch.start.slice_mut::<isize>(len) };
            let (mut example, mut done) = (start / self.each, 0);
            while done < len {
                let end = len.min((example + 1) * self.each - start);
                distances[done..end].fill(self.batch.distance(example));
                (example, done) = (example + 1, end);
            }
            for ((reader, _), (size, stride)) in readers.iter_mut().zip(self.indexed.axes().skip(self.axis)) {
                // SAFETY: the caller's ranges are in the indices.
                let indices = unsafe { reader.tile(start, len).slice::<i64>(len) };
                let wrapped = |index: i64| index.wrapping_add(index >> 63 & size as i64) as u64;
                let mut are_inside = true;
                with_simd!(simd => vectorized!(simd, for (distance, &index) in distances.iter_mut().zip(indices) {
                    are_inside &= wrapped(index) < size as u64;
                    *distance = distance.wrapping_add((wrapped(index) as isize).wrapping_mul(stride));
                }));
                if let Some(&index) =
                    indices.iter().take_while(|_| !are_inside).find(|&&index| wrapped(index) >= size as u64)
                {
                    return Err(index_fault(self.name, index, size));
                }
            }
            visit(start, distances);
        }
        Ok(())
    }
}

/// # Safety
/// The operands must be valid and suit the primitive, and `out` must have room for the result.
pub unsafe fn gather(axis: usize, input: Input<'_>, indices: &[Input<'_>], out: Shared) -> Result<()> {
    let picks = Picks::new("take", input.layout, axis, indices);
    let (picked, width, first) = (picks.picked(), input.dtype.size(), input.first());
    let bytes = picked.count() * width;
    // SAFETY: the distances are checked, and each pick has its own part of the result.
    threads::try_split(picks.count, picks.count * (8 + picked.count()), |parts| unsafe {
        picks.each_tile(parts, |start, distances| {
            let (out, from) = (out.add(start * bytes), |distance: isize| first.offset(distance * width as isize));
            if bytes == width {
                return with_word!(width, T => for (to, &distance) in out.slice_mut::<T>(distances.len()).iter_mut().zip(distances) {
                    *to = *first.cast::<T>().offset(distance);
                });
            }
            if !picked.is_contiguous() {
                let each = distances.iter().enumerate();
                return each.for_each(|(at, &distance)| copy::gather_all(width, from(distance), &picked, out.add(at * bytes)));
            }
            let ahead = (2048 / bytes).clamp(2, 16);
            with_simd!(simd => vectorized!(simd, for (at, &distance) in distances.iter().enumerate() {
                if let Some(&later) = distances.get(at + ahead) {
                    (0..bytes.min(1024)).step_by(64).for_each(|line| prefetch(from(later).add(line).0));
                }
                copy::run(out.add(at * bytes).0, from(distance).0, bytes);
            }));
        })
    })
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
    let picks = Picks::new(write.name(), &target, axis, indices);
    let (inner, width, count) = (picks.picked().count(), value.dtype.size(), picks.count);
    if count == 0 {
        return Ok(());
    }
    // Every index is checked before anything is written.
    let scratch = Scratch::for_elements(write.name(), DType::Int64, count)?;
    // SAFETY: each pick has its own place in the scratch.
    let distances = unsafe {
        let keep =
            |start: usize, tile: &[isize]| scratch.start.add(8 * start).slice_mut(tile.len()).copy_from_slice(tile);
        threads::try_split(count, 2 * count, |parts| picks.each_tile(parts, keep))?;
        scratch.start.slice::<isize>(count)
    };
    // Threads divide the target, and each makes the writes to its part in their order.
    let (access, examples) = (Access::of(&value), count / picks.each);
    let (slab, bands) =
        (target.count() / examples, if inner >= 16 && examples < 8 { threads::thread_count() } else { 1 });
    // SAFETY: the distances are in the target, and the parts are apart.
    threads::split(examples * bands, count * (4 + inner), |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, value.base);
        for units in parts {
            if inner == 1 {
                for (start, len) in tiles(units.start * picks.each..units.end * picks.each) {
                    write_elements(write, value.dtype, reader.tile(start, len), out, &distances[start..start + len]);
                }
                continue;
            }
            for (example, band) in units.map(|unit| (unit / bands, unit % bands)) {
                let bound = |band: usize| (example * slab + slab / inner * band / bands * inner) as isize;
                let (own, all) = (bound(band)..bound(band + 1), example * picks.each..(example + 1) * picks.each);
                for pick in all.filter(|&pick| own.contains(&distances[pick])) {
                    for (column, len) in tiles(0..inner) {
                        let from = Plane::dense(reader.tile(pick * inner + column, len), len);
                        let to = Plane::dense(out.add((distances[pick] as usize + column) * width), len);
                        write_plane(write, value.dtype, from, to, 1, len);
                    }
                }
            }
        }
    });
    Ok(())
}

unsafe fn write_elements(write: Write, dtype: DType, values: Shared, out: Shared, distances: &[isize]) {
    unsafe fn each<T: Lane>(values: Shared, out: Shared, distances: &[isize], combine: impl Fn(T, T) -> T) {
        // SAFETY: the caller has a value for each distance, and those are in the target.
        unsafe {
            for (&value, &distance) in values.slice::<T>(distances.len()).iter().zip(distances) {
                let place = out.cast::<T>().offset(distance);
                *place = combine(*place, value);
            }
        }
    }
    // SAFETY: as above.
    unsafe {
        match (write, dtype) {
            (Write::Set, _) => with_word!(dtype.size(), T => each(values, out, distances, |_, value: T| value)),
            (Write::Add, DType::Bool) => each(values, out, distances, |a: u8, b| a | b),
            (Write::Add, _) => with_ring!(dtype, T => each(values, out, distances, T::plus)),
        }
    }
}
