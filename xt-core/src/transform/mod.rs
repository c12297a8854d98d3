//! Transforms of functions, and the trees of tensors that they work on.

pub mod jit;
pub mod tree;
pub(crate) mod vmap;
