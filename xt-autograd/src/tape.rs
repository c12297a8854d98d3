//! Gradients that gather in leaves.

use std::sync::{MutexGuard, PoisonError};

use xt_core::history::{self, Node, Origin, Tape};
use xt_core::primitive::constant;
use xt_core::tracing;
use xt_core::{Result, Tensor, Tree, add, ensure, error};

use crate::sweep::{Targets, adopted, sweep, zeros};

/// Calls `f`, and records what this thread does in it with leaves. Outside a tape nothing is recorded.
///
/// ```
/// use xt::prelude::*;
/// let w = tensor![1.0, 2.0].requiring_grad()?;
/// tape(|| (&w * &w).backward())?;
/// assert_eq!(w.grad(), Some(tensor![2.0, 4.0]));
/// # Ok::<(), xt::Error>(())
/// ```
#[doc(alias("autograd", "no_grad"))]
pub fn tape<R>(f: impl FnOnce() -> R) -> R {
    Tape::On.during(f)
}

/// Removes the gradients that a tree of leaves has gathered, and returns them. A leaf that has none gives zeros.
///
/// ```
/// use xt::prelude::*;
/// let model = (tensor![2.0].requiring_grad()?, tensor![1.0].requiring_grad()?);
/// tape(|| (3 * &model.0 + &model.1).backward())?;
/// assert_eq!(xt::take_grads(&model)?, (tensor![3.0], tensor![1.0]));
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If a tensor is no leaf, or no leaf has a gradient. None is then removed.
pub fn take_grads<T: Tree>(leaves: T) -> Result<T::Owned> {
    let is_leaf = |tensor: &Tensor| history::of(tensor).is_some_and(|node| matches!(node.origin, Origin::Leaf(_)));
    let tensors = leaves.tensors();
    if let Some(at) = tensors.iter().position(|tensor| !is_leaf(tensor)) {
        let name = &leaves.named_tensors()[at].0;
        return Err(error!(Transform, "take_grads", "the tensor {name:?} is no leaf; call `requiring_grad` on it"));
    }
    let has_any = tensors.iter().any(|leaf| leaf.grad().is_some());
    ensure!(has_any, Transform, "take_grads", "no leaf has a gradient; call `backward` first");
    // All are read before any is removed, since two may be one leaf.
    let gradients = leaves.map_tensors(&mut |leaf| Ok(leaf.grad().unwrap_or_else(|| leaf.zeros_like())));
    tensors.iter().for_each(|leaf| leaf.zero_grad());
    gradients
}

/// The tape's methods on tensors. [`Tensor::requiring_grad`] makes a leaf.
///
/// ```
/// use xt::prelude::*;
/// let w = tensor![1.0, 2.0].requiring_grad()?;
/// tape(|| (3 * &w).backward())?;
/// tape(|| (3 * &w).backward_with(&tensor![10.0, 0.0]))?;
/// assert_eq!(w.take_grad(), Some(tensor![33.0, 3.0]));
/// assert_eq!(w.grad(), None);
/// # Ok::<(), xt::Error>(())
/// ```
pub trait Backward {
    /// Adds the gradient of the sum of this tensor's elements to every leaf that it stems from.
    ///
    /// # Errors
    /// If it stems from none, or some of the way from one was not recorded. No leaf then changes.
    fn backward(&self) -> Result<()>;

    /// The same, with each element weighted by a seed of this tensor's shape.
    ///
    /// # Errors
    /// As for [`backward`](Self::backward), or if the shapes differ.
    fn backward_with(&self, seed: &Tensor) -> Result<()>;

    /// The gradient that a leaf has gathered, or `None` if there is none yet, or this is no leaf.
    fn grad(&self) -> Option<Tensor>;

    /// Removes the gradient that a leaf has gathered, and returns it.
    fn take_grad(&self) -> Option<Tensor>;

    /// Forgets the gradient that a leaf has gathered.
    fn zero_grad(&self) {
        self.take_grad();
    }
}

fn gathered(node: &Node) -> Option<MutexGuard<'_, Option<Tensor>>> {
    let Origin::Leaf(gradient) = &node.origin else { return None };
    if tracing::predates(node) {
        tracing::forbid_caching();
    }
    Some(gradient.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Backward for Tensor {
    fn backward(&self) -> Result<()> {
        self.backward_with(&constant(self, 1, self.dtype(), self.shape())?)
    }

    fn backward_with(&self, seed: &Tensor) -> Result<()> {
        ensure!(
            !history::is_incomplete(self),
            Transform,
            "backward",
            "a value on the way to this one was computed from a leaf outside `tape`, or on another thread, so its \
             gradient would be lost; compute it inside `tape(..)`, or `detach` it if it is a constant"
        );
        let unrecorded = || {
            let advice = "call `requiring_grad` on the parameters, and compute with them in floats inside `tape(..)`";
            error!(Transform, "backward", "this {} tensor stems from no leaf; {advice}", self.dtype())
        };
        let root = history::of(self).filter(|node| node.is_taped).ok_or_else(unrecorded)?;
        let seed = adopted("backward", self, &seed.detach())?;
        Tape::Paused.during(|| {
            let gradients = sweep(vec![(root.clone(), seed)], Targets::Leaves)?;
            ensure!(
                !gradients.iter().any(|(leaf, _)| tracing::predates(leaf)),
                Transform,
                "backward",
                "under `jit` this would reach a leaf from outside only while tracing; use `grad`, and return its result"
            );
            for (leaf, gradient) in gradients {
                let gradient = gradient.map_or_else(|| zeros(&leaf), |gradient| Ok(gradient.detach()))?;
                let mut sum = gathered(&leaf).expect("the targets are leaves");
                *sum = Some(sum.as_ref().map_or_else(|| Ok(gradient.clone()), |sum| add(sum, &gradient))?);
            }
            Ok(())
        })
    }

    fn grad(&self) -> Option<Tensor> {
        gathered(history::of(self)?)?.clone()
    }

    fn take_grad(&self) -> Option<Tensor> {
        gathered(history::of(self)?)?.take()
    }
}
