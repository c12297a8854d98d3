//! Working through transposed operands in the order of their memory, as NumPy does.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::graph::{Graph, Step};
use super::value::Value;
use crate::Result;
use crate::layout::Layout;
use crate::op::{Assembly, Elementwise, Op};
use crate::shape::{Dims, copied, inverse, joined};

/// A gather from fewer elements is as quick in any order.
pub(crate) const MIN_TABLE: usize = 2048;

pub(super) type Run = fn(Op, &[&Value]) -> Result<Value>;

/// Runs a primitive on its operands' axes in another order, if all of them lie in memory so. The result does too.
#[inline]
pub(super) fn in_memory_order(op: &Op, inputs: &[&Value], run: Run) -> Option<Result<Value>> {
    let may_move = match op {
        Op::Elementwise(Elementwise::Cast(dtype)) => *dtype != inputs[0].cell.dtype,
        Op::Elementwise(op) => !depends_on_position(*op),
        Op::Assemble(assembly) => !transposes_quickly(assembly, &inputs[inputs.len() - 1].layout),
        Op::Gather { axis } if let [table, indices] = inputs => return gathered(*axis, table, indices, run),
        _ => matches!(op, Op::Reduce(..) | Op::Scan(..)),
    };
    let transposed = inputs.iter().filter(|_| may_move).map(|input| &input.layout).filter(|layout| !descends(layout));
    // A short part of a join may not show the order of all the axes.
    reordered(op, inputs, transposed.min_by_key(|layout| Reverse(layout.count()))?, run)
}

/// The same for a gather whose examples all have one vector of indices.
fn gathered(axis: usize, table: &Value, indices: &Value, run: Run) -> Option<Result<Value>> {
    if table.layout.count() < MIN_TABLE || descends(&table.layout) || indices.layout.axes().take(axis).any(moves) {
        return None;
    }
    let order = order_of(&table.layout);
    let (places, layout) = (inverse(&order), table.layout.permuted(&order));
    let vector = Layout { offset: indices.layout.offset, ..indices.layout.only(axis..axis + 1) };
    let shared = vector.broadcast(&joined(&[&layout.shape[..places[axis]], &vector.shape]));
    let inputs = [&Value { cell: table.cell.clone(), layout }, &Value { cell: indices.cell.clone(), layout: shared }];
    let result = run(Op::Gather { axis: places[axis] }, &inputs);
    Some(result.map(|result| Value { layout: result.layout.permuted(&places), ..result }))
}

/// Whether a join can transpose an operand as it copies, which it does in squares of the last two axes.
fn transposes_quickly(assembly: &Assembly, operand: &Layout) -> bool {
    const SIDE: usize = 16;
    assembly.shape.last().is_some_and(|&row| row >= SIDE) && operand.strides.iter().rev().take(2).any(|&step| step == 1)
}

fn reordered(op: &Op, inputs: &[&Value], transposed: &Layout, run: Run) -> Option<Result<Value>> {
    let order = if transposed.shape.len() == 2 { copied(&[1, 0]) } else { order_of(transposed) };
    let mut values = SmallVec::<Value, 3>::new();
    for input in inputs {
        let layout = Some(input.layout.permuted(&order)).filter(descends)?;
        values.push(Value { cell: input.cell.clone(), layout });
    }
    let mut inputs = SmallVec::<&Value, 3>::new();
    values.iter().for_each(|value| inputs.push(value));
    let places = inverse(&order);
    let op = match op {
        Op::Reduce(reduction, axes) => {
            let (first, last) = (places[axes.clone()].iter().min()?, places[axes.clone()].iter().max()?);
            (last - first < axes.len()).then_some(Op::Reduce(*reduction, *first..last + 1))?
        }
        Op::Scan(reduction, axis) => Op::Scan(*reduction, places[*axis]),
        Op::Assemble(assembly) => Op::Assemble(assembly.permuted(&order).into()),
        _ => op.clone(),
    };
    Some(run(op, &inputs).map(|result| Value { layout: result.layout.permuted(&places), ..result }))
}

/// Where steps read a passing elementwise result only by one permutation, computes it in that order, so that they fuse.
pub(super) fn follow_readers(Graph { slots, steps }: &mut Graph) {
    if steps.iter().flat_map(|step| &step.inputs).all(|input| descends(&input.layout)) {
        return;
    }
    // The step and operand of each use of each slot.
    let mut uses = vec![SmallVec::<(usize, usize), 2>::new(); slots.len()];
    for at in (0..steps.len()).rev() {
        let (earlier, later) = steps.split_at_mut(at + 1);
        let (result, step) = (earlier[at].result, &mut earlier[at]);
        let read = |&(reader, operand): &(usize, usize)| {
            let reader: &Step = &later[reader - at - 1];
            reader.is_fusable().then(|| permutation(&step.shape, &reader.inputs[operand].layout))?
        };
        let may_move = matches!(step.op, Op::Elementwise(op) if !depends_on_position(op)) && !slots[result].is_kept;
        let order = uses[result].first().filter(|_| may_move).and_then(read).filter(|order| !order.is_sorted());
        if let Some(order) = order.filter(|order| uses[result].iter().all(|other| read(other).as_ref() == Some(order)))
        {
            step.inputs.iter_mut().for_each(|input| input.layout = input.layout.permuted(&order));
            step.shape = step.inputs[0].layout.shape.clone();
            for &(reader, operand) in &uses[result] {
                later[reader - at - 1].inputs[operand].layout = Layout::contiguous(step.shape.clone());
            }
        }
        step.inputs.iter().enumerate().for_each(|(operand, input)| uses[input.slot].push((at, operand)));
    }
}

/// The order of a contiguous shape's axes that a layout shows, if it is one.
fn permutation(shape: &Dims, shown: &Layout) -> Option<Dims> {
    let whole = Layout::contiguous(shape.clone());
    let mut order = Dims::new();
    for axis in shown.axes() {
        let is_it = |own: &(usize, (usize, isize))| own.1 == axis || own.1.0 == 1 && axis.0 == 1;
        order.push(whole.axes().enumerate().find(|own| is_it(own) && !order.contains(&own.0))?.0);
    }
    (shown.offset == 0 && order.len() == shape.len()).then_some(order)
}

pub(super) fn depends_on_position(op: Elementwise) -> bool {
    matches!(op, Elementwise::Iota | Elementwise::Random { .. })
}

fn moves((size, stride): (usize, isize)) -> bool {
    size > 1 && stride != 0
}

/// Whether each axis that moves through memory takes steps no longer than the one before.
#[inline]
fn descends(layout: &Layout) -> bool {
    layout.axes().filter(|&axis| moves(axis)).is_sorted_by(|a, b| a.1.unsigned_abs() >= b.1.unsigned_abs())
}

/// The axes, with those that move through memory sorted by their steps, and the others in their places.
fn order_of(layout: &Layout) -> Dims {
    let is_moving = |&axis: &usize| moves((layout.shape[axis], layout.strides[axis]));
    let mut order = Dims::from_iter(0..layout.shape.len());
    let places = order.iter_mut().filter(|axis| is_moving(axis));
    places.zip(layout.axes_by_stride().into_iter().filter(is_moving)).for_each(|(place, axis)| *place = axis);
    order
}
