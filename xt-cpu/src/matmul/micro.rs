//! The inner loops of matrix products.

use std::ops::Range;

use fearless_simd::prelude::*;
use xt_core::DType;

use crate::copy::Plane;
use crate::fold::new_lanes;
use crate::lane::{Lane, load, load_part, store, store_part, with_total};
use crate::simd::{has_masks, prefetch, registers, vector_bytes, vectorized, with_simd};
use crate::threads::Shared;

/// What the loops suit, for one dtype of 32 or 64 bits at the level in use.
#[derive(Clone, Copy)]
pub struct Micro {
    pub dtype: DType,
    /// The bytes in an element, and the elements in a vector.
    pub width: usize,
    pub lanes: usize,
    /// The most vectors in a row of the tile that is kept in registers.
    pub vectors: usize,
    pub has_masks: bool,
}

impl Micro {
    #[inline]
    pub fn of(dtype: DType) -> &'static Self {
        fn at<S: Simd>(_: S, dtype: DType) -> &'static Micro {
            const fn new<S: Simd>(dtype: DType, width: usize) -> Micro {
                let (lanes, vectors) = (vector_bytes::<S>() / width, tile_vectors::<S>());
                Micro { dtype, width, lanes, vectors, has_masks: has_masks::<S>(width) }
            }
            match dtype {
                DType::Float32 => &const { new::<S>(DType::Float32, 4) },
                DType::Float64 => &const { new::<S>(DType::Float64, 8) },
                // Wrapping arithmetic does not depend on the sign.
                DType::Int32 | DType::UInt32 => &const { new::<S>(DType::UInt32, 4) },
                _ => &const { new::<S>(DType::UInt64, 8) },
            }
        }
        with_simd!(simd => at(simd, dtype))
    }

    /// The most columns of a strip.
    pub fn columns(&self) -> usize {
        self.vectors * self.lanes
    }

    /// The vectors that some elements take.
    pub fn vectors_for(&self, len: usize) -> usize {
        (len + self.lanes - 1) >> self.lanes.trailing_zeros()
    }

    /// Some elements, filled up to whole vectors.
    pub fn padded(&self, len: usize) -> usize {
        self.vectors_for(len) * self.lanes
    }
}

const fn tile_vectors<S: Simd>() -> usize {
    registers::<S>() / 8
}

/// The rows of a tile.
pub const TILE_ROWS: usize = 6;

/// The most rows of a strip, which are packed at once.
pub const STRIP_ROWS: usize = 48;

/// A strip of a product: `c` gets, or gains, `a` times `b`.
#[derive(Clone, Copy)]
pub struct Strip {
    pub a: Plane,
    /// Its rows are contiguous. Without masks, they must be readable up to a whole number of vectors.
    pub b: Plane,
    pub c: Plane,
    pub depth: usize,
    /// At most a tile's.
    pub columns: usize,
    pub accumulates: bool,
    /// The first and the end of the terms of `a` to prefetch, if the matrices may be out of cache.
    pub foreseen: Option<[usize; 2]>,
}

/// Computes some rows of a strip.
///
/// # Safety
/// The matrices must be valid.
pub unsafe fn strip(dtype: DType, strip: &Strip, rows: usize) {
    #[inline(always)]
    unsafe fn of<S: Simd, T: Lane>(simd: S, strip: &Strip, rows: usize) {
        // SAFETY: as required.
        unsafe {
            if const { has_masks::<S>(size_of::<T>()) } && !strip.columns.is_multiple_of(T::Vector::<S>::LEN) {
                by_width::<S, T, true>(simd, strip, rows)
            } else {
                by_width::<S, T, false>(simd, strip, rows)
            }
        }
    }
    // SAFETY: as required.
    with_simd!(simd => with_total!(dtype, T => unsafe { of::<_, T>(simd, strip, rows) }))
}

/// With `MASKED`, the last vector of each row is partial, and is read and written by a mask.
#[inline(always)]
unsafe fn by_width<S: Simd, T: Lane, const MASKED: bool>(simd: S, strip: &Strip, rows: usize) {
    // SAFETY: the caller's matrices are valid.
    unsafe {
        match strip.columns.div_ceil(T::Vector::<S>::LEN) {
            1 => in_tiles::<S, T, 1, 8, MASKED>(simd, strip, rows),
            3 if const { tile_vectors::<S>() == 4 } => in_tiles::<S, T, 3, TILE_ROWS, MASKED>(simd, strip, rows),
            4 if const { tile_vectors::<S>() == 4 } => in_tiles::<S, T, 4, TILE_ROWS, MASKED>(simd, strip, rows),
            _ => in_tiles::<S, T, 2, TILE_ROWS, MASKED>(simd, strip, rows),
        }
    }
}

#[inline(never)]
unsafe fn in_tiles<S: Simd, T: Lane, const VECTORS: usize, const ROWS: usize, const MASKED: bool>(
    simd: S,
    strip: &Strip,
    rows: usize,
) {
    // SAFETY: each tile is within the caller's rows.
    vectorized!(simd, unsafe {
        let mut row = 0;
        while row < rows {
            if let Some(terms) = strip.foreseen {
                foresee::<T>(strip, row..row + ROWS, terms);
            }
            row += match rows - row {
                1 => tile::<S, T, VECTORS, 1, MASKED>(simd, strip, row),
                2 | 3 => tile::<S, T, VECTORS, 2, MASKED>(simd, strip, row),
                left if left < ROWS || left == ROWS + 2 => tile::<S, T, VECTORS, 4, MASKED>(simd, strip, row),
                _ => tile::<S, T, VECTORS, ROWS, MASKED>(simd, strip, row),
            };
        }
    });
}

/// Asks for a tile of `c`, which is needed when its sums are done, and for some terms of the same rows of the next
/// strips' `a`.
#[inline(never)]
fn foresee<T>(strip: &Strip, rows: Range<usize>, [first, end]: [usize; 2]) {
    let line = 64 / size_of::<T>();
    for row in rows {
        (0..strip.columns + line).step_by(line).for_each(|column| prefetch(strip.c.at::<T>(row, column)));
        (first..end).step_by(line).for_each(|term| prefetch(strip.a.at::<T>(row + STRIP_ROWS, term)));
    }
}

/// Computes one tile in registers, and returns its rows.
#[inline(always)]
unsafe fn tile<S: Simd, T: Lane, const VECTORS: usize, const ROWS: usize, const MASKED: bool>(
    simd: S,
    strip: &Strip,
    first: usize,
) -> usize {
    let Strip { a, b, c, depth, columns, accumulates, .. } = *strip;
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::ZERO));
    let (mut sums, last) = ([[zero; VECTORS]; ROWS], columns - (VECTORS - 1) * lanes);
    let (mut left, mut right) = (a.at::<T>(first, 0), b.at::<T>(0, 0));
    // SAFETY: every position is in the strip.
    unsafe {
        for _ in 0..depth {
            let mut line = [zero; VECTORS];
            for (at, vector) in line.iter_mut().enumerate() {
                let from = right.add(at * lanes);
                *vector = if MASKED && at + 1 == VECTORS { load_part(simd, from, last) } else { load(simd, from) };
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                let factor = T::Vector::<S>::splat(simd, *left.offset(row as isize * a.row));
                for (sum, &vector) in sums.iter_mut().zip(&line) {
                    *sum = T::multiply_add::<S>(factor, vector, *sum);
                }
            }
            (left, right) = (left.wrapping_offset(a.column), right.wrapping_offset(b.row));
        }
        let (is_whole, mut partial) =
            (if has_masks::<S>(size_of::<T>()) { !MASKED } else { last == lanes }, [zero; ROWS]);
        for (row, sums) in sums.iter().enumerate() {
            for (at, &sum) in sums.iter().enumerate() {
                let to = c.at::<T>(first + row, 0).add(at * lanes);
                if at + 1 < VECTORS || is_whole {
                    store(if accumulates { sum + load::<S, T::Vector<S>>(simd, to) } else { sum }, to);
                } else {
                    partial[row] = sum;
                }
            }
        }
        let rest = c.from(first, (VECTORS - 1) * lanes, size_of::<T>());
        if MASKED {
            write_parts(&partial, rest, last, accumulates);
        } else if !is_whole {
            write_parts_slowly(&partial, rest, last, accumulates);
        }
    }
    ROWS
}

/// Writes the first `count` lanes of a vector to each row.
#[inline(always)]
unsafe fn write_parts<S: Simd, V: SimdBase<S>>(rows: &[V], c: Plane, count: usize, accumulates: bool) {
    for (row, &sums) in rows.iter().enumerate() {
        let to = c.at(row, 0);
        // SAFETY: the caller's rows have that many columns left.
        unsafe {
            store_part(if accumulates { sums + load_part::<S, V>(sums.token(), to, count) } else { sums }, to, count)
        }
    }
}

/// Without masks, that takes too much code to repeat in each tile.
#[inline(never)]
unsafe fn write_parts_slowly<S: Simd, V: SimdBase<S>>(rows: &[V], c: Plane, count: usize, accumulates: bool) {
    // SAFETY: as above.
    vectorized!(rows[0].token(), unsafe { write_parts(rows, c, count, accumulates) });
}

/// The dot products of `rows` contiguous rows of `a` with a contiguous vector, of at least a SIMD vector's length.
///
/// # Safety
/// All three must be valid.
pub unsafe fn dots(dtype: DType, a: Plane, vector: Shared, c: Plane, rows: usize, depth: usize) {
    #[inline(always)]
    unsafe fn some<S: Simd, T: Lane, const ROWS: usize>(simd: S, a: Plane, vector: Shared, c: Plane, depth: usize) {
        // SAFETY: as required.
        unsafe {
            let sums = dots_of::<S, T, ROWS>(
                simd,
                vector.cast(),
                depth,
                #[inline(always)]
                |row, at| load(simd, a.at::<T>(row, 0).add(at)),
            );
            for (row, sum) in sums.into_iter().enumerate() {
                *c.at(row, 0) = sum;
            }
        }
    }
    let from = |plane: Plane, row: usize| plane.from(row, 0, dtype.size());
    // SAFETY: as required.
    with_simd!(simd => with_total!(dtype, T => vectorized!(simd, unsafe {
        for row in (0..rows / 4 * 4).step_by(4) {
            some::<_, T, 4>(simd, from(a, row), vector, from(c, row), depth);
        }
        for row in rows / 4 * 4..rows {
            some::<_, T, 1>(simd, from(a, row), vector, from(c, row), depth);
        }
    })));
}

/// The dot products of a vector with some rows, which `terms` reads from a position on.
///
/// # Safety
/// The vector must have `depth` elements, and those must fill a SIMD vector.
#[inline(always)]
pub unsafe fn dots_of<S: Simd, T: Lane, const ROWS: usize>(
    simd: S,
    vector: *const T,
    depth: usize,
    terms: impl Fn(usize, usize) -> T::Vector<S>,
) -> [T; ROWS] {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::ZERO));
    let (last, is_new) = (depth - lanes, new_lanes::<S, T::Vector<S>>(simd, depth));
    let (mut sums, mut totals) = ([zero; ROWS], [T::ZERO; ROWS]);
    // SAFETY: each vector starts at or before `last`.
    unsafe {
        for at in (0..last).step_by(lanes) {
            let factors = load(simd, vector.add(at));
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = T::multiply_add::<S>(terms(row, at), factors, *sum);
            }
        }
        for (row, (&sum, total)) in sums.iter().zip(&mut totals).enumerate() {
            let with_last = T::multiply_add::<S>(terms(row, last), load(simd, vector.add(last)), sum);
            *total = is_new.select(with_last, sum).reduce_sum();
        }
    }
    totals
}
