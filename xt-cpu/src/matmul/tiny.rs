//! Products that are done sooner than a method could be chosen. Their sizes are given as `[m, k, n]`.

use xt_core::layout::Layout;

use super::blocked::{NEAR_BYTES, Product};
use super::micro::{self, Micro, Strip};
use crate::copy::{self, Plane};
use crate::pool::Scratch;
use crate::threads;

const MAX_SIDE: usize = 32;

/// The most bytes of each `a`, and of each `c`, in a batch.
const MAX_BYTES: usize = 128 << 10;

#[inline]
pub fn suits(micro: &Micro, [m, k, n]: [usize; 3]) -> bool {
    micro.has_masks && n >= 3 && m.max(k).max(n) <= MAX_SIDE
}

/// In a batch, planning each product takes long too, if all of `b` stays in the first-level cache.
pub fn suits_batch(micro: &Micro, count: usize, [m, k, n]: [usize; 3]) -> bool {
    let is_small = k * micro.padded(n) * micro.width <= NEAR_BYTES && m * k.max(n) * micro.width <= MAX_BYTES;
    micro.has_masks && count >= 8 && is_small
}

/// Computes `c = a b`.
///
/// # Safety
/// The matrices must be valid and suit this, and the rows of `b` and `c` must be contiguous.
#[inline]
pub unsafe fn one(micro: &Micro, [a, b, c]: [Plane; 3], [m, depth, n]: [usize; 3]) {
    let mut first = 0;
    while first < n {
        let (b, c, columns) =
            (b.from(0, first, micro.width), c.from(0, first, micro.width), micro.columns().min(n - first));
        // SAFETY: as required.
        unsafe {
            micro::strip(micro.dtype, &Strip { a, b, c, depth, columns, accumulates: false, foresight: None }, m)
        };
        first += columns;
    }
}

/// Computes each product of a batch.
///
/// # Safety
/// The matrices must be valid and suit this.
pub unsafe fn batch(first: &Product, batches: &[Layout; 2]) {
    let Product { micro, m, k, n, .. } = *first;
    let (count, width) = (batches[0].count(), micro.width);
    threads::split(count, count.saturating_mul(64 + m * (k + 4) * micro.padded(n) * width / 16), |parts| {
        let packed = (first.b.column != 1).then(|| Scratch::bounded(k * n * width));
        for index in parts.flatten() {
            let Product { a, mut b, c, .. } = first.in_batch(Some(batches), index, index);
            // SAFETY: as required, and each product has its own result.
            unsafe {
                if let Some(packed) = &packed {
                    copy::plane(width, b, Plane::dense(packed.start, n), k, n);
                    b = Plane::dense(packed.start, n);
                }
                one(micro, [a, b, c], [m, k, n]);
            }
        }
    });
}
