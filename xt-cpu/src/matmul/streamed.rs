//! A few rows times a large matrix. The time goes to reading that, so it is read in order. 16-bit floats are
//! widened in registers, and narrow integers wrap in their own width.

use fearless_simd::prelude::*;
use xt_core::DType;

use super::blocked::Product;
use super::dots;
use crate::lane::{Lane, load, load_part, store, store_part};
use crate::loops::halves::widened;
use crate::simd::{prefetch, vectorized, with_simd};
use crate::threads;
use crate::unit::Native;

/// The rows, or the columns, of `b` that are read side by side.
const ABREAST: usize = 8;

/// Threads divide the columns in multiples of this.
const UNIT: usize = 64;

/// Computes a product whose `b` is of this dtype, and whose `a` and `c` have contiguous rows of its widened form.
///
/// # Safety
/// The matrices must be valid. The rows of `b` must be contiguous, or else its columns, which must then fill a vector.
pub unsafe fn narrow(product: Product, dtype: DType) {
    let units = product.n.div_ceil(UNIT);
    let shares = if product.b.column == 1 { threads::thread_count() } else { 8 * threads::thread_count() }.min(units);
    threads::split(shares, product.k * product.n, |parts| {
        for part in parts {
            let [first, end] = [part.start, part.end].map(|share| product.n.min(share * units / shares * UNIT));
            let (b, c) = (product.b.from(0, first, dtype.size()), product.c.from(0, first, dtype.widened().size()));
            let own = Product { b, c, n: end - first, ..product };
            // SAFETY: each part has its own columns.
            with_simd!(simd => unsafe {
                match dtype {
                    DType::Float16 => of_halves::<_, false>(simd, own),
                    DType::BFloat16 => of_halves::<_, true>(simd, own),
                    DType::UInt8 | DType::Int8 => in_order::<_, u8, u8>(simd, own, #[inline(always)] |from, count| plain::<_, u8>(simd, from, count)),
                    _ => in_order::<_, u16, u16>(simd, own, #[inline(always)] |from, count| plain::<_, u16>(simd, from, count)),
                }
            });
        }
    });
}

/// Computes a product of `float32` or `float64` on this thread.
///
/// # Safety
/// The matrices must be valid, and the rows of `b` contiguous.
pub unsafe fn wide(product: Product) {
    // SAFETY: as required.
    with_simd!(simd => unsafe {
        if product.micro.dtype == DType::Float32 {
            vectorized!(simd, by_wide_rows::<_, f32>(simd, product))
        } else {
            vectorized!(simd, by_wide_rows::<_, f64>(simd, product))
        }
    });
}

#[inline(always)]
unsafe fn by_wide_rows<S: Simd, T: Lane>(simd: S, product: Product) {
    // SAFETY: the caller's matrices are valid.
    unsafe {
        by_rows::<S, T, T>(
            simd,
            product,
            #[inline(always)]
            |from, count| plain::<S, T>(simd, from, count),
        )
    }
}

/// Reads a number of elements, of at most a vector.
#[inline(always)]
unsafe fn plain<S: Simd, T: Lane>(simd: S, from: *const T, count: usize) -> T::Vector<S> {
    // SAFETY: the caller's elements are valid.
    unsafe { if count == T::Vector::<S>::LEN { load(simd, from) } else { load_part(simd, from, count) } }
}

unsafe fn of_halves<S: Simd, const BRAIN: bool>(simd: S, product: Product) {
    // SAFETY: the caller's matrices are valid.
    unsafe {
        in_order::<S, f32, u16>(
            simd,
            product,
            #[inline(always)]
            |from, count| widened::<_, BRAIN>(Native::<S, f32>::new(simd), from, count),
        )
    }
}

/// Goes along the rows or the columns of `b`, whichever are contiguous.
unsafe fn in_order<S: Simd, T: Lane, B>(simd: S, product: Product, read: impl Fn(*const B, usize) -> T::Vector<S>) {
    let is_by_rows = product.b.column == 1;
    let ahead = ABREAST as isize * if is_by_rows { product.b.row } else { product.b.column };
    macro_rules! run {
        ($kernel:ident) => {
            vectorized!(
                simd,
                $kernel::<S, T, B>(
                    simd,
                    product,
                    #[inline(always)]
                    |from: *const B, count| {
                        // The runs are too short for the processor to foresee the next ones.
                        prefetch(from.wrapping_offset(ahead));
                        read(from, count)
                    }
                )
            )
        };
    }
    // SAFETY: the caller's matrices are valid.
    unsafe { if is_by_rows { run!(by_rows) } else { run!(by_columns) } }
}

/// Adds multiples of the rows of `b` to those of `c`. `read` makes a vector of a number of the elements of `b`.
#[inline(always)]
unsafe fn by_rows<S: Simd, T: Lane, B>(
    simd: S,
    Product { a, b, c, m, k, n, .. }: Product,
    read: impl Fn(*const B, usize) -> T::Vector<S>,
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::ZERO));
    // SAFETY: every position is in the caller's matrices.
    unsafe {
        for first in (0..k).step_by(ABREAST) {
            let (terms, rows) = (ABREAST.min(k - first), b.from(first, 0, size_of::<B>()));
            for row in 0..m {
                let (mut factors, to) = ([zero; ABREAST], c.at::<T>(row, 0));
                for (term, factor) in factors.iter_mut().enumerate() {
                    *factor = T::Vector::<S>::splat(simd, *a.at(row, first + term.min(terms - 1)));
                }
                let mut at = 0;
                while terms == ABREAST && at + lanes <= n {
                    let mut sum = zero;
                    for (term, &factor) in factors.iter().enumerate() {
                        sum = T::multiply_add::<S>(factor, read(rows.at::<B>(term, 0).add(at), lanes), sum);
                    }
                    store(if first == 0 { sum } else { sum + load::<S, T::Vector<S>>(simd, to.add(at)) }, to.add(at));
                    at += lanes;
                }
                while at < n {
                    let (count, mut sum) = (lanes.min(n - at), zero);
                    for term in 0..terms {
                        let factor = T::Vector::<S>::splat(simd, *a.at(row, first + term));
                        sum = T::multiply_add::<S>(factor, read(rows.at(term, at), count), sum);
                    }
                    let before = if first == 0 { zero } else { load_part(simd, to.add(at), count) };
                    store_part(sum + before, to.add(at), count);
                    at += lanes;
                }
            }
        }
    }
}

/// Takes the dot products of the rows of `a` with the columns of `b`.
#[inline(always)]
unsafe fn by_columns<S: Simd, T: Lane, B>(
    simd: S,
    Product { a, b, c, m, k, n, .. }: Product,
    read: impl Fn(*const B, usize) -> T::Vector<S>,
) {
    // SAFETY: every position is in the caller's matrices.
    unsafe {
        for first in (0..n).step_by(ABREAST) {
            let columns: [*mut B; ABREAST] = std::array::from_fn(|own| b.at(0, (first + own).min(n - 1)));
            for row in 0..m {
                let sums = dots::tile::<_, ABREAST, 1>(
                    Native::<S, T>::new(simd),
                    k,
                    #[inline(always)]
                    |own, at| read(columns[own].add(at), T::Vector::<S>::LEN),
                    #[inline(always)]
                    |_, at| load(simd, a.at::<T>(row, 0).add(at)),
                );
                for (own, [sum]) in sums.into_iter().enumerate() {
                    *c.at(row, (first + own).min(n - 1)) = sum;
                }
            }
        }
    }
}
