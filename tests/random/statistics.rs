//! Tests of fit, each of which a true sample fails about once in 10,000 seeds.

use std::f64::consts::FRAC_1_SQRT_2;

use xt::Result;
use xt::prelude::*;

pub const FLOATS: [DType; 4] = [Float16, BFloat16, Float32, Float64];

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(Float64).to_vec().unwrap()
}

pub fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// The distribution function of a standard normal between two bounds, of which the lower is not far above 0.
pub fn truncated_cdf(lower: f64, upper: f64) -> impl Fn(f64) -> f64 {
    move |x| (normal_cdf(x) - normal_cdf(lower)) / (normal_cdf(upper) - normal_cdf(lower))
}

/// Kolmogorov and Smirnov's test. A 16-bit sample may also be off by the chance of one of its steps.
#[track_caller]
pub fn assert_follows(sample: &Tensor, cdf: impl Fn(f64) -> f64) {
    let (sorted, n) = (values(&sample.sort(..).unwrap()), sample.numel() as f64);
    let gap = |(at, &x): (usize, &f64)| {
        let chance = cdf(x);
        assert!(chance.is_finite(), "{x} has no chance");
        (chance - at as f64 / n).max((at + 1) as f64 / n - chance)
    };
    let distance = sorted.iter().enumerate().map(gap).fold(0.0, f64::max);
    let step = match sample.dtype() {
        Float16 => 0.5f64.powi(11),
        BFloat16 => 0.5f64.powi(8),
        _ => 0.0,
    };
    assert!(distance < 2.23 / n.sqrt() + step, "{n} {} values are {distance} from their law", sample.dtype());
}

/// Pearson's test of indices against their weights, with Wilson and Hilferty's bound. A zero weight must have none.
#[track_caller]
pub fn assert_frequencies(indices: &Tensor, weights: &[f64]) {
    let ones = xt::ones([indices.numel()]);
    let counts = values(&xt::zeros([weights.len()]).index_add(&indices.flatten(), &ones, 0).unwrap());
    let (scale, mut statistic, mut freedom) = (indices.numel() as f64 / weights.iter().sum::<f64>(), 0.0, -1.0f64);
    for (count, expected) in counts.iter().zip(weights.iter().map(|weight| weight * scale)) {
        if expected == 0.0 {
            assert_eq!(*count, 0.0, "a zero weight was drawn");
        } else {
            (statistic, freedom) = (statistic + (count - expected).powi(2) / expected, freedom + 1.0);
        }
    }
    let spread = 2.0 / (9.0 * freedom);
    assert!(statistic < freedom * (1.0 - spread + 3.72 * spread.sqrt()).powi(3), "{counts:?} do not fit {weights:?}");
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, start: &str) {
    let text = outcome.unwrap_err().to_string();
    assert!(text.starts_with(start), "{text:?} does not start with {start:?}");
}
