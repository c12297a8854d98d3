//! xt's tensor, its operations and transforms, and the traits that backends implement.
//!
//! Most users want the crate `xt`, which adds a backend and re-exports this one. The modules here are for the crates
//! that extend it, and `xt` does not show them:
//!
//! | to write | use |
//! | --- | --- |
//! | a backend | [`backend`], [`op`], [`layout`], [`element`] |
//! | operations | [`shape`], [`primitive`], [`ensure!`], [`error!`], [`Maker::create`] |
//! | a transform | [`history`], [`batch`], [`transform`], [`tracing`], [`random::keys`] |
//! | a file format | [`bytes`] |

pub mod backend;
pub mod batch;
mod buffer;
pub mod bytes;
mod device;
mod dtype;
pub mod element;
mod error;
pub mod foreign;
pub mod history;
mod kinds;
pub mod layout;
mod level;
mod limits;
pub mod op;
mod ops;
pub mod primitive;
pub mod random;
mod run;
mod scalar;
mod scope;
pub mod shape;
mod tensor;
pub mod tracing;
pub mod transform;
mod typed;

pub use api::*;
pub use error::or_panic;
pub use tensor::data::{Data, Literal, Nested};

/// What users need, which `xt` re-exports whole.
pub mod api {
    pub use crate::backend::Hardware;
    pub use crate::device::Device;
    pub use crate::dtype::DType;
    pub use crate::element::{Element, Float, Number};
    pub use crate::error::{Error, ErrorKind, Result};
    pub use crate::ops::arg::Arg;
    pub use crate::ops::binary::functions::*;
    pub use crate::ops::binary::strict;
    pub use crate::ops::compare::{Tolerance, assert_close};
    pub use crate::ops::counting::Unique;
    pub use crate::ops::einsum::einsum;
    pub use crate::ops::formulas::Replacements;
    pub use crate::ops::index::{Index, Slice};
    pub use crate::ops::iter::Iter;
    pub use crate::ops::join::{broadcast, concatenate, stack};
    pub use crate::ops::maker::Maker;
    pub use crate::ops::ranges::IntoRange;
    pub use crate::ops::rearrange::{meshgrid, meshgrid_ij};
    pub use crate::ops::select::select;
    pub use crate::ops::unary::neg;
    pub use crate::random::{Generator, seed};
    pub use crate::run::eager::eagerly;
    pub use crate::run::queue::{QUEUE_BYTE_BUDGET, observe, sync};
    pub use crate::run::report::{KernelRun, Report};
    pub use crate::scalar::Scalar;
    pub use crate::shape::{IntoAxes, IntoAxis, IntoShape, Keep, MAX_ELEMENTS, MAX_RANK};
    pub use crate::tensor::Tensor;
    pub use crate::tensor::data::IntoData;
    pub use crate::transform::jit::{Jit, jit};
    pub use crate::transform::tree::Tree;
    pub use crate::transform::vmap::{MapAxes, vmap, vmap_axes};
    pub use crate::typed::*;
    pub use {approx, half, ndarray};

    /// What a [`Tree`] that is written by hand needs. For a struct, [`tree!`](crate::tree!) is enough.
    pub mod tree {
        pub use crate::transform::tree::{Event, Key, walk_part};
    }
}
