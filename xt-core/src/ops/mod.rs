//! The operations that users call. Each settles dtypes, axes and shapes, and then composes primitives.

pub(crate) mod arg;
pub(crate) mod binary;
pub(crate) mod counting;
pub(crate) mod create;
pub(crate) mod einsum;
pub(crate) mod formulas;
pub(crate) mod index;
pub(crate) mod join;
mod matrix;
mod operators;
mod order;
mod quantile;
pub(crate) mod rearrange;
mod reduce;
pub(crate) mod select;
pub(crate) mod shape;
mod statistics;
pub(crate) mod unary;
mod windows;
