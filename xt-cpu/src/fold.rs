//! The inner loops of reductions.

use fearless_simd::prelude::*;
use xt_core::DType;
use xt_core::op::Reduction;

use crate::lane::{Lane, load, with_lane, with_total};
use crate::pool::Scratch;
use crate::reader::TILE;
use crate::simd::{vectorized, with_simd};
use crate::threads::Shared;

/// A reduction, as a type.
pub trait Fold: 'static {
    fn identity<T: Lane>() -> T;
    fn scalars<T: Lane>(a: T, b: T) -> T;
    fn vectors<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V;
    fn lanes<S: Simd, T: Lane>(vector: T::Vector<S>) -> T;
}

macro_rules! folds {
    ($($name:ident: $identity:ident, $scalars:ident, |$a:ident, $b:ident| $vectors:expr, |$all:ident| $lanes:expr;)*) => {$(
        pub struct $name;

        impl Fold for $name {
            #[inline(always)]
            fn identity<T: Lane>() -> T {
                T::$identity
            }

            #[inline(always)]
            fn scalars<T: Lane>(a: T, b: T) -> T {
                a.$scalars(b)
            }

            #[inline(always)]
            fn vectors<S: Simd, V: SimdBase<S>>($a: V, $b: V) -> V {
                $vectors
            }

            #[inline(always)]
            fn lanes<S: Simd, T: Lane>($all: T::Vector<S>) -> T {
                $lanes
            }
        }
    )*};
}

folds! {
    Sum: ZERO, plus, |a, b| a + b, |all| all.reduce_sum();
    Prod: ONE, times, |a, b| a * b, |all| all.reduce_product();
    Min: HIGHEST, lesser, |a, b| b.simd_eq(b).select(b.simd_lt(a).select(b, a), b), |all| unless_nan(all, all.reduce_min());
    Max: LOWEST, greater, |a, b| b.simd_eq(b).select(b.simd_gt(a).select(b, a), b), |all| unless_nan(all, all.reduce_max());
}

#[inline(always)]
fn unless_nan<S: Simd, T: Lane>(vector: T::Vector<S>, extreme: T) -> T {
    let missing = vector.simd_ne(vector);
    if missing.any_true() {
        missing.select(vector, T::Vector::<S>::splat(vector.token(), T::ZERO)).reduce_sum()
    } else {
        extreme
    }
}

/// The mask of the lanes that a last, overlapping vector of a row adds.
#[inline(always)]
pub fn new_lanes<S: Simd, V: SimdBase<S>>(simd: S, len: usize) -> V::Mask {
    V::Mask::from_bitmask(simd, u64::MAX << ((V::LEN - len % V::LEN) % V::LEN))
}

/// Folds one row, which is not empty.
#[inline(always)]
pub fn row<S: Simd, T: Lane, F: Fold>(simd: S, row: &[T]) -> T {
    let lanes = T::Vector::<S>::LEN;
    if row.len() < lanes {
        let mut total = row[0];
        for &element in &row[1..] {
            total = F::scalars(total, element);
        }
        return total;
    }
    let identity = T::Vector::<S>::splat(simd, F::identity());
    let (start, last) = (row.as_ptr(), row.len() - lanes);
    // SAFETY: each vector starts at or before `last`.
    unsafe {
        let (mut total, mut at) =
            (new_lanes::<S, T::Vector<S>>(simd, row.len()).select(load(simd, start.add(last)), identity), 0);
        if last > 3 * lanes {
            let mut totals = [total, identity, identity, identity];
            while at + 3 * lanes < last {
                for total in &mut totals {
                    *total = F::vectors(*total, load(simd, start.add(at)));
                    at += lanes;
                }
            }
            total = F::vectors(F::vectors(totals[0], totals[1]), F::vectors(totals[2], totals[3]));
        }
        while at < last {
            total = F::vectors(total, load(simd, start.add(at)));
            at += lanes;
        }
        F::lanes::<S, T>(total)
    }
}

#[inline(always)]
fn accumulate<T: Lane, F: Fold>(totals: &mut [T], terms: &[T]) {
    for (total, &term) in totals.iter_mut().zip(terms) {
        *total = F::scalars(*total, term);
    }
}

/// Folds the rows of a matrix of at most a tile into one, pairwise.
#[inline(always)]
fn columns<T: Lane, F: Fold>(matrix: &[T], out: &mut [T], work: &mut [T]) {
    let (inner, mut rest) = (out.len(), matrix);
    if matrix.len() > 8 * inner {
        let mut rows = matrix.len() / inner;
        work[..matrix.len()].copy_from_slice(matrix);
        while rows > 4 {
            let (kept, folded) = work[..rows * inner].split_at_mut(rows.div_ceil(2) * inner);
            accumulate::<T, F>(kept, folded);
            rows = rows.div_ceil(2);
        }
        rest = &work[..rows * inner];
    }
    // SAFETY: both have at least `inner` elements.
    unsafe { crate::copy::run(out.as_mut_ptr(), rest.as_ptr(), inner) };
    for row in rest[inner..].chunks_exact(inner) {
        accumulate::<T, F>(out, row);
    }
}

/// A reduction's loops for one dtype. Every address must have the elements that a method describes.
pub trait Folder: Sync {
    /// Reduces the middle axis of `[outer, len, inner]`, which is at most a tile.
    unsafe fn whole(&self, from: Shared, to: Shared, outer: usize, len: usize, inner: usize);

    /// Folds `len` terms into as many totals.
    unsafe fn accumulate(&self, totals: Shared, terms: Shared, len: usize);

    /// Sets `len` totals to the identity.
    unsafe fn reset(&self, totals: Shared, len: usize);
}

struct Loops<S, T, F>(S, std::marker::PhantomData<fn(T, F)>);

impl<S: Simd, T: Lane, F: Fold> Folder for Loops<S, T, F> {
    unsafe fn whole(&self, from: Shared, to: Shared, outer: usize, len: usize, inner: usize) {
        // SAFETY: as the trait requires.
        let (from, to) = unsafe { (from.slice::<T>(outer * len * inner), to.slice_mut::<T>(outer * inner)) };
        if inner == 1 {
            return vectorized!(self.0, {
                for (at, out) in to.iter_mut().enumerate() {
                    *out = row::<S, T, F>(self.0, &from[at * len..][..len]);
                }
            });
        }
        let scratch = Scratch::bounded(TILE * size_of::<T>());
        // SAFETY: the scratch holds a tile.
        let work = unsafe { scratch.start.slice_mut::<T>(TILE) };
        vectorized!(self.0, {
            for (matrix, out) in from.chunks_exact(len * inner).zip(to.chunks_exact_mut(inner)) {
                columns::<T, F>(matrix, out, work);
            }
        });
    }

    unsafe fn accumulate(&self, totals: Shared, terms: Shared, len: usize) {
        // SAFETY: as the trait requires.
        vectorized!(self.0, unsafe { accumulate::<T, F>(totals.slice_mut(len), terms.slice(len)) });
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
