//! Element types as kernels see them.

use fearless_simd::{Bytes, Simd, SimdBase, SimdElement, SimdFloat};

use crate::simd::has_fma;
#[cfg(target_arch = "x86_64")]
use crate::simd::{has_masks, vector_bytes};

/// A number that fills the lanes of a vector. Integer arithmetic wraps.
pub trait Lane: SimdElement + bytemuck::Pod + Send + Sync {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// `a * b + c`, in one instruction if there is one.
    #[inline(always)]
    fn multiply_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S> {
        a * b + c
    }

    #[inline(always)]
    #[allow(clippy::eq_op, reason = "only NaN differs from itself")]
    fn is_missing(self) -> bool {
        self != self
    }

    /// The greater, or NaN if either is.
    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if (other > self) | other.is_missing() { other } else { self }
    }

    /// The lesser, or NaN if either is.
    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if (other < self) | other.is_missing() { other } else { self }
    }
}

/// A flag for each lane of a vector.
pub type Mask<S, T> = <<T as Lane>::Vector<S> as SimdBase<S>>::Mask;

macro_rules! lanes {
    ($($type:ident $vector:ident)*: $lowest:ident $highest:ident, $plus:path, $minus:path, $times:path $(, $fused:item)?) => {
        lanes!(@each [$($type $vector)*] {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            $($fused)?
        });
    };
    (@each [] $items:tt) => {};
    (@each [$type:ident $vector:ident $($rest:tt)*] { $($items:tt)* }) => {
        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;
            $($items)*
        }
        lanes!(@each [$($rest)*] { $($items)* });
    };
}

lanes!(u8 u8s u16 u16s u32 u32s u64 u64s i8 i8s i16 i16s i32 i32s i64 i64s:
    MIN MAX, Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul);
lanes!(f32 f32s f64 f64s: NEG_INFINITY INFINITY, std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul,
    #[inline(always)]
    fn multiply_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S> {
        if has_fma::<S>() { a.mul_add(b, c) } else { a * b + c }
    }
);

/// A bit for each lane that the last vector of a row adds, when it overlaps the one before.
#[inline(always)]
pub fn new_lanes(len: usize, lanes: usize) -> u64 {
    u64::MAX << ((lanes - len % lanes) % lanes)
}

/// Reads a vector.
///
/// # Safety
/// That many elements must be readable.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: as required.
    V::from_slice(simd, unsafe { std::slice::from_raw_parts(from, V::LEN) })
}

/// Writes a vector.
///
/// # Safety
/// That many elements must be writable.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: as required.
    vector.store_slice(unsafe { std::slice::from_raw_parts_mut(to, V::LEN) });
}

/// Reads the first `count` lanes of a vector, at least one, and leaves zeros in the others.
///
/// # Safety
/// That many elements must be readable.
#[inline(always)]
pub unsafe fn load_part<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element, count: usize) -> V {
    let mut vector = V::splat(simd, V::Element::default());
    // SAFETY: as required. A masked load touches no other memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if has_masks::<S>(size_of::<V::Element>()) {
            use std::arch::x86_64::{_mm256_maskload_epi32, _mm512_maskz_loadu_epi8};
            let bytes = count * size_of::<V::Element>();
            return if vector_bytes::<S>() == 64 {
                load(simd, std::ptr::from_ref(&_mm512_maskz_loadu_epi8(byte_mask(bytes), from.cast())).cast())
            } else {
                load(simd, std::ptr::from_ref(&_mm256_maskload_epi32(from.cast(), word_mask(bytes))).cast())
            };
        }
        crate::runs::copy(vector.as_mut_slice().as_mut_ptr(), from, count);
    }
    vector
}

/// Writes the first `count` lanes of a vector, at least one.
///
/// # Safety
/// That many elements must be writable.
#[inline(always)]
pub unsafe fn store_part<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element, count: usize) {
    // SAFETY: as required. A masked store touches no other memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if has_masks::<S>(size_of::<V::Element>()) {
            use std::arch::x86_64::{__m256i, __m512i, _mm256_maskstore_epi32, _mm512_mask_storeu_epi8};
            let (lanes, bytes) = (vector.as_slice().as_ptr(), count * size_of::<V::Element>());
            return if vector_bytes::<S>() == 64 {
                _mm512_mask_storeu_epi8(to.cast(), byte_mask(bytes), lanes.cast::<__m512i>().read_unaligned())
            } else {
                _mm256_maskstore_epi32(to.cast(), word_mask(bytes), lanes.cast::<__m256i>().read_unaligned())
            };
        }
        crate::runs::copy(to, vector.as_slice().as_ptr(), count);
    }
}

/// AVX-512's mask of a vector's first bytes.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn byte_mask(bytes: usize) -> u64 {
    u64::MAX >> (64 - bytes)
}

/// AVX2's, for whole words of 32 bits.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn word_mask(bytes: usize) -> std::arch::x86_64::__m256i {
    let words: [i32; 8] = std::array::from_fn(|word| 4 * word as i32 - bytes as i32);
    bytemuck::cast(words)
}

/// A rearrangement of a vector's lanes that is chosen at run time.
#[derive(Clone, Copy)]
pub struct Shuffle<S: Simd, T: Lane>(T::Vector<S>);

impl<S: Simd, T: Lane> Shuffle<S, T> {
    /// The shuffle that puts rows of `columns` lanes side by side, given the steps between rows and between columns.
    #[inline(always)]
    pub fn of_rows(simd: S, columns: usize, steps: [usize; 2]) -> Self {
        // Unrolled, this loop would take the compiler minutes.
        #[inline(never)]
        fn fill<T: Lane>(indices: &mut [T], columns: usize, [row, column]: [usize; 2]) {
            let (last, mut start, mut at) = (indices.len() - 1, 0, 0);
            for index in indices {
                // The index of each of the element's bytes.
                let first = ((start + at * column) & last) * size_of::<T>();
                let bytes = first as u64 * 0x0101_0101_0101_0101 + 0x0706_0504_0302_0100;
                *index = bytemuck::pod_read_unaligned(&bytes.to_le_bytes()[..size_of::<T>()]);
                (start, at) = if at + 1 == columns { (start + row, 0) } else { (start, at + 1) };
            }
        }
        let mut indices = T::Vector::<S>::splat(simd, T::ZERO);
        fill(indices.as_mut_slice(), columns, steps);
        Self(indices)
    }

    #[inline(always)]
    pub fn apply(self, vector: T::Vector<S>) -> T::Vector<S> {
        // AVX2 moves words across a vector in one instruction, and bytes in four.
        #[cfg(target_arch = "x86_64")]
        if vector_bytes::<S>() == 32 && size_of::<T>() >= 4 {
            use std::arch::x86_64::{__m256i, _mm256_permutevar8x32_epi32, _mm256_srli_epi32};
            // SAFETY: only AVX2 has vectors of that size.
            unsafe {
                let [words, bytes] = [&vector, &self.0].map(|own| own.as_slice().as_ptr().cast::<__m256i>());
                let moved =
                    _mm256_permutevar8x32_epi32(words.read_unaligned(), _mm256_srli_epi32::<2>(bytes.read_unaligned()));
                return load(fearless_simd::ExtractToken::token(&vector), std::ptr::from_ref(&moved).cast());
            }
        }
        vector.swizzle_dyn(self.0.to_bytes())
    }
}

/// Sees `N` vectors as a matrix, and returns its elements column by column, given how to interleave two.
#[inline(always)]
pub fn transposed<V: Copy, const N: usize>(mut rows: [V; N], interleave: impl Fn(V, V) -> (V, V)) -> [V; N] {
    // Each perfect shuffle moves one bit of an element's index from the row to the lane.
    macro_rules! shuffle {
        ($($least:literal)*) => {$(
            if N >= $least {
                let before = rows;
                for at in 0..N / 2 {
                    (rows[2 * at], rows[2 * at + 1]) = interleave(before[at], before[at + N / 2]);
                }
            }
        )*};
    }
    shuffle!(2 4 8 16);
    rows
}

/// Evaluates an expression with a name bound to the unsigned integer of a width in bytes.
macro_rules! with_word {
    ($width:expr, $T:ident => $body:expr) => {
        $crate::lane::with_type!($width, $T => $body, 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
}

/// The same with the type of any dtype but the 16-bit floats. `bool` is `u8`.
macro_rules! with_lane {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use xt_core::DType::*;
        $crate::lane::with_type!($dtype, $T => $body, Bool | UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64,
            Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64, Float32 => f32, Float64 => f64)
    }};
}

/// The same for wrapping arithmetic, in which signed integers are unsigned ones.
macro_rules! with_ring {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use xt_core::DType::*;
        $crate::lane::with_type!($dtype, $T => $body, Bool | UInt8 | Int8 => u8, UInt16 | Int16 => u16,
            UInt32 | Int32 => u32, UInt64 | Int64 => u64, Float32 => f32, Float64 => f64)
    }};
}

/// The same for the dtypes in which sums and products accumulate.
macro_rules! with_total {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use xt_core::DType::*;
        $crate::lane::with_type!($dtype, $T => $body,
            UInt32 | Int32 => u32, UInt64 | Int64 => u64, Float32 => f32, Float64 => f64)
    }};
}

macro_rules! with_type {
    ($value:expr, $T:ident => $body:expr, $($pattern:pat => $type:ty),*) => {
        match $value {
            $($pattern => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("no such kernel takes {other}"),
        }
    };
}
pub(crate) use {with_lane, with_ring, with_total, with_type, with_word};
