//! Choosing which steps run as one pass.
//!
//! A cluster stays open while only fusable steps use its values, and closes when anything else needs one. Nothing
//! outside an open cluster depends on it, so open clusters merge without making a cycle, and the order in which they
//! close is an order in which to run them.

use smallvec::SmallVec;

use super::graph::{Graph, Step, Use};
use super::recompute::{find_cheap, recompute};
use crate::op::{Along, Op};

/// Bounds a kernel's registers, and the time to compile it.
const MAX_STEPS: usize = 96;

/// A cluster needs all its operands at once, where eager code frees each in turn. This bounds how many of them are
/// large results of other kernels.
const MAX_LARGE_OPERANDS: usize = 4;
const LARGE_BYTES: usize = 1 << 20;

/// Steps, by index, that run as one pass.
#[derive(Default)]
pub(super) struct Cluster {
    pub steps: SmallVec<usize, 4>,
    /// The axes of its reductions.
    pub along: Option<Along>,
    /// The fusable uses of its values that are still to come.
    awaited: usize,
    large_operands: SmallVec<usize, 4>,
}

impl Cluster {
    pub fn steps<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().map(|&step| &graph.steps[step])
    }

    /// The operands that it reads from memory.
    pub fn loads<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = &'a Use> {
        let inputs = self.steps(graph).flat_map(|step| &step.inputs);
        inputs.filter(|input| self.steps(graph).all(|step| step.result != input.slot))
    }

    /// The elements that it goes over.
    pub fn len(&self, graph: &Graph) -> usize {
        graph.steps[self.steps[0]].inputs[0].layout.count()
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let added = other.large_operands.iter().filter(|slot| !self.large_operands.contains(slot));
        self.along.zip(other.along).is_none_or(|(a, b)| a == b)
            && self.steps.len() + other.steps.len() <= MAX_STEPS
            && self.large_operands.len() + added.count() <= MAX_LARGE_OPERANDS
    }

    fn absorb(&mut self, other: &Self) {
        self.steps.extend(&other.steps);
        self.large_operands.retain(|slot| !other.large_operands.contains(slot));
        self.large_operands.extend(&other.large_operands);
        (self.along, self.awaited) = (self.along.or(other.along), self.awaited + other.awaited);
    }
}

struct Clusters {
    open: Vec<Cluster>,
    /// The open cluster that computes each slot.
    owner: Vec<Option<usize>>,
    closed: Vec<Cluster>,
}

impl Clusters {
    fn close(&mut self, graph: &Graph, index: usize) {
        let mut cluster = std::mem::take(&mut self.open[index]);
        cluster.steps.sort_unstable();
        cluster.steps.iter().for_each(|&step| self.owner[graph.steps[step].result] = None);
        self.closed.push(cluster);
    }

    /// Moves a cluster into `into`, or closes it if the two do not go together.
    fn merge(&mut self, graph: &Graph, index: usize, into: usize) {
        let [from, to] = self.open.get_disjoint_mut([index, into]).expect("the clusters differ");
        if !to.agrees_with(from) {
            return self.close(graph, index);
        }
        from.steps.iter().for_each(|&step| self.owner[graph.steps[step].result] = Some(into));
        to.absorb(&std::mem::take(from));
    }
}

/// Divides the steps into clusters, in the order in which to run them.
pub(super) fn cluster(graph: &Graph, fuse: bool) -> Vec<Cluster> {
    let mut is_elementwise = vec![false; graph.slots.len()];
    for step in &graph.steps {
        is_elementwise[step.result] = fuse && matches!(step.op, Op::Elementwise(_));
    }
    let fuses = |step: &Step, input: &Use| is_elementwise[input.slot] && graph.fuses(step, input);
    let cheap = if fuse { find_cheap(graph) } else { vec![None; graph.slots.len()] };
    let mut fusable_uses = vec![0; graph.slots.len()];
    for step in &graph.steps {
        step.inputs.iter().for_each(|input| fusable_uses[input.slot] += usize::from(fuses(step, input)));
    }

    let steps = graph.steps.len();
    let owner = vec![None; graph.slots.len()];
    let mut clusters = Clusters { open: Vec::with_capacity(steps), owner, closed: Vec::with_capacity(steps) };
    for (index, step) in graph.steps.iter().enumerate() {
        let mut own = Cluster { steps: [index].into(), awaited: fusable_uses[step.result], ..Cluster::default() };
        if let Op::Reduce(_, axes) = &step.op {
            own.along = Some(Along::new(&step.inputs[0].layout.shape, axes.clone()));
        }
        for input in &step.inputs {
            match clusters.owner[input.slot] {
                Some(owner) if fuses(step, input) => clusters.open[owner].awaited -= 1,
                Some(owner) => clusters.close(graph, owner),
                None => {}
            }
        }
        let read = |input: &Use| cheap[input.slot].map_or(Some(input.slot), |cheap| cheap.source);
        for slot in step.inputs.iter().filter(|_| step.is_fusable()).filter_map(read) {
            let is_large = !graph.slots[slot].is_input && graph.slots[slot].bytes() >= LARGE_BYTES;
            if is_large && clusters.owner[slot].is_none() && !own.large_operands.contains(&slot) {
                own.large_operands.push(slot);
            }
        }
        clusters.open.push(own);
        clusters.owner[step.result] = Some(index);
        for input in &step.inputs {
            if let Some(owner) = clusters.owner[input.slot].filter(|&owner| owner != index) {
                clusters.merge(graph, owner, index);
            }
        }
        if clusters.open[index].awaited == 0 {
            clusters.close(graph, index);
        }
    }
    if fuse {
        clusters.closed.iter_mut().for_each(|cluster| recompute(graph, &cheap, &mut cluster.steps));
        clusters.closed.retain(|cluster| !cluster.steps.is_empty());
        clusters.closed.dedup_by(|later, earlier| join_siblings(graph, earlier, later));
    }
    clusters.closed
}

/// Moves a cluster into the one before, if it needs nothing of that and both read one large operand. Returns whether
/// it did.
fn join_siblings(graph: &Graph, earlier: &mut Cluster, later: &Cluster) -> bool {
    let is_shared = |input: &Use| {
        let is_large = graph.slots[input.slot].bytes() >= LARGE_BYTES / 4;
        is_large
            && earlier
                .loads(graph)
                .any(|other| other.slot == input.slot && other.layout.merged() == input.layout.merged())
    };
    let is_computed = |input: &Use| earlier.steps(graph).any(|step| step.result == input.slot);
    let may_join = [&*earlier, later].iter().all(|cluster| cluster.steps(graph).all(Step::is_fusable))
        && earlier.len(graph) == later.len(graph)
        && earlier.agrees_with(later)
        && later.loads(graph).any(is_shared)
        && !later.loads(graph).any(is_computed);
    if may_join {
        earlier.absorb(later);
        earlier.steps.sort_unstable();
        earlier.steps.dedup();
    }
    may_join
}
