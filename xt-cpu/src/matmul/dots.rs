//! Products as dot products, for results too narrow to fill a vector.

use xt_core::DType;

use crate::copy::Plane;
use crate::lane::{Lane, new_lanes, with_total};
use crate::simd::vectorized;
use crate::unit::{Unit, with_unit};

/// The rows of `a` that are read side by side.
const ROWS: usize = 4;

/// Computes `c = a b`, whose sizes are `[m, k, n]`.
///
/// # Safety
/// The matrices must be valid. The rows of `a` and the columns of `b` must be contiguous, and fill a vector.
pub unsafe fn run(dtype: DType, planes: [Plane; 3], sizes: [usize; 3]) {
    // SAFETY: as required.
    with_total!(dtype, T => with_unit!(T, unit => unsafe { by_width(unit, planes, sizes) }))
}

#[inline(always)]
unsafe fn by_width<U: Unit>(unit: U, planes: [Plane; 3], sizes: [usize; 3]) {
    // SAFETY: the caller's matrices are valid.
    unsafe {
        match sizes[2] {
            1 => in_tiles::<U, 1>(unit, planes, sizes),
            3 | 4 | 7.. if const { U::REGISTERS == 32 } => in_tiles::<U, 4>(unit, planes, sizes),
            _ => in_tiles::<U, 2>(unit, planes, sizes),
        }
    }
}

/// A tile that passes an edge repeats the last row or column.
#[inline(never)]
unsafe fn in_tiles<U: Unit, const COLUMNS: usize>(unit: U, [a, b, c]: [Plane; 3], [m, k, n]: [usize; 3]) {
    // SAFETY: every position is in the caller's matrices.
    vectorized!(unit.target(), unsafe {
        for top in (0..m).step_by(ROWS) {
            let rows: [usize; ROWS] = std::array::from_fn(|row| (top + row).min(m - 1));
            for left in (0..n).step_by(COLUMNS) {
                let columns: [usize; COLUMNS] = std::array::from_fn(|column| (left + column).min(n - 1));
                let sums = tile::<U, ROWS, COLUMNS>(
                    unit,
                    k,
                    #[inline(always)]
                    |row, at| unit.load(a.at::<U::Element>(rows[row], 0).add(at)),
                    #[inline(always)]
                    |column, at| unit.load(b.at::<U::Element>(0, columns[column]).add(at)),
                );
                for (&row, sums) in rows.iter().zip(&sums) {
                    columns.iter().zip(sums).for_each(|(&column, &sum)| *c.at(row, column) = sum);
                }
            }
        }
    });
}

/// The dot product of each of some rows with each of some columns. The functions read a vector of one from a position
/// on, and `depth` terms must fill a vector.
#[inline(always)]
pub fn tile<U: Unit, const ROWS: usize, const COLUMNS: usize>(
    unit: U,
    depth: usize,
    of_row: impl Fn(usize, usize) -> U::Vector,
    of_column: impl Fn(usize, usize) -> U::Vector,
) -> [[U::Element; COLUMNS]; ROWS] {
    let (last, zero) = (depth - U::LANES, unit.splat(Lane::ZERO));
    let (mut sums, mut factors, mut totals) = ([[zero; COLUMNS]; ROWS], [zero; COLUMNS], [[Lane::ZERO; COLUMNS]; ROWS]);
    for at in (0..last).step_by(U::LANES) {
        for (column, factor) in factors.iter_mut().enumerate() {
            *factor = of_column(column, at);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            let terms = of_row(row, at);
            for (sum, &factor) in sums.iter_mut().zip(&factors) {
                *sum = unit.multiply_add(terms, factor, *sum);
            }
        }
    }
    let is_new = new_lanes(depth, U::LANES);
    for (row, (sums, totals)) in sums.iter().zip(&mut totals).enumerate() {
        for (column, (&sum, total)) in sums.iter().zip(totals).enumerate() {
            let with_last = unit.multiply_add(of_row(row, last), of_column(column, last), sum);
            *total = unit.total(unit.blended(is_new, with_last, sum));
        }
    }
    totals
}
