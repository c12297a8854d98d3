//! Plain ndarray arrays, and the ways between them and tensors.

mod conversions;
mod extension;
mod typed;
