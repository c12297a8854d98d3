//! Weight initializers for xt, as methods of [`Maker`].

use xt_core::{IntoShape, Maker, Result, Tensor, ensure};

/// Initializers. They read a shape as `[.., fan_in, fan_out]`, whose leading axes are the receptive field.
pub trait Init {
    /// Normal, with the variance `2 / fan_in`.
    ///
    /// # Errors
    /// If the rank is less than 2, or the dtype is not a float.
    #[doc(alias = "kaiming_normal")]
    fn he_normal(self, shape: impl IntoShape) -> Result<Tensor>;

    /// Uniform around zero, with the variance `2 / fan_in`.
    ///
    /// # Errors
    /// As for [`he_normal`](Self::he_normal).
    #[doc(alias = "kaiming_uniform")]
    fn he_uniform(self, shape: impl IntoShape) -> Result<Tensor>;
}

fn he_deviation(name: &'static str, sizes: &[isize]) -> Result<f64> {
    ensure!(sizes.len() >= 2, Shape, name, "needs rank 2 or more to find the fans, but the shape is {sizes:?}");
    let fan_in: f64 = sizes[..sizes.len() - 1].iter().map(|&size| size as f64).product();
    Ok((2.0 / fan_in.max(1.0)).sqrt())
}

impl Init for Maker {
    fn he_normal(self, shape: impl IntoShape) -> Result<Tensor> {
        let sizes = shape.into_sizes();
        self.normal(&sizes, 0.0, he_deviation("he_normal", &sizes)?).map_err(|error| error.within("he_normal"))
    }

    fn he_uniform(self, shape: impl IntoShape) -> Result<Tensor> {
        let sizes = shape.into_sizes();
        let bound = 3f64.sqrt() * he_deviation("he_uniform", &sizes)?;
        self.uniform(&sizes, -bound, bound).map_err(|error| error.within("he_uniform"))
    }
}
