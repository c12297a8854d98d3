//! Products with so few multiplications that filling vectors would take longer than doing them one by one.

use std::ops::Range;

use xt_core::DType;

use crate::copy::{Plane, last_sizes};
use crate::input::Input;
use crate::lane::{Lane, with_ring};
use crate::simd::keep_loop;
use crate::threads::{self, Shared};

/// With more multiplications, a product is quicker in vectors.
const FEW: usize = 48;

/// The same if its rows would barely fill one, or it would have to be widened.
const MOST: usize = 256;

/// The products whose sums are made side by side, so that none waits for its last addition.
const ABREAST: usize = 4;

/// The products that the first-level cache holds while each of their elements has its turn.
const GROUP: usize = 32;

/// Evenly spaced products of `[m, k]` by `[k, n]`.
pub struct Batch {
    dtype: DType,
    count: usize,
    sizes: [usize; 3],
    /// The first of each factor, and the elements from one to the next.
    factors: [(Plane, isize); 2],
}

impl Batch {
    /// The batch, if the operands are one that is best done here.
    #[inline]
    pub fn of(a: Input<'_>, b: Input<'_>) -> Option<Self> {
        let (dtype, axes) = (a.dtype, a.layout.shape.len() - 2);
        let ((m, k), (_, n)) = (last_sizes(a.layout), last_sizes(b.layout));
        let (left, right) = (Plane::last_of(a.first(), a.layout), Plane::last_of(b.first(), b.layout));
        let multiplications = (m * k).saturating_mul(n);
        if dtype.is_half() || multiplications > MOST {
            return None;
        }
        if axes == 0 {
            // Each row is a product.
            let rows = Self { dtype, count: m, sizes: [1, k, n], factors: [(left, left.row), (right, 0)] };
            return (dtype.size() < 4 || n < 3 && k <= FEW).then_some(rows);
        }
        let step = |input: Input<'_>| match input.layout.only(0..axes).merged().strides[..] {
            [] => Some(0),
            [step] => Some(step),
            _ => None,
        };
        let (count, factors) = (a.layout.count() / (m * k), [(left, step(a)?), (right, step(b)?)]);
        // With one right factor, many products are one tall one.
        let is_tall = factors[1].1 == 0 && count * multiplications > MOST;
        (!is_tall && (multiplications <= FEW || n < 3)).then_some(Self { dtype, count, sizes: [m, k, n], factors })
    }

    /// # Safety
    /// The operands must be valid, and `out` must have room for the results.
    pub unsafe fn run(&self, out: Shared) {
        let cost = self.sizes.iter().fold(4 * self.count, |cost, &size| cost.saturating_mul(size));
        // SAFETY: as required, and each product has its own result.
        threads::split(self.count.div_ceil(GROUP), cost, |parts| unsafe {
            for first in parts.flatten().map(|group| group * GROUP) {
                with_ring!(self.dtype, T => self.group::<T>(first..self.count.min(first + GROUP), out.cast()));
            }
        });
    }

    unsafe fn group<T: Lane>(&self, products: Range<usize>, out: *mut T) {
        let ([m, _, n], rest) = (self.sizes, products.end - products.len() % ABREAST);
        for row in 0..m {
            for column in 0..n {
                // SAFETY: the products are in the caller's batch.
                unsafe {
                    (products.start..rest)
                        .step_by(ABREAST)
                        .for_each(|at| self.sums::<T, ABREAST>(at, row, column, out));
                    (rest..products.end).for_each(|at| self.sums::<T, 1>(at, row, column, out));
                }
            }
        }
    }

    /// Computes one element of each of `N` products.
    #[inline(always)]
    unsafe fn sums<T: Lane, const N: usize>(&self, first: usize, row: usize, column: usize, out: *mut T) {
        let ([m, k, n], [(a, a_step), (b, b_step)], mut sums) = (self.sizes, self.factors, [T::ZERO; N]);
        // SAFETY: as above.
        unsafe {
            for term in 0..k {
                for (at, sum) in (first as isize..).zip(&mut sums) {
                    let (left, right) = (a.at::<T>(row, term), b.at::<T>(term, column));
                    *sum = sum.plus((*left.offset(at * a_step)).times(*right.offset(at * b_step)));
                }
                keep_loop();
            }
            for (at, sum) in (first..).zip(sums) {
                *out.add((at * m + row) * n + column) = sum;
            }
        }
    }
}
