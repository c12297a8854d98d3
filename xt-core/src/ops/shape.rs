//! Operations that rearrange one tensor. Most share its memory.

use std::sync::Arc;

use crate::layout::{Layout, Span, copied};
use crate::op::{Op, Spans, View, Write};
use crate::shape::{Axes, Dims, broadcast_shapes, check_axis, check_shape, check_size, count, joined, wrapped};
use crate::{IntoAxes, IntoAxis, IntoShape, Result, Scalar, Tensor, ensure, error};

/// The spans that take all of a shape.
pub(crate) fn whole(shape: &[usize]) -> Spans {
    shape.iter().map(|&size| Span::new(0, size)).collect()
}

impl Tensor {
    /// The same elements, in row-major order, in another shape. One size may be -1, to be inferred.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2, 3, 4].reshape([2, -1])?, xt::tensor![[1, 2], [3, 4]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the element counts differ.
    pub fn reshape(&self, shape: impl IntoShape) -> Result<Self> {
        self.reshape_to(&shape.into_sizes())
    }

    fn reshape_to(&self, given: &[isize]) -> Result<Self> {
        let (own, numel) = (self.shape(), self.numel());
        let (mut sizes, unknown) = (copied(given), given.iter().position(|&size| size == -1));
        let is_clear = given.iter().filter(|&&size| size == -1).count() < 2;
        ensure!(is_clear, Shape, "reshape", "cannot reshape {own:?} to {given:?}: only one size can be -1");
        unknown.inspect(|&axis| sizes[axis] = 1);
        let mut shape = check_shape("reshape", &sizes, self.dtype())?;
        if let Some(axis) = unknown {
            let unclear =
                || error!(Shape, "reshape", "cannot reshape {own:?} to {given:?}: beside a 0, -1 could be any size");
            shape[axis] = numel.checked_div(count(&shape)).ok_or_else(unclear)?;
        }
        ensure!(
            count(&shape) == numel,
            Shape,
            "reshape",
            "cannot reshape {own:?}, with {numel} elements, to {given:?}"
        );
        self.reshaped(&shape)
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]`.
    ///
    /// # Errors
    /// If `axes` does not name each axis once.
    #[doc(alias("transpose", "permute_dims"))]
    pub fn permute(&self, axes: impl IntoAxes) -> Result<Self> {
        let (axes, shape) = (axes.into_axes().check("permute", self.shape())?, self.shape());
        ensure!(axes.len() == shape.len(), Axis, "permute", "{axes:?} does not name every axis of {shape:?}");
        self.permuted(axes)
    }

    /// Reverses the order of the axes. [`permute`](Self::permute) takes any other order.
    #[doc(alias("T", "t"))]
    pub fn transpose(&self) -> Self {
        self.permuted((0..self.ndim()).rev().collect()).expect("a permutation takes no memory")
    }

    /// Exchanges two axes.
    ///
    /// # Errors
    /// If one is out of range.
    #[doc(alias = "swapaxis")]
    pub fn swapaxes(&self, a: impl IntoAxis, b: impl IntoAxis) -> Result<Self> {
        let mut axes: Dims = (0..self.ndim()).collect();
        axes.swap(
            check_axis("swapaxes", a.into_axis(), self.shape())?,
            check_axis("swapaxes", b.into_axis(), self.shape())?,
        );
        self.permuted(axes)
    }

    /// Moves one axis, and keeps the order of the others.
    ///
    /// # Errors
    /// If a position is out of range.
    pub fn moveaxis(&self, from: impl IntoAxis, to: impl IntoAxis) -> Result<Self> {
        let from = check_axis("moveaxis", from.into_axis(), self.shape())?;
        let mut axes: Dims = (0..self.ndim()).filter(|&axis| axis != from).collect();
        axes.insert(check_axis("moveaxis", to.into_axis(), self.shape())?, from);
        self.permuted(axes)
    }

    /// Removes axes of size 1: those named, or with `..` all of them.
    ///
    /// # Errors
    /// If a named axis is out of range or has another size.
    pub fn squeeze(&self, axes: impl IntoAxes) -> Result<Self> {
        self.squeezed(&axes.into_axes())
    }

    fn squeezed(&self, given: &Axes) -> Result<Self> {
        let (axes, shape) = (given.check("squeeze", self.shape())?, self.shape());
        if let Some(axis) = axes.iter().find(|&&axis| shape[axis] != 1 && given.listed.is_some()) {
            return Err(error!(Shape, "squeeze", "axis {axis} of {shape:?} has size {}, not 1", shape[*axis]));
        }
        let kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 || !axes.contains(axis));
        self.reshaped(&kept.map(|axis| shape[axis]).collect::<Dims>())
    }

    /// Inserts an axis of size 1, which is at `axis` in the result.
    ///
    /// # Errors
    /// If that is out of range.
    #[doc(alias = "expand_dims")]
    pub fn unsqueeze(&self, axis: impl IntoAxis) -> Result<Self> {
        self.with_axis("unsqueeze", axis.into_axis())
    }

    pub(crate) fn with_axis(&self, name: &'static str, axis: isize) -> Result<Self> {
        let shape = self.shape();
        let outside = || error!(Axis, name, "axis {axis} is out of range for a new axis in {shape:?}");
        let (before, after) = shape.split_at(wrapped(axis, shape.len() + 1).ok_or_else(outside)?);
        self.reshaped(&joined(&[before, &[1], after]))
    }

    /// All elements, in row-major order, on one axis.
    ///
    /// # Panics
    /// If that needs a copy for which there is no room.
    #[doc(alias = "ravel")]
    #[track_caller]
    pub fn flatten(&self) -> Self {
        crate::or_panic(self.reshaped(&[self.numel()]))
    }

    /// Merges the axes from `start` to `end`, both included.
    ///
    /// # Errors
    /// If one is out of range, or `start` comes after `end`.
    pub fn flatten_axes(&self, start: impl IntoAxis, end: impl IntoAxis) -> Result<Self> {
        let shape = if self.ndim() == 0 { &[1] } else { self.shape() };
        let (start, end) =
            (check_axis("flatten", start.into_axis(), shape)?, check_axis("flatten", end.into_axis(), shape)?);
        ensure!(start <= end, Axis, "flatten", "the start, axis {start} of {shape:?}, comes after the end, axis {end}");
        self.reshaped(&joined(&[&shape[..start], &[count(&shape[start..=end])], &shape[end + 1..]]))
    }

    /// Reverses the order of the elements along some axes.
    ///
    /// # Errors
    /// If an axis is out of range or repeated.
    #[doc(alias = "flip_dims")]
    pub fn flip(&self, axes: impl IntoAxes) -> Result<Self> {
        let mut spans = whole(self.shape());
        for axis in axes.into_axes().check("flip", self.shape())? {
            spans[axis] = Span { start: spans[axis].len.saturating_sub(1), step: -1, ..spans[axis] };
        }
        self.sliced(spans)
    }

    /// Repeats the tensor, without a copy, along new leading axes and those of size 1.
    ///
    /// # Errors
    /// If another size differs.
    #[doc(alias = "expand")]
    pub fn broadcast_to(&self, shape: impl IntoShape) -> Result<Self> {
        self.expanded("broadcast_to", &check_shape("broadcast_to", &shape.into_sizes(), self.dtype())?)
    }

    pub(crate) fn expanded(&self, name: &'static str, shape: &[usize]) -> Result<Self> {
        let own = self.shape();
        if own == shape {
            return Ok(self.clone());
        }
        let fits = broadcast_shapes(name, own, shape).is_ok_and(|both| both[..] == *shape);
        ensure!(fits, Shape, name, "cannot broadcast {own:?} to {shape:?}");
        self.primitive(Op::View(View::Broadcast(copied(shape))))
    }

    /// Repeats the whole tensor along each axis. The shorter of the shape and `reps` is led by ones.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2].tile([2, 2])?, xt::tensor![[1, 2, 1, 2], [1, 2, 1, 2]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a count is negative, or the result is too large.
    pub fn tile(&self, reps: impl IntoShape) -> Result<Self> {
        let reps = check_shape("tile", &reps.into_sizes(), self.dtype())?;
        let blocks = Blocks::new("tile", &reps, self.shape(), self.dtype())?;
        self.reshaped(&blocks.inner)?.expanded("tile", &blocks.both)?.contiguous()?.into_shape(&blocks.merged)
    }

    /// Surrounds the tensor with a number, cast to its dtype: `widths` says how many before and after on each axis.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2].pad(&[[1, 2]], 0)?, xt::tensor![0, 1, 2, 0, 0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not one pair for each axis, the result is too large, or an integer does not fit the dtype.
    pub fn pad(&self, widths: &[[usize; 2]], value: impl Into<Scalar>) -> Result<Self> {
        let (own, value) = (self.shape(), value.into());
        ensure!(widths.len() == own.len(), Shape, "pad", "needs a pair for each axis of {own:?}, but got {widths:?}");
        super::arg::check_fits("pad", value, self.dtype())?;
        let axes = own.iter().zip(widths);
        let shape: Dims =
            axes.clone().map(|(size, [before, after])| size.saturating_add(*before).saturating_add(*after)).collect();
        check_size("pad", &shape, self.dtype())?;
        let spans = axes.map(|(&size, &[before, _])| Span::new(before, size)).collect();
        crate::tensor::apply(Op::WriteSlice(Write::Set, spans), &[&self.constant(value, self.dtype(), &shape), self])
    }

    /// Cuts the tensor along an axis into parts of these sizes, which share its memory.
    ///
    /// # Errors
    /// If the axis is out of range, or the sizes do not add up to its size.
    pub fn split(&self, sizes: &[usize], axis: impl IntoAxis) -> Result<Vec<Self>> {
        let (axis, shape) = (check_axis("split", axis.into_axis(), self.shape())?, self.shape());
        let is_whole = sizes.iter().try_fold(shape[axis], |left, &size| left.checked_sub(size)) == Some(0);
        ensure!(is_whole, Shape, "split", "the sizes {sizes:?} do not add up to axis {axis} of {shape:?}");
        let starts = sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)));
        starts.zip(sizes).map(|(start, &len)| self.slice_axis(axis, Span::new(start, len))).collect()
    }

    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape { Ok(self.clone()) } else { self.primitive(Op::View(View::Reshape(copied(shape)))) }
    }

    /// As `reshaped`, but for a plain contiguous tensor by changing it.
    pub(crate) fn into_shape(mut self, shape: &[usize]) -> Result<Self> {
        if self.has_past() || !self.levels.is_empty() || !self.is_contiguous() || self.numel() == 0 {
            return self.reshaped(shape);
        }
        self.value.layout = Layout { offset: self.value.layout.offset, ..Layout::contiguous(copied(shape)) };
        Ok(self)
    }

    pub(crate) fn permuted(&self, axes: Dims) -> Result<Self> {
        if axes.is_sorted() { Ok(self.clone()) } else { self.primitive(Op::View(View::Permute(axes))) }
    }

    pub(crate) fn sliced(&self, spans: Spans) -> Result<Self> {
        if spans == whole(self.shape()) { Ok(self.clone()) } else { self.primitive(Op::View(View::Slice(spans))) }
    }

    pub(crate) fn slice_axis(&self, axis: usize, span: Span) -> Result<Self> {
        let mut spans = whole(self.shape());
        spans[axis] = span;
        self.sliced(spans)
    }

    pub(crate) fn shares_memory(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value.cell, &other.value.cell)
    }
}

/// The shapes for a tensor of `outer` blocks, each of shape `inner`, seen with two axes for each of its own.
pub(super) struct Blocks {
    /// With the inner axes of size 1.
    pub outer: Dims,
    /// With the outer axes of size 1.
    pub inner: Dims,
    pub both: Dims,
    /// With each pair merged.
    pub merged: Dims,
}

impl Blocks {
    pub fn new(name: &'static str, outer: &[usize], inner: &[usize], dtype: crate::DType) -> Result<Self> {
        let rank = outer.len().max(inner.len());
        let size = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
        let pairs = (0..rank).map(|axis| (size(outer, axis), size(inner, axis)));
        let merged: Dims = pairs.clone().map(|(outer, inner)| outer.saturating_mul(inner)).collect();
        check_size(name, &merged, dtype)?;
        // Axes that are 1 in both are left out, so that the rank stays within its limit.
        let axes = pairs.flat_map(|(outer, inner)| [(outer, 1), (1, inner)]).filter(|&axis| axis != (1, 1));
        let (outer, inner): (Dims, Dims) = axes.unzip();
        Ok(Self { both: outer.iter().zip(&inner).map(|(outer, inner)| outer * inner).collect(), outer, inner, merged })
    }
}
