//! Reductions that are formulas over the simple ones.

use super::reduce::{Reduced, reductions};
use crate::op::{Reduction, Sort};
use crate::shape::Axes;
use crate::{IntoAxes, Keep, Result, Tensor, div, mul, select, sub};

reductions! {
    /// The average over some axes, in a float dtype. That of nothing is NaN.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1.0, 2.0], [3.0, 5.0]].mean(-1)?, xt::tensor![1.5, 4.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    mean => average();
    /// The unbiased variance over some axes: the squared deviations over one less than their count.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1.0, 5.0].var(..)?, xt::scalar(8.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias("variance", "unbiased"))]
    var => spread(1, false);
    /// The variance with the full count as divisor, as in NumPy.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1.0, 5.0].var_biased(..)?, xt::scalar(4.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    var_biased => spread(0, false);
    /// The square root of the unbiased variance.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1.0, 4.0, 7.0].std(..)?, xt::scalar(3.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    std => spread(1, true);
    /// The square root of the biased variance.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1.0, 5.0].std_biased(..)?, xt::scalar(2.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    std_biased => spread(0, true);
    /// The middle value over some axes, or the mean of the middle two. NaN propagates.
    ///
    /// ```
    /// assert_eq!(xt::tensor![9.0, 1.0, 2.0, 4.0].median(..)?, xt::scalar(3.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    median => middle();
    /// The square root of the sum of squares over some axes. Its gradient at zero is 0.
    ///
    /// ```
    /// assert_eq!(xt::tensor![3.0, -4.0].frobenius_norm(..)?, xt::scalar(5.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "norm")]
    frobenius_norm => length();
    /// `log(sum(exp(x)))` over some axes, without overflow.
    ///
    /// ```
    /// assert_eq!(format!("{:.2}", xt::tensor![1000.0, 1000.0].logsumexp(..)?), "1000.69");
    /// # Ok::<(), xt::Error>(())
    /// ```
    logsumexp => log_total();
}

/// The square root, with a gradient of 0 at 0.
fn root(square: &Tensor) -> Result<Tensor> {
    if !square.has_past() {
        return Ok(square.sqrt());
    }
    let is_zero = square.equal(0)?;
    select(&is_zero, 0, select(&is_zero, 1, square)?.sqrt())
}

impl Tensor {
    fn average(&self, name: &'static str, axes: &Axes) -> Result<Self> {
        let reduced = Reduced::new(name, self, axes)?;
        self.computing_in_float(|x| div(reduced.apply(Reduction::Sum, x)?, reduced.count))
    }

    fn spread(&self, name: &'static str, axes: &Axes, correction: usize, is_deviation: bool) -> Result<Self> {
        let reduced = Reduced::new(name, self, axes)?;
        self.computing_in_float(|x| {
            let centred = sub(x, div(reduced.keeping(Reduction::Sum, x)?, reduced.count)?)?;
            let squares = reduced.apply(Reduction::Sum, &mul(&centred, &centred)?)?;
            let variance = div(squares, reduced.count.saturating_sub(correction))?;
            if is_deviation { root(&variance) } else { Ok(variance) }
        })
    }

    fn middle(&self, name: &'static str, axes: &Axes) -> Result<Self> {
        let reduced = Reduced::new(name, self, axes)?;
        if reduced.count == 0 {
            return self.average(name, axes);
        }
        self.computing_in_float(|x| {
            let (rows, ranks) = (reduced.rows(x)?, (reduced.count - 1) / 2..reduced.count / 2 + 1);
            let mut middle = rows.sorted_rows(Sort { descending: false, ranks, indices: false })?;
            if reduced.count % 2 == 0 {
                // Halving first would lose subnormals, and adding first may overflow.
                let sum = middle.sum(Keep(-1))?;
                middle = select(&sum.isinf(), div(&middle, 2)?.sum(Keep(-1))?, div(&sum, 2)?)?;
            }
            select(&rows.detach().max(Keep(-1))?.isnan(), f64::NAN, middle)?.into_shape(&reduced.shape)
        })
    }

    fn length(&self, name: &'static str, axes: &Axes) -> Result<Self> {
        let reduced = Reduced::new(name, self, axes)?;
        self.computing_in_float(|x| root(&reduced.apply(Reduction::Sum, &mul(x, x)?)?))
    }

    fn log_total(&self, name: &'static str, axes: &Axes) -> Result<Self> {
        let reduced = Reduced::new(name, self, axes)?;
        self.computing_in_float(|x| {
            let peak = reduced.keeping(Reduction::Max, &x.detach())?;
            let shift = select(&peak.isfinite(), &peak, 0)?;
            let total = reduced.keeping(Reduction::Sum, &sub(x, &shift)?.exp())?;
            crate::add(total.log(), shift)?.into_shape(&reduced.shape)
        })
    }
}
