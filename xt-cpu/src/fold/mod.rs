//! The inner loops of reductions.

mod pairs;
mod rows;
mod terms;

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use xt_core::DType;
use xt_core::op::Reduction;

pub use self::pairs::{Pairing, pairs};
pub use self::rows::SHORT_VECTORS;
use self::terms::Rows;
use crate::copy::Plane;
use crate::lane::{Lane, with_lane, with_total};
use crate::reader::TILE;
use crate::simd::{vectorized, with_simd};
use crate::threads::Shared;

/// Fewer columns are folded one by one, which is sooner done than a loop of vectors is begun.
const FEW_COLUMNS: usize = 8;

/// Room for a tile and two vectors.
#[repr(align(64))]
struct Work<T>([MaybeUninit<T>; TILE + 128]);

impl<T: Lane> Work<T> {
    const EMPTY: Self = Self([MaybeUninit::uninit(); _]);

    #[inline(always)]
    fn start(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

/// A reduction, as a type.
pub trait Fold: 'static {
    /// Whether `vectors` and `lanes` may drop a NaN.
    const MAY_DROP_NAN: bool;

    fn identity<T: Lane>() -> T;
    fn scalars<T: Lane>(a: T, b: T) -> T;
    fn vectors<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V;
    fn lanes<S: Simd, V: SimdBase<S>>(vector: V) -> V::Element;

    /// As `vectors`, but it keeps any NaN.
    #[inline(always)]
    fn exactly<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
        let folded = Self::vectors(a, b);
        if Self::MAY_DROP_NAN { a.simd_ne(a).select(a, b.simd_ne(b).select(b, folded)) } else { folded }
    }
}

macro_rules! folds {
    ($($name:ident: $identity:ident, $scalars:ident, $vectors:path, $lanes:ident, $may_drop_nan:literal;)*) => {$(
        pub struct $name;

        impl Fold for $name {
            const MAY_DROP_NAN: bool = $may_drop_nan;

            #[inline(always)]
            fn identity<T: Lane>() -> T {
                T::$identity
            }

            #[inline(always)]
            fn scalars<T: Lane>(a: T, b: T) -> T {
                a.$scalars(b)
            }

            #[inline(always)]
            fn vectors<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
                $vectors(a, b)
            }

            #[inline(always)]
            fn lanes<S: Simd, V: SimdBase<S>>(vector: V) -> V::Element {
                vector.$lanes()
            }
        }
    )*};
}

folds! {
    Sum: ZERO, plus, V::add, reduce_sum, false;
    Prod: ONE, times, V::mul, reduce_product, false;
    Min: HIGHEST, lesser, V::min, reduce_min, true;
    Max: LOWEST, greater, V::max, reduce_max, true;
}

#[inline(always)]
fn accumulate<T: Lane, F: Fold>(totals: &mut [T], terms: &[T]) {
    for (total, &term) in totals.iter_mut().zip(terms) {
        *total = F::scalars(*total, term);
    }
}

/// Folds the rows of a matrix of at most a tile into one, pairwise.
#[inline(always)]
fn columns<T: Lane, F: Fold>(matrix: &[T], mut rows: usize, out: &mut [T], work: &mut [T]) {
    let (inner, mut rest) = (out.len(), matrix);
    if rows > 8 {
        // The first halving goes straight from the matrix.
        rows = rows.div_ceil(2);
        let (upper, lower) = matrix.split_at(rows * inner);
        for ((total, &a), &b) in work.iter_mut().zip(upper).zip(lower) {
            *total = F::scalars(a, b);
        }
        // SAFETY: both have the rows of `upper`.
        unsafe {
            crate::runs::copy(
                work[lower.len()..].as_mut_ptr(),
                upper[lower.len()..].as_ptr(),
                upper.len() - lower.len(),
            )
        };
        while rows > 4 {
            let (kept, folded) = work[..rows * inner].split_at_mut(rows.div_ceil(2) * inner);
            accumulate::<T, F>(kept, folded);
            rows = rows.div_ceil(2);
        }
        rest = &work[..rows * inner];
    }
    if inner < FEW_COLUMNS {
        for (column, out) in out.iter_mut().enumerate() {
            let (mut total, mut at) = (rest[column], column + inner);
            while let Some(&term) = rest.get(at) {
                (total, at) = (F::scalars(total, term), at + inner);
            }
            *out = total;
        }
        return;
    }
    // SAFETY: both have at least `inner` elements.
    unsafe { crate::runs::copy(out.as_mut_ptr(), rest.as_ptr(), inner) };
    for row in 1..rows {
        accumulate::<T, F>(out, &rest[row * inner..][..inner]);
    }
}

/// A reduction's loops for one dtype. Every address must have the elements that a method describes.
pub trait Folder: Sync {
    /// Reduces the middle axis of `[outer, len, inner]`, whose last two hold at most a tile unless `inner` is 1.
    unsafe fn whole(&self, from: Shared, to: Shared, outer: usize, len: usize, inner: usize);

    /// Folds some rows of `len` terms, in order, into as many totals.
    unsafe fn accumulate(&self, totals: Shared, terms: Plane, rows: usize, len: usize);

    /// Sets `len` totals to the identity.
    unsafe fn reset(&self, totals: Shared, len: usize);
}

struct Loops<S, T, F>(S, std::marker::PhantomData<fn(T, F)>);

impl<S: Simd, T: Lane, F: Fold> Folder for Loops<S, T, F> {
    unsafe fn whole(&self, from: Shared, to: Shared, outer: usize, len: usize, inner: usize) {
        if inner == 1 {
            // SAFETY: as the trait requires.
            return unsafe {
                rows::rows::<S, T, F>(self.0, Rows::<false>(Plane::dense(from, len)), len, to.slice_mut(outer))
            };
        }
        let mut work = Work::<T>::EMPTY;
        // SAFETY: as the trait requires, and the work is written before it is read.
        let (from, to, work) = unsafe {
            (
                from.slice::<T>(outer * len * inner),
                to.slice_mut::<T>(outer * inner),
                Shared(work.start().cast()).slice_mut::<T>(TILE),
            )
        };
        vectorized!(self.0, {
            for (matrix, out) in from.chunks_exact(len * inner).zip(to.chunks_exact_mut(inner)) {
                columns::<T, F>(matrix, len, out, work);
            }
        });
    }

    unsafe fn accumulate(&self, totals: Shared, terms: Plane, rows: usize, len: usize) {
        // SAFETY: as the trait requires.
        vectorized!(self.0, unsafe {
            let (totals, row) = (totals.slice_mut::<T>(len), |at| terms.from(at, 0, size_of::<T>()).start.slice(len));
            for first in (0..rows / 4 * 4).step_by(4) {
                let [a, b, c, d] = [row(first), row(first + 1), row(first + 2), row(first + 3)];
                for at in 0..len {
                    totals[at] = [a[at], b[at], c[at], d[at]].into_iter().fold(totals[at], F::scalars);
                }
            }
            for at in rows / 4 * 4..rows {
                accumulate::<T, F>(totals, row(at));
            }
        });
    }

    unsafe fn reset(&self, totals: Shared, len: usize) {
        // SAFETY: as the trait requires.
        unsafe { totals.slice_mut::<T>(len) }.fill(F::identity());
    }
}

pub fn folder(reduction: Reduction, dtype: DType) -> &'static dyn Folder {
    fn loops<S: Simd, T: Lane, F: Fold>(simd: S) -> &'static dyn Folder {
        // It has no size, so nothing is allocated.
        Box::leak(Box::new(Loops::<S, T, F>(simd, std::marker::PhantomData)))
    }
    with_simd!(simd => match reduction {
        Reduction::Sum => with_total!(dtype, T => loops::<_, T, Sum>(simd)),
        Reduction::Prod => with_total!(dtype, T => loops::<_, T, Prod>(simd)),
        Reduction::Min => with_lane!(dtype, T => loops::<_, T, Min>(simd)),
        Reduction::Max => with_lane!(dtype, T => loops::<_, T, Max>(simd)),
    })
}
