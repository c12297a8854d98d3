//! The short way for the commonest calls: a small primitive on ready operands. On a fault the long way reports it.

use std::sync::Arc;

use super::launch::launch;
use super::value::{Cell, State, Value};
use super::{immediate_cost, report};
use crate::backend::{Buffer, Operand, Output, Runs};
use crate::layout::Layout;
use crate::op::{Elementwise, Op};
use crate::shape::copied;

/// Runs a primitive whose operands are whole, if it is elementwise or reduces all of its operand to `len` elements,
/// which is then one. Returns the result's memory.
#[inline(always)]
pub(crate) fn run_whole<const N: usize>(
    op: &Op,
    inputs: [&Value; N],
    shape: &[usize],
    len: usize,
) -> Option<Arc<Cell>> {
    let (terms, dtype) = (inputs[0].cell.len, inputs[N - 1].cell.dtype);
    into_cell(
        op,
        inputs,
        op.cost(&[terms], len),
        len,
        #[inline(always)]
        |buffer| {
            let mut runs = Runs { operands: [std::ptr::null(); 3], dtype, len: terms, out: buffer.host_mut()? };
            for (at, input) in inputs.iter().enumerate() {
                runs.operands[at] = input.cell.ready()?.host()?;
            }
            // SAFETY: each cell holds that many elements, and the buffer has room for the result.
            if unsafe { inputs[0].cell.device.backend().on_runs(op, &runs) } {
                return Some(());
            }
            launch_ready(op, inputs, inputs.map(|input| &input.layout), shape, buffer)
        },
    )
}

/// Runs a primitive on operands that are read by these layouts, with a result of `len` elements in this shape. Returns
/// the result's memory.
#[inline(always)]
pub(crate) fn run_small<const N: usize>(
    op: &Op,
    inputs: [&Value; N],
    layouts: [&Layout; N],
    shape: &[usize],
    len: usize,
) -> Option<Arc<Cell>> {
    into_cell(op, inputs, op.cost(&layouts[0].shape, len), len, |buffer| {
        launch_ready(op, inputs, layouts, shape, buffer)
    })
}

/// Makes a result of `len` elements and has it filled, if the work is small and its operands are ready.
#[inline(always)]
fn into_cell<const N: usize>(
    op: &Op,
    inputs: [&Value; N],
    cost: usize,
    len: usize,
    fill: impl FnOnce(&mut Buffer) -> Option<()>,
) -> Option<Arc<Cell>> {
    let (first, last) = (&inputs[0].cell, &inputs[N - 1].cell);
    let (dtype, device) = (op.dtype(first.dtype, last.dtype), first.device);
    if len == 0 || cost.max(len) > immediate_cost(op, last.dtype) || !device.is_cpu() || report::is_observing() {
        return None;
    }
    for input in &inputs {
        input.cell.ready().filter(|_| input.cell.device == device)?;
    }
    let cell = Cell::new(dtype, device, len, || State::Ready(Buffer::ZEROS));
    // SAFETY: no one else has the cell yet. `Arc::get_mut` would take an atomic operation to show that.
    let State::Ready(buffer) = (unsafe { &mut (*Arc::as_ptr(&cell).cast_mut()).state }) else { return None };
    if len * dtype.size() > Buffer::INLINE {
        *buffer = device.backend().allocate(dtype, len)?;
    }
    fill(buffer).map(|()| cell)
}

#[inline(never)]
fn launch_ready<const N: usize>(
    op: &Op,
    inputs: [&Value; N],
    layouts: [&Layout; N],
    shape: &[usize],
    buffer: &mut Buffer,
) -> Option<()> {
    let mut operands = [Operand { layout: layouts[0], ..inputs[0].operand()? }; N];
    for at in 1..N {
        operands[at] = Operand { layout: layouts[at], ..inputs[at].operand()? };
    }
    let device = inputs[0].cell.device;
    let out = Output { buffer, dtype: op.dtype(operands[0].dtype, operands[N - 1].dtype), shape };
    match op {
        // SAFETY: as in `launch`.
        Op::Elementwise(op) => unsafe { device.backend().elementwise(*op, &operands, out).ok() },
        _ => launch(device, op, &operands, out).ok(),
    }
}

/// Runs an elementwise primitive whose operands are whole transposed matrices, or constants.
#[inline(never)]
pub(crate) fn run_small_transposed<const N: usize>(op: Elementwise, inputs: [&Value; N]) -> Option<Value> {
    let model = &inputs.iter().find(|input| !input.layout.is_repeated())?.layout;
    let ([rows, columns], [1, step], 0) = (&model.shape[..], &model.strides[..], model.offset) else { return None };
    let shape = [rows * columns];
    let (flat, constant) = (Layout::contiguous(copied(&shape)), Layout::repeated(&shape));
    let mut layouts = [&flat; N];
    for (layout, Value { layout: own, .. }) in layouts.iter_mut().zip(inputs) {
        match (&own.strides[..], own.offset) {
            ([0, 0], 0) => *layout = &constant,
            ([1, own], 0) if own == step && *step == *rows as isize => {}
            _ => return None,
        }
    }
    Some(Value { cell: run_small(&Op::Elementwise(op), inputs, layouts, &shape, shape[0])?, layout: model.clone() })
}
