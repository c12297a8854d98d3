//! Each initializer against its exact distribution.

use xt::prelude::*;
use xt::{Fan, Result, VarianceScaling, WeightDistribution, WeightLayout};

use crate::statistics::*;

/// The fans are 360 in and 1,080 out.
const SHAPE: [usize; 4] = [3, 3, 40, 120];

#[track_caller]
fn assert_law(weights: &Tensor, distribution: WeightDistribution, variance: f64) {
    let standard = weights / variance.sqrt();
    match distribution {
        WeightDistribution::Uniform => assert_follows(&standard, |x| 0.5 + x / 12f64.sqrt()),
        WeightDistribution::Normal => assert_follows(&standard, normal_cdf),
        WeightDistribution::TruncatedNormal => {
            let density = (-2f64).exp() / std::f64::consts::TAU.sqrt();
            let deviation = (1.0 - 4.0 * density / (1.0 - 2.0 * normal_cdf(-2.0))).sqrt();
            assert_follows(&(standard * deviation), truncated_cdf(-2.0, 2.0));
        }
    }
}

#[test]
fn the_named_initializers_follow_their_laws() -> Result<()> {
    use WeightDistribution::*;
    let make = |seed| xt::make().seed(seed);
    assert_law(&make(1).glorot_uniform(SHAPE)?, Uniform, 2.0 / 1440.0);
    assert_law(&make(2).glorot_normal(SHAPE)?, Normal, 2.0 / 1440.0);
    assert_law(&make(3).he_uniform(SHAPE)?, Uniform, 2.0 / 360.0);
    assert_law(&make(4).he_normal(SHAPE)?, Normal, 2.0 / 360.0);
    assert_law(&make(5).lecun_uniform(SHAPE)?, Uniform, 1.0 / 360.0);
    assert_law(&make(6).lecun_normal(SHAPE)?, Normal, 1.0 / 360.0);
    assert_law(&make(7).batch_dims([50]).he_normal([20, 40])?.reveal_batch_dims(), Normal, 2.0 / 20.0);
    Ok(())
}

#[test]
fn every_rule_follows_its_law() -> Result<()> {
    use WeightDistribution::*;
    let mut generator = xt::Generator::new(8);
    for (layout, shape) in [(WeightLayout::InOut, SHAPE), (WeightLayout::OutIn, [120, 40, 3, 3])] {
        for (fan, count) in [(Fan::In, 360.0), (Fan::Out, 1080.0), (Fan::Average, 720.0)] {
            for distribution in [Uniform, Normal, TruncatedNormal] {
                let rule = VarianceScaling { gain: 3.0, fan, distribution, layout };
                assert_law(
                    &xt::make().generator(&mut generator).variance_scaling(shape, rule)?,
                    distribution,
                    9.0 / count,
                );
            }
        }
    }
    Ok(())
}

/// Each coordinate of a uniformly random direction in three dimensions is uniform on [-1, 1].
#[test]
fn orthogonal_matrices_are_uniform() -> Result<()> {
    let matrices = xt::make().batch_dims([20_000]).seed(9).orthogonal([3, 3])?.reveal_batch_dims();
    for at in 0..9 {
        assert_follows(&matrices.index(ix![.., at / 3, at % 3])?, |x| (x + 1.0) / 2.0);
    }
    Ok(())
}
