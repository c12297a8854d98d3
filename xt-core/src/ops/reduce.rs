//! Reductions, scans and softmaxes.

use std::ops::Range;

use crate::op::{Op, Reduction};
use crate::shape::{Axes, Dims, check_axis, count, joined};
use crate::tensor::{apply_shaped, reduce_whole};
use crate::{DType, IntoAxes, IntoAxis, Keep, Result, Tensor, ensure};

/// The checked axes of a reduction.
pub(super) struct Reduced {
    /// In ascending order.
    pub axes: Dims,
    /// The result's shape.
    pub shape: Dims,
    /// The elements that go into each of the result's.
    pub count: usize,
}

impl Reduced {
    #[inline(always)]
    pub fn new(name: &'static str, tensor: &Tensor, given: &Axes) -> Result<Self> {
        let axes = given.sorted(name, tensor.shape())?;
        let (mut shape, mut count) = (Dims::new(), 1);
        for (axis, &size) in tensor.shape().iter().enumerate() {
            if axes.contains(&axis) {
                count *= size;
                if given.keep {
                    shape.push(1);
                }
            } else {
                shape.push(size);
            }
        }
        Ok(Self { axes, shape, count })
    }

    fn of_some(name: &'static str, tensor: &Tensor, given: &Axes) -> Result<Self> {
        let reduced = Self::new(name, tensor, given)?;
        let (axes, shape) = (&reduced.axes, tensor.shape());
        ensure!(
            reduced.count > 0,
            Shape,
            name,
            "there is nothing to choose from: the axes {axes:?} of {shape:?} are empty"
        );
        Ok(reduced)
    }

    /// The runs of neighbouring axes, each of which one primitive reduces.
    #[inline]
    fn runs(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.axes.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len())
    }

    /// Reduces, leaving the axes with size 1.
    pub fn keeping(&self, reduction: Reduction, tensor: &Tensor) -> Result<Tensor> {
        let mut result = None::<Tensor>;
        for axes in self.runs().rev().filter(|axes| count(&tensor.shape()[axes.clone()]) != 1) {
            result = Some(result.as_ref().unwrap_or(tensor).primitive(Op::Reduce(reduction, axes))?);
        }
        Ok(result.unwrap_or_else(|| tensor.clone()))
    }

    pub fn apply(&self, reduction: Reduction, tensor: &Tensor) -> Result<Tensor> {
        match self.runs().next() {
            Some(axes) if self.count != 1 && axes.len() == self.axes.len() => {
                apply_shaped(Op::Reduce(reduction, axes), [tensor], &self.shape)
            }
            _ => self.keeping(reduction, tensor)?.into_shape(&self.shape),
        }
    }

    /// The tensor with the reduced axes merged into one last axis.
    pub fn rows(&self, tensor: &Tensor) -> Result<Tensor> {
        let kept: Dims = (0..tensor.ndim()).filter(|axis| !self.axes.contains(axis)).collect();
        let sizes: Dims = kept.iter().map(|&axis| tensor.shape()[axis]).collect();
        tensor.permuted(joined(&[&kept, &self.axes]))?.into_shape(&joined(&[&sizes, &[self.count]]))
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident => $rule:ident($($argument:expr),*);)*) => {
        impl Tensor {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If an axis is out of range or repeated.
            #[inline]
            pub fn $name(&self, axes: impl IntoAxes) -> Result<Self> {
                self.$rule(stringify!($name), &axes.into_axes(), $($argument),*)
            }
        )*}
    };
}
pub(super) use reductions;

reductions! {
    /// Adds up over some axes. Bools and integers give 64-bit integers.
    ///
    /// ```
    /// use xt::prelude::*;
    /// let x = tensor![[1, 2], [3, 4]];
    /// assert_eq!(x.sum(..)?, xt::scalar(10));
    /// assert_eq!(x.sum(0)?, tensor![4, 6]);
    /// assert_eq!(x.sum(Keep(-1))?, tensor![[3], [7]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "sums")]
    sum => total(Reduction::Sum);
    /// Multiplies over some axes. Bools and integers give 64-bit integers.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].prod(-1)?, xt::tensor![2, 12]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    prod => total(Reduction::Prod);
    /// The least element over some axes, which must not be empty. NaN propagates, and ties share the gradient.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 5], [3, 4]].min(0)?, xt::tensor![1, 4]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "amin")]
    min => extreme(Reduction::Min);
    /// The greatest element over some axes, which must not be empty. NaN propagates, and ties share the gradient.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 5], [3, 4]].max(..)?, xt::scalar(5));
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "amax")]
    max => extreme(Reduction::Max);
    /// Whether no element is zero over some axes.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 0], [3, 4]].all(-1)?, xt::tensor![false, true]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    all => truth(Reduction::Min);
    /// Whether any element is not zero over some axes.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[0, 0], [0, 4]].any(-1)?, xt::tensor![false, true]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    any => truth(Reduction::Max);
    /// The index of the first NaN, or else of the first least element. Several axes count as one, flattened.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[5, 1], [3, 3]].argmin(-1)?, xt::tensor![1, 0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    argmin => position(Reduction::Min);
    /// The index of the first NaN, or else of the first greatest element. Several axes count as one, flattened.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [9, 4]].argmax(..)?, xt::scalar(2));
    /// # Ok::<(), xt::Error>(())
    /// ```
    argmax => position(Reduction::Max);
}

impl Tensor {
    fn total(&self, name: &'static str, axes: &Axes, reduction: Reduction) -> Result<Self> {
        if let Some(total) = self.at_once(axes, reduction) {
            return Ok(total);
        }
        let reduced = Reduced::new(name, self, axes)?;
        self.computing_total(|wide| reduced.apply(reduction, wide))
    }

    fn computing_total(&self, f: impl FnOnce(&Self) -> Result<Self>) -> Result<Self> {
        if self.dtype().is_float() { self.computing_wide(f) } else { f(&self.to_dtype(self.dtype().to_total())?) }
    }

    fn extreme(&self, name: &'static str, axes: &Axes, reduction: Reduction) -> Result<Self> {
        if let Some(extreme) = self.at_once(axes, reduction) {
            return Ok(extreme);
        }
        let reduced = Reduced::of_some(name, self, axes)?;
        self.computing_wide(|wide| reduced.apply(reduction, wide))
    }

    /// The short way to reduce all axes, in the dtypes that no reduction converts.
    #[inline(always)]
    fn at_once(&self, axes: &Axes, reduction: Reduction) -> Option<Self> {
        let is_wide = matches!(self.dtype(), DType::Float32 | DType::Float64 | DType::Int64);
        if is_wide && axes.listed.is_none() && !axes.keep { reduce_whole(reduction, self) } else { None }
    }

    fn truth(&self, name: &'static str, axes: &Axes, reduction: Reduction) -> Result<Self> {
        Reduced::new(name, self, axes)?.apply(reduction, &self.to_dtype(DType::Bool)?)
    }

    fn position(&self, name: &'static str, axes: &Axes, reduction: Reduction) -> Result<Self> {
        let reduced = Reduced::of_some(name, self, axes)?;
        let rows = reduced.rows(&self.detach())?.to_dtype(self.dtype().widened())?;
        rows.primitive(Op::ArgReduce(reduction))?.into_shape(&reduced.shape)
    }

    /// The running sum along an axis. Bools and integers give 64-bit integers.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2, 3].cumsum(-1)?, xt::tensor![1, 3, 6]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range.
    pub fn cumsum(&self, axis: impl IntoAxis) -> Result<Self> {
        self.scan("cumsum", axis.into_axis(), Reduction::Sum)
    }

    /// The running product along an axis. Bools and integers give 64-bit integers.
    ///
    /// ```
    /// assert_eq!(xt::tensor![2, 3, 4].cumprod(-1)?, xt::tensor![2, 6, 24]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range.
    pub fn cumprod(&self, axis: impl IntoAxis) -> Result<Self> {
        self.scan("cumprod", axis.into_axis(), Reduction::Prod)
    }

    fn scan(&self, name: &'static str, axis: isize, reduction: Reduction) -> Result<Self> {
        let axis = check_axis(name, axis, self.shape())?;
        self.computing_total(|wide| wide.primitive(Op::Scan(reduction, axis)))
    }

    /// `exp(x)` over its sum along an axis, without overflow.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1000.0, 1000.0].softmax(-1)?, xt::tensor![0.5, 0.5]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range.
    pub fn softmax(&self, axis: impl IntoAxis) -> Result<Self> {
        self.normalised(axis.into_axis(), false)
    }

    /// The logarithm of the softmax, without underflow.
    ///
    /// ```
    /// assert_eq!(xt::tensor![0.0, 1000.0].log_softmax(-1)?, xt::tensor![-1000.0, 0.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is out of range.
    pub fn log_softmax(&self, axis: impl IntoAxis) -> Result<Self> {
        self.normalised(axis.into_axis(), true)
    }

    fn normalised(&self, axis: isize, log: bool) -> Result<Self> {
        let op = Op::Softmax { log };
        let axis = check_axis(op.name(), axis, self.shape())?;
        let is_apart =
            self.value.layout.strides[self.levels.len() + axis].unsigned_abs() != 1 && self.shape()[axis] > 1;
        let is_primitive_better = match self.numel() {
            0 => true,
            1..1024 => self.has_past(),
            _ => !is_apart && !self.dtype().is_half(),
        };
        if is_primitive_better {
            return self.computing_in_float(|wide| wide.on_rows(axis, |rows| rows.primitive(op)));
        }
        // The formula starts sooner, needs no transposition and fuses with conversions, but its derivative is longer.
        self.computing_in_float(|x| {
            let shifted = crate::sub(x, x.detach().max(Keep(axis))?)?;
            let powers = shifted.exp();
            let total = powers.sum(Keep(axis))?;
            if log { crate::sub(shifted, total.log()) } else { crate::div(powers, total) }
        })
    }
}
