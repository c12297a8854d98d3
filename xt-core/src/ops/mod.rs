//! The operations that users call. Each settles dtypes, axes and shapes, and then composes primitives.

pub(crate) mod arg;
pub(crate) mod binary;
mod cast;
pub(crate) mod compare;
pub(crate) mod counting;
mod create;
pub(crate) mod einsum;
pub(crate) mod formulas;
pub(crate) mod index;
pub(crate) mod iter;
pub(crate) mod join;
pub(crate) mod maker;
mod matrix;
mod operators;
mod order;
mod quantile;
pub(crate) mod ranges;
pub(crate) mod rearrange;
mod reduce;
pub(crate) mod select;
mod shape;
mod statistics;
pub(crate) mod unary;
mod view;
mod windows;
