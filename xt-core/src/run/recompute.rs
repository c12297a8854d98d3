//! Computing cheap values again where they are needed, rather than storing them.
//!
//! A large value that is a few additions away from one other tensor costs no more to recompute than to read. The bits
//! are the same either way.

use smallvec::SmallVec;

use super::graph::Graph;
use crate::op::Op;

/// Smaller values stay in cache.
const LARGE_BYTES: usize = 256 << 10;

const MAX_STEPS: usize = 4;

/// How a slot's value can be had again.
#[derive(Clone, Copy)]
pub(super) struct Cheap {
    step: usize,
    /// The steps that it takes in all.
    steps: usize,
    /// The one large slot that those read, if any.
    pub source: Option<usize>,
}

/// For each slot, how to recompute it, if it is cheap and only fused steps read it.
pub(super) fn find_cheap(graph: &Graph) -> Vec<Option<Cheap>> {
    let mut is_stored: Vec<bool> = graph.slots.iter().map(|slot| slot.is_kept || slot.bytes() < LARGE_BYTES).collect();
    for step in &graph.steps {
        step.inputs.iter().for_each(|input| is_stored[input.slot] |= !graph.fuses(step, input));
    }
    let mut cheap = vec![None::<Cheap>; graph.slots.len()];
    for (index, step) in graph.steps.iter().enumerate().filter(|(_, step)| !is_stored[step.result]) {
        let result = &graph.slots[step.result];
        let is_quick = matches!(step.op, Op::Elementwise(op) if op.cost() == 1);
        let own = is_quick.then_some(Cheap { step: index, steps: 1, source: None });
        cheap[step.result] = step.inputs.iter().fold(own, |own, input| {
            let (own, slot) = (own?, &graph.slots[input.slot]);
            let (steps, source) = match cheap[input.slot] {
                Some(Cheap { steps, source, .. }) => (steps, source),
                None if slot.len <= result.len / 16 => (0, None),
                None if input.layout.covers(slot.len) && slot.bytes() <= result.bytes() => (0, Some(input.slot)),
                None => return None,
            };
            let agree = own.source.zip(source).is_none_or(|(a, b)| a == b) && own.steps + steps <= MAX_STEPS;
            agree.then_some(Cheap { steps: own.steps + steps, source: own.source.or(source), ..own })
        });
    }
    cheap
}

/// Gives a cluster's steps those of the cheap values that they read, and of no others.
pub(super) fn recompute(graph: &Graph, cheap: &[Option<Cheap>], steps: &mut SmallVec<usize, 4>) {
    steps.retain(|step| cheap[graph.steps[*step].result].is_none());
    let mut next = 0;
    while let Some(&step) = steps.get(next) {
        for source in graph.steps[step].inputs.iter().filter_map(|input| cheap[input.slot]) {
            if !steps.contains(&source.step) {
                steps.push(source.step);
            }
        }
        next += 1;
    }
    steps.sort_unstable();
}
