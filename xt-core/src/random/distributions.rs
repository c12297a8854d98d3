//! Distributions, as formulas over random bits that fuse into one kernel.

use std::f64::consts::TAU;

use super::keys::Key;
use crate::batch::hide;
use crate::element::rounded;
use crate::op::{Binary, Elementwise, Op};
use crate::shape::{Dims, check_size, joined};
use crate::tensor::apply;
use crate::{DType, IntoShape, Maker, Result, Scalar, Tensor, add, ensure, mul, select, sub};

/// One draw: independent streams of bits in one shape.
pub(super) struct Draw {
    key: Key,
    /// The `vmap` axes, the `batch_dims`, and the shape that was asked for.
    shape: Dims,
}

impl Draw {
    pub fn bits(&self, stream: u8, dtype: DType) -> Result<Tensor> {
        self.key
            .value
            .expanded("random", &self.shape)?
            .primitive(Op::Elementwise(Elementwise::Random { stream, dtype }))
    }

    /// Bits of the width of `float32` or `float64`.
    fn bits_for(&self, stream: u8, float: DType) -> Result<Tensor> {
        self.bits(stream, if float == DType::Float64 { DType::UInt64 } else { DType::UInt32 })
    }

    /// Uniform on [0, 1), in steps that `float32` or `float64` holds exactly.
    fn unit(&self, float: DType) -> Result<Tensor> {
        let (bits, digits) = (self.bits_for(0, float)?, if float == DType::Float64 { 53 } else { 24 });
        let top = integer(Binary::ShiftRight, &bits, &bits.filled(8 * float.size() - digits))?;
        mul(top.to_dtype(float)?, 0.5f64.powi(digits as i32))
    }

    /// `float64`, uniform on (0, 1): the middles of 2^52 equal parts.
    pub fn open_unit(&self) -> Result<Tensor> {
        let bits = self.bits(0, DType::UInt64)?;
        let top = integer(Binary::ShiftRight, &bits, &bits.filled(12))?;
        mul(add(top.to_dtype(DType::Float64)?, 0.5)?, f64::EPSILON)
    }

    /// Normal around 0, by Box and Muller. The radius uses every bit, so `float32` reaches 6.7 deviations.
    fn normal(&self, float: DType, std: f64) -> Result<Tensor> {
        let step = 0.5f64.powi(8 * float.size() as i32);
        let logarithm = mul(add(self.bits_for(0, float)?.to_dtype(float)?, 0.5)?, step)?.log();
        let sine = mul(self.bits_for(1, float)?.to_dtype(float)?, TAU * step)?.sin();
        mul(mul(mul(logarithm, -2)?.sqrt(), sine)?, std)
    }
}

pub(super) fn integer(function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    apply(Op::Elementwise(Elementwise::Binary(function)), &[a, b])
}

/// For a 16-bit float, a share of a value and a least amount: taking off the greater rounds to the next value down.
fn step_down(dtype: DType) -> (f64, f64) {
    let (fraction_bits, least_exponent) = if dtype == DType::Float16 { (10, -24) } else { (7, -133) };
    (0.6 * 0.5f64.powi(fraction_bits), 2f64.powi(least_exponent))
}

/// The greatest value of a float dtype that is less than `bound`.
fn below(bound: f64, dtype: DType) -> f64 {
    let (near, (share, least)) = (rounded(bound, dtype), step_down(dtype));
    match dtype {
        _ if near < bound => near,
        DType::Float64 => near.next_down(),
        DType::Float32 => f64::from((near as f32).next_down()),
        _ => rounded(near - (near.abs() * share).max(least), dtype),
    }
}

/// Rounds `float32` down to a 16-bit float, so that each value has the chance of the interval that it starts.
fn rounded_down(wide: &Tensor, dtype: DType) -> Result<Tensor> {
    let (near, (share, least)) = (wide.to_dtype(dtype)?.to_dtype(wide.dtype())?, step_down(dtype));
    select(&near.greater(wide)?, sub(&near, mul(near.abs(), share)?.maximum(least)?)?, &near)?.to_dtype(dtype)
}

/// The least and the greatest value of a float dtype in [`lower`, `upper`).
pub(super) fn values_within(name: &'static str, lower: f64, upper: f64, dtype: DType) -> Result<(f64, f64)> {
    ensure!(lower < upper, Argument, name, "the lower bound {lower} is not below the upper bound {upper}");
    let ends = [rounded(lower, dtype), rounded(upper, dtype), rounded(upper - lower, dtype.widened())];
    ensure!(ends.iter().all(|end| end.is_finite()), Argument, name, "[{lower}, {upper}) is too wide for {dtype}");
    let (least, most) = (if ends[0] >= lower { ends[0] } else { -below(-lower, dtype) }, below(upper, dtype));
    ensure!(least <= most, Argument, name, "{dtype} has no value in [{lower}, {upper})");
    Ok((least, most))
}

pub(super) fn check_moments(name: &'static str, mean: f64, std: f64) -> Result<()> {
    ensure!(
        mean.is_finite() && std.is_finite(),
        Argument,
        name,
        "the mean {mean} or the deviation {std} is not finite"
    );
    ensure!(std >= 0.0, Argument, name, "the deviation {std} is negative");
    Ok(())
}

impl Maker {
    pub(super) fn draw(
        self,
        name: &'static str,
        sizes: &[isize],
        formula: impl FnOnce(&Draw) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let own = self.full_shape(name, sizes)?;
        let key = Key::new(self.key, self.device);
        let shape = joined(&[&key.axes.iter().map(|axis| axis.1).collect::<Dims>(), &own]);
        check_size(name, &shape, DType::UInt64)?;
        let draw = Draw { key, shape };
        let values = formula(&draw).map_err(|error| error.within(name))?;
        self.finish(draw.key.axes.iter().fold(values, |values, axis| hide(&values, axis.0)))
    }

    pub(super) fn float_dtype(&self, name: &'static str) -> Result<DType> {
        let dtype = self.dtype_or_default();
        ensure!(dtype.is_float(), DType, name, "needs a float dtype, not {dtype}; `randint` draws integers");
        Ok(dtype)
    }

    /// Uniform on [0, 1).
    ///
    /// ```
    /// assert!(xt::make().rand([100])?.max(..)?.item::<f32>()? < 1.0);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not a float.
    #[doc(alias = "randu")]
    pub fn rand(self, shape: impl IntoShape) -> Result<Tensor> {
        self.between("rand", &shape.into_sizes(), 0.0, 1.0)
    }

    /// Uniform on [`lower`, `upper`). No value equals the upper bound, in any dtype.
    ///
    /// ```
    /// assert_eq!(xt::make().uniform([2], 5.0, 6.0)?.floor(), xt::tensor![5.0, 5.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not a float, or has no value in the range or none as large as its width.
    #[doc(alias("rand", "randu"))]
    pub fn uniform(self, shape: impl IntoShape, lower: f64, upper: f64) -> Result<Tensor> {
        self.between("uniform", &shape.into_sizes(), lower, upper)
    }

    pub(super) fn between(self, name: &'static str, sizes: &[isize], lower: f64, upper: f64) -> Result<Tensor> {
        let dtype = self.float_dtype(name)?;
        let (least, most) = values_within(name, lower, upper, dtype)?;
        self.draw(name, sizes, |draw| {
            let (mut values, is_unit) = (draw.unit(dtype.widened())?, (lower, upper) == (0.0, 1.0));
            if !is_unit {
                values = add(mul(values, upper - lower)?, lower)?.maximum(least)?.minimum(most)?;
            }
            if dtype.is_half() { rounded_down(&values, dtype) } else { Ok(values) }
        })
    }

    /// Standard normal.
    ///
    /// ```
    /// assert_eq!(xt::make().seed(1).randn([1000])?.std(..)?.round(), xt::scalar(1.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not a float.
    pub fn randn(self, shape: impl IntoShape) -> Result<Tensor> {
        self.gaussian("randn", &shape.into_sizes(), 0.0, 1.0)
    }

    /// Normal, with a mean and a standard deviation.
    ///
    /// ```
    /// assert_eq!(xt::make().seed(1).normal([1000], 10.0, 2.0)?.mean(..)?.round(), xt::scalar(10.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not a float, the deviation is negative, or either number is not finite.
    #[doc(alias = "randn")]
    pub fn normal(self, shape: impl IntoShape, mean: f64, std: f64) -> Result<Tensor> {
        self.gaussian("normal", &shape.into_sizes(), mean, std)
    }

    fn gaussian(self, name: &'static str, sizes: &[isize], mean: f64, std: f64) -> Result<Tensor> {
        let dtype = self.float_dtype(name)?;
        check_moments(name, mean, std)?;
        self.draw(name, sizes, |draw| {
            let scaled = draw.normal(dtype.widened(), std)?;
            if mean == 0.0 { scaled } else { add(scaled, mean)? }.to_dtype(dtype)
        })
    }

    /// Integers, uniform on a range that leaves out its end. The default dtype is `int64`.
    ///
    /// ```
    /// let dice = xt::make().randint([100], 1..7)?;
    /// assert!(dice.min(..)?.item::<i64>()? >= 1 && dice.max(..)?.item::<i64>()? <= 6);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the range is empty, or the dtype is not an integer that holds all of it.
    pub fn randint<T: Into<i128>>(self, shape: impl IntoShape, range: std::ops::Range<T>) -> Result<Tensor> {
        self.integers(&shape.into_sizes(), range.start.into(), range.end.into())
    }

    fn integers(self, sizes: &[isize], low: i128, high: i128) -> Result<Tensor> {
        let dtype = self.chosen_dtype().unwrap_or(DType::Int64);
        ensure!(dtype.is_integer(), DType, "randint", "needs an integer dtype, not {dtype}");
        ensure!(low < high, Argument, "randint", "the range {low}..{high} is empty");
        let fits = Scalar::Int(low).fits(dtype) && Scalar::Int(high - 1).fits(dtype);
        ensure!(fits, Argument, "randint", "{dtype} does not hold all of {low}..{high}");
        self.dtype(dtype).draw("randint", sizes, |draw| {
            let mut values = draw.bits(0, DType::UInt64)?;
            // The width times a 128-bit fraction, whose bias is under 2^-64.
            if let Ok(width) = u64::try_from(high - low) {
                let width = values.filled(width);
                let finer = integer(Binary::MulHigh, &draw.bits(1, DType::UInt64)?, &width)?;
                let carry = add(mul(&values, &width)?, &finer)?.less(&finer)?;
                values = add(integer(Binary::MulHigh, &values, &width)?, carry)?;
            }
            add(values, low as u64)?.to_dtype(dtype)
        })
    }

    /// 1 with probability `p`, and otherwise 0, in any dtype.
    ///
    /// ```
    /// assert_eq!(xt::make().seed(1).bernoulli([100], 0.5)?.unique()?, xt::tensor![0.0, 1.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `p` is not in [0, 1].
    pub fn bernoulli(self, shape: impl IntoShape, p: f64) -> Result<Tensor> {
        ensure!((0.0..=1.0).contains(&p), Argument, "bernoulli", "the probability {p} is not in [0, 1]");
        let dtype = self.dtype_or_default();
        // 24 bits are enough unless one outcome is rare.
        let float = if (0.01..=0.99).contains(&p) { DType::Float32 } else { DType::Float64 };
        self.draw("bernoulli", &shape.into_sizes(), |draw| draw.unit(float)?.less(p)?.to_dtype(dtype))
    }

    /// The integers below `n`, in random order. The default dtype is `int64`.
    ///
    /// ```
    /// assert_eq!(xt::make().permutation(3)?.sort(0)?, xt::tensor![0, 1, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an integer dtype cannot hold them.
    #[doc(alias("randperm", "shuffle"))]
    pub fn permutation(self, n: usize) -> Result<Tensor> {
        let dtype = self.chosen_dtype().unwrap_or(DType::Int64);
        crate::ops::arg::check_fits("permutation", n.saturating_sub(1).into(), dtype)?;
        let order = |draw: &Draw| draw.bits(0, DType::UInt64)?.argsort(-1)?.to_dtype(dtype);
        self.dtype(dtype).draw("permutation", &n.into_sizes(), order)
    }
}
