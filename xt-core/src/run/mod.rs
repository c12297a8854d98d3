//! Running primitives: at once if they are small, and otherwise through the queue and the planner.

mod cluster;
pub(crate) mod eager;
mod execute;
mod fuse;
pub(crate) mod graph;
mod launch;
mod order;
pub(crate) mod plan;
pub(crate) mod queue;
mod recent;
mod recompute;
mod repeats;
pub(crate) mod report;
pub(crate) mod small;
pub(crate) mod value;

use std::sync::Arc;

use smallvec::SmallVec;

use self::eager::is_eager;
use self::launch::{launch, now};
use self::value::{Cell, Deferred, Inputs, Recipe, State, Value};
use crate::backend::{Buffer, Operand, Output, Source};
use crate::layout::Layout;
use crate::op::{Elementwise, Op, View};
use crate::shape::{Dims, check_size, copied, count};
use crate::{DType, Device, ErrorKind, Result, ensure};

pub(crate) use self::execute::Held;
pub(crate) use self::order::MIN_TABLE;

/// On the CPU, work that costs no more than this many additions is quicker to do than to plan. On a GPU, any launch
/// costs more than planning does.
const IMMEDIATE_COST: usize = 16 << 10;

/// Runs a primitive, or promises to.
#[inline]
pub(crate) fn run(op: Op, inputs: &[&Value]) -> Result<Value> {
    let (first, last) = (inputs[0], inputs[inputs.len() - 1]);
    if let Op::View(view) = &op {
        return rearrange(view, first);
    }
    if let Some(result) = repeats::once(&op, inputs, run).or_else(|| order::in_memory_order(&op, inputs, run)) {
        return result;
    }
    let device = if let Op::Transfer(device) = op { device } else { first.cell.device };
    check_devices(&op, first, &inputs[1..])?;
    let shape = op.shape(&first.layout.shape, &last.layout.shape, inputs.len());
    let dtype = op.dtype(first.cell.dtype, last.cell.dtype);
    check_size(op.name(), &shape, dtype)?;
    let len = count(&shape);

    let mut operands = SmallVec::<Operand<'_>, 3>::new();
    if is_immediate(&op, first, last.cell.dtype, len) && push_ready(&mut operands, inputs) {
        match now(&op, first.cell.device, &operands, device, dtype, &shape) {
            // The result keeps this fault, as a queued one does, so that no function of one tensor panics on it.
            Err(error) if error.kind() == ErrorKind::Size && is_eager() => {}
            buffer => return Ok(Value::new(State::Ready(buffer?), dtype, device, shape)),
        }
    }

    Ok(defer(op, inputs, dtype, device, shape))
}

/// Promises a result, and queues it unless it is traced.
#[inline(never)]
fn defer(op: Op, inputs: &[&Value], dtype: DType, device: Device, shape: Dims) -> Value {
    let trace = inputs.iter().find_map(|input| input.cell.trace());
    let mut deferred = Deferred::new(trace.cloned());
    let recipe = deferred.recipe.get_mut().expect("no one has locked it");
    let recipe = recipe.insert(Recipe { op, inputs: Inputs(SmallVec::new()), shape: copied(&shape) });
    for Value { cell, layout } in inputs {
        recipe.inputs.0.push(Value { cell: cell.clone(), layout: layout.clone() });
    }
    let cell = Cell::new(dtype, device, count(&shape), || State::Deferred(deferred));
    if trace.is_none() {
        queue::push(&cell, inputs);
    }
    Value { cell, layout: Layout::contiguous(shape) }
}

/// Runs a primitive on `target` and `others` now and in place, if that is possible and waiting would gain nothing.
/// The target must be whole, and is the operand at `position`, 0 or 1. Returns whether it did.
#[inline]
pub(crate) fn overwrite(op: &Op, target: &mut Value, position: usize, others: &[&Value]) -> Result<bool> {
    let (dtype, device, len) = (target.cell.dtype, target.cell.device, target.cell.len);
    let last = others.last().map_or(dtype, |other| other.cell.dtype);
    let suits = op.may_overwrite(position) && op.dtype(dtype, last) == dtype;
    if !suits || !(op.is_write() || is_immediate(op, target, last, len)) {
        return Ok(false);
    }
    check_devices(op, target, others)?;
    let Some(buffer) = Arc::get_mut(&mut target.cell).and_then(|cell| cell.ready_mut()) else { return Ok(false) };
    let mut operands = SmallVec::<Operand<'_>, 3>::new();
    operands.push(Operand { source: Source::Output(0), dtype, layout: &target.layout });
    let is_writable = if device.is_cpu() { buffer.is_writable() } else { matches!(buffer, Buffer::Device(_)) };
    if !is_writable || !push_ready(&mut operands, others) {
        return Ok(false);
    }
    operands.swap(0, position);
    let out = Output { buffer, dtype, shape: &target.layout.shape };
    report::immediate(op, len, dtype, || launch(device, op, &operands, out))?;
    Ok(true)
}

#[inline]
fn is_immediate(op: &Op, first: &Value, last: DType, len: usize) -> bool {
    op.cost(&first.layout.shape, len) <= immediate_cost(op, last) && first.cell.device.is_cpu() || is_eager()
}

#[inline(always)]
fn immediate_cost(op: &Op, last: DType) -> usize {
    IMMEDIATE_COST * if let Op::Elementwise(op) = op { op.abreast(last) } else { 1 }
}

/// Adds the values as operands, and returns whether all were ready.
#[inline]
fn push_ready<'a>(operands: &mut SmallVec<Operand<'a>, 3>, values: &[&'a Value]) -> bool {
    values.iter().all(|value| value.operand().map(|operand| operands.push(operand)).is_some())
}

#[inline]
fn check_devices(op: &Op, first: &Value, others: &[&Value]) -> Result<()> {
    for other in others {
        let (a, b) = (first.cell.device, other.cell.device);
        ensure!(a == b, Device, op.name(), "one tensor is on {a} and another on {b}; copy one with `to_device`");
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn rearrange(view: &View, input: &Value) -> Result<Value> {
    let layout = match view {
        View::Permute(axes) => input.layout.permuted(axes),
        View::Slice(spans) => input.layout.sliced(spans),
        View::Window(window) => {
            let layout = input.layout.windowed(window);
            check_size("windows", &layout.shape, input.cell.dtype)?;
            layout
        }
        View::Diagonal(k) => input.layout.diagonal(*k),
        View::Broadcast(shape) => {
            check_size("broadcast_to", shape, input.cell.dtype)?;
            input.layout.broadcast(shape)
        }
        View::Reshape(shape) => {
            check_size("reshape", shape, input.cell.dtype)?;
            match input.layout.reshaped(shape) {
                Some(layout) => layout,
                None => {
                    let copy = run(Op::Elementwise(Elementwise::Cast(input.cell.dtype)), &[input])?;
                    return Ok(Value { layout: Layout::contiguous(shape.clone()), ..copy });
                }
            }
        }
    };
    Ok(Value { cell: input.cell.clone(), layout })
}
