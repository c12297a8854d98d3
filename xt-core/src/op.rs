//! The primitives of which every operation is composed.
//!
//! A primitive's operands are already promoted, broadcast and checked. A kernel's result is contiguous, though
//! `run` may show a kernel the axes of transposed operands in another order.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub use crate::kinds::{Along, Assembly, Binary, Comparison, Elementwise, Reduction, Sort, Unary, Write};
use crate::layout::{Span, Window};
use crate::shape::{Dims, copied, count, joined};
use crate::{DType, Device};

/// One span for each axis.
pub type Spans = SmallVec<Span, 2>;

/// A primitive that shows its operand's elements in another arrangement, without a copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// The same elements in this shape. It copies if no strides can show them.
    Reshape(Dims),
    /// These axes, in this order.
    Permute(Dims),
    /// Repeated to this shape.
    Broadcast(Dims),
    /// A span of each axis.
    Slice(Spans),
    /// Sliding windows, which may overlap: an axis becomes the places in a window, and then the windows.
    Window(Window),
    /// A diagonal of the last two axes, this far above the main one.
    Diagonal(isize),
}

/// A primitive. A row is the last axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Fusable work on each element.
    Elementwise(Elementwise),
    /// Another arrangement of the same memory.
    View(View),
    /// Combines neighbouring axes, and leaves them with size 1.
    Reduce(Reduction, Range<usize>),
    /// The index of each row's first NaN, or else its first `Min` or `Max`, in a row of size 1.
    ArgReduce(Reduction),
    /// The running `Sum` or `Prod` along an axis.
    Scan(Reduction, usize),
    /// The softmax of each row of `float32` or `float64`.
    Softmax {
        /// Whether to return its logarithm.
        log: bool,
    },
    /// Sorts each row. It has no derivative: values that need one are gathered by their indices.
    Sort(Sort),
    /// For each element of the second operand, how many in the same row of the first come before it. Those rows are in
    /// `Sort`'s order, and not empty.
    Search {
        /// Whether equal elements count too.
        right: bool,
    },
    /// Puts each operand in a slice of the result.
    Assemble(Arc<Assembly>),
    /// The first operand, with the second written to a slice of it.
    WriteSlice(Write, Spans),
    /// Picks from `[batch.., n1..nm, rest..]` by `m` `int64` operands of `[batch.., k]`, which gives
    /// `[batch.., k, rest..]`. Negative indices count from the end, and one out of range is a fault.
    Gather {
        /// The number of batch axes.
        axis: usize,
    },
    /// The first operand, with the last written, in order, to where `Gather` would read by those between.
    Scatter {
        /// What happens to the elements that are there.
        write: Write,
        /// The number of batch axes.
        axis: usize,
    },
    /// The elements of the first operand where a mask of its shape is true, which is at this many places.
    Compress(usize),
    /// The coordinates, as `[places, rank]`, at which a mask is true, which is at this many places.
    Nonzero(usize),
    /// A copy of a contiguous operand on another device.
    Transfer(Device),
    /// Multiplies `[batch.., m, k]` by `[batch.., k, n]`.
    MatMul,
}

impl Op {
    /// The name that users know.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Elementwise(op) => op.name(),
            Self::View(View::Reshape(_)) => "reshape",
            Self::View(View::Permute(_)) => "permute",
            Self::View(View::Broadcast(_)) => "broadcast_to",
            Self::View(View::Slice(_)) => "slice",
            Self::View(View::Window(_)) => "windows",
            Self::View(View::Diagonal(_)) => "diagonal",
            Self::Reduce(reduction, _) => reduction.name(),
            Self::ArgReduce(Reduction::Min) => "argmin",
            Self::ArgReduce(_) => "argmax",
            Self::Scan(Reduction::Prod, _) => "cumprod",
            Self::Scan(..) => "cumsum",
            Self::Softmax { log: true } => "log_softmax",
            Self::Softmax { log: false } => "softmax",
            Self::Sort(Sort { indices: true, .. }) => "argsort",
            Self::Sort(_) => "sort",
            Self::Search { .. } => "searchsorted",
            Self::Assemble(assembly) => assembly.name,
            Self::WriteSlice(write, _) | Self::Scatter { write, .. } => write.name(),
            Self::Gather { .. } => "take",
            Self::Compress(_) => "compress",
            Self::Nonzero(_) => "nonzero",
            Self::Transfer(_) => "to_device",
            Self::MatMul => "matmul",
        }
    }

    /// The result's shape, given the first and last operands' and the number of operands.
    #[inline]
    pub(crate) fn shape(&self, first: &[usize], last: &[usize], operands: usize) -> Dims {
        let with = |axis: usize, size: usize| {
            let mut shape = copied(first);
            shape[axis] = size;
            shape
        };
        match self {
            Self::Elementwise(_)
            | Self::Scan(..)
            | Self::Softmax { .. }
            | Self::WriteSlice(..)
            | Self::Scatter { .. }
            | Self::Transfer(_) => copied(first),
            Self::View(_) => unreachable!("a view's shape is its layout's"),
            Self::Reduce(_, axes) => {
                let mut shape = copied(first);
                shape[axes.clone()].fill(1);
                shape
            }
            Self::ArgReduce(_) => with(first.len() - 1, 1),
            Self::Sort(sort) => with(first.len() - 1, sort.ranks.len()),
            Self::Search { .. } => copied(last),
            Self::Assemble(assembly) => assembly.shape.clone(),
            Self::Gather { axis } => joined(&[last, &first[axis + operands - 1..]]),
            Self::Compress(places) => copied(&[*places]),
            Self::Nonzero(places) => copied(&[*places, first.len()]),
            Self::MatMul => with(first.len() - 1, last[last.len() - 1]),
        }
    }

    /// The result's dtype, given the first and last operands'.
    #[inline]
    pub(crate) fn dtype(&self, first: DType, last: DType) -> DType {
        match self {
            Self::Elementwise(op) => op.dtype(last),
            Self::ArgReduce(_) | Self::Sort(Sort { indices: true, .. }) | Self::Search { .. } | Self::Nonzero(_) => {
                DType::Int64
            }
            _ => first,
        }
    }

    /// The time it takes, in additions of one element, given the first operand's shape and the result's size.
    #[inline(always)]
    pub(crate) fn cost(&self, first: &[usize], results: usize) -> usize {
        match self {
            Self::Elementwise(op) => results.saturating_mul(op.cost()),
            Self::View(_) => 0,
            Self::Reduce(..) | Self::ArgReduce(_) | Self::Compress(_) | Self::Nonzero(_) => count(first),
            Self::Scan(..) | Self::Softmax { .. } => results.saturating_mul(8),
            Self::Sort(_) => count(first).saturating_mul(40),
            Self::Search { .. } => results.saturating_mul(40),
            Self::MatMul => results.saturating_mul(first[first.len() - 1]) / 4,
            Self::Assemble(_) | Self::WriteSlice(..) | Self::Transfer(_) => results,
            Self::Gather { .. } | Self::Scatter { .. } => results.saturating_mul(2),
        }
    }

    /// Whether the result may take the memory of this operand, if that is contiguous and no one else holds it.
    #[inline]
    pub(crate) fn may_overwrite(&self, operand: usize) -> bool {
        match self {
            Self::Elementwise(_) => true,
            _ => operand == 0 && self.is_write(),
        }
    }

    /// Whether the result is the first operand with some elements changed.
    #[inline]
    pub(crate) fn is_write(&self) -> bool {
        matches!(self, Self::WriteSlice(..) | Self::Scatter { .. })
    }
}
