//! Recipes as plain data for the planner.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::value::{Cell, Recipe};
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
    pub inputs: SmallVec<[Use; 2]>,
    pub shape: Dims,
    pub result: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub slot: usize,
    pub layout: Layout,
}

impl Slot {
    fn of(cell: &Cell, is_input: bool) -> Self {
        Self { dtype: cell.dtype, device: cell.device, len: cell.len, is_input, is_kept: false }
    }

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
        let recipes = take_recipes(roots, traced);
        let mut graph = Self { slots: Vec::with_capacity(2 * recipes.len()), steps: Vec::with_capacity(recipes.len()) };
        let mut cells = Vec::with_capacity(2 * recipes.len());
        let mut slot_of = FxHashMap::with_capacity_and_hasher(2 * recipes.len(), Default::default());
        let mut slot = |cell: Arc<Cell>, is_input: bool| {
            *slot_of.entry(Arc::as_ptr(&cell)).or_insert_with(|| {
                graph.slots.push(Slot::of(&cell, is_input));
                cells.push(cell);
                cells.len() - 1
            })
        };
        for (cell, Recipe { op, mut inputs, shape }) in recipes {
            graph.steps.push(Step { op, inputs: SmallVec::new(), shape, result: 0 });
            let step = graph.steps.last_mut().expect("one has been pushed");
            for input in inputs.0.drain(..) {
                step.inputs.push(Use { slot: slot(input.cell, true), layout: input.layout });
            }
            step.result = slot(cell, false);
        }
        (graph, cells)
    }

    /// Adds a slot that no step reads, and returns it.
    pub fn add_input(&mut self, cell: &Arc<Cell>, cells: &mut Vec<Arc<Cell>>) -> usize {
        self.slots.push(Slot::of(cell, true));
        cells.push(cell.clone());
        cells.len() - 1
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

fn take_recipes(mut pending: Vec<Arc<Cell>>, traced: bool) -> Vec<(Arc<Cell>, Recipe)> {
    static CLAIMING: Mutex<()> = Mutex::new(());
    let mut recipes = Vec::with_capacity(pending.len());
    let one_at_a_time = lock(&CLAIMING);
    let mut next = 0;
    loop {
        for cell in pending.drain(..) {
            let deferred = cell.deferred().filter(|_| cell.is_traced() == traced);
            if let Some(recipe) = deferred.and_then(|deferred| lock(&deferred.recipe).take()) {
                recipes.push((cell, recipe));
            }
        }
        for input in recipes[next..].iter().flat_map(|(_, recipe): &(_, Recipe)| &recipe.inputs.0) {
            if input.cell.deferred().is_some_and(|deferred| lock(&deferred.recipe).is_some()) {
                pending.push(input.cell.clone());
            }
        }
        next = recipes.len();
        if pending.is_empty() {
            break;
        }
    }
    drop(one_at_a_time);
    let order = |(cell, _): &(Arc<Cell>, Recipe)| cell.deferred().map(|deferred| deferred.order);
    if !recipes.is_sorted_by_key(order) {
        recipes.sort_by_cached_key(order);
    }
    recipes
}
