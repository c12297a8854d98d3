//! Sorting. Every order is stable, NaN is the largest value, and -0 equals 0.

use crate::history::Record;
use crate::op::{Op, Sort};
use crate::shape::{Axes, check_axis};
use crate::tensor::apply;
use crate::{IntoAxes, IntoAxis, Result, Tensor, ensure};

macro_rules! sorts {
    ($($(#[$doc:meta])* $name:ident => $descending:literal, $indices:literal;)*) => {
        impl Tensor {$(
            $(#[$doc])*
            ///
            /// The order is stable, NaN is the largest value, and -0 equals 0. With `..` for the axis, the tensor is
            /// flattened first.
            ///
            /// # Errors
            /// If the axis is out of range.
            pub fn $name(&self, axis: impl IntoAxes) -> Result<Self> {
                self.sorted(stringify!($name), &axis.into_axes(), $descending, $indices)
            }
        )*}
    };
}

sorts! {
    /// Sorts along an axis, the smallest first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[3, 1], [2, 0]].sort(-1)?, xt::tensor![[1, 3], [0, 2]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "stable")]
    sort => false, false;
    /// Sorts along an axis, the largest first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 5, 3].sort_descending(-1)?, xt::tensor![5, 3, 1]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "descending")]
    sort_descending => true, false;
    /// The indices that sort along an axis, the smallest first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![7, 5, 7].argsort(-1)?, xt::tensor![1, 0, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    argsort => false, true;
    /// The indices that sort along an axis, the largest first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![7, 5, 7].argsort_descending(-1)?, xt::tensor![0, 2, 1]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    argsort_descending => true, true;
}

macro_rules! selections {
    ($($(#[$doc:meta])* $name:ident => $descending:literal, $indices:literal;)*) => {
        impl Tensor {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the axis is out of range, or has fewer than `k` elements.
            pub fn $name(&self, k: usize, axis: impl IntoAxis) -> Result<Self> {
                let sort = Sort { descending: $descending, ranks: 0..k, indices: $indices };
                self.first_sorted(stringify!($name), axis.into_axis(), sort)
            }
        )*}
    };
}

selections! {
    /// The `k` largest elements along an axis, the largest first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 5, 3].topk(2, -1)?, xt::tensor![5, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "topK")]
    topk => true, false;
    /// The `k` smallest elements along an axis, the smallest first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 5, 3].topk_ascending(2, -1)?, xt::tensor![1, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "if_descent")]
    topk_ascending => false, false;
    /// The indices of the `k` largest elements along an axis. Of equal ones the earlier comes first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 5, 3].argtopk(2, -1)?, xt::tensor![1, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "argtopK")]
    argtopk => true, true;
    /// The indices of the `k` smallest elements along an axis. Of equal ones the earlier comes first.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 5, 3].argtopk_ascending(2, -1)?, xt::tensor![0, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    argtopk_ascending => false, true;
}

impl Tensor {
    fn sorted(&self, name: &'static str, axis: &Axes, descending: bool, indices: bool) -> Result<Self> {
        let (tensor, axis) = self.along(name, axis)?;
        tensor.on_rows(axis, |rows| rows.sorted_rows(Sort { descending, ranks: 0..tensor.shape()[axis], indices }))
    }

    fn first_sorted(&self, name: &'static str, axis: isize, sort: Sort) -> Result<Self> {
        let (axis, k, shape) = (check_axis(name, axis, self.shape())?, sort.ranks.end, self.shape());
        ensure!(k <= shape[axis], Argument, name, "k is {k}, but axis {axis} of {shape:?} has only {}", shape[axis]);
        self.on_rows(axis, |rows| rows.sorted_rows(sort))
    }

    /// Sorts along the last axis. Values that get a gradient are picked by their order, which that needs too.
    pub(super) fn sorted_rows(&self, sort: Sort) -> Result<Self> {
        if sort.indices || !Record::begin(&[self]).is_recording() {
            return self.primitive(Op::Sort(sort));
        }
        let order = self.primitive(Op::Sort(Sort { indices: true, ..sort }))?;
        apply(Op::Gather { axis: self.ndim() - 1 }, &[self, &order])
    }
}
