//! The vectors of products, chains and sorts. Those gain most from AVX-512, and `fearless_simd` has none for Skylake.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod native;

use std::ops::BitOr;

#[cfg(target_arch = "x86_64")]
pub use self::avx512::Avx512;
pub use self::native::Native;
use crate::lane::Lane;
use crate::simd::Target;

/// A proof that the processor has some instructions, and its vectors of one type. Addresses must be valid for a
/// vector, or for `count` elements, which is at least one.
pub trait Unit: Copy {
    type Element: Lane;
    type Vector: Copy;

    const LANES: usize = size_of::<Self::Vector>() / size_of::<Self::Element>();
    const REGISTERS: usize;
    /// Whether part of a vector is loaded or stored by one instruction.
    const HAS_MASKS: bool;

    fn target(self) -> impl Target;
    fn splat(self, value: Self::Element) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// The sum of the lanes.
    fn total(self, vector: Self::Vector) -> Self::Element;

    /// Takes the lanes that `bits` marks from `set`, and the others from `clear`.
    fn blended(self, bits: u64, set: Self::Vector, clear: Self::Vector) -> Self::Vector;

    unsafe fn load(self, from: *const Self::Element) -> Self::Vector;
    unsafe fn store(self, vector: Self::Vector, to: *mut Self::Element);
    unsafe fn load_part(self, from: *const Self::Element, count: usize) -> Self::Vector;
    unsafe fn store_part(self, vector: Self::Vector, to: *mut Self::Element, count: usize);
}

/// A unit of floats.
pub trait FloatUnit: Unit {
    type Mask: Copy + BitOr<Output = Self::Mask>;

    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn neg(self, a: Self::Vector) -> Self::Vector;
    fn abs(self, a: Self::Vector) -> Self::Vector;
    fn sqrt(self, a: Self::Vector) -> Self::Vector;

    fn equal(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn not_equal(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn less(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn less_equal(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn select(self, mask: Self::Mask, set: Self::Vector, clear: Self::Vector) -> Self::Vector;
}

/// A unit of unsigned keys.
pub trait KeyUnit: Unit {
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// Swaps each lane with the one whose index differs by `XOR`.
    fn swapped<const XOR: usize>(self, keys: Self::Vector) -> Self::Vector;

    /// Takes lanes from each in turn.
    fn interleaved(self, a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector);

    /// Puts the keys that are below their pivots first, and counts them.
    fn divided(self, keys: Self::Vector, pivots: Self::Vector) -> (Self::Vector, usize);
}

/// Evaluates an expression with a name bound to the best unit for a type, and for rows of some length if one is given.
macro_rules! with_unit {
    ($T:ty, $unit:ident => $body:expr) => {
        $crate::unit::with_unit!($T, usize::MAX, $unit => $body)
    };
    ($T:ty, $len:expr, $unit:ident => $body:expr) => {
        match $len {
            #[cfg(target_arch = "x86_64")]
            len if let Some($unit) = $crate::unit::Avx512::<$T>::for_rows(len) => $body,
            _ => $crate::simd::with_simd!(@below_avx512 simd => {
                let $unit = $crate::unit::Native::<_, $T>::new(simd);
                $body
            }),
        }
    };
}
pub(crate) use with_unit;

/// Defines methods of a unit that take vectors, each by an expression.
macro_rules! methods {
    ($($name:ident($($vector:ident),*) -> $result:ident = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($vector: Self::Vector),*) -> Self::$result {
            $body
        }
    )*};
}
use methods;
