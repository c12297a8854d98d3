//! The truncated normal distribution, by inverting its distribution function.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::ops::Range;

use super::distributions::{check_moments, values_within};
use crate::{DType, IntoShape, Maker, Result, Tensor, add, div, ensure, mul, select, sub};

const NAME: &str = "truncated_normal";

/// How many deviations from the mean a range may start. Further out, probabilities come close to underflow.
const FURTHEST: f64 = 30.0;

/// The chance that a standard normal value is less than `x`.
fn chance_below(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// The standard normal quantile of `float64` chances in (0, 0.5].
///
/// It starts within 4.5e-4, by formula 26.2.23 of Abramowitz and Stegun, and each of Halley's steps cubes the error.
fn lower_quantile(chance: &Tensor, steps: usize) -> Result<Tensor> {
    let t = mul(chance.log(), -2)?.sqrt();
    let polynomial = |terms: &[f64]| terms.iter().try_fold(t.filled(0), |sum, &term| add(mul(sum, &t)?, term));
    let ratio = div(polynomial(&[0.010328, 0.802853, 2.515517])?, polynomial(&[0.001308, 0.189269, 1.432788, 1.0])?)?;
    let mut x = sub(ratio, &t)?;
    for _ in 0..steps {
        // `gelu` is x times the distribution function, and keeps its precision in the tail, where `erf` has none.
        let reached = select(&x.less(-1)?, div(x.gelu(), &x)?, mul(add(mul(&x, FRAC_1_SQRT_2)?.erf(), 1)?, 0.5)?)?;
        let newton = mul(mul(sub(reached, chance)?, TAU.sqrt())?, mul(x.square(), 0.5)?.exp())?;
        x = sub(&x, div(&newton, add(mul(mul(&x, &newton)?, 0.5)?, 1)?)?)?;
    }
    Ok(x)
}

impl Maker {
    /// Normal, given that the value is in a range. `mean` and `std` are those before truncation, and either end of
    /// the range may be infinite.
    ///
    /// ```
    /// let x = xt::make().truncated_normal([1000], 0.0, 1.0, -2.0..2.0)?;
    /// assert!(x.abs().max(..)?.item::<f32>()? <= 2.0);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not a float or has no value in the range, the deviation is not positive, the mean or the
    /// deviation is not finite, or the range is more than 30 deviations from the mean.
    #[doc(alias = "trunc_normal")]
    pub fn truncated_normal(self, shape: impl IntoShape, mean: f64, std: f64, range: Range<f64>) -> Result<Tensor> {
        self.truncated(&shape.into_sizes(), mean, std, range)
    }

    fn truncated(self, sizes: &[isize], mean: f64, std: f64, Range { start, end }: Range<f64>) -> Result<Tensor> {
        let dtype = self.float_dtype(NAME)?;
        check_moments(NAME, mean, std)?;
        ensure!(std > 0.0, Argument, NAME, "the deviation is 0");
        ensure!(start < end, Argument, NAME, "the lower bound {start} is not below the upper bound {end}");
        let (a, b) = ((start - mean) / std, (end - mean) / std);
        let gap = a.max(-b).max(0.0);
        ensure!(gap <= FURTHEST, Argument, NAME, "[{start}, {end}) is {gap} deviations from the mean, over {FURTHEST}");
        // No draw is further than this.
        let reach = (gap + 9.0) * std;
        let (lower, upper) = (start.max(mean - reach), end.min(mean + reach));
        // Over so narrow a range, the density changes by less than the chances of its ends could resolve.
        if (b - a) * gap.max(1.0) < 1e-7 {
            return self.between(NAME, sizes, start, end);
        }
        // Where the reach is too short to leave the mean's neighbours, the range itself bounds the values.
        let (least, most) =
            values_within(NAME, lower, upper, dtype).or_else(|_| values_within(NAME, start, end, dtype))?;
        let (below, above) = (chance_below(a), chance_below(-b));
        let within = if a > 0.0 { chance_below(-a) - above } else { chance_below(b) - below };
        self.draw(NAME, sizes, |draw| {
            let unit = draw.open_unit()?;
            // Each tail is measured from its own end, so that neither is lost in a sum near 1.
            let (left, right) = (add(mul(&unit, within)?, below)?, add(mul(sub(1, &unit)?, within)?, above)?);
            let x = lower_quantile(&left.minimum(&right)?, if dtype == DType::Float64 { 2 } else { 1 })?;
            let values = add(mul(select(&left.less(&right)?, &x, -&x)?, std)?, mean)?;
            values.maximum(least)?.minimum(most)?.to_dtype(dtype)
        })
    }
}
