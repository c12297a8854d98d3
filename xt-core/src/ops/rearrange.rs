//! Rolling, repeating, grids and iteration.

use std::iter::FusedIterator;
use std::ops::Range;

use crate::layout::Span;
use crate::shape::{Axes, Dims, check_axis, check_size, joined};
use crate::{DType, IntoAxes, IntoShape, Result, Tensor, concatenate, ensure, ix, or_panic};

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
        let shifts = shifts.into_sizes();
        match axes.into_axes().listed {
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
        let mut shape = Dims::from_slice(tensor.shape());
        shape[axis] = shape[axis].saturating_mul(count);
        check_size("repeat", &shape, self.dtype())?;
        let spread = tensor.reshaped(&joined(&[before, &[1], after]))?;
        spread.expanded("repeat", &joined(&[before, &[count], after]))?.into_shape(&shape)
    }

    /// As [`repeat`](Self::repeat), with a count for each slice.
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
        counts.greatest_natural(name, "counts")?;
        // An integer sum could wrap. This one is exact for any total that fits in memory.
        let total = counts.to_dtype(DType::Float64)?.sum(..)?.item::<f64>()?;
        ensure!(total < 2f64.powi(53), Size, name, "the counts add up to {total:e}, which is too large");
        let (total, ends) = (total as usize, counts.cumsum(0)?);
        // The slice that a position shows is the number of runs that end at or before it.
        let marks = ends.tally(&self.constant(1, DType::Int64, &[size]), total + 1);
        let places = marks.and_then(|marks| marks.slice_axis(0, Span::new(0, total))?.cumsum(0));
        places.and_then(|places| tensor.take(&places, axis)).map_err(|error| error.within(name))
    }

    /// The slices along the first axis, which share the tensor's memory. `for row in &tensor` does the same.
    ///
    /// ```
    /// let rows: Vec<_> = xt::tensor![[1, 2], [3, 4]].iter()?.collect();
    /// assert_eq!(rows, [xt::tensor![1, 2], xt::tensor![3, 4]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rank is 0.
    #[doc(alias("__iter__", "outer_iter", "unbind", "unstack"))]
    pub fn iter(&self) -> Result<Slices> {
        ensure!(self.ndim() > 0, Shape, "iter", "a tensor of rank 0 has no axis to iterate over; call `item`");
        Ok(Slices { positions: 0..self.shape()[0], tensor: self.clone() })
    }
}

/// The slices of a tensor along its first axis. See [`Tensor::iter`].
#[derive(Clone, Debug)]
pub struct Slices {
    tensor: Tensor,
    positions: Range<usize>,
}

impl Slices {
    fn at(&self, position: Option<usize>) -> Option<Tensor> {
        position.map(|position| or_panic(self.tensor.index(ix![position])))
    }
}

impl Iterator for Slices {
    type Item = Tensor;

    fn next(&mut self) -> Option<Tensor> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Tensor> {
        let position = self.positions.nth(skipped);
        self.at(position)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl DoubleEndedIterator for Slices {
    fn next_back(&mut self) -> Option<Tensor> {
        let position = self.positions.next_back();
        self.at(position)
    }
}

impl ExactSizeIterator for Slices {}
impl FusedIterator for Slices {}

/// As [`Tensor::iter`], but panics if the rank is 0.
impl IntoIterator for &Tensor {
    type Item = Tensor;
    type IntoIter = Slices;

    #[track_caller]
    fn into_iter(self) -> Slices {
        or_panic(self.iter())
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
/// # Errors
/// If the grid is too large.
#[doc(alias = "indexing")]
pub fn meshgrid_ij(vectors: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<Tensor>> {
    let vectors: Vec<Tensor> = vectors.into_iter().map(|vector| vector.as_ref().clone()).collect();
    let shape: Dims = vectors.iter().map(Tensor::numel).collect();
    let spread = |(axis, vector): (usize, &Tensor)| {
        check_size("meshgrid", &shape, vector.dtype())?;
        let mut own = Dims::from_elem(1, shape.len());
        own[axis] = shape[axis];
        vector.reshaped(&own)?.expanded("meshgrid", &shape)
    };
    vectors.iter().enumerate().map(spread).collect()
}
