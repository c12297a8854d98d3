//! The kinds and parameters of primitives, which are what backends are told.

use std::ops::Range;

use crate::DType;
use crate::layout::Span;
use crate::shape::{Dims, count};

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$note])* $variant,)*
        }

        impl $name {
            /// The name that users know.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

named! {
    /// A function of one element, whose result has its dtype. Those from `Sqrt` on take floats only.
    Unary {
        Neg "neg", Abs "abs", Sign "sign", Relu "relu", Sqrt "sqrt", Floor "floor", Ceil "ceil", Round "round",
        Trunc "trunc", Rsqrt "rsqrt", Exp "exp", Expm1 "expm1", Log "log", Log1p "log1p", Log2 "log2", Log10 "log10",
        Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos", Atan "atan", Sinh "sinh", Cosh "cosh", Tanh "tanh",
        Erf "erf", Sigmoid "sigmoid", Gelu "gelu",
    }
}

named! {
    /// A function of two elements of one dtype, whose result has that dtype.
    Binary {
        Add "add", Sub "sub", Mul "mul", Div "div", FloorDiv "floor_div", Rem "rem", Pow "pow", Atan2 "atan2",
        Maximum "maximum", Minimum "minimum", And "bitwise_and", Or "bitwise_or", Xor "bitwise_xor",
        /// On `uint32` and `uint64`, by less than the width.
        ShiftRight "shift_right",
        /// The upper half of the full product of two `uint64`s.
        MulHigh "mul_high",
    }
}

named! {
    /// A test of two elements of one dtype.
    Comparison { Equal "equal", NotEqual "not_equal", Less "less", LessEqual "less_equal", }
}

named! {
    /// A way to combine many elements. Sums and products take 32- and 64-bit dtypes; none takes 16-bit floats.
    Reduction { Sum "sum", Prod "prod", Min "min", Max "max", }
}

named! {
    /// What a write does with the element that is there. `Add` does not take 16-bit floats.
    Write { Set "assign", Add "index_add", }
}

/// A primitive whose element at each position depends only on that position. Its operands have one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    /// The row-major index, as `int64`. The operand gives only the shape.
    Iota,
    /// Philox4x32-10's output as `uint32` or `uint64`. The operand is the `uint64` key, repeated. Block `i` of 16
    /// bytes comes from the counter whose low half is `i` and whose third word is the stream.
    Random {
        /// Tells apart the draws that share a key.
        stream: u8,
        /// `uint32` or `uint64`.
        dtype: DType,
    },
    /// A function of one element.
    Unary(Unary),
    /// A function of two.
    Binary(Binary),
    /// A test of two.
    Compare(Comparison),
    /// The second operand where the first is true, and otherwise the third.
    Select,
    /// A conversion, or with the operand's own dtype a contiguous copy.
    Cast(DType),
}

impl Elementwise {
    /// The name that users know.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Iota => "iota",
            Self::Random { .. } => "random",
            Self::Unary(function) => function.name(),
            Self::Binary(function) => function.name(),
            Self::Compare(test) => test.name(),
            Self::Select => "select",
            Self::Cast(_) => "cast",
        }
    }

    /// The result's dtype, given the last operand's.
    #[inline]
    pub const fn dtype(self, last: DType) -> DType {
        match self {
            Self::Iota => DType::Int64,
            Self::Compare(_) => DType::Bool,
            Self::Random { dtype, .. } | Self::Cast(dtype) => dtype,
            Self::Unary(_) | Self::Binary(_) | Self::Select => last,
        }
    }

    /// The time for one element, in additions.
    #[inline]
    pub const fn cost(self) -> usize {
        use {Binary::*, Unary::*};
        match self {
            Self::Unary(Neg | Abs | Sign | Relu | Floor | Ceil | Round | Trunc) => 1,
            Self::Unary(Sqrt | Rsqrt) | Self::Binary(Div) => 2,
            Self::Binary(FloorDiv | Rem | Pow | Atan2 | MulHigh) => 12,
            Self::Unary(_) | Self::Random { .. } => 5,
            _ => 1,
        }
    }

    /// How many elements of a dtype take the time of [`cost`](Self::cost): several bytes, if they are never widened.
    #[inline]
    pub fn abreast(self, dtype: DType) -> usize {
        if dtype.size() == 1 && self.dtype(dtype).size() == 1 && self.cost() == 1 { 4 } else { 1 }
    }
}

/// Which part of each row's sorted order to return, and as what.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// Whether the largest comes first. Either way the order is stable, NaN is the largest, and -0 equals 0.
    pub descending: bool,
    /// The places in that order to keep.
    pub ranks: Range<usize>,
    /// Whether to return the elements' indices rather than their values.
    pub indices: bool,
}

/// A shape, and slices that cover it once: one for each operand, of that operand's shape.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Assembly {
    /// The operation that users know this as.
    pub name: &'static str,
    /// The result's shape.
    pub shape: Dims,
    /// The spans of each operand, one after another.
    pub spans: Vec<Span>,
}

impl Assembly {
    /// The slice that an operand fills.
    pub fn slice(&self, operand: usize) -> &[Span] {
        &self.spans[operand * self.shape.len()..][..self.shape.len()]
    }

    /// The assembly whose axis `i` is this one's `axes[i]`.
    pub(crate) fn permuted(&self, axes: &[usize]) -> Self {
        let spans = self.spans.chunks(axes.len()).flat_map(|slice| axes.iter().map(|&axis| slice[axis])).collect();
        Self { name: self.name, shape: axes.iter().map(|&axis| self.shape[axis]).collect(), spans }
    }
}

/// A shape seen as three axes, of which the middle one is worked along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Along {
    /// The elements on the axes before.
    pub outer: usize,
    /// The elements on the axes worked along.
    pub len: usize,
    /// The elements on the axes after.
    pub inner: usize,
}

impl Along {
    /// Splits a shape around some neighbouring axes.
    pub fn new(shape: &[usize], axes: Range<usize>) -> Self {
        Self { outer: count(&shape[..axes.start]), inner: count(&shape[axes.end..]), len: count(&shape[axes]) }
    }
}
