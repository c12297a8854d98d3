//! Automatic differentiation for xt, in two styles that share one set of rules.
//!
//! With [`tape`], tensors that are leaves gather their gradients, as in PyTorch and XTensor. With [`grad`] and its
//! kin, functions are transformed, as in JAX. The rules are tensor operations, so both nest to any order, and with
//! `vmap` and `jit`.

mod check;
mod custom;
mod functional;
mod gradients;
mod rules;
mod sweep;
mod tape;

pub use self::check::check_grads;
pub use self::custom::{checkpoint, custom_vjp};
pub use self::functional::{Pullback, grad, hessian, jacobian, jvp, value_and_grad, value_and_grad_with_aux, vjp};
pub use self::tape::{Backward, take_grads, tape};
