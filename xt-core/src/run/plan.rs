//! Plans: kernels in the order in which they run, with what runs side by side and when memory is reused or freed.

use std::ops::Range;

use smallvec::SmallVec;

use super::cluster::{Cluster, cluster};
use super::eager::is_eager;
use super::fuse::{Fused, stages_over_rows};
use super::graph::{Graph, Slot, Step};
use super::order::follow_readers;
use crate::Result;
use crate::backend::Compiled;

/// A kernel that costs less is too small to divide among threads well, and so may run beside others.
const SMALL_COST: usize = 256 << 10;

/// The cost that running side by side must take off the longest thread to be worth waking the others.
const SIDE_BY_SIDE_COST: usize = 48 << 10;

/// Kernels with more bytes of results keep their place in the program, so that they hold memory no longer.
const SMALL_BYTES: usize = 256 << 10;

/// The most bytes of passing results in a run of small kernels. Reordered, they may all be held at once.
const RUN_BYTES: usize = 1 << 20;

pub(crate) struct Plan {
    pub graph: Graph,
    pub(super) kernels: Vec<Kernel>,
    /// Runs of kernels. Those of a run of several are independent, and go side by side.
    pub(super) waves: Vec<Range<usize>>,
    is_fused: bool,
}

#[derive(Default)]
pub(super) struct Kernel {
    pub work: Work,
    pub steps: SmallVec<usize, 4>,
    pub inputs: SmallVec<usize, 4>,
    pub outputs: SmallVec<usize, 2>,
    /// Pairs of an input and an output, by position, such that the output may take the input's memory.
    pub reuses: SmallVec<(u32, u32), 2>,
    /// The slots that nothing needs afterwards.
    pub frees: SmallVec<usize, 4>,
    /// A kernel that goes on in this one's result, on the same thread. This one lists its inputs and its output too.
    pub sequel: Option<Box<Self>>,
    /// For a sequel, the input that is in its output already.
    pub inherited: Option<usize>,
    cost: usize,
}

#[derive(Default)]
pub(super) enum Work {
    /// The kernel's one step, whose operands are its first inputs.
    #[default]
    Primitive,
    Fused(Result<Box<dyn Compiled>>),
}

impl Kernel {
    fn primitive(graph: &Graph, index: usize) -> Self {
        let step: &Step = &graph.steps[index];
        let result = &graph.slots[step.result];
        let inputs: SmallVec<usize, 4> = step.inputs.iter().map(|input| input.slot).collect();
        let may_reuse = |at: &usize| {
            let (input, slot) = (&step.inputs[*at], &graph.slots[inputs[*at]]);
            step.op.may_overwrite(*at)
                && (slot.len, slot.dtype.size()) == (result.len, result.dtype.size())
                && input.layout.covers(slot.len)
                && inputs.iter().filter(|&&other| other == input.slot).count() == 1
        };
        let reuses = (0..inputs.len()).filter(may_reuse).map(|at| (at as u32, 0)).collect();
        let (steps, outputs) = ([index].into(), [step.result].into());
        Self { work: Work::Primitive, steps, inputs, outputs, reuses, cost: step.cost(), ..Self::default() }
    }

    fn fused(graph: &Graph, clusters: &[Cluster], uses: &[usize]) -> Self {
        let fused = Fused::new(graph, clusters, uses);
        let mut reuses = SmallVec::new();
        for (output, result) in fused.outputs.iter().map(|&slot| &graph.slots[slot]).enumerate() {
            for (input, slot) in fused.inputs.iter().map(|&slot| &graph.slots[slot]).enumerate() {
                let is_alike = (slot.len, slot.dtype.size()) == (result.len, result.dtype.size());
                if is_alike && fused.may_overwrite(input, output, slot.len) {
                    reuses.push((input as u32, output as u32));
                }
            }
        }
        let steps: SmallVec<usize, 4> = clusters.iter().flat_map(|cluster| cluster.steps.iter().copied()).collect();
        let cost = steps.iter().fold(0usize, |cost, &step| cost.saturating_add(graph.steps[step].cost()));
        let Fused { fusion, inputs, outputs } = fused;
        let work = Work::Fused(graph.slots[inputs[0]].device.backend().compile(fusion));
        Self { work, steps, inputs, outputs, reuses, cost, ..Self::default() }
    }

    fn is_small(&self, graph: &Graph) -> bool {
        self.cost < SMALL_COST && self.outputs.iter().all(|&slot| graph.slots[slot].bytes() < SMALL_BYTES)
    }

    /// Takes the next kernel as its sequel, if that alone reads its result, overwrites it, and waits for nothing else,
    /// as an activation after a product does. Returns whether it did.
    fn take_sequel(&mut self, next: &mut Self, graph: &Graph, readers: &[usize]) -> bool {
        let ([result], [_]) = (&self.outputs[..], &next.outputs[..]) else { return false };
        let is_plain = matches!(self.work, Work::Primitive) && self.reuses.is_empty() && self.sequel.is_none();
        let result = *result;
        let follows = is_plain
            && self.is_small(graph)
            && next.is_small(graph)
            && readers[result] == 1
            && !graph.slots[result].is_kept
            && next.reuses.iter().any(|reuse| next.inputs[reuse.0 as usize] == result)
            && next.inputs.iter().all(|&slot| slot == result || graph.slots[slot].is_input);
        if follows {
            self.inputs.extend(next.inputs.iter().copied().filter(|&slot| slot != result));
            (self.outputs, self.cost) = (next.outputs.clone(), self.cost + next.cost);
            self.sequel = Some(Box::new(Self { inherited: Some(result), ..std::mem::take(next) }));
        }
        follows
    }

    /// The kernel, and then its sequel.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.sequel.as_deref())
    }
}

impl Plan {
    /// The plan of a function that `jit` has traced.
    pub fn of_trace(mut graph: Graph) -> Self {
        follow_readers(&mut graph);
        Self::new(graph)
    }

    /// Whether it is still the plan of a graph, with a kernel for every step.
    pub(super) fn serves(&self, graph: &Graph) -> bool {
        let is_compiled = |kernel: &Kernel| !matches!(kernel.work, Work::Fused(Err(_)));
        self.graph == *graph
            && self.is_fused != is_eager()
            && self.kernels.iter().flat_map(Kernel::parts).all(is_compiled)
    }

    pub(super) fn new(graph: Graph) -> Self {
        let fuse = !is_eager();
        let (clusters, mut uses) = (cluster(&graph, fuse), vec![0; graph.slots.len()]);
        clusters.iter().flat_map(|cluster| cluster.loads(&graph)).for_each(|input| uses[input.slot] += 1);
        let mut kernels = Vec::with_capacity(clusters.len());
        let mut rest = &clusters[..];
        while let Some(first) = rest.first() {
            let fusable = fuse && graph.steps[first.steps[0]].is_fusable();
            let stages = rest.split_off(..if fusable { stages_over_rows(&graph, rest) } else { 1 }).expect("in range");
            kernels.push(if fusable && (stages.len() > 1 || first.steps.len() > 1) {
                Kernel::fused(&graph, stages, &uses)
            } else {
                Kernel::primitive(&graph, first.steps[0])
            });
        }
        uses.fill(0);
        kernels.iter().flat_map(|kernel| &kernel.inputs).for_each(|&slot| uses[slot] += 1);
        kernels.dedup_by(|next, kernel| fuse && kernel.take_sequel(next, &graph, &uses));
        let mut plan = Self { graph, waves: Vec::with_capacity(kernels.len()), kernels, is_fused: fuse };
        plan.find_waves();
        plan.find_last_uses();
        plan
    }

    /// Within each run of small kernels, gathers those at the same depth into a wave, if that would gain time.
    fn find_waves(&mut self) {
        let is_small = |kernel: &Kernel| self.is_fused && kernel.is_small(&self.graph);
        let mut depths = vec![0; self.graph.slots.len()];
        let (mut start, mut floor) = (0, 0);
        let mut passing = 0;
        let continues = |last: &Kernel, next: &Kernel| {
            let results = last.outputs.iter().map(|&slot| &self.graph.slots[slot]);
            passing += results.filter(|slot| !slot.is_kept).map(Slot::bytes).sum::<usize>();
            let continues = is_small(last) && is_small(next) && passing <= RUN_BYTES;
            passing *= usize::from(continues);
            continues
        };
        for run in self.kernels.chunk_by_mut(continues) {
            let base = floor;
            for kernel in run.iter() {
                let depth = 1 + kernel.inputs.iter().map(|&slot| depths[slot]).fold(base, usize::max);
                kernel.outputs.iter().for_each(|&slot| depths[slot] = depth);
                floor = floor.max(depth);
            }
            let depth = |kernel: &Kernel| kernel.outputs.first().map_or(floor, |&slot| depths[slot]);
            // Each depth's total cost, and its largest.
            let mut costs: SmallVec<(usize, usize), 4> = SmallVec::from_elem((0, 0), floor - base);
            for kernel in run.iter() {
                let (total, largest) = &mut costs[depth(kernel) - base - 1];
                (*total, *largest) = (*total + kernel.cost, kernel.cost.max(*largest));
            }
            let gains = |&(total, largest): &(usize, usize)| (total - largest).min(total / 2) >= SIDE_BY_SIDE_COST;
            let reorders = costs.iter().any(gains);
            if reorders {
                run.sort_by_cached_key(depth);
            }
            for wave in run.chunk_by(|a, b| reorders && depth(a) == depth(b) && gains(&costs[depth(a) - base - 1])) {
                self.waves.push(start..start + wave.len());
                start += wave.len();
            }
        }
    }

    fn find_last_uses(&mut self) {
        let mut is_needed: Vec<bool> = self.graph.slots.iter().map(|slot| slot.is_kept).collect();
        for kernel in self.kernels.iter_mut().rev() {
            kernel.reuses.retain(|reuse| !is_needed[kernel.inputs[reuse.0 as usize]]);
            for &slot in &kernel.inputs {
                if !std::mem::replace(&mut is_needed[slot], true) {
                    kernel.frees.push(slot);
                }
            }
        }
        // A neighbour in the wave may still be reading.
        let mut readers = vec![0; is_needed.len()];
        for wave in self.waves.iter().filter(|wave| wave.len() > 1) {
            let kernels = &mut self.kernels[wave.clone()];
            kernels.iter().flat_map(|kernel| &kernel.inputs).for_each(|&slot| readers[slot] += 1);
            for Kernel { reuses, inputs, .. } in kernels {
                reuses.retain(|reuse| readers[inputs[reuse.0 as usize]] == 1);
            }
        }
    }
}
