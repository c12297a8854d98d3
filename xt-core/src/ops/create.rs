//! Creating tensors.

use std::ops::Range;

use super::arg::check_fits;
use crate::op::{Elementwise, Op};
use crate::run::value::Value;
use crate::shape::{Dims, Ints, check_shape, check_size, joined};
use crate::{DType, Device, IntoData, IntoShape, Result, Scalar, Tensor, add, ensure, mul, or_panic, select};

/// The options of a new tensor, and the functions that create it. It is used up by creating one.
///
/// ```
/// use xt::prelude::*;
/// let x = xt::make().dtype(Int32).batch_dims([8]).zeros([3])?;
/// assert_eq!((x.dtype(), x.batch_dims(), x.shape()), (Int32, &[8][..], &[3][..]));
/// # Ok::<(), xt::Error>(())
/// ```
///
/// Every function here returns an error for a negative size or a shape that is too large. A large tensor is computed
/// when it is needed, or by [`Tensor::compute`].
#[derive(Debug)]
#[must_use]
pub struct Maker {
    pub(crate) device: Device,
    dtype: Option<DType>,
    batch_dims: Ints,
    requires_grad: bool,
    pub(crate) key: Option<u64>,
}

/// The values of `arange`: a stop, `start..stop`, `(start, stop)` or `(start, stop, step)`.
pub trait IntoRange {
    /// The start, the stop and the step.
    fn into_range(self) -> [Scalar; 3];
}

impl<A: Into<Scalar>, B: Into<Scalar>, C: Into<Scalar>> IntoRange for (A, B, C) {
    fn into_range(self) -> [Scalar; 3] {
        [self.0.into(), self.1.into(), self.2.into()]
    }
}

impl<A: Into<Scalar>, B: Into<Scalar>> IntoRange for (A, B) {
    fn into_range(self) -> [Scalar; 3] {
        (self.0, self.1, 1).into_range()
    }
}

impl<T: Into<Scalar>> IntoRange for Range<T> {
    fn into_range(self) -> [Scalar; 3] {
        (self.start, self.end).into_range()
    }
}

macro_rules! stops {
    ($($type:ty)*) => {$(
        impl IntoRange for $type {
            fn into_range(self) -> [Scalar; 3] {
                (0, self).into_range()
            }
        }
    )*};
}
stops!(i32 i64 isize u32 u64 usize f32 f64 Scalar);

impl Maker {
    pub(crate) fn new(device: Device) -> Self {
        Self { device, dtype: None, batch_dims: Ints::new(), requires_grad: false, key: None }
    }

    /// Sets the dtype. The default is `float32`, but data keeps its own.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Sets the device.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Adds leading axes that operations map over and `shape` does not show.
    pub fn batch_dims(self, sizes: impl IntoShape) -> Self {
        Self { batch_dims: sizes.into_sizes(), ..self }
    }

    /// Makes the tensor a leaf, whose gradient `backward` accumulates.
    #[doc(alias = "traced")]
    pub fn requiring_grad(self) -> Self {
        Self { requires_grad: true, ..self }
    }

    /// Takes the dtype, device and `batch_dims` of a tensor.
    pub fn like(self, tensor: &Tensor) -> Self {
        self.dtype(tensor.dtype()).device(tensor.device()).batch_dims(tensor.batch_dims())
    }

    /// The dtype that was set, if any.
    pub fn chosen_dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// Creates a tensor by a formula, for crates that add creation functions.
    ///
    /// `formula` gets a maker with this one's device, seed and `batch_dims`. Its result gets the dtype, and becomes
    /// a leaf if that was asked for.
    ///
    /// # Errors
    /// Those of `formula`, under the name of `operation`.
    pub fn create(self, operation: &'static str, formula: impl FnOnce(Self) -> Result<Tensor>) -> Result<Tensor> {
        let inner = Self { dtype: None, requires_grad: false, batch_dims: self.batch_dims.clone(), ..self };
        let made = formula(inner).and_then(|tensor| self.leaf_if_asked(tensor.to_dtype(self.dtype_or_default())?));
        made.map_err(|error| error.within(operation))
    }

    /// A tensor of Rust data. With `batch_dims`, those must be its leading axes.
    ///
    /// # Errors
    /// If nested lists are ragged, or the data does not start with the `batch_dims`.
    #[doc(alias("xtensor", "to_xtensor", "array"))]
    pub fn tensor(self, data: impl IntoData) -> Result<Tensor> {
        self.adopt(data.into_data()?.into_tensor(self.device)?)
    }

    fn adopt(&self, tensor: Tensor) -> Result<Tensor> {
        let (batch, shape) = (check_shape("tensor", &self.batch_dims, tensor.dtype())?, tensor.shape());
        ensure!(
            shape.starts_with(&batch),
            Shape,
            "tensor",
            "the shape {shape:?} does not start with batch_dims {batch:?}"
        );
        self.finish(tensor.to_dtype(self.dtype.unwrap_or(tensor.dtype()))?)
    }

    /// A tensor of zeros.
    pub fn zeros(self, shape: impl IntoShape) -> Result<Tensor> {
        self.filled("zeros", &shape.into_sizes(), false.into())
    }

    /// A tensor of ones.
    pub fn ones(self, shape: impl IntoShape) -> Result<Tensor> {
        self.filled("ones", &shape.into_sizes(), true.into())
    }

    /// A tensor of one number, cast to the dtype.
    ///
    /// # Errors
    /// If an integer does not fit an integer dtype.
    pub fn full(self, shape: impl IntoShape, value: impl Into<Scalar>) -> Result<Tensor> {
        self.filled("full", &shape.into_sizes(), value.into())
    }

    fn filled(self, name: &'static str, sizes: &[isize], value: Scalar) -> Result<Tensor> {
        let dtype = self.dtype_or_default();
        check_fits(name, value, dtype)?;
        let shape = self.full_shape(name, sizes)?;
        self.finish(Tensor::from_value(Value::constant(value, dtype, self.device, &shape)).copied()?)
    }

    /// 0, 1, 2 and so on, in row-major order.
    pub fn ndarange(self, shape: impl IntoShape) -> Result<Tensor> {
        let shape = check_shape("ndarange", &shape.into_sizes(), DType::Int64)?;
        self.repeated("ndarange", &Tensor::iota(self.device, &shape)?)
    }

    /// The values `start + i * step` that come before `stop`.
    ///
    /// ```
    /// assert_eq!(xt::arange(3)?, xt::tensor![0.0, 1.0, 2.0]);
    /// assert_eq!(xt::make().dtype(xt::DType::Int64).arange((5, 0, -2))?, xt::tensor![5, 3, 1]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the step is zero, or a number is not finite.
    pub fn arange(self, range: impl IntoRange) -> Result<Tensor> {
        self.stepped(range.into_range())
    }

    fn stepped(self, range: [Scalar; 3]) -> Result<Tensor> {
        let [start, stop, step] = range.map(Scalar::to_f64);
        let is_finite = start.is_finite() && stop.is_finite() && step.is_finite();
        ensure!(is_finite && step != 0.0, Argument, "arange", "cannot go from {start} to {stop} in steps of {step}");
        let indices = |len: i128| {
            let shape = [len.clamp(0, usize::MAX as i128) as usize];
            check_size("arange", &shape, DType::Int64)?;
            Tensor::iota(self.device, &shape)
        };
        let values = if let [Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)] = range {
            let len = (stop - start + step - step.signum()) / step;
            let ends = [start, start + (len - 1).max(0) * step];
            if len > 0 {
                ends.iter().try_for_each(|&end| check_fits("arange", Scalar::Int(end), self.dtype_or_default()))?;
            }
            // Wrapping arithmetic is exact for values of either 64-bit type.
            let values = add(mul(indices(len)?, step as i64)?, start as i64)?;
            match ends.map(|end| (end < 0, end > i128::from(i64::MAX))) {
                [(_, false), (_, false)] => values,
                [(false, _), (false, _)] => values.to_dtype(DType::UInt64)?,
                _ => add(mul(indices(len)?, step as f64)?, start as f64)?,
            }
        } else {
            add(mul(indices(((stop - start) / step).ceil() as i128)?, step)?, start)?
        };
        self.repeated("arange", &values)
    }

    /// `num` evenly spaced values from `start` to `stop`, both exactly. NumPy's default `num` is 50.
    pub fn linspace(self, start: impl Into<Scalar>, stop: impl Into<Scalar>, num: usize) -> Result<Tensor> {
        self.repeated("linspace", &self.spaced("linspace", start.into().to_f64(), stop.into().to_f64(), num)?)
    }

    /// `base` to the power of each value of [`linspace`](Self::linspace).
    pub fn logspace(self, start: impl Into<Scalar>, stop: impl Into<Scalar>, num: usize, base: f64) -> Result<Tensor> {
        let powers = self.spaced("logspace", start.into().to_f64(), stop.into().to_f64(), num)?;
        self.repeated("logspace", &crate::pow(base, powers)?)
    }

    fn spaced(&self, name: &'static str, start: f64, stop: f64, num: usize) -> Result<Tensor> {
        check_size(name, &[num], DType::Float64)?;
        let (indices, last) = (Tensor::iota(self.device, &[num])?, num.max(2) - 1);
        // Halving keeps the width finite for any finite ends.
        let scale = if (stop - start).is_finite() { 1.0 } else { 2.0 };
        let step = (stop / scale - start / scale) / last as f64;
        let values = mul(add(mul(&indices, step)?, start / scale)?, scale)?;
        select(&indices.equal(0)?, start, select(&indices.equal(last)?, stop, values)?)
    }

    /// The identity matrix of `n` rows.
    #[doc(alias = "identity")]
    pub fn eye(self, n: usize) -> Result<Tensor> {
        self.eye_offset(n, 0)
    }

    /// A square matrix with ones on its `k`-th diagonal. A positive `k` is above the main one.
    #[doc(alias = "offset")]
    pub fn eye_offset(self, n: usize, k: isize) -> Result<Tensor> {
        let shape = [n.saturating_sub(k.unsigned_abs())];
        check_size("eye", &[n, n], self.dtype_or_default())?;
        let ones = Tensor::from_value(Value::constant(true.into(), self.dtype_or_default(), self.device, &shape));
        self.repeated("eye", &ones.on_diagonal("eye", n, n, k)?)
    }

    pub(crate) fn dtype_or_default(&self) -> DType {
        self.dtype.unwrap_or(DType::Float32)
    }

    /// The `batch_dims` and then these sizes, checked.
    pub(crate) fn full_shape(&self, name: &'static str, sizes: &[isize]) -> Result<Dims> {
        check_shape(name, &self.batch_dims.iter().chain(sizes).copied().collect::<Ints>(), self.dtype_or_default())
    }

    /// Finishes values that are the same for each example of the batch.
    fn repeated(&self, name: &'static str, values: &Tensor) -> Result<Tensor> {
        let shape = joined(&[&self.full_shape(name, &[])?, values.shape()]);
        self.finish(values.to_dtype(self.dtype_or_default())?.expanded(name, &shape)?)
    }

    /// Finishes values whose leading axes are the `batch_dims`.
    pub(crate) fn finish(&self, values: Tensor) -> Result<Tensor> {
        self.leaf_if_asked(if self.batch_dims.is_empty() {
            values
        } else {
            values.hide_batch_dims(self.batch_dims.len())?
        })
    }

    fn leaf_if_asked(&self, tensor: Tensor) -> Result<Tensor> {
        if self.requires_grad { tensor.requiring_grad() } else { Ok(tensor) }
    }
}

impl Tensor {
    /// The row-major index of each position in a shape.
    pub(crate) fn iota(device: Device, shape: &[usize]) -> Result<Self> {
        check_size("iota", shape, DType::Int64)?;
        Self::from_value(Value::constant(0.into(), DType::Int64, device, shape))
            .primitive(Op::Elementwise(Elementwise::Iota))
    }

    /// A maker with this tensor's dtype, device and `batch_dims`.
    pub fn make_like(&self) -> Maker {
        self.device().make().like(self)
    }

    /// Zeros with this tensor's shape, dtype, device and `batch_dims`.
    #[track_caller]
    pub fn zeros_like(&self) -> Self {
        or_panic(self.make_like().zeros(self.shape()))
    }

    /// Ones with this tensor's shape, dtype, device and `batch_dims`.
    #[track_caller]
    pub fn ones_like(&self) -> Self {
        or_panic(self.make_like().ones(self.shape()))
    }

    /// 0, 1, 2 and so on, with this tensor's shape, dtype, device and `batch_dims`.
    #[track_caller]
    pub fn ndarange_like(&self) -> Self {
        or_panic(self.make_like().ndarange(self.shape()))
    }

    /// One number, with this tensor's shape, dtype, device and `batch_dims`.
    ///
    /// # Errors
    /// If an integer does not fit an integer dtype.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        self.make_like().full(self.shape(), value)
    }
}
