//! Uniform, normal and truncated normal draws, new and in place.

use xt::Result;
use xt::prelude::*;

use crate::statistics::*;

const N: usize = 50_000;

#[test]
fn each_distribution_follows_its_law() -> Result<()> {
    for dtype in FLOATS {
        let make = |seed| xt::make().dtype(dtype).seed(seed);
        assert_follows(&make(1).rand([N])?, |x| x);
        assert_follows(&make(2).uniform([N], -3.0, 5.0)?, |x| (x + 3.0) / 8.0);
        assert_follows(&make(3).randn([N])?, normal_cdf);
        assert_follows(&make(4).normal([N], 1.0, 3.0)?, |x| normal_cdf((x - 1.0) / 3.0));
        let cdf = truncated_cdf(-2.0, 1.0);
        assert_follows(&make(5).truncated_normal([N], 1.0, 2.0, -3.0..3.0)?, |x| cdf((x - 1.0) / 2.0));
    }
    Ok(())
}

#[test]
#[should_panic(expected = "from their law")]
fn a_deviation_that_is_a_tenth_too_wide_is_noticed() {
    assert_follows(&xt::make().seed(1).normal([N], 0.0, 1.1).unwrap(), normal_cdf);
}

#[test]
fn a_truncated_normal_is_right_in_any_range() -> Result<()> {
    let far = f64::INFINITY;
    for (lower, upper) in [(-far, far), (-far, 0.0), (-9.0, -8.0), (-far, -29.0), (0.5, 0.5001), (1e-9, 2e-9)] {
        let draw = |range| xt::make().dtype(Float64).seed(6).truncated_normal([N], 0.0, 1.0, range);
        for sample in [draw(lower..upper)?, -draw(-upper..-lower)?] {
            assert!(sample.min(..)?.item::<f64>()? >= lower && sample.max(..)?.item::<f64>()? <= upper);
            assert_follows(&sample, truncated_cdf(lower, upper));
        }
    }
    Ok(())
}

/// A seed's `float64` uniforms are the chances that its truncated normals invert, to within 2^-53.
#[test]
fn the_quantiles_are_accurate() -> Result<()> {
    let make = || xt::make().dtype(Float64).seed(7);
    for (lower, upper) in [(-8.0, 8.0), (-21.0, -20.0)] {
        let (sample, cdf) = (make().truncated_normal([N], 0.0, 1.0, lower..upper)?, truncated_cdf(lower, upper));
        for (x, chance) in values(&sample).into_iter().zip(values(&make().rand([N])?)) {
            assert!((cdf(x) - chance).abs() < 1e-12, "{x} has the chance {}, not {chance}", cdf(x));
        }
    }
    Ok(())
}

/// Of 4 * 10^7 draws, 11.5 are expected past 5 deviations on each side, and 1,267 past 4.
#[test]
fn the_normal_has_tails() -> Result<()> {
    for dtype in [Float32, Float64] {
        let x = xt::make().dtype(dtype).seed(8).randn([40_000_000])?;
        for (bound, expected) in [(5, 2..28), (4, 1120..1420)] {
            for tail in [x.greater(bound)?, x.less(-bound)?] {
                let count = tail.sum(..)?.item::<i64>()?;
                assert!(expected.contains(&count), "{count} {dtype} values are past {bound}");
            }
        }
    }
    Ok(())
}

#[test]
fn uniform_draws_never_equal_the_upper_bound() -> Result<()> {
    for dtype in FLOATS {
        for (lower, upper) in [(0.0, 1.0), (100.0, 101.0)] {
            let x = xt::make().dtype(dtype).seed(9).uniform([10_000_000], lower, upper)?;
            let (least, most) = (x.min(..)?.item::<f64>()?, x.max(..)?.item::<f64>()?);
            assert!(lower <= least && least < most && most < upper, "{dtype} spans {least} to {most}");
        }
    }
    Ok(())
}

#[test]
fn draws_like_a_tensor_keep_its_properties() -> Result<()> {
    let template = xt::make().dtype(Float16).batch_dims([2]).zeros([3, 4])?;
    for x in [template.rand_like()?, template.randn_like()?] {
        assert_eq!((x.dtype(), x.batch_dims(), x.shape()), (Float16, &[2][..], &[3, 4][..]));
        assert_ne!(x.reveal_batch_dims().index(ix![0])?, x.reveal_batch_dims().index(ix![1])?);
    }
    Ok(())
}

#[test]
fn a_fill_changes_only_its_tensor_and_keeps_a_leaf() -> Result<()> {
    let mut x = xt::zeros([4]).requiring_grad()?;
    let copy = x.clone();
    x.fill_rand_normal(5.0, 0.0)?;
    assert!(x.fill_rand_uniform(-1.0).is_err() && x.requires_grad());
    assert_eq!((x.detach(), copy.detach()), (xt::full([4], 5), xt::zeros([4])));
    let mut flags = xt::make().dtype(Int8).zeros([4])?;
    for (threshold, total) in [(-1.0, 4), (2.0, 0)] {
        flags.fill_rand_binary(threshold)?;
        assert_eq!(flags.sum(..)?.item::<i64>()?, total);
    }
    Ok(())
}

#[test]
fn bad_arguments_are_errors() {
    let integers = || xt::make().dtype(Int32);
    assert_refused(integers().rand([2]), "rand: needs a float dtype, not int32");
    assert_refused(tensor![1].randn_like(), "randn_like: needs a float dtype, not int64");
    assert_refused(xt::make().uniform([2], 1.0, 0.0), "uniform: the lower bound 1 is not below the upper bound 0");
    assert_refused(xt::make().normal([2], 0.0, -1.0), "normal: the deviation -1 is negative");
    assert_refused(xt::zeros([2]).fill_rand_normal(0.0, -1.0), "fill_rand_normal: the deviation -1 is negative");
    assert_refused(xt::zeros([2]).fill_rand_binary(f64::NAN), "fill_rand_binary: the threshold is NaN");
    let truncated = |dtype, std, range| xt::make().dtype(dtype).truncated_normal([2], 0.0, std, range);
    assert_refused(truncated(Float32, 1.0, 1.0..f64::NAN), "truncated_normal: the lower bound 1 is not below");
    assert_refused(truncated(Float32, 0.0, 0.0..1.0), "truncated_normal: the deviation is 0");
    assert_refused(truncated(Float32, 1.0, 40.0..41.0), "truncated_normal: [40, 41) is 40 deviations");
    assert_refused(truncated(BFloat16, 1.0, 1.001..1.002), "truncated_normal: bfloat16 has no value in");
}
