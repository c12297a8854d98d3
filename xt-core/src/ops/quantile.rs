//! Quantiles.

use super::reduce::Reduced;
use crate::op::Sort;
use crate::shape::{Axes, joined};
use crate::{IntoAxes, Keep, Result, Tensor, add, ensure, mul, select, sub};

impl Tensor {
    /// The value a share `q` of the way through the sorted elements of some axes, interpolated linearly.
    ///
    /// The result is of a float dtype. NaN propagates, and the quantile of nothing is NaN. Between an infinity and
    /// a number lies the infinity, as for [`median`](Self::median).
    ///
    /// ```
    /// assert_eq!(xt::tensor![4.0, 1.0, 2.0].quantile(0.75, ..)?, xt::scalar(3.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `q` is not from 0 to 1, or an axis is out of range or repeated.
    #[doc(alias = "percentile")]
    pub fn quantile(&self, q: f64, axes: impl IntoAxes) -> Result<Self> {
        self.interpolated("quantile", &[q], &axes.into_axes())?.squeeze(0)
    }

    /// Several [`quantile`](Self::quantile)s from one sort, along a new first axis.
    ///
    /// ```
    /// assert_eq!(xt::tensor![4.0, 1.0, 2.0].quantiles(&[0.25, 1.0], ..)?, xt::tensor![1.5, 4.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `quantile`.
    pub fn quantiles(&self, qs: &[f64], axes: impl IntoAxes) -> Result<Self> {
        self.interpolated("quantiles", qs, &axes.into_axes())
    }

    fn interpolated(&self, name: &'static str, qs: &[f64], axes: &Axes) -> Result<Self> {
        for q in qs {
            ensure!((0.0..=1.0).contains(q), Argument, name, "q must be from 0 to 1, but is {q}");
        }
        let reduced = Reduced::new(name, self, axes)?;
        let shape = joined(&[&[qs.len()], &reduced.shape]);
        if reduced.count == 0 || qs.is_empty() {
            return self.mean(axes.clone())?.expanded(name, &shape);
        }
        // Stepping from the nearer rank keeps the ends exact, and the result monotonic in `q`.
        let places = qs.iter().map(|q| q * (reduced.count - 1) as f64);
        let near: Vec<f64> = places.clone().map(f64::round).collect();
        let far: Vec<f64> = places.clone().map(|place| place.floor() + place.ceil() - place.round()).collect();
        let weights: Vec<f64> = places.map(|place| (place - place.round()).abs()).collect();
        let (first, last) =
            near.iter().chain(&far).fold((f64::MAX, 0.0), |ends, rank| (rank.min(ends.0), rank.max(ends.1)));
        let sort = Sort { descending: false, ranks: first as usize..last as usize + 1, indices: false };
        self.computing_in_float(|x| {
            let (rows, make) = (reduced.rows(x)?, || x.device().make());
            let sorted = rows.sorted_rows(sort)?;
            let at = |ranks: &[f64]| {
                sorted.take(&make().tensor(Vec::from_iter(ranks.iter().map(|rank| (rank - first) as i64)))?, -1)
            };
            let (near, far, weight) = (at(&near)?, at(&far)?, make().tensor(weights)?.to_dtype(x.dtype())?);
            let gap = sub(&far, &near)?;
            // Where the gap is not finite, the two are weighted apart. They are one element if the weight is 0.
            let share = select(&weight.equal(0)?, 0.5, &weight)?;
            let apart = add(mul(&near, sub(1, &share)?)?, mul(far, share)?)?;
            let between = select(&gap.isfinite(), add(near, mul(&gap, weight)?)?, apart)?;
            select(&rows.detach().max(Keep(-1))?.isnan(), f64::NAN, between)?.moveaxis(-1, 0)?.into_shape(&shape)
        })
    }
}
