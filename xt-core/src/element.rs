//! The Rust types that tensors hold.

use std::fmt::{Debug, Display};

use half::{bf16, f16};

use crate::{DType, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is one of the dtypes.
pub trait Element:
    sealed::Sealed + bytemuck::NoUninit + Default + PartialOrd + Debug + Display + Send + Sync + Into<Scalar>
{
    /// The dtype of this type.
    const DTYPE: DType;

    /// The type that stands in for this one where a float is needed.
    type Float: Float;

    /// The type of its sums and products.
    type Total: Number;

    /// Converts as `cast` does: floats round once, integers wrap, and a float saturates to an integer.
    fn from_scalar(scalar: Scalar) -> Self;
}

/// An element type that is not `bool`.
pub trait Number: Element {}

/// One of the four float types.
pub trait Float: Number {}

macro_rules! mark {
    ($trait:ident: $($type:ty)*) => {
        $(impl $trait for $type {})*
    };
}
mark!(Number: u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64);
mark!(Float: f16 bf16 f32 f64);

/// Rounds to `f32` so that rounding on to a 16-bit float amounts to rounding once: an inexact result is made odd.
#[inline(always)]
pub fn round_to_odd(exact: f64) -> f32 {
    let near = exact as f32;
    let inexact = (f64::from(near) != exact) & near.is_finite();
    let overshot = inexact & (f64::from(near).abs() > exact.abs());
    f32::from_bits((near.to_bits() - u32::from(overshot)) | u32::from(inexact))
}

/// The same for a magnitude of up to 64 bits: the bits that `f64` would round away are folded into one that it keeps.
#[inline(always)]
pub fn integer_to_odd(magnitude: u64, negative: bool) -> f32 {
    let sticky = (magnitude | ((magnitude & 0x7ff) + 0x7ff)) & !0x7ff;
    let exact = if magnitude >> 53 == 0 { magnitude } else { sticky } as f64;
    round_to_odd(if negative { -exact } else { exact })
}

fn to_odd(scalar: Scalar) -> f32 {
    match scalar {
        Scalar::Int(value) if value.unsigned_abs() >> 64 == 0 => integer_to_odd(value.unsigned_abs() as u64, value < 0),
        other => round_to_odd(other.to_f64()),
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:ident, $kind:ident, $float:ty, $total:ty, |$scalar:ident| $convert:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            type Float = $float;
            type Total = $total;

            #[inline]
            fn from_scalar($scalar: Scalar) -> Self {
                $convert
            }
        }

        impl From<$type> for Scalar {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$kind(value.into())
            }
        }
    )*};
}

macro_rules! cast {
    ($scalar:ident) => {
        match $scalar {
            Scalar::Bool(value) => u8::from(value) as Self,
            Scalar::Int(value) => value as Self,
            Scalar::Float(value) => value as Self,
        }
    };
}

elements! {
    bool: Bool, Bool, f32, i64, |scalar| scalar.to_f64() != 0.0;
    u8: UInt8, Int, f32, u64, |scalar| cast!(scalar);
    u16: UInt16, Int, f32, u64, |scalar| cast!(scalar);
    u32: UInt32, Int, f32, u64, |scalar| cast!(scalar);
    u64: UInt64, Int, f64, u64, |scalar| cast!(scalar);
    i8: Int8, Int, f32, i64, |scalar| cast!(scalar);
    i16: Int16, Int, f32, i64, |scalar| cast!(scalar);
    i32: Int32, Int, f32, i64, |scalar| cast!(scalar);
    i64: Int64, Int, f64, i64, |scalar| cast!(scalar);
    f16: Float16, Float, f16, f16, |scalar| f16::from_f32(to_odd(scalar));
    bf16: BFloat16, Float, bf16, bf16, |scalar| bf16::from_f32(to_odd(scalar));
    f32: Float32, Float, f32, f32, |scalar| cast!(scalar);
    f64: Float64, Float, f64, f64, |scalar| cast!(scalar);
}

/// Evaluates an expression with a name bound to the Rust type of a dtype.
///
/// ```
/// assert_eq!(xt::with_element!(xt::DType::Int16, T => size_of::<T>()), 2);
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@table $dtype, $T, $body, Bool bool, UInt8 u8, UInt16 u16, UInt32 u32, UInt64 u64,
            Int8 i8, Int16 i16, Int32 i32, Int64 i64, Float16 $crate::half::f16, BFloat16 $crate::half::bf16,
            Float32 f32, Float64 f64)
    };
    (@table $dtype:expr, $T:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$name => {
                type $T = $type;
                $body
            })*
        }
    };
}

impl Scalar {
    /// The element of a dtype with which some bytes start.
    pub(crate) fn of_bytes(dtype: DType, bytes: &[u8]) -> Self {
        with_element!(dtype, T => bytemuck::checked::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]).into())
    }
}

/// A number after a cast to a dtype.
pub(crate) fn rounded(value: f64, dtype: DType) -> f64 {
    with_element!(dtype, T => Into::<Scalar>::into(T::from_scalar(value.into())).to_f64())
}
