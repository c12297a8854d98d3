//! Handing one primitive to its backend.

use super::report;
use crate::backend::{Buffer, Operand, Output, Source, out_of_memory};
use crate::layout::Layout;
use crate::op::{Along, Elementwise, Op, Reduction};
use crate::shape::count;
use crate::{DType, Device, Result};

#[inline(always)]
pub(super) fn allocate(
    operation: impl Fn() -> &'static str,
    device: Device,
    dtype: DType,
    len: usize,
) -> Result<Buffer> {
    if len * dtype.size() <= Buffer::INLINE && device.is_cpu() {
        return Ok(Buffer::ZEROS);
    }
    device.backend().allocate(dtype, len).ok_or_else(|| out_of_memory(operation(), dtype, len))
}

/// Runs a primitive on one device, for a result on the same or another.
#[inline(always)]
pub(super) fn now(
    op: &Op,
    from: Device,
    operands: &[Operand<'_>],
    to: Device,
    dtype: DType,
    shape: &[usize],
) -> Result<Buffer> {
    let mut buffer = allocate(|| op.name(), to, dtype, count(shape))?;
    report::immediate(op, count(shape), dtype, || {
        launch(from, op, operands, Output { buffer: &mut buffer, dtype, shape })
    })?;
    Ok(buffer)
}

/// Runs a primitive on the device of its operands.
#[inline]
pub(super) fn launch(device: Device, op: &Op, inputs: &[Operand<'_>], out: Output<'_>) -> Result<()> {
    if count(out.shape) == 0 {
        return Ok(());
    }
    let backend = device.backend();
    let (first, last) = (inputs[0], inputs[inputs.len() - 1]);
    // SAFETY: layouts come from views of their buffers, the operation layer has checked shapes and dtypes, and
    // `out` was allocated for its shape.
    unsafe {
        match op {
            Op::Elementwise(op) => backend.elementwise(*op, inputs, out),
            Op::View(_) => unreachable!("views need no kernel"),
            Op::Reduce(reduction, _) if first.layout.count() == 0 => {
                fill(device, matches!(reduction, Reduction::Prod | Reduction::Min), out)
            }
            Op::Reduce(reduction, axes) => {
                backend.reduce(*reduction, Along::new(&first.layout.shape, axes.clone()), first, out)
            }
            Op::ArgReduce(reduction) => backend.arg_reduce(*reduction, first, out),
            Op::Scan(reduction, axis) => backend.scan(*reduction, Along::new(out.shape, *axis..axis + 1), first, out),
            Op::Softmax { log } => backend.softmax(*log, first, out),
            Op::Sort(sort) => backend.sort(sort, first, out),
            Op::Search { right } => backend.search(*right, first, last, out),
            Op::Assemble(assembly) => backend.assemble(assembly, inputs, out),
            Op::WriteSlice(write, spans) => {
                let places = Layout::contiguous(out.shape.into()).sliced(spans);
                backend.write_slice(*write, &places, last, holding(device, first, out)?)
            }
            Op::Gather { axis } => backend.gather(*axis, first, &inputs[1..], out),
            Op::Scatter { write, axis } => {
                backend.scatter(*write, *axis, &inputs[1..inputs.len() - 1], last, holding(device, first, out)?)
            }
            Op::Compress(_) => backend.compress(first, last, out),
            Op::Nonzero(_) => backend.nonzero(first, out),
            Op::Transfer(to) => transfer(device, first, *to, out),
            Op::MatMul if first.layout.count() == 0 => fill(device, false, out),
            Op::MatMul => backend.matmul(first, last, out),
        }
    }
}

/// Sets every element to 0 or 1: what a sum, a product, `any` or `all` of nothing is.
fn fill(device: Device, one: bool, out: Output<'_>) -> Result<()> {
    let (constant, layout) = (Buffer::constant(one.into(), out.dtype), Layout::repeated(out.shape));
    let input = Operand { source: Source::Buffer(&constant, 0), dtype: out.dtype, layout: &layout };
    holding(device, input, out).map(drop)
}

/// Makes `out` hold the elements of `target`.
fn holding<'a>(device: Device, target: Operand<'_>, out: Output<'a>) -> Result<Output<'a>> {
    if let Source::Buffer(..) = target.source {
        let copy = Op::Elementwise(Elementwise::Cast(out.dtype));
        launch(device, &copy, &[target], Output { buffer: out.buffer, ..out })?;
    }
    Ok(out)
}

/// Copies between devices, by way of the host.
unsafe fn transfer(from: Device, input: Operand<'_>, to: Device, out: Output<'_>) -> Result<()> {
    let Source::Buffer(buffer, base) = input.source else { unreachable!("a transfer is never in place") };
    let (len, width) = (count(out.shape), out.dtype.size());
    let position = (base + input.layout.offset) * width;
    // SAFETY: the input is contiguous, so each buffer holds `len` elements from the position used.
    unsafe {
        if let Some(start) = buffer.host() {
            return to.backend().upload(std::slice::from_raw_parts(start.add(position), len * width), out.buffer);
        }
        if let Some(start) = out.buffer.host_mut() {
            return from.backend().download(buffer, position, std::slice::from_raw_parts_mut(start, len * width));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len * width).map_err(|_| out_of_memory("to_device", out.dtype, len))?;
        bytes.resize(len * width, 0);
        from.backend().download(buffer, position, &mut bytes)?;
        to.backend().upload(&bytes, out.buffer)
    }
}
