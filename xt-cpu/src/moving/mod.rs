//! Kernels that move elements and compute nothing but positions.

mod indexed;
mod masked;

use xt_core::DType;
use xt_core::layout::Layout;
use xt_core::op::Write;

pub use self::indexed::{gather, scatter};
pub use self::masked::{compress, nonzero};
use crate::copy::{self, Plane};
use crate::kernels::Input;
use crate::lane::{Lane, with_ring};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

/// Writes a matrix over another, or adds it to that.
///
/// # Safety
/// Both must be valid, and apart.
#[inline]
unsafe fn write_plane(write: Write, dtype: DType, from: Plane, to: Plane, rows: usize, columns: usize) {
    // SAFETY: as required.
    unsafe {
        match (write, dtype) {
            (Write::Set, _) => copy::plane(dtype.size(), from, to, rows, columns),
            (Write::Add, DType::Bool) => combine_plane(from, to, rows, columns, |a: u8, b| a | b),
            (Write::Add, _) => with_ring!(dtype, T => combine_plane(from, to, rows, columns, T::plus)),
        }
    }
}

#[inline(always)]
unsafe fn combine_plane<T: Lane>(from: Plane, to: Plane, rows: usize, columns: usize, combine: impl Fn(T, T) -> T) {
    // SAFETY: the caller's matrices are valid.
    with_simd!(simd => vectorized!(simd, unsafe {
        for row in 0..rows {
            if (from.column, to.column) == (1, 1) {
                let (terms, totals) = (from.from(row, 0, size_of::<T>()).start, to.from(row, 0, size_of::<T>()).start);
                for (total, &term) in totals.slice_mut::<T>(columns).iter_mut().zip(terms.slice(columns)) {
                    *total = combine(*total, term);
                }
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
/// The inputs must be valid, and `out` must have room for a shape that they make up.
pub unsafe fn concat(axis: usize, inputs: &[Input<'_>], out: Shared, shape: &[usize]) {
    let (width, whole) = (inputs[0].dtype.size(), Layout::contiguous(shape.into()));
    let mut places = whole.clone();
    // Each input's layouts, and the elements of all the inputs up to and including it.
    let (mut parts, mut total) = (Vec::with_capacity(inputs.len()), 0);
    for input in inputs.iter().filter(|input| input.layout.count() > 0) {
        places.shape[axis] = input.layout.shape[axis];
        total += input.layout.count();
        parts.push((input.base, copy::merged_together(input.layout, &places), total));
        places.offset += input.layout.shape[axis] * whole.strides[axis] as usize;
    }
    // SAFETY: as required.
    let kernel = |from, to, rows, columns| unsafe { copy::plane(width, from, to, rows, columns) };
    let (outer, slab) = (xt_core::shape::count(&shape[..axis]), xt_core::shape::count(&shape[axis..]));
    if outer >= 64 {
        // A few slabs at a time from every input, so that each line of the result is fetched once.
        let block = (4096 / slab).max(1).max(parts.len() / 4);
        return threads::split(outer, total, |ranges| {
            for (first, end) in
                ranges.flat_map(|range| range.clone().step_by(block).map(move |first| (first, range.end)))
            {
                for (base, layouts, _) in &parts {
                    let own = layouts[0].count() / outer;
                    copy::paired_blocks(
                        width,
                        [*base, out],
                        layouts,
                        first * own..end.min(first + block) * own,
                        &kernel,
                    );
                }
            }
        });
    }
    threads::split(total, total, |ranges| {
        for range in ranges {
            for (base, layouts, end) in &parts[parts.partition_point(|part| part.2 <= range.start)..] {
                let start = end - layouts[0].count();
                if start >= range.end {
                    break;
                }
                let own = range.start.max(start) - start..range.end.min(*end) - start;
                copy::paired_blocks(width, [*base, out], layouts, own, &kernel);
            }
        }
    });
}
