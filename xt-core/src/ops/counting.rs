//! Finding, counting and encoding values.

use crate::layout::Span;
use crate::op::{Op, Write};
use crate::shape::check_size;
use crate::tensor::apply;
use crate::{DType, Result, Scalar, Tensor, concatenate, ensure, ix};

const OUTSIDE_JIT: &str = "do this outside `jit`";

/// The distinct values of a tensor, and where they occur. See [`Tensor::unique_all`].
#[derive(Clone, Debug, PartialEq)]
pub struct Unique {
    /// In ascending order.
    pub values: Tensor,
    /// Where each value first occurs in the flattened tensor.
    #[doc(alias = "return_index")]
    pub indices: Tensor,
    /// For each element of the tensor, and in its shape, the position of its value.
    #[doc(alias = "return_inverse")]
    pub inverse: Tensor,
    /// How often each value occurs.
    #[doc(alias = "return_counts")]
    pub counts: Tensor,
}

/// Where `a` comes before `b` in the order of sorts, in which NaN is the largest value.
fn precedes(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype().is_float() { a.greater_equal(b)?.logical_or(a.isnan()).map(|is_after| !is_after) } else { a.less(b) }
}

impl Tensor {
    /// The distinct elements, in ascending order. All NaNs count as one value, which comes last.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[3, 1], [3, 2]].unique()?, xt::tensor![1, 2, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// Under `jit` or `vmap`, where their number cannot be known.
    pub fn unique(&self) -> Result<Self> {
        self.check_known("unique", OUTSIDE_JIT)?;
        let sorted = self.sort(..)?;
        sorted.index(ix![sorted.run_starts()?])
    }

    /// As [`unique`](Self::unique), with the values' positions and counts.
    ///
    /// ```
    /// let unique = xt::tensor![7, 5, 7].unique_all()?;
    /// assert_eq!((unique.values, unique.counts), (xt::tensor![5, 7], xt::tensor![1, 2]));
    /// assert_eq!((unique.indices, unique.inverse), (xt::tensor![1, 0], xt::tensor![1, 0, 1]));
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// Under `jit` or `vmap`, where their number cannot be known.
    #[doc(alias("unique_counts", "unique_inverse"))]
    pub fn unique_all(&self) -> Result<Unique> {
        self.check_known("unique_all", OUTSIDE_JIT)?;
        let order = self.argsort(..)?;
        let sorted = self.take(&order, ..)?;
        let is_start = sorted.run_starts()?;
        let starts = is_start.nonzero()?.squeeze(1)?;
        let mut inverse = order.zeros_like();
        inverse.assign(ix![&order], crate::sub(is_start.cumsum(0)?, 1)?)?;
        Ok(Unique {
            values: sorted.take(&starts, 0)?,
            indices: order.take(&starts, 0)?,
            inverse: inverse.into_shape(self.shape())?,
            counts: starts.pad(&[[0, 1]], self.numel())?.diff(1, 0)?,
        })
    }

    /// Where a sorted vector has a value that it has not had before.
    fn run_starts(&self) -> Result<Self> {
        let later = self.numel().saturating_sub(1);
        let first = self.constant(true, DType::Bool, &[self.numel() - later]);
        concatenate([first, precedes(&self.slice_axis(0, Span::new(0, later))?, &self.index(ix![1..])?)?], 0)
    }

    /// For each value, the first position in this ascending vector at which inserting it keeps the order.
    ///
    /// The dtypes promote, and NaN is the largest value.
    ///
    /// ```
    /// let (edges, values) = (xt::tensor![1, 3, 5], xt::tensor![3, 6]);
    /// assert_eq!(edges.searchsorted(&values)?, xt::tensor![1, 3]);
    /// assert_eq!(edges.searchsorted_right(&values)?, xt::tensor![2, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this is not a vector.
    #[doc(alias = "bucketize")]
    pub fn searchsorted(&self, values: &Self) -> Result<Self> {
        self.searched(values, false).map_err(|error| error.within("searchsorted"))
    }

    /// As [`searchsorted`](Self::searchsorted), but the last such position.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 3, 3, 5].searchsorted_right(&xt::tensor![3])?, xt::tensor![3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this is not a vector.
    #[doc(alias = "digitize")]
    pub fn searchsorted_right(&self, values: &Self) -> Result<Self> {
        self.searched(values, true).map_err(|error| error.within("searchsorted_right"))
    }

    fn searched(&self, values: &Self, right: bool) -> Result<Self> {
        let (own, dtype) = (self.shape(), self.dtype().promote(values.dtype()));
        ensure!(own.len() == 1, Shape, "searchsorted", "needs a vector to search, but the shape is {own:?}");
        if self.numel() == 0 {
            return values.constant_like(0, DType::Int64);
        }
        let (sorted, all) =
            (self.detach().to_dtype(dtype)?, values.detach().to_dtype(dtype)?.into_shape(&[values.numel()])?);
        apply(Op::Search { right }, &[&sorted, &all])?.into_shape(values.shape())
    }

    /// How often each of 0, 1, 2 and so on occurs in a vector, up to the greatest, in at least `min_length` bins.
    ///
    /// ```
    /// assert_eq!(xt::tensor![2, 0, 2].bincount(0)?, xt::tensor![1, 0, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this is not a vector of integers, or one is negative or too large. Also if it is traced or batched, since
    /// the result's size is then unknown: [`index_add`](Self::index_add) counts into a fixed number of bins.
    pub fn bincount(&self, min_length: usize) -> Result<Self> {
        self.bincount_weighted(&self.constant(1, DType::Int64, self.shape()), min_length)
    }

    /// As [`bincount`](Self::bincount), but adds up a weight for each element, in the dtype of their `sum`.
    ///
    /// ```
    /// let totals = xt::tensor![1, 0, 1].bincount_weighted(&xt::tensor![0.5, 2.0, 1.0], 3)?;
    /// assert_eq!(totals, xt::tensor![2.0, 1.5, 0.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `bincount`, or if the weights have another shape.
    pub fn bincount_weighted(&self, weights: &Self, min_length: usize) -> Result<Self> {
        let (name, own, given) = ("bincount", self.shape(), weights.shape());
        ensure!(own.len() == 1, Shape, name, "needs a vector, but the shape is {own:?}");
        ensure!(own == given, Shape, name, "the weights have the shape {given:?}, but the values have {own:?}");
        let greatest = self.naturals(name, "values").map(|all| all.max(..))?;
        let needed = if self.numel() == 0 { 0 } else { u128::from(greatest?.item::<u64>()?) + 1 };
        self.check_natural(name, "values", needed)?;
        let (bins, dtype) = (min_length.max(needed.try_into().unwrap_or(usize::MAX)), weights.dtype().to_total());
        check_size(name, &[bins], dtype)?;
        let tally = |weights: &Self| {
            let (zeros, places) = (weights.constant(0, weights.dtype(), &[bins]), self.to_dtype(DType::Int64)?);
            apply(Op::Scatter { write: Write::Add, axis: 0 }, &[&zeros, &places, weights])
        };
        weights.to_dtype(dtype).and_then(|weights| weights.computing_wide(tally)).map_err(|error| error.within(name))
    }

    /// In an unsigned dtype, a tensor that must hold integers from 0 up. A negative one becomes huge, so that finding
    /// the greatest, or the sum, shows it too.
    pub(super) fn naturals(&self, name: &'static str, what: &str) -> Result<Self> {
        ensure!(!self.dtype().is_float(), DType, name, "the {what} must be integers, but are {}", self.dtype());
        self.check_known(name, OUTSIDE_JIT)?;
        self.to_dtype(if self.dtype().is_unsigned() { self.dtype() } else { DType::UInt64 })
    }

    /// Checks that no element is negative, given a bound on the [`naturals`](Self::naturals).
    pub(super) fn check_natural(&self, name: &'static str, what: &str, bound: u128) -> Result<()> {
        if bound > i64::MAX as u128 {
            let least: Scalar = self.min(..)?.scalar(name)?;
            ensure!(least.to_f64() >= 0.0, Argument, name, "the {what} cannot be negative, but one is {least}");
        }
        Ok(())
    }

    /// For each label a `float32` row of `classes` zeros with a 1 at the label, on a new last axis.
    ///
    /// This is NumPy's `eye(classes)[labels]`, so a negative label counts from the end.
    ///
    /// ```
    /// assert_eq!(xt::tensor![2, 0].one_hot(3)?, xt::tensor![[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the labels are not integers, one is out of range, or the result is too large.
    pub fn one_hot(&self, classes: usize) -> Result<Self> {
        let encode = || {
            let all = Self::iota(self.device(), &[classes])?;
            all.take(self, 0)?.unsqueeze(-1)?.equal(all)?.to_dtype(DType::Float32)
        };
        encode().map_err(|error| error.within("one_hot"))
    }
}
