//! Kernels that move elements and compute nothing but positions.

mod indexed;
mod masked;
mod picks;

use std::ops::Range;

use fearless_simd::prelude::*;
use smallvec::SmallVec;
use xt_core::DType;
use xt_core::layout::Layout;
use xt_core::op::{Assembly, Write};

pub use self::indexed::{gather, scatter};
pub use self::masked::{compress, nonzero};
use crate::copy::{self, Plane};
use crate::input::Input;
use crate::lane::{Lane, Mask, Shuffle, load, store, with_ring, with_total};
use crate::simd::{has_shuffles, keep_loop, vectorized, with_simd};
use crate::threads::{self, Shared};

/// Writes a matrix over another, or adds it to that.
///
/// # Safety
/// Both must be valid, and apart.
unsafe fn write_plane(write: Write, dtype: DType, mut from: Plane, mut to: Plane, rows: usize, mut columns: usize) {
    // SAFETY: as required.
    unsafe {
        if from.column == 1 && (2..=4).contains(&to.column) && columns >= 64 && dtype.size() >= 4 {
            let done = with_simd!(simd => with_total!(dtype, T => vectorized!(simd, stepped::<_, T>(simd, write, from, to, rows, columns))));
            (from, to, columns) = (from.from(0, done, dtype.size()), to.from(0, done, dtype.size()), columns - done);
        }
        match (write, dtype) {
            (Write::Set, _) => copy::plane(dtype.size(), from, to, rows, columns),
            (Write::Add, DType::Bool) => combine_plane(from, to, rows, columns, |a: u8, b| a | b),
            (Write::Add, _) => with_ring!(dtype, T => combine_plane(from, to, rows, columns, T::plus)),
        }
    }
}

/// Writes contiguous rows to rows with a small step, by whole vectors whose other lanes stay as they are. Returns the
/// columns that it did.
#[inline(always)]
unsafe fn stepped<S: Simd, T: Lane>(
    simd: S,
    write: Write,
    from: Plane,
    to: Plane,
    rows: usize,
    columns: usize,
) -> usize {
    let (lanes, step) = (T::Vector::<S>::LEN, to.column as usize);
    if !has_shuffles::<S>() || lanes < 2 * step {
        return 0;
    }
    let (each, spread) = (lanes / step, Shuffle::<S, T>::of_rows(simd, step, [1, 0]));
    let is_written = Mask::<S, T>::from_bitmask(simd, (0..each).fold(0, |bits, at| bits | 1 << (at * step)));
    let done = (columns - lanes) / each * each;
    for row in 0..rows {
        for column in (0..done).step_by(each) {
            // SAFETY: both vectors end before the row does, and no other row of a slice lies within it.
            unsafe {
                let (old, new) = (load(simd, to.at(row, column)), spread.apply(load(simd, from.at(row, column))));
                store(is_written.select(if write == Write::Add { new + old } else { new }, old), to.at(row, column));
            }
        }
    }
    done
}

/// Combines neighbouring terms into as many totals, in pieces of fixed sizes, so that a short run has no scalar loop.
#[inline(always)]
unsafe fn combine_run<T: Lane>(totals: *mut T, terms: *const T, len: usize, combine: &impl Fn(T, T) -> T) {
    let mut at = 0;
    macro_rules! pieces {
        ($($size:literal)*) => {$(
            while len - at >= $size {
                // SAFETY: the piece is in the caller's runs.
                let (totals, terms) = unsafe { (&mut *totals.add(at).cast::<[T; $size]>(), *terms.add(at).cast::<[T; $size]>()) };
                totals.iter_mut().zip(&terms).for_each(|(total, &term)| *total = combine(*total, term));
                at += $size;
                // Keeps the compiler from vectorising the loop of pieces again.
                keep_loop();
            }
        )*};
    }
    pieces!(16 4 1);
}

#[inline(always)]
unsafe fn combine_plane<T: Lane>(from: Plane, to: Plane, rows: usize, columns: usize, combine: impl Fn(T, T) -> T) {
    // SAFETY: the caller's matrices are valid.
    with_simd!(simd => vectorized!(simd, unsafe {
        for row in 0..rows {
            if (from.column, to.column) == (1, 1) {
                combine_run(to.at(row, 0), from.at::<T>(row, 0), columns, &combine);
                continue;
            }
            for column in 0..columns {
                let total = to.at::<T>(row, column);
                *total = combine(*total, *from.at(row, column));
            }
        }
    }));
}

/// # Safety
/// The value must be valid, and `places` a layout of its shape over `out` that shows no element twice.
pub unsafe fn write_slice(write: Write, value: Input<'_>, out: Shared, places: &Layout) {
    copy::in_parallel(value.dtype.size(), [value.base, out], [value.layout, places], |from, to, rows, columns| {
        // SAFETY: as required.
        unsafe { write_plane(write, value.dtype, from, to, rows, columns) }
    });
}

/// # Safety
/// The inputs must be valid and suit the assembly, and `out` must have room for its shape.
pub unsafe fn assemble(assembly: &Assembly, inputs: &[Input<'_>], out: Shared) {
    let (width, whole) = (inputs[0].dtype.size(), Layout::contiguous(assembly.shape.clone()));
    let total = whole.count();
    // SAFETY: as required.
    let kernel = |from, to, rows, columns| unsafe { copy::plane(width, from, to, rows, columns) };
    // Copies a range of one input's elements.
    let part = |at: usize, range: Range<usize>| {
        let layouts = copy::merged_together(inputs[at].layout, &whole.sliced(assembly.slice(at)));
        copy::paired_blocks(width, [inputs[at].base, out], &layouts, range, &kernel);
    };
    let rows = assembly.shape[0];
    if rows >= 64 && total / inputs.len() >= 4096 && inputs.iter().all(|input| input.layout.shape[0] == rows) {
        // Some rows at a time from every input, so that each line of the result is fetched once.
        let block = (inputs.len() * (16 << 10)).div_ceil(total / rows);
        return threads::split(rows, total, |ranges| {
            for (first, end) in
                ranges.flat_map(|range| range.clone().step_by(block).map(move |first| (first, range.end)))
            {
                for (at, input) in inputs.iter().enumerate().filter(|(_, input)| input.layout.count() > 0) {
                    let row = input.layout.count() / rows;
                    part(at, first * row..end.min(first + block) * row);
                }
            }
        });
    }
    let ends = inputs.iter().scan(0, |end, input| {
        *end += input.layout.count();
        Some(*end)
    });
    let ends: SmallVec<usize, 8> = ends.collect();
    threads::split(total, total + 1024 * inputs.len(), |ranges| {
        for Range { mut start, end } in ranges {
            while start < end {
                let at = ends.partition_point(|&own| own <= start);
                let first = ends[at] - inputs[at].layout.count();
                part(at, start - first..end.min(ends[at]) - first);
                start = ends[at];
            }
        }
    });
}
