//! Turning clusters into fused kernels, and joining those that work on the same rows.

use smallvec::SmallVec;

use super::cluster::Cluster;
use super::graph::{Graph, Use};
use crate::backend::{Fusion, Instruction, Place, Stage};
use crate::op::Op;

/// Longer rows would not stay in cache between stages.
const MAX_ROW: usize = 1 << 15;

/// With fewer rows, separate kernels divide among threads better.
const MIN_ROWS: usize = 8;

const MAX_STAGES: usize = 12;

/// How many of the leading clusters can run a few rows at a time, as the stages of one kernel.
pub(super) fn stages_over_rows(graph: &Graph, clusters: &[Cluster]) -> usize {
    let is_rows = |along: &crate::op::Along| along.inner == 1 && along.len <= MAX_ROW && along.outer >= MIN_ROWS;
    let Some(along) = clusters[0].along.filter(|along| is_rows(along) && along.len > 1) else { return 1 };
    let joins = |at: &usize| {
        let (earlier, cluster) = (&clusters[..*at], &clusters[*at]);
        let size = cluster.len(graph);
        let is_earlier =
            |input: &Use| earlier.iter().flat_map(|cluster| cluster.steps(graph)).any(|step| step.result == input.slot);
        let stays_in_row = |input: &Use| {
            let (merged, slot) = (input.layout.merged(), &graph.slots[input.slot]);
            let repeats = slot.len == along.outer && merged.shape[..] == [along.outer, along.len];
            merged.covers(slot.len) || repeats && merged.strides[..] == [1, 0]
        };
        let mut from_earlier = cluster.loads(graph).filter(|input| is_earlier(input)).peekable();
        graph.steps[cluster.steps[0]].is_fusable()
            && (size == along.outer || size == along.outer * along.len)
            && cluster.along.is_none_or(|own| own == along)
            && from_earlier.peek().is_some()
            && from_earlier.all(stays_in_row)
    };
    1 + (1..clusters.len().min(MAX_STAGES)).take_while(joins).count()
}

/// A fused kernel, and the slots that it reads and writes.
pub(super) struct Fused {
    pub fusion: Fusion,
    pub inputs: SmallVec<usize, 4>,
    pub outputs: SmallVec<usize, 2>,
}

impl Fused {
    /// Fuses clusters. `uses` counts the loads of each slot by all the graph's clusters.
    pub fn new(graph: &Graph, clusters: &[Cluster], uses: &[usize]) -> Self {
        let own_loads: SmallVec<usize, 16> =
            clusters[1..].iter().flat_map(|cluster| cluster.loads(graph)).map(|input| input.slot).collect();
        let rows = clusters[0].along.filter(|_| clusters.len() > 1).map_or(1, |along| along.outer);
        let mut fusion = Fusion { stages: SmallVec::new(), rows, locals: Vec::new() };
        let (mut inputs, mut outputs) = (SmallVec::<usize, 4>::new(), SmallVec::<usize, 2>::new());
        let mut places = SmallVec::<(usize, Place), 8>::new();
        for cluster in clusters {
            let mut instructions = Vec::with_capacity(2 * cluster.steps.len() + 1);
            let (mut stores, mut reductions) = (SmallVec::new(), SmallVec::new());
            let mut computed = SmallVec::<(usize, usize), 16>::new();
            for step in cluster.steps(graph) {
                let mut value_of = |input: &Use| {
                    if let Some(&(_, value)) = computed.iter().rev().find(|entry| entry.0 == input.slot) {
                        return value;
                    }
                    let place = places.iter().find(|entry| entry.0 == input.slot).map(|entry| entry.1);
                    let place = place.unwrap_or_else(|| {
                        inputs.push(input.slot);
                        places.push((input.slot, Place::Input(inputs.len() - 1)));
                        Place::Input(inputs.len() - 1)
                    });
                    let load = Instruction::Load(place, graph.slots[input.slot].dtype, input.layout.merged());
                    instructions.iter().position(|earlier| *earlier == load).unwrap_or_else(|| {
                        instructions.push(load);
                        instructions.len() - 1
                    })
                };
                let arguments: SmallVec<usize, 3> = step.inputs.iter().map(&mut value_of).collect();
                let slot = &graph.slots[step.result];
                let read_later = own_loads.iter().filter(|&&slot| slot == step.result).count();
                let place = if slot.is_kept || uses[step.result] > read_later {
                    outputs.push(step.result);
                    Some(Place::Output(outputs.len() - 1))
                } else if read_later > 0 || matches!(step.op, Op::Reduce(..)) {
                    fusion.locals.push((slot.dtype, slot.len));
                    Some(Place::Local(fusion.locals.len() - 1))
                } else {
                    None
                };
                places.extend(place.map(|place| (step.result, place)));
                match step.op {
                    Op::Elementwise(op) => {
                        let apply = Instruction::Apply(op, slot.dtype, arguments);
                        let repeated = instructions.iter().position(|earlier| place.is_none() && *earlier == apply);
                        computed.push((step.result, repeated.unwrap_or(instructions.len())));
                        stores.extend(place.map(|place| (instructions.len(), place)));
                        instructions.extend(repeated.is_none().then_some(apply));
                    }
                    Op::Reduce(reduction, _) => reductions.extend(place.map(|place| (arguments[0], reduction, place))),
                    _ => unreachable!("only these fuse"),
                }
            }
            fusion.stages.push(Stage {
                len: cluster.len(graph),
                instructions,
                stores,
                reductions,
                along: cluster.along,
            });
        }
        Self { fusion, inputs, outputs }
    }

    /// Whether an output can be written over an input: the input is read in order, and never after the output's stage.
    pub fn may_overwrite(&self, input: usize, output: usize, len: usize) -> bool {
        let stages = &self.fusion.stages;
        let writes = |stage: &Stage| stage.stores.iter().any(|store| store.1 == Place::Output(output));
        stages.iter().position(writes).is_some_and(|writer| {
            stages.iter().enumerate().all(|(at, stage)| {
                stage.instructions.iter().all(|instruction| match instruction {
                    Instruction::Load(place, _, layout) if *place == Place::Input(input) => {
                        at <= writer && layout.covers(len)
                    }
                    _ => true,
                })
            })
        })
    }
}
