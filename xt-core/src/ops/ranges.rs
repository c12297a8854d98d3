//! Creating evenly spaced values.

use std::ops::Range;

use super::arg::check_fits;
use crate::shape::check_size;
use crate::{DType, Maker, Result, Scalar, Tensor, add, ensure, mul, select};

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
        let values = if let [Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)] = range
            && [start, stop, step].iter().all(|number| number.unsigned_abs() <= 1 << 64)
        {
            let len = (stop - start + step - step.signum()) / step;
            let ends = [start, start + (len - 1).max(0) * step];
            if len > 0 {
                ends.iter().try_for_each(|&end| check_fits("arange", Scalar::Int(end), self.dtype_or_default()))?;
            }
            // Wrapping arithmetic is exact for values of either 64-bit type.
            let steps = if step == 1 { indices(len)? } else { mul(indices(len)?, step as i64)? };
            let values = if start == 0 { steps } else { add(steps, start as i64)? };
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
    ///
    /// ```
    /// assert_eq!(xt::make().linspace(0, 1, 3)?, xt::tensor![0.0, 0.5, 1.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    pub fn linspace(self, start: impl Into<Scalar>, stop: impl Into<Scalar>, num: usize) -> Result<Tensor> {
        self.repeated("linspace", &self.spaced("linspace", start.into().to_f64(), stop.into().to_f64(), num)?)
    }

    /// `base` to the power of each value of [`linspace`](Self::linspace).
    ///
    /// ```
    /// assert_eq!(xt::make().logspace(0, 2, 3, 10.0)?, xt::tensor![1.0, 10.0, 100.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    pub fn logspace(self, start: impl Into<Scalar>, stop: impl Into<Scalar>, num: usize, base: f64) -> Result<Tensor> {
        let powers = self.spaced("logspace", start.into().to_f64(), stop.into().to_f64(), num)?;
        self.repeated("logspace", &crate::pow(base, powers)?)
    }

    fn spaced(&self, name: &'static str, start: f64, stop: f64, num: usize) -> Result<Tensor> {
        check_size(name, &[num], DType::Float64)?;
        let (indices, last) = (Tensor::iota(self.device, &[num])?.to_dtype(DType::Float64)?, num.max(2) - 1);
        // Halving keeps the width finite for any finite ends.
        let scale = if (stop - start).is_finite() { 1.0 } else { 2.0 };
        let step = (stop / scale - start / scale) / last as f64;
        let values = add(mul(&indices, step)?, start / scale)?;
        let values = if scale == 1.0 { values } else { mul(values, scale)? };
        let values = select(&indices.equal(last)?, stop, values)?;
        // The sum loses a start of -0, or one that is halved or meets an infinite step.
        let is_exact = ((0.0 * step + start / scale) * scale).to_bits() == start.to_bits();
        if is_exact { Ok(values) } else { select(&indices.equal(0)?, start, values) }
    }
}
