//! Rolling, repeating and grids.

use crate::layout::Span;
use crate::shape::{Axes, Dims, check_axis, check_shape, check_size, joined, unit_axes};
use crate::{DType, IntoAxes, IntoShape, Result, Tensor, bytes, concatenate, ensure};

impl Tensor {
    /// Moves the elements forward along some axes; those that pass the end come back at the start.
    ///
    /// There is one shift, or one for each axis. With `..` for the axes, the elements move in row-major order.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2, 3].roll(1, 0)?, xt::tensor![3, 1, 2]);
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].roll(-1, ..)?, xt::tensor![[2, 3], [4, 1]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range, or the shifts and the axes do not pair up.
    pub fn roll(&self, shifts: impl IntoShape, axes: impl IntoAxes) -> Result<Self> {
        let (shifts, axes) = (shifts.into_sizes(), axes.into_axes());
        axes.check_not_kept("roll")?;
        match axes.listed {
            Some(axes) => self.rolled(&shifts, &axes),
            None => self.reshaped(&[self.numel()])?.rolled(&shifts, &[0])?.into_shape(self.shape()),
        }
    }

    fn rolled(&self, shifts: &[isize], axes: &[isize]) -> Result<Self> {
        let pairs = if shifts.len() == 1 { axes.len() } else { shifts.len() };
        ensure!(
            [1, pairs].contains(&axes.len()),
            Argument,
            "roll",
            "cannot pair the shifts {shifts:?} with the axes {axes:?}"
        );
        shifts.iter().cycle().zip(axes.iter().cycle()).take(pairs).try_fold(self.clone(), |tensor, (shift, &axis)| {
            let axis = check_axis("roll", axis, self.shape())?;
            let size = self.shape()[axis];
            match shift.checked_rem_euclid(size as isize).unwrap_or(0) as usize {
                0 => Ok(tensor),
                moved => concatenate(tensor.split(&[size - moved, moved], axis)?.iter().rev(), axis),
            }
        })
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

    /// Repeats each slice along an axis `count` times. With `..` for the axis, the tensor is flattened first.
    ///
    /// This is NumPy's `repeat`. PyTorch's is [`tile`](Self::tile).
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2].repeat(2, 0)?, xt::tensor![1, 1, 2, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range, or the result is too large.
    #[doc(alias = "repeat_interleave")]
    pub fn repeat(&self, count: usize, axis: impl IntoAxes) -> Result<Self> {
        let (tensor, axis) = self.along("repeat", &axis.into_axes())?;
        let (before, after) = tensor.shape().split_at(axis + 1);
        let mut shape = Dims::from(tensor.shape());
        shape[axis] = shape[axis].saturating_mul(count);
        check_size("repeat", &shape, self.dtype())?;
        let spread = tensor.reshaped(&joined(&[before, &[1], after]))?;
        spread.expanded("repeat", &joined(&[before, &[count], after]))?.into_shape(&shape)
    }

    /// As [`repeat`](Self::repeat), with a count for each slice.
    ///
    /// ```
    /// assert_eq!(xt::tensor![7, 8, 9].repeat_each(&xt::tensor![2, 0, 1], 0)?, xt::tensor![7, 7, 9]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range, the counts are not one integer for each slice, one is negative, or the result is
    /// too large. Also if the counts are traced or batched, since the result's size is then unknown.
    #[doc(alias = "repeats")]
    pub fn repeat_each(&self, counts: &Self, axis: impl IntoAxes) -> Result<Self> {
        self.repeated(counts, &axis.into_axes())
    }

    fn repeated(&self, counts: &Self, axis: &Axes) -> Result<Self> {
        let name = "repeat_each";
        let (tensor, axis) = self.along(name, axis)?;
        let size = tensor.shape()[axis];
        let counts = counts.expanded(name, &[size])?;
        let naturals = counts.naturals(name, "counts")?.to_dtype(DType::UInt64)?.contiguous()?;
        let each_count = |visit: &mut dyn FnMut(&[[u8; 8]])| {
            bytes::drain(name, &naturals, &mut |counts| {
                visit(counts.as_chunks().0);
                Ok(())
            })
        };
        let mut total = 0;
        each_count(&mut |counts| {
            total += counts.iter().map(|&count| u128::from(u64::from_ne_bytes(count))).sum::<u128>()
        })?;
        counts.check_natural(name, "counts", total)?;
        ensure!(total < 1 << 53, Size, name, "the counts add up to {total:e}, which is too large");
        // A place is the number of runs that have ended, which takes no branch on a count to find.
        let ends = bytes::fill(name, self.device(), DType::Int64, &[total as usize + 1], |ends| {
            let (ends, mut end) = (bytemuck::cast_slice_mut::<_, i64>(ends), 0);
            each_count(&mut |counts| {
                for &count in counts {
                    end += u64::from_ne_bytes(count) as usize;
                    ends[end] += 1;
                }
            })
        })?;
        let places = ends.slice_axis(0, Span::new(0, total as usize))?.cumsum(0);
        places.and_then(|places| tensor.take(&places, axis)).map_err(|error| error.within(name))
    }
}

/// Spreads each vector over a grid, without a copy. As in NumPy, the first runs along axis 1 and the second along 0.
///
/// Tensors of other ranks are flattened, and each keeps its dtype.
///
/// ```
/// let grids = xt::meshgrid([xt::tensor![1, 2, 3], xt::tensor![8, 9]])?;
/// assert_eq!(grids, [xt::tensor![[1, 2, 3], [1, 2, 3]], xt::tensor![[8, 8, 8], [9, 9, 9]]]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the grid is too large.
pub fn meshgrid(vectors: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<Tensor>> {
    let grids = meshgrid_ij(vectors)?;
    if grids.len() < 2 { Ok(grids) } else { grids.iter().map(|grid| grid.swapaxes(0, 1)).collect() }
}

/// As [`meshgrid`], but each vector runs along the axis of its own position, as in PyTorch.
///
/// ```
/// let grids = xt::meshgrid_ij([xt::tensor![1, 2], xt::tensor![9]])?;
/// assert_eq!(grids, [xt::tensor![[1], [2]], xt::tensor![[9], [9]]]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the grid is too large.
#[doc(alias = "indexing")]
pub fn meshgrid_ij(vectors: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<Tensor>> {
    let vectors: Vec<Tensor> = vectors.into_iter().map(|vector| vector.as_ref().clone()).collect();
    let shape: Dims = vectors.iter().map(Tensor::numel).collect();
    let spread = |(axis, vector): (usize, &Tensor)| {
        check_size("meshgrid", &shape, vector.dtype())?;
        let mut own = unit_axes(shape.len());
        own[axis] = shape[axis];
        vector.reshaped(&own)?.expanded("meshgrid", &shape)
    };
    vectors.iter().enumerate().map(spread).collect()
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
    pub fn new(name: &'static str, outer: &[usize], inner: &[usize], dtype: DType) -> Result<Self> {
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
