//! The rule behind Glorot's, He's and LeCun's initializers.

use std::f64::consts::SQRT_2;

use xt_core::{Maker, Result, Tensor};

use crate::fans::{Fan, Fans, WeightLayout};

pub(crate) const NAME: &str = "variance_scaling";

/// The deviation of a standard normal that is truncated to [-2, 2].
const TRUNCATED_DEVIATION: f64 = 0.879_625_661_034_239_8;

/// The shape of the weights' distribution. Each has the same variance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WeightDistribution {
    /// Uniform around zero.
    Uniform,
    /// Normal.
    #[default]
    Normal,
    /// A normal cut at two of its deviations, and widened to make up for that.
    TruncatedNormal,
}

/// Values around zero with the variance `gain² / fan`. The default is [`LECUN_NORMAL`](Self::LECUN_NORMAL).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VarianceScaling {
    /// The factor on the deviation. JAX's `scale` is its square.
    pub gain: f64,
    /// What the variance is divided by.
    pub fan: Fan,
    /// The shape of the distribution.
    pub distribution: WeightDistribution,
    /// How the fans are read from the shape.
    pub layout: WeightLayout,
}

impl VarianceScaling {
    /// Normal, with the gain 1 over the inputs.
    pub const LECUN_NORMAL: Self =
        Self { gain: 1.0, fan: Fan::In, distribution: WeightDistribution::Normal, layout: WeightLayout::InOut };
    /// Uniform, with the gain 1 over the inputs.
    pub const LECUN_UNIFORM: Self = Self::LECUN_NORMAL.distribution(WeightDistribution::Uniform);
    /// Normal, with the gain √2 over the inputs.
    pub const HE_NORMAL: Self = Self::LECUN_NORMAL.gain(SQRT_2);
    /// Uniform, with the gain √2 over the inputs.
    pub const HE_UNIFORM: Self = Self::LECUN_UNIFORM.gain(SQRT_2);
    /// Normal, with the gain 1 over the mean of the inputs and outputs.
    pub const GLOROT_NORMAL: Self = Self::LECUN_NORMAL.fan(Fan::Average);
    /// Uniform, with the gain 1 over the mean of the inputs and outputs.
    pub const GLOROT_UNIFORM: Self = Self::LECUN_UNIFORM.fan(Fan::Average);

    /// Replaces the gain, for example by [`Nonlinearity::gain`](crate::Nonlinearity::gain).
    #[must_use]
    pub const fn gain(self, gain: f64) -> Self {
        Self { gain, ..self }
    }

    /// Sets the fan.
    #[must_use]
    pub const fn fan(self, fan: Fan) -> Self {
        Self { fan, ..self }
    }

    /// Sets the distribution.
    #[must_use]
    pub const fn distribution(self, distribution: WeightDistribution) -> Self {
        Self { distribution, ..self }
    }

    /// Sets the layout.
    #[must_use]
    pub const fn layout(self, layout: WeightLayout) -> Self {
        Self { layout, ..self }
    }

    pub(crate) fn draw(self, maker: Maker, sizes: &[isize]) -> Result<Tensor> {
        // Only an empty weight has a fan below 1.
        let fan = Fans::checked(NAME, &maker, sizes, self.layout, self.gain)?.get(self.fan).max(1.0);
        let deviation = self.gain / fan.sqrt();
        match self.distribution {
            _ if deviation == 0.0 => maker.zeros(sizes),
            WeightDistribution::Uniform => maker.uniform(sizes, -3f64.sqrt() * deviation, 3f64.sqrt() * deviation),
            WeightDistribution::Normal => maker.normal(sizes, 0.0, deviation),
            WeightDistribution::TruncatedNormal => {
                let wider = deviation / TRUNCATED_DEVIATION;
                maker.truncated_normal(sizes, 0.0, wider, -2.0 * wider..2.0 * wider)
            }
        }
    }
}

impl Default for VarianceScaling {
    fn default() -> Self {
        Self::LECUN_NORMAL
    }
}
