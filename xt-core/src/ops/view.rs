//! The views of which operations are composed.

use std::sync::Arc;

use crate::layout::{Layout, Span};
use crate::op::{Op, Spans, View};
use crate::run::rearrange;
use crate::run::value::Value;
use crate::shape::{Axes, Dims, MAX_RANK, copied, joined, wrapped};
use crate::{Result, Tensor, ensure, error};

/// The spans that take all of a shape.
#[inline]
pub(crate) fn whole(shape: &[usize]) -> Spans {
    let mut spans = Spans::new();
    shape.iter().for_each(|&size| spans.push(Span::new(0, size)));
    spans
}

impl Tensor {
    /// Applies a view, which for a plain tensor is only arithmetic on its layout.
    #[inline(always)]
    pub(crate) fn viewed(&self, view: View) -> Result<Self> {
        if self.is_plain() {
            rearrange(&view, &self.value).map(Self::from_value)
        } else {
            self.primitive(Op::View(view))
        }
    }

    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        if self.shape().iter().eq(shape) { Ok(self.clone()) } else { self.viewed(View::Reshape(copied(shape))) }
    }

    /// As `reshaped`, but for a plain contiguous tensor by changing it.
    pub(crate) fn into_shape(mut self, shape: &[usize]) -> Result<Self> {
        if self.shape().iter().eq(shape) {
            return Ok(self);
        }
        if !self.is_plain() || !self.is_contiguous() || self.numel() == 0 || shape.len() > MAX_RANK {
            return self.reshaped(shape);
        }
        self.value.layout = Layout { offset: self.value.layout.offset, ..Layout::contiguous(copied(shape)) };
        Ok(self)
    }

    pub(crate) fn permuted(&self, axes: Dims) -> Result<Self> {
        if axes.is_sorted() { Ok(self.clone()) } else { self.viewed(View::Permute(axes)) }
    }

    pub(crate) fn sliced(&self, spans: Spans) -> Result<Self> {
        let is_whole = spans.iter().zip(self.shape()).all(|(span, &size)| *span == Span::new(0, size));
        if is_whole { Ok(self.clone()) } else { self.viewed(View::Slice(spans)) }
    }

    pub(crate) fn slice_axis(&self, axis: usize, span: Span) -> Result<Self> {
        let mut spans = whole(self.shape());
        spans[axis] = span;
        self.sliced(spans)
    }

    /// The tensor at a position of the first axis, which is in range.
    #[inline]
    pub(crate) fn row(&self, position: usize) -> Result<Self> {
        if !self.is_plain() || self.numel() == 0 {
            return self.slice_axis(0, Span::new(position, 1))?.into_shape(&self.shape()[1..]);
        }
        let Value { cell, layout } = &self.value;
        let offset = layout.offset.wrapping_add_signed(position as isize * layout.strides[0]);
        Ok(Self::from_value(Value {
            cell: cell.clone(),
            layout: Layout { offset, ..layout.only(1..layout.shape.len()) },
        }))
    }

    pub(crate) fn shares_memory(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value.cell, &other.value.cell)
    }

    pub(crate) fn expanded(&self, name: &'static str, shape: &[usize]) -> Result<Self> {
        let own = self.shape();
        if own == shape {
            return Ok(self.clone());
        }
        let fits = own.len() <= shape.len()
            && own.iter().rev().zip(shape.iter().rev()).all(|(&own, &size)| own == size || own == 1);
        ensure!(fits, Shape, name, "cannot broadcast {own:?} to {shape:?}");
        self.viewed(View::Broadcast(copied(shape)))
    }

    pub(crate) fn with_axis(&self, name: &'static str, axis: isize) -> Result<Self> {
        let shape = self.shape();
        let outside = || error!(Axis, name, "axis {axis} is out of range for a new axis in {shape:?}");
        let (before, after) = shape.split_at(wrapped(axis, shape.len() + 1).ok_or_else(outside)?);
        self.reshaped(&joined(&[before, &[1], after]))
    }

    /// The tensor and its checked axis, or for `..` the flattened tensor and 0.
    pub(crate) fn along(&self, name: &'static str, axis: &Axes) -> Result<(Self, usize)> {
        match axis.single(name, self.shape())? {
            Some(axis) => Ok((self.clone(), axis)),
            None => Ok((self.reshaped(&[self.numel()])?, 0)),
        }
    }

    /// Applies a primitive that works on rows along another axis.
    pub(super) fn on_rows(&self, axis: usize, f: impl FnOnce(&Self) -> Result<Self>) -> Result<Self> {
        let last = self.ndim() - 1;
        if axis == last { f(self) } else { f(&self.moveaxis(axis, last)?)?.moveaxis(last, axis) }
    }
}
