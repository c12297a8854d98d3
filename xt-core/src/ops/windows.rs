//! Sliding windows.

use crate::layout::Window;
use crate::op::View;
use crate::shape::check_axis;
use crate::{IntoAxis, Result, Tensor, ensure};

impl Tensor {
    /// The windows of `size` neighbours along an axis, one every `step`, without a copy. The axis then counts the
    /// windows, and a new last axis goes through each.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2, 3, 4].windows(3, 1, 0)?, xt::tensor![[1, 2, 3], [2, 3, 4]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range or shorter than a window, or the size or the step is 0.
    #[doc(alias("unfold", "sliding_window_view"))]
    pub fn windows(&self, size: usize, step: usize, axis: impl IntoAxis) -> Result<Self> {
        let axis = check_axis("windows", axis.into_axis(), self.shape())?;
        self.dilated_windows(Window { axis, size, step, dilation: 1 })?.moveaxis(axis, -1)
    }

    /// For the crates that convolve: windows whose places may be apart. The axis becomes two: the places in a window,
    /// and then the windows.
    ///
    /// # Errors
    /// As for [`windows`](Self::windows), or if the dilation is 0.
    #[doc(hidden)]
    pub fn dilated_windows(&self, window: Window) -> Result<Self> {
        let (Window { axis, size, step, dilation }, shape) = (window, self.shape());
        ensure!(axis < shape.len(), Axis, "windows", "axis {axis} is out of range for {shape:?}");
        let are_positive = size.min(step).min(dilation) > 0;
        ensure!(
            are_positive,
            Argument,
            "windows",
            "the size {size}, step {step} and dilation {dilation} must be positive"
        );
        let reach = (size - 1).saturating_mul(dilation).saturating_add(1);
        ensure!(
            reach <= shape[axis],
            Shape,
            "windows",
            "a window spans {reach}, which is more than axis {axis} of {shape:?}"
        );
        self.viewed(View::Window(window))
    }
}
