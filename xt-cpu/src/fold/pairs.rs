//! Sums of products and of squared differences along rows, with the bits of the operations done one by one.

use fearless_simd::Simd;
use xt_core::DType;

use super::Sum;
use super::rows::rows;
use super::terms::{Column, Paired, Rows};
use crate::copy::Plane;
use crate::lane::{Lane, with_type};
use crate::simd::with_simd;
use crate::threads::Shared;

/// What is summed of two operands. Neither depends on their order.
#[derive(Clone, Copy, PartialEq)]
pub enum Pairing {
    Product,
    SquaredGap,
}

/// Sums `count` rows of `len` terms, of `float32` or `float64`.
///
/// # Safety
/// The planes must be valid, with rows that are contiguous or, in one of them, that repeat one element. Rows that are
/// shorter than a vector must go on into the next. `out` must have room.
pub unsafe fn pairs(pairing: Pairing, dtype: DType, planes: [Plane; 2], [count, len]: [usize; 2], out: Shared) {
    // SAFETY: as required.
    with_simd!(simd => with_type!(dtype, T => unsafe {
        match pairing {
            Pairing::Product => of::<_, T, false>(simd, planes, len, out.slice_mut(count)),
            Pairing::SquaredGap => of::<_, T, true>(simd, planes, len, out.slice_mut(count)),
        }
    }, DType::Float32 => f32, DType::Float64 => f64));
}

#[inline(always)]
unsafe fn of<S: Simd, T: Lane, const GAP: bool>(simd: S, [a, b]: [Plane; 2], len: usize, out: &mut [T]) {
    let (a, b) = if a.column == 0 || a.row == 0 && b.column == 1 { (Rows::<false>(b), a) } else { (Rows(a), b) };
    // SAFETY: the caller's planes are valid.
    unsafe {
        match (b.row, b.column) {
            (_, 0) => rows::<S, T, Sum>(simd, Paired::<_, _, GAP>(a, Column(b)), len, out),
            (0, _) => rows::<S, T, Sum>(simd, Paired::<_, _, GAP>(a, Rows::<true>(b)), len, out),
            _ => rows::<S, T, Sum>(simd, Paired::<_, _, GAP>(a, Rows::<false>(b)), len, out),
        }
    }
}
