//! The inner loop of matrix products: tiles of the result, kept in registers.

use xt_core::DType;

use crate::copy::Plane;
use crate::lane::{Lane, with_total};
use crate::simd::{level_bytes, opaque, prefetch, prefetch_run, vectorized};
use crate::unit::{Unit, with_unit};

/// What the loops suit, for one dtype of 32 or 64 bits on this processor.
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
        fn at<U: Unit>(_: U, dtype: DType) -> &'static Micro {
            const fn new<U: Unit>(dtype: DType) -> Micro {
                let width = size_of::<U::Element>();
                Micro { dtype, width, lanes: U::LANES, vectors: U::REGISTERS / 8, has_masks: U::HAS_MASKS }
            }
            match dtype {
                DType::Float32 => &const { new::<U>(DType::Float32) },
                DType::Float64 => &const { new::<U>(DType::Float64) },
                // Wrapping arithmetic does not depend on the sign.
                DType::Int32 | DType::UInt32 => &const { new::<U>(DType::UInt32) },
                _ => &const { new::<U>(DType::UInt64) },
            }
        }
        with_total!(dtype, T => with_unit!(T, unit => at(unit, dtype)))
    }

    /// The elements in a vector of short rows and of narrow strips, which may be half of a tile's.
    pub fn narrow_lanes(&self) -> usize {
        level_bytes() >> self.width.trailing_zeros()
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

/// The rows of a tile.
pub const TILE_ROWS: usize = 6;

/// The most rows of a strip, which are packed at once.
pub const STRIP_ROWS: usize = 48;

/// With so few terms, to spread a tile's prefetches over them would take longer than they do.
const FEW_TERMS: usize = 24;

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
    /// Set if the matrices may be out of cache.
    pub foresight: Option<Foresight>,
}

/// What to prefetch of `a`: the terms from `first` to `end`, some rows further down.
#[derive(Clone, Copy)]
pub struct Foresight {
    pub rows: usize,
    pub first: usize,
    pub end: usize,
}

/// Computes some rows of a strip.
///
/// # Safety
/// The matrices must be valid.
pub unsafe fn strip(dtype: DType, strip: &Strip, rows: usize) {
    #[inline(always)]
    unsafe fn of<U: Unit>(unit: U, strip: &Strip, rows: usize) {
        // SAFETY: as required.
        unsafe {
            if const { U::HAS_MASKS } && !strip.columns.is_multiple_of(U::LANES) {
                by_width::<U, true>(unit, strip, rows)
            } else {
                by_width::<U, false>(unit, strip, rows)
            }
        }
    }
    // SAFETY: as required.
    with_total!(dtype, T => with_unit!(T, strip.columns, unit => unsafe { of(unit, strip, rows) }))
}

/// With `MASKED`, the last vector of each row is partial, and is read and written by a mask.
#[inline(always)]
unsafe fn by_width<U: Unit, const MASKED: bool>(unit: U, strip: &Strip, rows: usize) {
    // SAFETY: the caller's matrices are valid.
    unsafe {
        match strip.columns.div_ceil(U::LANES) {
            1 => in_tiles::<U, 1, 8, MASKED>(unit, strip, rows),
            3 if const { U::REGISTERS == 32 } => in_tiles::<U, 3, TILE_ROWS, MASKED>(unit, strip, rows),
            4 if const { U::REGISTERS == 32 } => in_tiles::<U, 4, TILE_ROWS, MASKED>(unit, strip, rows),
            _ => in_tiles::<U, 2, TILE_ROWS, MASKED>(unit, strip, rows),
        }
    }
}

#[inline(never)]
unsafe fn in_tiles<U: Unit, const VECTORS: usize, const ROWS: usize, const MASKED: bool>(
    unit: U,
    strip: &Strip,
    rows: usize,
) {
    // SAFETY: each tile is within the caller's rows.
    vectorized!(unit.target(), unsafe {
        let mut row = 0;
        while row < rows {
            row += match rows - row {
                1 => tile::<U, VECTORS, 1, MASKED>(unit, strip, row),
                2 | 3 => tile::<U, VECTORS, 2, MASKED>(unit, strip, row),
                left if left < ROWS || left == ROWS + 2 => tile::<U, VECTORS, 4, MASKED>(unit, strip, row),
                _ => tile::<U, VECTORS, ROWS, MASKED>(unit, strip, row),
            };
        }
    });
}

/// Asks for a row of a tile of `c`, which is needed when its sums are done, and for some terms of a later row of `a`.
#[inline(always)]
fn foresee<T>(strip: &Strip, row: usize, Foresight { rows, first, end }: Foresight) {
    prefetch_run(strip.c.at::<T>(row, 0), strip.columns * size_of::<T>() + 64);
    prefetch_run(strip.a.at::<T>(row + rows, 0).wrapping_add(first), (end - first) * size_of::<T>());
}

/// Computes one tile in registers, and returns its rows.
#[inline(always)]
unsafe fn tile<U: Unit, const VECTORS: usize, const ROWS: usize, const MASKED: bool>(
    unit: U,
    strip: &Strip,
    first: usize,
) -> usize {
    let Strip { a, b, c, depth, columns, accumulates, .. } = *strip;
    let (lanes, packed, zero) = (U::LANES, VECTORS * U::LANES, unit.splat(Lane::ZERO));
    let (mut sums, last) = ([[zero; VECTORS]; ROWS], columns - (VECTORS - 1) * lanes);
    let rows: [*mut U::Element; ROWS] = std::array::from_fn(|row| a.at(first + row, 0));
    // SAFETY: every position is in the strip.
    unsafe {
        // Adds the products of a column of `a`, at an offset in its rows, and a row of `b`.
        macro_rules! add_term {
            ($left:expr, $right:expr) => {
                let mut line = [zero; VECTORS];
                for (at, vector) in line.iter_mut().enumerate() {
                    let from = $right.add(at * lanes);
                    *vector = if MASKED && at + 1 == VECTORS { unit.load_part(from, last) } else { unit.load(from) };
                    // So wide a panel comes from the second-level cache.
                    if VECTORS > 2 && ROWS == TILE_ROWS {
                        prefetch(from.wrapping_offset(8 * b.row));
                    }
                }
                for (sums, row) in sums.iter_mut().zip(&rows) {
                    let factor = unit.splat(*row.offset($left));
                    for (sum, &vector) in sums.iter_mut().zip(&line) {
                        *sum = unit.multiply_add(factor, vector, *sum);
                    }
                }
            };
        }
        // Prefetches are spread over the terms, since more than ten at once would stall the arithmetic.
        let foresight = strip.foresight.filter(|_| ROWS >= TILE_ROWS && depth > FEW_TERMS);
        if strip.foresight.is_some() && depth <= FEW_TERMS {
            for row in 0..ROWS {
                for line in 1..=(VECTORS * size_of::<U::Vector>()).div_ceil(64) {
                    prefetch(c.at::<U::Element>(first + row, 0).wrapping_byte_add(64 * line));
                }
            }
        }
        let (mut remaining, mut foreseen) = (depth, 0);
        while remaining > 0 {
            let mut terms = remaining;
            if let Some(foresight) = foresight.filter(|_| foreseen < ROWS) {
                foresee::<U::Element>(strip, first + foreseen, foresight);
                (terms, foreseen) = (terms.min((depth / 8 + 1).next_multiple_of(4)), foreseen + 1);
            }
            // Carried over from the last terms, these would cost the loop an instruction.
            let done = depth - remaining;
            let (mut left, mut right) = (done as isize * a.column, b.at::<U::Element>(done, 0));
            remaining -= terms;
            // With sixteen registers, the loop's own three instructions take a tenth of the time unless it is unrolled.
            if const { U::REGISTERS == 16 && ROWS == TILE_ROWS } && !MASKED && a.column == 1 && b.row == packed as isize
            {
                let end = left + (terms / 4 * 4) as isize;
                while left != end {
                    for at in 0..4 {
                        add_term!(left + at as isize, right.add(at * packed));
                    }
                    (left, right) = (opaque(left + 4), right.add(4 * packed));
                }
                terms %= 4;
            }
            for _ in 0..terms {
                add_term!(left, right);
                // The compiler would otherwise step an address for each row.
                (left, right) = (opaque(left + a.column), right.wrapping_offset(b.row));
            }
        }
        let (is_whole, mut partial) = (if U::HAS_MASKS { !MASKED } else { last == lanes }, [zero; ROWS]);
        for (row, sums) in sums.iter().enumerate() {
            for (at, &sum) in sums.iter().enumerate() {
                let to = c.at::<U::Element>(first + row, 0).add(at * lanes);
                if at + 1 < VECTORS || is_whole {
                    unit.store(if accumulates { unit.add(sum, unit.load(to)) } else { sum }, to);
                } else {
                    partial[row] = sum;
                }
            }
        }
        let rest = c.from(first, (VECTORS - 1) * lanes, size_of::<U::Element>());
        if MASKED {
            write_parts(unit, &partial, rest, last, accumulates);
        } else if !is_whole {
            write_parts_slowly(unit, &partial, rest, last, accumulates);
        }
    }
    ROWS
}

/// Writes the first `count` lanes of a vector to each row.
#[inline(always)]
unsafe fn write_parts<U: Unit>(unit: U, rows: &[U::Vector], c: Plane, count: usize, accumulates: bool) {
    for (row, &sums) in rows.iter().enumerate() {
        let to = c.at(row, 0);
        // SAFETY: the caller's rows have that many columns left.
        unsafe {
            unit.store_part(if accumulates { unit.add(sums, unit.load_part(to, count)) } else { sums }, to, count)
        }
    }
}

/// Without masks, that takes too much code to repeat in each tile.
#[inline(never)]
unsafe fn write_parts_slowly<U: Unit>(unit: U, rows: &[U::Vector], c: Plane, count: usize, accumulates: bool) {
    // SAFETY: as above.
    vectorized!(unit.target(), unsafe { write_parts(unit, rows, c, count, accumulates) });
}
