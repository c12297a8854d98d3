//! Convolution over `[batch, channels, ..]` or `[channels, ..]`.

mod methods;

use xt_core::{Result, Tensor, add, ensure};

use crate::pooling::Pool;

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
        let result = pool.convolve(x, channel, weight, groups)?;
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
