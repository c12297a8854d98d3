//! Iterating over the first axis.

use std::iter::FusedIterator;
use std::ops::Range;

use crate::{Result, Tensor, ensure, or_panic};

impl Tensor {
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
    pub fn iter(&self) -> Result<Iter> {
        ensure!(self.ndim() > 0, Shape, "iter", "a tensor of rank 0 has no axis to iterate over; call `item`");
        Ok(Iter { positions: 0..self.shape()[0], tensor: self.clone() })
    }
}

/// The slices of a tensor along its first axis. See [`Tensor::iter`].
#[derive(Clone, Debug)]
pub struct Iter {
    tensor: Tensor,
    positions: Range<usize>,
}

impl Iter {
    fn at(&self, position: Option<usize>) -> Option<Tensor> {
        position.map(|position| or_panic(self.tensor.row(position)))
    }
}

impl Iterator for Iter {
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

impl DoubleEndedIterator for Iter {
    fn next_back(&mut self) -> Option<Tensor> {
        let position = self.positions.next_back();
        self.at(position)
    }
}

impl ExactSizeIterator for Iter {}
impl FusedIterator for Iter {}

/// As [`Tensor::iter`], but panics if the rank is 0.
impl IntoIterator for &Tensor {
    type Item = Tensor;
    type IntoIter = Iter;

    #[track_caller]
    fn into_iter(self) -> Iter {
        or_panic(self.iter())
    }
}
