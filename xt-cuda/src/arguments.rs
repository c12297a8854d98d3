//! A kernel's fields as words, and the types that they give its template. `kernels/memory.cuh` has the other side.

use std::fmt;
use std::sync::LazyLock;

use smallvec::SmallVec;
use xt_core::DType::{self, *};
use xt_core::layout::Layout;

use crate::driver::Address;

/// With fewer elements a launch costs more than its work, so one general kernel serves every layout.
const SMALL: usize = 4096;

/// The rank of those general kernels.
const GENERAL_RANK: usize = 4;

/// Larger counts and distances take 64-bit indices. The margin is for idle threads past the end.
const NARROW_LIMIT: usize = 1 << 30;

/// The name of a dtype's elements in the kernels.
pub fn element(dtype: DType) -> &'static str {
    match dtype {
        Bool | UInt8 => "u8",
        UInt16 => "u16",
        UInt32 => "u32",
        UInt64 => "u64",
        Int8 => "i8",
        Int16 => "i16",
        Int32 => "i32",
        Int64 => "i64",
        Float16 => "f16",
        BFloat16 => "bf16",
        Float32 => "f32",
        Float64 => "f64",
    }
}

/// The unsigned dtype of the same width, for kernels that only move elements.
pub fn word(dtype: DType) -> DType {
    [UInt8, UInt16, UInt32, UInt64][dtype.size().ilog2() as usize]
}

/// The dtype that indexes this many elements.
pub fn index_for(count: usize) -> DType {
    static IS_FORCED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("XT_CUDA_INDEX").is_some_and(|bits| bits == "64"));
    if count > NARROW_LIMIT || *IS_FORCED { Int64 } else { Int32 }
}

/// Whether a kernel over this many elements is worth fitting to its layouts.
pub fn is_large(count: usize) -> bool {
    count >= SMALL
}

/// Where an operand's elements are.
#[derive(Clone, Copy)]
pub enum Data {
    /// All are these bits.
    Constant(u64),
    /// The first is here. The layout's offset is spent.
    At(Address),
}

/// A tensor that a kernel reads.
#[derive(Clone)]
pub struct Input {
    pub data: Data,
    pub dtype: DType,
    pub layout: Layout,
}

impl Input {
    pub fn contiguous(address: Address, dtype: DType, shape: &[usize]) -> Self {
        Self { data: Data::At(address), dtype, layout: Layout::contiguous(shape.into()) }
    }

    /// The same elements as unsigned words.
    pub fn as_words(&self) -> Self {
        Self { dtype: word(self.dtype), ..self.clone() }
    }

    /// The length of its rows.
    pub fn row_len(&self) -> usize {
        self.layout.shape[self.layout.shape.len() - 1]
    }
}

/// How the elements of every pack lie.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Run {
    Apart,
    Neighbours,
    Repeated,
}

impl Run {
    /// For packs of `width` elements of `dtype`, in a merged layout that starts at `first`.
    pub fn of(first: Address, dtype: DType, layout: &Layout, width: usize) -> Self {
        let mut axes = layout.axes().rev();
        match axes.next().filter(|(size, _)| width > 1 && size % width == 0) {
            Some((_, 0)) => Self::Repeated,
            Some((_, 1)) if is_aligned(first, dtype, width) && axes.all(|axis| axis.1 % width as isize == 0) => {
                Self::Neighbours
            }
            _ => Self::Apart,
        }
    }
}

fn is_aligned(first: Address, dtype: DType, width: usize) -> bool {
    first.is_multiple_of((dtype.size() * width).min(16) as u64)
}

/// An argument of a template, or the type of a field.
#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Type {
    Name(&'static str),
    Number(usize),
    Fold(&'static str),
    Element(DType),
    Pointer(DType),
    Constant(DType),
    Dense(DType),
    Strided { dtype: DType, index: DType, rank: usize, run: Run },
    Steps { index: DType, rank: usize },
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Name(name) => f.write_str(name),
            Self::Number(number) => write!(f, "{number}"),
            Self::Fold(name) => write!(f, "fold::{name}"),
            Self::Element(dtype) => f.write_str(element(dtype)),
            Self::Pointer(dtype) => write!(f, "{}*", element(dtype)),
            Self::Constant(dtype) => write!(f, "Constant<{}>", element(dtype)),
            Self::Dense(dtype) => write!(f, "Dense<{}>", element(dtype)),
            Self::Strided { dtype, index, rank, run } => {
                write!(f, "Strided<{}, {}, {rank}, Run::{run:?}>", element(dtype), element(index))
            }
            Self::Steps { index, rank } => write!(f, "Steps<{}, {rank}>", element(index)),
        }
    }
}

/// The fields of a kernel, and the arguments of its template, each in order.
#[derive(Default)]
pub struct Arguments {
    pub words: SmallVec<u64, 64>,
    pub types: SmallVec<Type, 8>,
}

impl Arguments {
    /// Starts with the template's leading arguments.
    pub fn new(types: &[Type]) -> Self {
        Self { words: SmallVec::new(), types: types.into() }
    }

    /// Adds fields of type `i64`.
    pub fn sizes(&mut self, sizes: &[usize]) -> &mut Self {
        self.words.extend(sizes.iter().map(|&size| size as u64));
        self
    }

    /// Adds pointers, or other fields of 64 bits.
    pub fn words(&mut self, words: &[u64]) -> &mut Self {
        self.words.extend(words);
        self
    }

    /// Adds `Divisor`s, none of them 0.
    pub fn divisors(&mut self, sizes: &[usize]) -> &mut Self {
        self.words.extend(sizes.iter().flat_map(|&size| [size as u64, u64::MAX / size as u64]));
        self
    }

    /// Adds `Steps`, and their type.
    pub fn steps(&mut self, layout: &Layout) -> &mut Self {
        let (index, rank) = self.axes(&layout.merged());
        self.types.push(Type::Steps { index, rank });
        self
    }

    fn axes(&mut self, merged: &Layout) -> (DType, usize) {
        let (count, rank) = (merged.count(), merged.shape.len());
        let rank = if is_large(count) { rank } else { rank.max(GENERAL_RANK) };
        for (size, stride) in merged.axes().rev().chain(std::iter::repeat((1, 0))).take(rank) {
            self.divisors(&[size]).words(&[stride as u64]);
        }
        let reach: usize = merged.axes().map(|(size, stride)| (size - 1) * stride.unsigned_abs()).sum();
        (index_for(count.max(reach)), rank)
    }

    /// Adds a reader of packs of `width` elements, and its type.
    pub fn reader(&mut self, input: &Input, width: usize) -> &mut Self {
        let (dtype, layout) = (if input.dtype == Bool { UInt8 } else { input.dtype }, input.layout.merged());
        let (Data::Constant(word) | Data::At(word)) = input.data;
        self.words.push(word);
        let kind = match input.data {
            Data::Constant(_) => Type::Constant(dtype),
            Data::At(first)
                if is_large(layout.count()) && layout.is_contiguous() && is_aligned(first, dtype, width) =>
            {
                Type::Dense(dtype)
            }
            Data::At(first) => {
                let (index, rank) = self.axes(&layout);
                Type::Strided { dtype, index, rank, run: Run::of(first, dtype, &layout, width) }
            }
        };
        self.types.push(kind);
        self
    }
}
