//! Filling tensors from the distributions of `rand_distr`.

use ndarray_rand::rand::SeedableRng;
use ndarray_rand::rand::rngs::StdRng;
pub use ndarray_rand::rand_distr;
use xt_core::backend::out_of_memory;
use xt_core::batch::{hidden, hide, reveal};
use xt_core::ndarray::Array1;
use xt_core::shape::{check_shape, count};
use xt_core::{DType, Element, ErrorKind, IntoShape, Maker, Result, Tensor, error};

use self::rand_distr::Distribution;

const NAME: &str = "sample";

/// Draws from distributions that xt has no kernel for.
pub trait Sample {
    /// Independent draws from any [`rand_distr`] distribution. The default dtype is that of its values.
    ///
    /// They are made now, on one thread of the host, and then copied to the maker's device. Seeds, `batch_dims` and
    /// `vmap` work as for other draws, but a seed's values may change with the version of `rand`.
    ///
    /// ```
    /// use xt_cpu::{Sample, cpu, rand_distr::Gamma};
    /// let waits = cpu().make().seed(1).sample([100], Gamma::new(2.0f32, 0.5).unwrap())?;
    /// assert!(waits.min(..)?.item::<f32>()? > 0.0);
    /// # Ok::<(), xt_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or the draw has no seed and `jit` is tracing it.
    #[doc(alias("random", "random_using"))]
    fn sample<T: Element>(self, shape: impl IntoShape, distribution: impl Distribution<T>) -> Result<Tensor>;
}

impl Sample for Maker {
    fn sample<T: Element>(self, shape: impl IntoShape, distribution: impl Distribution<T>) -> Result<Tensor> {
        let (shape, dtype) = (check_shape(NAME, &shape.into_sizes(), T::DTYPE)?, self.chosen_dtype());
        self.dtype(dtype.unwrap_or(T::DTYPE)).create(NAME, |maker| {
            // Each example along the hidden axes has a seed of its own.
            let seeds = maker.dtype(DType::UInt8).randint([32], 0..256)?;
            let (axes, device) = (Vec::from_iter(hidden(&seeds)), seeds.device());
            let seeds = axes.iter().try_rfold(seeds, |seeds, &(level, size)| reveal(&seeds, level, size))?;
            let whole = Vec::from_iter(axes.iter().map(|axis| axis.1).chain(shape.iter().copied()));
            let (mut values, len) = (Vec::new(), count(&check_shape(NAME, &(&whole).into_sizes(), T::DTYPE)?));
            let seeds = seeds.to_vec::<u8>().map_err(|failure| match failure.kind() {
                ErrorKind::Transform => error!(Transform, NAME, "`jit` cannot trace a host draw; pass it in"),
                _ => failure,
            })?;
            values.try_reserve_exact(len).map_err(|_| out_of_memory(NAME, T::DTYPE, len))?;
            for seed in seeds.as_chunks().0 {
                values.extend((&distribution).sample_iter(StdRng::from_seed(*seed)).take(count(&shape)));
            }
            let values = device.make().tensor(Array1::from(values))?.reshape(whole)?;
            Ok(axes.iter().fold(values, |values, axis| hide(&values, axis.0)))
        })
    }
}
