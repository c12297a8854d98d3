//! The ways to compute a convolution from other operations, and the choice among them.

use xt_core::layout::Window;
use xt_core::{DType, Result, Tensor, add, concatenate, history, ix, mul};

use crate::pooling::{MANY_CHANNELS, Pool, UNROLLED, place, places};

/// A copy of windows that has this many bytes stays in the caches.
const PART_BYTES: usize = 4 << 20;

/// With this many elements, a copy of the windows leaves the caches.
const MANY_ELEMENTS: usize = 256 << 10;

/// With fewer, the operations of a sum over places take longer to start than a copy of the windows takes.
const FEW_ELEMENTS: usize = 12 << 10;

/// An image with no longer rows is too short a run.
const SHORT_ROW: usize = 16;

/// With more output channels, the copy takes little time beside the product.
const FEW_OUTPUTS: usize = 48;

/// Convolves a few of the windows' first axis at a time, if their copy is large and no gradient will need it.
fn in_parts(windowed: &Tensor, weight: &Tensor, convolve: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (len, width) = (windowed.shape()[0], windowed.dtype().size());
    // Each part reads all of the weight.
    let parts = (windowed.numel() / (PART_BYTES / width).max(4 * weight.numel())).min(len);
    if parts < 4 || is_kept(windowed, weight) || !windowed.is_cpu() || is_pointwise(weight) {
        return convolve(windowed);
    }
    let sizes = Vec::from_iter((0..parts).map(|part| (len + part) / parts));
    concatenate(windowed.split(&sizes, 0)?.iter().map(convolve).collect::<Result<Vec<_>>>()?, 0)
}

/// Whether a gradient may be taken.
fn is_kept(x: &Tensor, weight: &Tensor) -> bool {
    history::of(x).is_some() || history::of(weight).is_some()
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

/// Convolutions as sums over the places of a window, which fuse into one pass.
impl<const N: usize> Pool<N> {
    /// Each channel sees only itself. The sum runs along the channels, which the result has last in memory.
    fn convolve_depthwise_last(&self, x: &Tensor, channel: usize, weight: &Tensor) -> Result<Tensor> {
        let (padded, windows) = self.over(&x.moveaxis(channel, -1)?, channel, 0.into())?;
        weighted_places(padded.contiguous()?, windows, weight, 0)?.moveaxis(-1, channel)
    }

    /// The same for images and strides of 1. The sum runs along a whole image, and the result skips what it finds
    /// between the rows.
    fn convolve_depthwise_flat(&self, x: &Tensor, channel: usize, weight: &Tensor) -> Result<Tensor> {
        let (padded, mut windows) = self.over(x, channel + 1, 0.into())?;
        let (axis, pitch) = (channel + 1, padded.shape()[channel + 2]);
        let mut flat = Vec::new();
        let windowed = windows.try_fold(padded.clone(), |x, window| {
            let apart = if window.axis == axis { pitch } else { 1 };
            flat.push(Window { axis, dilation: window.dilation.saturating_mul(apart), ..window });
            x.dilated_windows(window)
        })?;
        let sums = weighted_places(padded.flatten_axes(axis, -1)?, flat.into_iter(), weight, 1)?;
        sums.windows(windowed.shape()[axis + 3], pitch, axis)
    }

    /// Takes each row of a filter as a filter of its own, and adds up their results, each shifted by its row. That
    /// stores more results, but fewer windows. The first stride must be 1.
    fn convolve_by_rows(
        mut self,
        channel: usize,
        weight: &Tensor,
        convolve: impl Fn(Self, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let size = std::mem::replace(&mut self.size[0], 1);
        let window = Window { axis: channel + 1, size, step: 1, dilation: self.dilation[0] };
        let all = convolve(self, &weight.moveaxis(2, 0)?.flatten_axes(0, 1)?.unsqueeze(2)?)?;
        let rows = all.split(&vec![weight.shape()[0]; size], channel)?;
        // This checks the window.
        all.dilated_windows(window)?;
        sum_of(size, |row| place(&rows[row], window, row))
    }
}

/// Sums each place of the windows, which come last axis first, times its factor in each channel. That many axes come
/// after the channels.
fn weighted_places(
    x: Tensor,
    windows: impl DoubleEndedIterator<Item = Window>,
    weight: &Tensor,
    later_axes: usize,
) -> Result<Tensor> {
    let mut seen = vec![x];
    for window in windows.rev() {
        seen = seen.iter().map(|x| places(x, window)).collect::<Result<Vec<_>>>()?.concat();
    }
    let shape = [vec![seen.len(), weight.shape()[0]], vec![1; later_axes]].concat();
    let factors = weight.moveaxis(0, -1)?.contiguous()?.reshape(shape)?;
    sum_of(seen.len(), |at| mul(&seen[at], factors.index(ix![at])?))
}

fn sum_of(count: usize, term: impl Fn(usize) -> Result<Tensor>) -> Result<Tensor> {
    (1..count).try_fold(term(0)?, |sum, at| add(sum, term(at)?))
}

impl<const N: usize> Pool<N> {
    /// Convolves in the quickest way for the shapes, which have been checked.
    pub(super) fn convolve(self, x: &Tensor, channel: usize, weight: &Tensor, groups: usize) -> Result<Tensor> {
        let (outputs, inputs, row) = (weight.shape()[0], weight.shape()[1], x.shape()[channel + N]);
        let (places, rows) = (self.size.iter().product::<usize>(), self.size[0]);
        // Each term of a sum is rounded to the dtype, so 16-bit floats go by a product alone.
        let is_wide = [x, weight].iter().all(|x| matches!(x.dtype(), DType::Float32 | DType::Float64));
        let may_sum = is_wide && x.numel() >= FEW_ELEMENTS && weight.numel() > 0;
        // Three ways are not for gradients: those would be slow, or multiply what is skipped, even an infinity, by 0.
        let is_plain = may_sum && places > 1 && !is_kept(x, weight);
        // Two of them go over an axis from end to end, which is mostly waste if a window spans much of it.
        let is_dense = |at: usize| {
            let len = x.shape()[channel + 1 + at].saturating_add(self.padding[at].saturating_mul(2));
            self.stride[at] == 1 && self.size[at].saturating_sub(1).saturating_mul(self.dilation[at]) <= len / 2
        };
        if may_sum && inputs == 1 && outputs == groups && places <= UNROLLED {
            let is_deep = groups >= MANY_CHANNELS.max(row / 2);
            if is_plain && N == 2 && is_dense(0) && is_dense(1) && (row > SHORT_ROW || !is_deep) {
                return self.convolve_depthwise_flat(x, channel, weight);
            } else if is_plain && is_deep {
                return self.convolve_depthwise_last(x, channel, weight);
            } else if x.numel() >= MANY_ELEMENTS {
                let (padded, windows) = self.over(x, channel + 1, 0.into())?;
                return weighted_places(padded, windows, weight, N);
            }
        }
        // Windows are copied in runs along the channels or along a row, and long runs are quicker.
        let is_deep = !is_pointwise(weight) && inputs >= MANY_CHANNELS.max(row / self.stride[N - 1].max(1));
        let by_product = |pool: Self, weight: &Tensor| {
            if groups == 1 && (outputs >= MANY_CHANNELS || is_deep) {
                pool.convolve_channels_last(x, channel, weight)
            } else {
                pool.convolve_channels_first(x, channel, weight, groups)
            }
        };
        let has_rows = is_plain && groups == 1 && is_dense(0) && (2..=UNROLLED).contains(&rows);
        if has_rows && outputs <= FEW_OUTPUTS && (places - places / rows) * inputs > 2 * rows * outputs {
            return self.convolve_by_rows(channel, weight, by_product);
        }
        by_product(self, weight)
    }
}
