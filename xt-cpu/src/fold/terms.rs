//! What a fold of rows takes its terms from: memory, or a small formula of it, which then is never stored.

use fearless_simd::prelude::*;

use crate::copy::Plane;
use crate::lane::{Lane, load};
use crate::simd::{AHEAD, prefetch};

/// The terms of a row, and of the rows after it. Whatever is asked for must be in the memory behind them.
pub trait Terms<T: Lane>: Copy {
    /// The terms of a later row.
    fn row(self, row: usize) -> Self;
    unsafe fn element(self, at: usize) -> T;
    unsafe fn vector<S: Simd>(self, simd: S, at: usize) -> T::Vector<S>;

    /// Asks for the memory well past an element, which need not be valid.
    #[inline(always)]
    fn prefetch(self, _at: usize) {}
}

/// A plane with contiguous rows. If `SAME`, they are all one row, whose loads the compiler then shares.
#[derive(Clone, Copy)]
pub struct Rows<const SAME: bool = false>(pub Plane);

impl<T: Lane, const SAME: bool> Terms<T> for Rows<SAME> {
    #[inline(always)]
    fn row(self, row: usize) -> Self {
        if SAME { self } else { Self(self.0.from(row, 0, size_of::<T>())) }
    }

    #[inline(always)]
    unsafe fn element(self, at: usize) -> T {
        // SAFETY: as the trait requires.
        unsafe { *self.0.start.cast::<T>().add(at) }
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(self, simd: S, at: usize) -> T::Vector<S> {
        // SAFETY: as the trait requires.
        unsafe { load(simd, self.0.start.cast::<T>().add(at)) }
    }

    #[inline(always)]
    fn prefetch(self, at: usize) {
        if !SAME {
            prefetch(self.0.start.add(at * size_of::<T>() + AHEAD).0);
        }
    }
}

/// A plane whose rows each repeat one element.
#[derive(Clone, Copy)]
pub struct Column(pub Plane);

impl<T: Lane> Terms<T> for Column {
    #[inline(always)]
    fn row(self, row: usize) -> Self {
        Self(self.0.from(row, 0, size_of::<T>()))
    }

    #[inline(always)]
    unsafe fn element(self, _: usize) -> T {
        // SAFETY: as the trait requires.
        unsafe { *self.0.start.cast::<T>() }
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(self, simd: S, at: usize) -> T::Vector<S> {
        // SAFETY: as the trait requires.
        T::Vector::<S>::splat(simd, unsafe { self.element(at) })
    }
}

/// The products of two sets of terms or, with `GAP`, their squared differences. Each operation rounds.
#[derive(Clone, Copy)]
pub struct Paired<A, B, const GAP: bool>(pub A, pub B);

impl<T: Lane, A: Terms<T>, B: Terms<T>, const GAP: bool> Terms<T> for Paired<A, B, GAP> {
    #[inline(always)]
    fn row(self, row: usize) -> Self {
        Self(self.0.row(row), self.1.row(row))
    }

    #[inline(always)]
    unsafe fn element(self, at: usize) -> T {
        // SAFETY: as the trait requires.
        let (a, b) = unsafe { (self.0.element(at), self.1.element(at)) };
        if GAP { a.minus(b).times(a.minus(b)) } else { a.times(b) }
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(self, simd: S, at: usize) -> T::Vector<S> {
        // SAFETY: as the trait requires.
        let (a, b) = unsafe { (self.0.vector(simd, at), self.1.vector(simd, at)) };
        if GAP { (a - b) * (a - b) } else { a * b }
    }

    #[inline(always)]
    fn prefetch(self, at: usize) {
        self.0.prefetch(at);
        self.1.prefetch(at);
    }
}
