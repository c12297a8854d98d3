//! Pooling over `[batch, channels, ..]` or `[channels, ..]`, and the windows that convolutions share with it.

use xt_core::layout::{Span, Window};
use xt_core::{Index, Keep, Result, Scalar, Tensor, add, div, ensure, history, select};

/// The largest window that is taken place by place. A larger one is a reduction, or a product.
pub(crate) const UNROLLED: usize = 32;

/// This many channels fill a vector.
pub(crate) const MANY_CHANNELS: usize = 16;

/// The windows of a pooling over `N` axes.
#[derive(Clone, Copy, Debug)]
pub struct Pool<const N: usize> {
    /// The places in a window.
    #[doc(alias = "kernel_size")]
    pub size: [usize; N],
    /// The distance between windows.
    pub stride: [usize; N],
    /// The places added at both ends, which is at most half the size.
    pub padding: [usize; N],
    /// The distance between the places in a window.
    pub dilation: [usize; N],
}

/// What each place of a window sees. These are slices, whose gradients add in place.
pub(crate) fn places(x: &Tensor, window: Window) -> Result<Vec<Tensor>> {
    // This checks the window.
    x.detach().dilated_windows(window)?;
    (0..window.size).map(|at| place(x, window, at)).collect()
}

/// What one place of a window sees. The window must fit.
pub(crate) fn place(x: &Tensor, window: Window, at: usize) -> Result<Tensor> {
    let Span { start, len, step } = window.span(at, x.shape()[window.axis]);
    let mut index = vec![Index::from(..); window.axis];
    index.push(Index::stepped(start..start + (len - 1) * step as usize + 1, step));
    x.index(index)
}

impl<const N: usize> Pool<N> {
    /// Windows that neither overlap nor leave gaps.
    pub fn new(size: [usize; N]) -> Self {
        Self { size, stride: size, padding: [0; N], dilation: [1; N] }
    }

    /// The axis of the channels.
    pub(crate) fn channel_axis(x: &Tensor) -> Result<usize> {
        let shape = x.shape();
        let has_rank = (N + 1..=N + 2).contains(&shape.len());
        ensure!(has_rank, Shape, "", "needs channels and {N} more axes, after an optional batch, but got {shape:?}");
        Ok(shape.len() - N - 1)
    }

    /// Pads the axes from `first` on, and gives their windows, the last first.
    pub(crate) fn over(
        &self,
        x: &Tensor,
        first: usize,
        fill: Scalar,
    ) -> Result<(Tensor, impl DoubleEndedIterator<Item = Window> + use<'_, N>)> {
        let mut widths = vec![[0; 2]; x.ndim()];
        widths[first..first + N].copy_from_slice(&self.padding.map(|width| [width; 2]));
        let padded = if self.padding == [0; N] { x.clone() } else { x.pad(&widths, fill)?.contiguous()? };
        let window = move |at: usize| Window {
            axis: first + at,
            size: self.size[at],
            step: self.stride[at],
            dilation: self.dilation[at],
        };
        Ok((padded, (0..N).rev().map(window)))
    }

    /// Combines the places of each window, one axis at a time: two by two, or by reducing an axis of them.
    fn fold(
        &self,
        x: &Tensor,
        fill: Scalar,
        combine: impl Fn(Tensor, Tensor) -> Result<Tensor>,
        reduce: impl Fn(Tensor, usize) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Self { size, padding, .. } = self;
        let is_modest = (0..N).all(|at| padding[at] <= size[at] / 2);
        ensure!(is_modest, Argument, "", "the padding {padding:?} is more than half the size {size:?}");
        let channel = Self::channel_axis(x)?;
        // Channels that are last in memory, as a convolution leaves them, stay so.
        let is_last = x.shape()[channel] >= MANY_CHANNELS && x.moveaxis(channel, -1)?.is_contiguous();
        let moved = if is_last { x.ndim() - 1 } else { channel };
        let (padded, mut windows) = self.over(&x.moveaxis(channel, moved)?, channel + usize::from(!is_last), fill)?;
        let pooled = windows.try_fold(padded, |x, window| {
            if window.size > UNROLLED {
                return reduce(x.dilated_windows(window)?, window.axis);
            }
            let mut places = places(&x, window)?.into_iter();
            let first = places.next().expect("a window is not empty");
            places.try_fold(first, &combine)
        });
        pooled?.moveaxis(moved, channel)
    }

    fn max(&self, x: &Tensor) -> Result<Tensor> {
        let lowest = if x.dtype().is_float() { f64::NEG_INFINITY.into() } else { x.dtype().min_value() };
        let greater = |best: Tensor, later: Tensor| match history::of(x) {
            // This gives the same values, but would share the gradient among ties.
            None => best.maximum(later),
            Some(_) => select(&(later.greater(&best)? | later.isnan()), later, best),
        };
        self.fold(x, lowest, greater, |all, axis| all.take_along_axis(&all.argmax(Keep(axis))?, axis)?.squeeze(axis))
    }

    fn mean(&self, x: &Tensor) -> Result<Tensor> {
        x.computing_in_float(|x| {
            div(
                self.fold(x, 0.into(), add, |all, axis| all.sum(axis))?,
                self.size.iter().map(|&size| size as f64).product::<f64>(),
            )
        })
    }
}

macro_rules! poolings {
    ($($(#[$doc:meta])* $name:ident $rule:ident $axes:literal)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// If the rank is wrong, a window is larger than the padded input, or a size, stride or dilation is 0.
        pub fn $name(x: &Tensor, pool: Pool<$axes>) -> Result<Tensor> {
            pool.$rule(x).map_err(|error| error.within(stringify!($name)))
        }
    )*};
}

poolings! {
    /// The greatest element of each window along the last axis. Of equal ones, the first gets the gradient.
    ///
    /// ```
    /// use xt::nn::{Pool, max_pool1d};
    /// assert_eq!(max_pool1d(&xt::tensor![[1.0, 4.0, 3.0, 2.0]], Pool::new([2]))?, xt::tensor![[4.0, 3.0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    max_pool1d max 1
    /// The greatest element of each window along the last two axes. Of equal ones, the first gets the gradient.
    ///
    /// ```
    /// use xt::nn::{Pool, max_pool2d};
    /// assert_eq!(max_pool2d(&xt::tensor![[[1.0, 4.0], [3.0, 2.0]]], Pool::new([2, 2]))?, xt::tensor![[[4.0]]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    max_pool2d max 2
    /// The mean of each window along the last axis. Padding counts as zeros.
    ///
    /// ```
    /// use xt::nn::{Pool, avg_pool1d};
    /// assert_eq!(avg_pool1d(&xt::tensor![[1.0, 4.0, 3.0, 2.0]], Pool::new([2]))?, xt::tensor![[2.5, 2.5]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    avg_pool1d mean 1
    /// The mean of each window along the last two axes. Padding counts as zeros.
    ///
    /// ```
    /// use xt::nn::{Pool, avg_pool2d};
    /// assert_eq!(avg_pool2d(&xt::tensor![[[1.0, 4.0], [3.0, 2.0]]], Pool::new([2, 2]))?, xt::tensor![[[2.5]]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    avg_pool2d mean 2
}
