//! The backward sweep over history.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use xt_core::batch::{hidden, hide, reveal};
use xt_core::history::{Node, Origin};
use xt_core::primitive::constant;
use xt_core::{Result, Tensor, add, ensure};

use crate::gradients::Gradients;
use crate::rules;

/// The nodes whose gradients are wanted.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// Every leaf.
    Leaves,
    /// These variables, in the order in which they were made.
    Variables(&'a [Arc<Node>]),
}

impl Targets<'_> {
    fn includes(self, node: &Node) -> bool {
        match self {
            Self::Leaves => matches!(node.origin, Origin::Leaf(_)),
            Self::Variables(nodes) => {
                matches!(node.origin, Origin::Watch) && nodes.binary_search_by_key(&node.id, |node| node.id).is_ok()
            }
        }
    }

    fn may_precede(self, node: &Node) -> bool {
        match self {
            Self::Leaves => node.is_taped,
            Self::Variables(nodes) => nodes.first().is_some_and(|first| first.id <= node.id),
        }
    }
}

/// For each function with a derivative of its own, the gradients of its results.
type Parts = FxHashMap<u64, Vec<Option<Tensor>>>;

/// Carries the seeds back, and returns each target that they depend on with its gradient, if that is not just zero.
/// History that no one else holds is freed on the way.
pub fn sweep(seeds: Vec<(Arc<Node>, Tensor)>, targets: Targets<'_>) -> Result<Vec<(Arc<Node>, Option<Tensor>)>> {
    let mut nodes = ancestors(seeds.iter().map(|seed| &seed.0), targets);
    let (mut gradients, mut parts) =
        (Gradients::new(nodes.len(), matches!(targets, Targets::Leaves)), Parts::default());
    nodes.retain(|node| {
        let matters = targets.includes(node) || node.parents.iter().flatten().any(|parent| gradients.wants(parent));
        matters && gradients.expect(node)
    });
    for (node, seed) in seeds {
        gradients.add(&node, seed)?;
    }
    let mut results = Vec::new();
    while let Some(node) = nodes.pop() {
        let complete = |sum: Tensor| spread(if sum.dtype() == node.dtype { sum } else { sum.cast(node.dtype) }, &node);
        let gradient = gradients.take(&node).map(complete).transpose()?;
        if targets.includes(&node) {
            results.push((node, gradient));
        } else {
            pass_on(&mut gradients, &mut parts, &node, gradient)?;
        }
    }
    Ok(results)
}

/// The nodes from which the roots stem, parents first.
fn ancestors<'a>(roots: impl Iterator<Item = &'a Arc<Node>>, targets: Targets<'_>) -> Vec<Arc<Node>> {
    let mut seen = FxHashSet::with_capacity_and_hasher(64, Default::default());
    let (mut nodes, mut pending) = (Vec::with_capacity(64), Vec::from_iter(roots));
    while let Some(node) = pending.pop() {
        if targets.may_precede(node) && seen.insert(node.id) {
            pending.extend(node.parents.iter().flatten());
            nodes.push(node.clone());
        }
    }
    nodes.sort_unstable_by_key(|node| node.id);
    nodes
}

/// Gives a gradient all the hidden axes of its node, so that a later sum over one counts each example.
fn spread(mut gradient: Tensor, node: &Node) -> Result<Tensor> {
    for (&level, &size) in node.levels.iter().zip(&node.shape) {
        if !hidden(&gradient).any(|own| own == (level, size)) {
            let shape = [&[size], gradient.shape()].concat();
            gradient = hide(&reveal(&gradient, level, size)?.broadcast_to(shape)?, level);
        }
    }
    Ok(gradient)
}

/// A gradient that the user gave for a tensor, in that tensor's dtype and on its device.
pub fn adopted(name: &'static str, tensor: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    let (own, given) = (tensor.shape(), gradient.shape());
    ensure!(own == given, Shape, name, "a gradient has the shape {given:?}, but its tensor {own:?}");
    let gradient = gradient.to_device(tensor.device())?.cast(tensor.dtype());
    if tensor.batch_dims() != gradient.batch_dims() {
        // The rules combine the two by operators, which would panic where this fails.
        add(tensor.detach(), gradient.detach()).map_err(|error| error.within(name))?;
    }
    Ok(gradient)
}

/// Zeros that are the gradient of a node.
pub fn zeros(node: &Node) -> Result<Tensor> {
    let zero = node.device.make().dtype(node.dtype).zeros(())?;
    spread(constant(&zero, 0, node.dtype, node.visible_shape())?, node)?.contiguous()
}

fn pass_on(gradients: &mut Gradients, parts: &mut Parts, node: &Arc<Node>, gradient: Option<Tensor>) -> Result<()> {
    if let Origin::Custom { derivative, inputs } = &node.origin {
        let Some(own) = parts.remove(&node.id) else { return Ok(()) };
        let results = derivative(inputs.iter().flatten().cloned().collect(), own)?;
        let mut pairs = node.parents.iter().zip(results);
        return pairs.try_for_each(|(parent, gradient)| {
            parent.as_ref().map_or(Ok(()), |parent| gradients.add(parent, gradient))
        });
    }
    let Some(gradient) = gradient else { return Ok(()) };
    let parent = || node.parents[0].as_ref().expect("the node matters through its one parent");
    match node.origin {
        Origin::Op { ref op, ref inputs, .. } => rules::pass_on(op, node, inputs, gradient, gradients),
        Origin::Watch => gradients.add(parent(), gradient),
        Origin::Hide(level) => gradients.add(parent(), reveal(&gradient, level, parent().visible_shape()[0])?),
        Origin::Reveal(level) => gradients.add(parent(), hide(&gradient, level)),
        Origin::Part(index) => {
            let parts = parts.entry(parent().id).or_default();
            parts.resize(parts.len().max(index + 1), None);
            parts[index] = Some(gradient);
            Ok(())
        }
        Origin::Leaf(_) | Origin::Custom { .. } => unreachable!("a leaf has no parent"),
    }
}
