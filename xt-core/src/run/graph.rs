//! Recipes as plain data for the planner.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::value::{Cell, Recipe, Value};
use crate::backend::Buffer;
use crate::layout::Layout;
use crate::op::Op;
use crate::scope::lock;
use crate::shape::Dims;
use crate::{DType, Device};

/// Steps over numbered slots of memory, with operands before their results.
#[derive(Default, PartialEq)]
pub(crate) struct Graph {
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    pub dtype: DType,
    pub device: Device,
    pub len: usize,
    /// Whether it is filled before the first step.
    pub is_input: bool,
    /// Whether it is wanted after the last.
    pub is_kept: bool,
}

#[derive(PartialEq)]
pub(crate) struct Step {
    pub op: Op,
    pub inputs: SmallVec<Use, 2>,
    pub shape: Dims,
    pub result: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub slot: usize,
    pub layout: Layout,
}

impl Slot {
    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }
}

impl Step {
    /// Whether it can be part of a fused pass.
    pub fn is_fusable(&self) -> bool {
        matches!(self.op, Op::Elementwise(_) | Op::Reduce(..)) && self.inputs[0].layout.count() > 0
    }

    pub fn cost(&self) -> usize {
        self.op.cost(&self.inputs[0].layout.shape, crate::shape::count(&self.shape))
    }
}

impl Graph {
    /// Whether a step could take an operand straight from an elementwise step that computes it.
    pub fn fuses(&self, step: &Step, input: &Use) -> bool {
        step.is_fusable() && input.layout.covers(self.slots[input.slot].len)
    }

    /// Takes the recipes of `roots` and of all that they need, either the traced ones or the others.
    /// Returns each slot's cell too. The graph itself holds none, so a cell's count shows whether anyone else does.
    pub fn claim(roots: Vec<Arc<Cell>>, traced: bool) -> (Self, Vec<Arc<Cell>>) {
        static CLAIMING: Mutex<()> = Mutex::new(());
        let mut graph = Self { slots: Vec::with_capacity(2 * roots.len()), steps: Vec::with_capacity(roots.len()) };
        let mut found = Numbering::with_capacity(2 * roots.len());
        roots.into_iter().for_each(|root| _ = found.number(root));
        let one_at_a_time = lock(&CLAIMING);
        while let Some(cell) = found.cells.get(graph.slots.len()) {
            let deferred = cell.deferred().filter(|_| cell.is_traced() == traced);
            let (recipe, result) = (deferred.and_then(|deferred| lock(&deferred.recipe).take()), graph.slots.len());
            let Cell { dtype, device, len, .. } = **cell;
            graph.slots.push(Slot { dtype, device, len, is_input: recipe.is_none(), is_kept: false });
            let Some(Recipe { op, mut inputs, shape }) = recipe else { continue };
            graph.steps.push(Step { op, inputs: SmallVec::new(), shape, result });
            let uses = &mut graph.steps.last_mut().expect("one has been pushed").inputs;
            for Value { cell, layout } in inputs.0.drain(..) {
                uses.push(Use { slot: found.number(cell), layout });
            }
        }
        drop(one_at_a_time);
        let order = |step: &Step| found.cells[step.result].deferred().map(|deferred| deferred.order);
        if !graph.steps.is_sorted_by_key(order) {
            graph.steps.sort_by_cached_key(order);
        }
        (graph, found.cells)
    }

    /// Removes steps that repeat earlier ones, and returns the slot that stands for each.
    pub fn share_repeats(&mut self, cells: &[Arc<Cell>]) -> Vec<usize> {
        let mut constants = FxHashMap::default();
        let mut same: Vec<usize> = (0..cells.len()).collect();
        for (slot, cell) in cells.iter().enumerate() {
            if let Some(Buffer::Inline(words)) = cell.ready() {
                same[slot] = *constants.entry((cell.dtype, cell.device, cell.len, *words)).or_insert(slot);
            }
        }
        let mut seen = FxHashMap::default();
        self.steps.retain_mut(|step| {
            step.inputs.iter_mut().for_each(|input| input.slot = same[input.slot]);
            same[step.result] = *seen.entry((step.op.clone(), step.inputs.clone())).or_insert(step.result);
            same[step.result] == step.result
        });
        same
    }
}

/// Cells, each with its place in the order in which they were met.
struct Numbering {
    cells: Vec<Arc<Cell>>,
    numbers: FxHashMap<*const Cell, usize>,
}

impl Numbering {
    fn with_capacity(len: usize) -> Self {
        Self { cells: Vec::with_capacity(len), numbers: FxHashMap::with_capacity_and_hasher(len, Default::default()) }
    }

    #[inline]
    fn number(&mut self, cell: Arc<Cell>) -> usize {
        *self.numbers.entry(Arc::as_ptr(&cell)).or_insert_with(|| {
            self.cells.push(cell);
            self.cells.len() - 1
        })
    }
}
