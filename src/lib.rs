//! Tensors for ndarray users: NumPy's operations with `grad`, `vmap`, `jit` and automatic fusion.
//!
//! ```
//! use xt::prelude::*;
//!
//! let x = xt::make().seed(7).randn([32, 64])?;
//! let centred = &x - x.mean(Keep(-1))?;
//! let largest: f32 = centred.abs().max(..)?.item()?;
//! assert!(largest > 1.0);
//! # Ok::<(), xt::Error>(())
//! ```
//!
//! Operators, functions of one tensor and the plain creation functions return a [`Tensor`], and panic at the
//! caller's line on bad input. Whatever takes an axis, a shape, an index or a second tensor returns a [`Result`].

mod create;
#[cfg(feature = "io")]
pub mod io;

#[cfg(feature = "autograd")]
pub use xt_autograd::*;
pub use xt_core::api::*;
pub use xt_core::{ix, tree, with_element};
pub use xt_cpu::*;
#[cfg(feature = "nn")]
pub use xt_nn as nn;
#[cfg(feature = "init")]
pub use xt_nn_init::*;
#[cfg(feature = "seq")]
pub use xt_seq::*;

pub use self::create::*;

/// What most programs use.
pub mod prelude {
    pub use crate::DType::{self, *};
    #[cfg(feature = "init")]
    pub use crate::Init;
    #[cfg(feature = "distributions")]
    pub use crate::Sample;
    pub use crate::{ArrayExt, Keep, Tensor, ToCpu, Tree, ix, jit, tensor, vmap};
    #[cfg(feature = "autograd")]
    pub use crate::{Backward, grad, tape, value_and_grad};
}

/// Runs the code in the README and the manual as tests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal)*) => {
            $(#[doc = include_str!($path)] struct $name;)*
        };
    }
    pages!(Readme "../README.md" Guide "../docs/guide.md" Nn "../docs/nn.md");
}
