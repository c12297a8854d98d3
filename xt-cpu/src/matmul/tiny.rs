//! Products that are done sooner than a method could be chosen. Their sizes are given as `[m, k, n]`.

use xt_core::layout::Layout;

use super::micro::{self, Micro, Strip};
use crate::copy::{self, Plane};
use crate::pool::Scratch;
use crate::threads::{self, Shared};

const MAX_SIDE: usize = 32;

#[inline]
pub fn suits(micro: &Micro, [m, k, n]: [usize; 3]) -> bool {
    micro.has_masks && n >= 3 && m.max(k).max(n) <= MAX_SIDE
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

/// Computes a product for each position of the batches, which give the distances from the first `a` and `b`.
///
/// # Safety
/// The matrices must be valid and suit this, and `out` must have room for the results.
pub unsafe fn batch(micro: &Micro, [a, b]: [Plane; 2], batches: &[Layout; 2], [m, k, n]: [usize; 3], out: Shared) {
    let (count, width) = (batches[0].count(), micro.width);
    threads::split(count, count.saturating_mul(64 + m * k * micro.padded(n) * width / 16), |parts| {
        let packed = (b.column != 1).then(|| Scratch::bounded(k * n * width));
        for index in parts.flatten() {
            let own = |first: Plane, batch: &Layout| Plane {
                start: first.start.offset(batch.distance(index) * width as isize),
                ..first
            };
            let (a, mut b) = (own(a, &batches[0]), own(b, &batches[1]));
            // SAFETY: as required, and each product has its own result.
            unsafe {
                if let Some(packed) = &packed {
                    copy::plane(width, b, Plane::dense(packed.start, n), k, n);
                    b = Plane::dense(packed.start, n);
                }
                one(micro, [a, b, Plane::dense(out.add(index * m * n * width), n)], [m, k, n]);
            }
        }
    });
}
