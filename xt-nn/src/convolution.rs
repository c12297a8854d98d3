//! Convolution over `[batch, channels, ..]` or `[channels, ..]`.

use xt_core::layout::Window;
use xt_core::{DType, Result, Tensor, add, concatenate, ensure, history, ix, mul};

use crate::pooling::{MANY_CHANNELS, Pool, UNROLLED, places};

/// A copy of windows that has this many bytes stays in the caches.
const PART_BYTES: usize = 4 << 20;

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

/// Convolves a few of the windows' first axis at a time, if their copy is large and no gradient will need it.
fn in_parts(windowed: &Tensor, weight: &Tensor, convolve: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (len, width) = (windowed.shape()[0], windowed.dtype().size());
    // Each part reads all of the weight.
    let parts = (windowed.numel() / (PART_BYTES / width).max(4 * weight.numel())).min(len);
    let is_kept = history::of(windowed).is_some() || history::of(weight).is_some();
    if parts < 4 || is_kept || !windowed.is_cpu() || is_pointwise(weight) {
        return convolve(windowed);
    }
    let sizes = Vec::from_iter((0..parts).map(|part| (len + part) / parts));
    concatenate(windowed.split(&sizes, 0)?.iter().map(convolve).collect::<Result<Vec<_>>>()?, 0)
}

/// Whether each window is one place.
fn is_pointwise(weight: &Tensor) -> bool {
    weight.shape()[2..].iter().all(|&size| size == 1)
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
        let (outputs, terms) = (weight.shape()[0], weight.shape()[1..].iter().product());
        let filters = weight.reshape([groups, outputs / groups, terms])?;
        let convolve = |windowed: &Tensor| {
            let (batch, positions) = (&windowed.shape()[..channel], &windowed.shape()[axis + 1..]);
            let columns = windowed.reshape([batch, &[groups, terms, positions.iter().product()]].concat())?;
            filters.matmul(&columns)?.reshape([batch, &[outputs], positions].concat())
        };
        if channel == 0 { convolve(&windowed) } else { in_parts(&windowed, weight, convolve) }
    }

    /// One product, whose rows run along the channels. The result has those last in memory.
    fn convolve_channels_last(&self, x: &Tensor, channel: usize, weight: &Tensor) -> Result<Tensor> {
        let (padded, mut windows) = self.over(&x.moveaxis(channel, -1)?, channel, 0.into())?;
        let windowed =
            windows.try_fold(padded, |x, window| x.dilated_windows(window)?.moveaxis(window.axis, channel + N))?;
        let filters = weight.permute(Vec::from_iter((2..N + 2).chain([1, 0])))?.flatten_axes(0, N)?;
        let convolve = |windowed: &Tensor| windowed.flatten_axes(channel + N, -1)?.matmul(&filters);
        in_parts(&windowed, weight, convolve)?.moveaxis(-1, channel)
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
        // Windows are copied in runs along the channels or along a row, and long runs are quicker.
        let is_deep =
            !is_pointwise(weight) && inputs >= MANY_CHANNELS.max(x.shape()[channel + N] / stride[N - 1].max(1));
        let result = if is_depthwise && is_wide && x.numel() >= MANY_ELEMENTS {
            pool.convolve_depthwise(x, channel, weight)?
        } else if groups == 1 && (outputs >= MANY_CHANNELS || is_deep) {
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
