//! `grad`, `vmap`, `jit` and the tape, alone and composed.

mod batching;
mod derivatives;
mod devices;
mod jax;
mod jitting;
mod scale;
#[path = "../support/mod.rs"]
mod support;
mod taping;
