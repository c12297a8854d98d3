//! Turning indices into checked distances in the indexed tensor.

use std::ops::Range;

use smallvec::SmallVec;
use xt_core::backend::index_fault;
use xt_core::layout::Layout;
use xt_core::{DType, Result};

use crate::input::Input;
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE, tiles};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

pub struct Picks<'a> {
    name: &'static str,
    indexed: &'a Layout,
    axis: usize,
    batch: Layout,
    indices: SmallVec<(Shared, Access), 1>,
    /// The picks in all, and in each example of the batch.
    pub count: usize,
    pub each: usize,
    /// Whether many examples all have the same indices.
    pub is_shared: bool,
}

impl<'a> Picks<'a> {
    pub fn new(name: &'static str, indexed: &'a Layout, axis: usize, indices: &[Input<'_>]) -> Self {
        let (count, each) = (indices[0].layout.count(), indices[0].layout.shape[axis]);
        let repeats = |input: &Input<'_>| input.layout.axes().take(axis).all(|(size, stride)| size == 1 || stride == 0);
        let is_shared = count >= 256 && count >= 4 * each && indices.iter().all(repeats);
        let indices = indices.iter().map(|input| (input.base, Access::of(input))).collect();
        Self { name, indexed, axis, batch: indexed.only(0..axis).merged(), indices, count, each, is_shared }
    }

    /// The layout of what one pick takes.
    pub fn picked(&self) -> Layout {
        self.indexed.only(self.axis + self.indices.len()..self.indexed.shape.len()).merged()
    }

    /// Sets the distance of each pick from `start` on to that of its example.
    fn start_examples(&self, start: usize, mut distances: &mut [isize]) {
        let (size, stride) = self.batch.axes().last().unwrap_or((1, 0));
        let (mut example, mut left) = (start / self.each, self.each - start % self.each);
        let mut neighbours = size - example % size;
        while !distances.is_empty() {
            let len = distances.len().min(left + (neighbours - 1) * self.each);
            let run = distances.split_off_mut(..len).expect("the run is no longer");
            let (first, mut done, mut shift) = (self.batch.distance(example), self.each, stride);
            let (own, next) = run[..len.min(done)].split_at_mut(len.min(left));
            own.fill(first);
            next.fill(first + stride);
            // These examples are evenly spaced, so what is done gives as much again.
            while let Some((known, rest @ [_, ..])) = run.split_at_mut_checked(done) {
                rest.iter_mut().zip(known).for_each(|(distance, earlier)| *distance = *earlier + shift);
                (done, shift) = (2 * done, 2 * shift);
            }
            (example, left, neighbours) = (example + neighbours, self.each, size);
        }
    }

    /// Calls `visit` with the first pick and the distances of each tile of some ranges.
    pub unsafe fn each_tile(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        mut visit: impl FnMut(usize, &[isize]),
    ) -> Result<()> {
        let readers = self.indices.iter().map(|(base, access)| Reader::with_scratch(access, *base));
        let mut readers: SmallVec<_, 1> = readers.collect();
        let scratch = Scratch::bounded(8 * TILE);
        for (start, len) in ranges.flat_map(tiles) {
            // SAFETY: the scratch holds a tile.
            let distances = unsafe { scratch.start.slice_mut::<isize>(len) };
            // Within one example, all the picks start from one distance.
            let mut origin = (start % self.each + len <= self.each).then(|| self.batch.distance(start / self.each));
            if origin.is_none() {
                self.start_examples(start, distances);
            }
            for ((reader, _), (size, stride)) in readers.iter_mut().zip(self.indexed.axes().skip(self.axis)) {
                // SAFETY: the caller's ranges are in the indices.
                let indices = unsafe { reader.tile(start, len).slice::<i64>(len) };
                let origin = origin.take();
                if !with_simd!(simd => vectorized!(simd, advance(distances, origin, indices, size, stride))) {
                    let outside = indices.iter().find(|&&index| wrapped(index, size).1 < 0);
                    return Err(index_fault(self.name, *outside.expect("one is outside"), size));
                }
            }
            visit(start, distances);
        }
        Ok(())
    }

    /// Finds the distances of all the picks or, if they are shared, of the examples that fill a tile.
    ///
    /// # Safety
    /// The indices must be valid.
    pub unsafe fn locate(&self) -> Result<Located<'_>> {
        let neighbours = self.batch.shape.last().map_or(1, |&size| size);
        let len = if self.is_shared { self.each * (TILE / self.each).clamp(1, neighbours) } else { self.count };
        let memory = Scratch::for_elements(self.name, DType::Int64, len)?;
        // SAFETY: as required, and each pick has its own place in the scratch.
        threads::try_split(len, 2 * len, |parts| unsafe {
            self.each_tile(parts, |start, tile| memory.start.add(8 * start).slice_mut(tile.len()).copy_from_slice(tile))
        })?;
        Ok(Located { picks: self, memory, len, neighbours })
    }
}

/// An index from the start, and a number that is negative if it is out of range.
#[inline(always)]
fn wrapped(index: i64, size: usize) -> (i64, i64) {
    let place = index.wrapping_add(index >> 63 & size as i64);
    (place, place | (size as i64 - 1).wrapping_sub(place))
}

/// Moves distances along an axis, from an origin or else from where they are. Returns whether all indices are in range.
#[inline(always)]
fn advance(distances: &mut [isize], origin: Option<isize>, indices: &[i64], size: usize, stride: isize) -> bool {
    let (mut faults, kept) = (0, if origin.is_some() { 0 } else { -1 });
    let mut each = |stride: isize| {
        for (distance, &index) in distances.iter_mut().zip(indices) {
            let (place, fault) = wrapped(index, size);
            faults |= fault;
            *distance = (*distance & kept | origin.unwrap_or(0)).wrapping_add((place as isize).wrapping_mul(stride));
        }
    };
    // AVX2 takes six instructions to multiply.
    if stride == 1 {
        each(1)
    } else {
        each(stride)
    }
    faults >= 0
}

pub struct Located<'a> {
    picks: &'a Picks<'a>,
    memory: Scratch,
    len: usize,
    /// The examples in a row that are evenly spaced.
    neighbours: usize,
}

impl Located<'_> {
    pub fn distances(&self) -> &[isize] {
        // SAFETY: they have been written.
        unsafe { self.memory.start.slice(self.len) }
    }

    /// Calls `visit` with the first pick of each tile of a range, and with distances and what to add to all of them.
    #[inline]
    pub fn each_tile(&self, Range { mut start, end }: Range<usize>, mut visit: impl FnMut(usize, &[isize], isize)) {
        let Picks { ref batch, each, is_shared, .. } = *self.picks;
        while start < end {
            let example = if is_shared { start / each } else { 0 };
            let known =
                if is_shared { self.len.min((self.neighbours - example % self.neighbours) * each) } else { self.len };
            let distances = &self.distances()[start - example * each..known];
            let len = distances.len().min(end - start).min(TILE);
            visit(start, &distances[..len], batch.distance(example));
            start += len;
        }
    }
}
