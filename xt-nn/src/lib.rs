//! Losses, layers as functions, and optimizers for xt.
//!
//! Everything here is made of tensor operations, and so works with the tape, `grad`, `vmap` and `jit`. Layouts and
//! defaults are PyTorch's. Formulas on 16-bit floats compute in `float32`, and round once.

mod activation;
mod attention;
mod convolution;
mod labels;
mod layers;
mod loss;
mod optimizer;
mod pooling;

pub use self::activation::{gelu_tanh, leaky_relu, silu, softplus};
pub use self::attention::{Attention, attention};
pub use self::convolution::{Conv, conv1d, conv2d};
pub use self::layers::{Norm, dropout, embedding, layer_norm, rms_norm};
pub use self::loss::{
    binary_cross_entropy_with_logits, binary_cross_entropy_with_logits_each, cross_entropy, cross_entropy_each,
    squared_error,
};
pub use self::optimizer::{Adam, AdamOptions, Sgd, SgdOptions, clip_grad_norm};
pub use self::pooling::{Pool, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d};
