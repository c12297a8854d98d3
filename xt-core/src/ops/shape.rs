//! Operations that show a tensor's elements in another arrangement, and share its memory.

use super::view::whole;
use crate::layout::Span;
use crate::shape::{Axes, Dims, check_axis, check_shape, copied, count, joined};
use crate::{IntoAxes, IntoAxis, IntoShape, Result, Tensor, ensure, error};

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
    /// ```
    /// assert_eq!(xt::zeros([2, 3, 4]).permute([2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].transpose(), xt::tensor![[1, 3], [2, 4]]);
    /// ```
    #[doc(alias("T", "t"))]
    pub fn transpose(&self) -> Self {
        self.permuted((0..self.ndim()).rev().collect()).expect("a permutation takes no memory")
    }

    /// Exchanges two axes.
    ///
    /// ```
    /// assert_eq!(xt::zeros([2, 3, 4]).swapaxes(-1, -2)?.shape(), [2, 4, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
    /// ```
    /// assert_eq!(xt::zeros([2, 3, 4]).moveaxis(0, -1)?.shape(), [3, 4, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
    /// ```
    /// let x = xt::zeros([1, 3, 1]);
    /// assert_eq!(x.squeeze(0)?.shape(), [3, 1]);
    /// assert_eq!(x.squeeze(..)?.shape(), [3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
    /// ```
    /// assert_eq!(xt::tensor![1, 2].unsqueeze(-1)?, xt::tensor![[1], [2]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that is out of range.
    #[doc(alias = "expand_dims")]
    pub fn unsqueeze(&self, axis: impl IntoAxis) -> Result<Self> {
        self.with_axis("unsqueeze", axis.into_axis())
    }

    /// All elements, in row-major order, on one axis.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].flatten(), xt::tensor![1, 2, 3, 4]);
    /// ```
    #[doc(alias = "ravel")]
    #[track_caller]
    pub fn flatten(&self) -> Self {
        crate::or_panic(self.reshaped(&[self.numel()]))
    }

    /// Merges the axes from `start` to `end`, both included.
    ///
    /// ```
    /// assert_eq!(xt::zeros([2, 3, 4]).flatten_axes(1, -1)?.shape(), [2, 12]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].flip(-1)?, xt::tensor![[2, 1], [4, 3]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
    /// ```
    /// assert_eq!(xt::tensor![1, 2].broadcast_to([2, 2])?, xt::tensor![[1, 2], [1, 2]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If another size differs.
    #[doc(alias = "expand")]
    pub fn broadcast_to(&self, shape: impl IntoShape) -> Result<Self> {
        self.expanded("broadcast_to", &check_shape("broadcast_to", &shape.into_sizes(), self.dtype())?)
    }

    /// Cuts the tensor along an axis into parts of these sizes, which share its memory.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2, 3].split(&[1, 2], 0)?, [xt::tensor![1], xt::tensor![2, 3]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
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
}
