//! Convolution and pooling, over `[batch, channels, ..]` or `[channels, ..]`.

use xt_core::layout::{Span, Window};
use xt_core::{DType, Index, Keep, Result, Scalar, Tensor, add, div, ensure, history, ix, mul, select};

/// The largest window that is taken place by place. A larger one is a reduction, or a product.
const UNROLLED: usize = 32;

/// This many channels fill a vector.
const MANY_CHANNELS: usize = 16;

/// With this many elements, a copy of the windows leaves the caches.
const MANY_ELEMENTS: usize = 256 << 10;

/// The options of a convolution over `N` axes.
#[derive(Clone, Copy, Debug)]
pub struct Conv<'a, const N: usize> {
    /// A term for each output channel.
    pub bias: Option<&'a Tensor>,
    /// The distance between windows.
    pub stride: [usize; N],
    /// The zeros added at both ends.
    pub padding: [usize; N],
    /// The distance between the places in a window.
    pub dilation: [usize; N],
    /// The number of parts into which both kinds of channel divide, each of which sees only its own.
    pub groups: usize,
}

impl<const N: usize> Default for Conv<'_, N> {
    fn default() -> Self {
        Self { bias: None, stride: [1; N], padding: [0; N], dilation: [1; N], groups: 1 }
    }
}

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
fn places(x: &Tensor, window: Window) -> Result<Vec<Tensor>> {
    // This checks the window.
    x.detach().dilated_windows(window)?;
    let place = |place: usize| {
        let Span { start, len, step } = window.span(place, x.shape()[window.axis]);
        let mut index = vec![Index::from(..); window.axis];
        index.push(Index::stepped(start..start + (len - 1) * step as usize + 1, step));
        x.index(index)
    };
    (0..window.size).map(place).collect()
}

impl<const N: usize> Pool<N> {
    /// Windows that neither overlap nor leave gaps.
    pub fn new(size: [usize; N]) -> Self {
        Self { size, stride: size, padding: [0; N], dilation: [1; N] }
    }

    /// The axis of the channels.
    fn channel_axis(x: &Tensor) -> Result<usize> {
        let shape = x.shape();
        let has_rank = (N + 1..=N + 2).contains(&shape.len());
        ensure!(has_rank, Shape, "", "needs channels and {N} more axes, after an optional batch, but got {shape:?}");
        Ok(shape.len() - N - 1)
    }

    /// Pads the axes from `first` on, and gives their windows, the last first.
    fn over(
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

/// Convolutions as products with a copy of the windows. Each axis of places moves to where the product needs it at
/// once, so that its gradient is added up in long runs.
impl<const N: usize> Pool<N> {
    /// A product for each example and group, whose rows run along the positions.
    fn convolve_channels_first(&self, x: &Tensor, channel: usize, weight: &Tensor, groups: usize) -> Result<Tensor> {
        let (padded, mut windows) = self.over(x, channel + 1, 0.into())?;
        let axis = channel + N;
        let windowed = windows
            .try_fold(padded, |x, window| x.dilated_windows(Window { axis, ..window })?.moveaxis(axis, channel + 1))?;
        let (batch, positions) = (&x.shape()[..channel], &windowed.shape()[axis + 1..]);
        let (outputs, terms) = (weight.shape()[0], weight.shape()[1..].iter().product());
        let columns = windowed.reshape([batch, &[groups, terms, positions.iter().product()]].concat())?;
        let product = weight.reshape([groups, outputs / groups, terms])?.matmul(&columns)?;
        product.reshape([batch, &[outputs], positions].concat())
    }

    /// One product, whose rows run along the channels. The result has those last in memory.
    fn convolve_channels_last(&self, x: &Tensor, channel: usize, weight: &Tensor) -> Result<Tensor> {
        let (padded, mut windows) = self.over(&x.moveaxis(channel, -1)?, channel, 0.into())?;
        let windowed =
            windows.try_fold(padded, |x, window| x.dilated_windows(window)?.moveaxis(window.axis, channel + N))?;
        let filters = weight.permute(Vec::from_iter((2..N + 2).chain([1, 0])))?.flatten_axes(0, N)?;
        windowed.flatten_axes(channel + N, -1)?.matmul(&filters)?.moveaxis(-1, channel)
    }
}

impl<const N: usize> Pool<N> {
    /// A convolution in which each channel sees only itself, as a sum over the places, which fuses into one pass.
    fn convolve_depthwise(&self, x: &Tensor, channel: usize, weight: &Tensor) -> Result<Tensor> {
        let (padded, windows) = self.over(x, channel + 1, 0.into())?;
        let mut seen = vec![padded];
        for window in windows.rev() {
            seen = seen.iter().map(|x| places(x, window)).collect::<Result<Vec<_>>>()?.concat();
        }
        let factors = weight.reshape([&[weight.shape()[0], seen.len()][..], &[1; N]].concat())?;
        let term = |place: usize| mul(&seen[place], factors.index(ix![.., place])?);
        (1..seen.len()).try_fold(term(0)?, |sum, place| add(sum, term(place)?))
    }
}

impl<const N: usize> Conv<'_, N> {
    fn apply(&self, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        let (Self { stride, padding, dilation, groups, .. }, filters) = (*self, weight.shape());
        let Some((&[outputs, inputs], &size)) =
            filters.split_last_chunk::<N>().and_then(|(lead, size)| Some((<&[usize; 2]>::try_from(lead).ok()?, size)))
        else {
            return Err(xt_core::error!(
                Shape,
                "",
                "the weight must be [out, in / groups] and {N} sizes, not {filters:?}"
            ));
        };
        let pool = Pool { size, stride, padding, dilation };
        let channel = Pool::<N>::channel_axis(x)?;
        let divides = groups > 0 && inputs.checked_mul(groups) == Some(x.shape()[channel]) && outputs % groups == 0;
        ensure!(divides, Shape, "", "a weight of shape {filters:?} in {groups} groups does not suit {:?}", x.shape());
        let is_depthwise = inputs == 1 && outputs == groups && weight.numel() / groups <= UNROLLED;
        // Each term would be rounded to the dtype, so 16-bit floats go by a product.
        let is_wide = [x, weight].iter().all(|x| matches!(x.dtype(), DType::Float32 | DType::Float64));
        let result = if is_depthwise && is_wide && x.numel() >= MANY_ELEMENTS {
            pool.convolve_depthwise(x, channel, weight)?
        } else if groups == 1 && outputs >= MANY_CHANNELS {
            pool.convolve_channels_last(x, channel, weight)?
        } else {
            pool.convolve_channels_first(x, channel, weight, groups)?
        };
        let Some(bias) = self.bias else { return Ok(result) };
        ensure!(bias.shape() == [outputs], Shape, "", "the bias has the shape {:?}, not [{outputs}]", bias.shape());
        add(result, bias.reshape([&[outputs][..], &[1; N]].concat())?)
    }
}

macro_rules! convolutions {
    ($($(#[$doc:meta])* $name:ident $axes:literal)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// If the shapes do not match so, a window is larger than the padded input, or a stride or a dilation is 0.
        pub fn $name(x: &Tensor, weight: &Tensor, options: Conv<'_, $axes>) -> Result<Tensor> {
            options.apply(x, weight).map_err(|error| error.within(stringify!($name)))
        }
    )*};
}

convolutions! {
    /// Correlates `[batch, in, length]` with a weight of `[out, in / groups, size]`.
    ///
    /// ```
    /// use xt::nn::{Conv, conv1d};
    /// let edges = conv1d(&xt::tensor![[1.0, 4.0, 9.0]], &xt::tensor![[[-1.0, 1.0]]], Conv::default())?;
    /// assert_eq!(edges, xt::tensor![[3.0, 5.0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    conv1d 1
    /// Correlates `[batch, in, height, width]` with a weight of `[out, in / groups, rows, columns]`.
    ///
    /// ```
    /// use xt::nn::{Conv, conv2d};
    /// let options = Conv { stride: [2, 2], padding: [1, 1], ..Conv::default() };
    /// assert_eq!(conv2d(&xt::rand([8, 3, 32, 32]), &xt::randn([16, 3, 3, 3]), options)?.shape(), [8, 16, 16, 16]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    conv2d 2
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
