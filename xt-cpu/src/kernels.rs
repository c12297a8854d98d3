//! The backend's traits, each method of which finds its operands' memory and calls one kernel.

use smallvec::SmallVec;
use xt_core::backend::{
    AxisOps, Buffer, Compiled, FusedOps, Fusion, Hardware, HostBuffer, Machine, MatrixOps, MovingOps, Operand, Output,
    Runs, Source,
};
use xt_core::layout::Layout;
use xt_core::op::{Along, Assembly, Elementwise, Op, Reduction, Sort, Write};
use xt_core::{DType, Result};

use crate::input::{Input, base_of, start_of};
use crate::threads::Shared;
use crate::{arg_reduce, fused, matmul, moving, pool, scan, sort, threads};

pub struct Cpu;

#[inline]
fn input<'a>(operand: &Operand<'a>, out: Shared) -> Input<'a> {
    Input { base: base_of(operand.source, operand.dtype, |_| out), dtype: operand.dtype, layout: operand.layout }
}

#[inline]
fn inputs<'a>(operands: &[Operand<'a>], out: Shared) -> SmallVec<Input<'a>, 3> {
    let mut inputs = SmallVec::new();
    operands.iter().for_each(|operand| inputs.push(input(operand, out)));
    inputs
}

impl Machine for Cpu {
    fn hardware(&self) -> Hardware {
        Hardware::Cpu
    }

    fn allocate(&self, dtype: DType, len: usize) -> Option<Buffer> {
        pool::allocate(len.checked_mul(dtype.size())?, dtype.size()).map(Buffer::Host)
    }

    fn allocate_on_host(&self, dtype: DType, len: usize) -> Option<HostBuffer> {
        pool::allocate_zeroed(len.checked_mul(dtype.size())?, dtype.size())
    }

    unsafe fn upload(&self, bytes: &[u8], to: &mut Buffer) -> Result<()> {
        // SAFETY: the caller's buffer holds that many bytes.
        unsafe { start_of(to).0.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn download(&self, from: &Buffer, position: usize, bytes: &mut [u8]) -> Result<()> {
        let start = base_of(Source::Buffer(from, position), DType::UInt8, |_| unreachable!());
        // SAFETY: as above.
        unsafe { start.0.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn side_by_side(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        threads::split(count, count.saturating_mul(threads::TASK_COST), |parts| parts.flatten().for_each(task));
    }
}

/// Implements the methods of an op trait by kernels that take the result's address.
macro_rules! kernels {
    ($(fn $name:ident($($argument:ident: $type:ty),*; $out:ident at $start:ident) $call:block)*) => {$(
        unsafe fn $name(&self, $($argument: $type,)* $out: Output<'_>) -> Result<()> {
            let $start = start_of($out.buffer);
            // SAFETY: the kernels' contract is that of the trait.
            unsafe { $call }
        }
    )*};
}

impl FusedOps for Cpu {
    kernels! {
        fn elementwise(op: Elementwise, operands: &[Operand<'_>]; out at start) {
            let at = |index: usize| input(&operands[index.min(operands.len() - 1)], start);
            fused::elementwise(op, &[at(0), at(1), at(2)][..operands.len()], start);
            Ok(())
        }
        fn reduce(reduction: Reduction, along: Along, x: Operand<'_>; out at start) {
            fused::reduce(reduction, along, input(&x, start), start)
        }
    }

    unsafe fn on_runs(&self, op: &Op, runs: &Runs) -> bool {
        // SAFETY: the kernel's contract is that of the trait.
        unsafe { fused::on_runs(op, runs) }
    }

    fn compile(&self, fusion: Fusion) -> Result<Box<dyn Compiled>> {
        Ok(Box::new(fused::Kernel::new(&fusion)))
    }
}

impl AxisOps for Cpu {
    kernels! {
        fn arg_reduce(reduction: Reduction, x: Operand<'_>; out at start) {
            arg_reduce::run(reduction, input(&x, start), start)
        }
        fn scan(reduction: Reduction, along: Along, x: Operand<'_>; out at start) {
            scan::run(reduction, along, input(&x, start), start);
            Ok(())
        }
        fn softmax(log: bool, x: Operand<'_>; out at start) {
            fused::softmax(log, input(&x, start), start)
        }
        fn sort(order: &Sort, x: Operand<'_>; out at start) {
            sort::run(order, input(&x, start), start)
        }
        fn search(right: bool, sorted: Operand<'_>, values: Operand<'_>; out at start) {
            sort::search(right, input(&sorted, start), input(&values, start), start);
            Ok(())
        }
    }
}

impl MovingOps for Cpu {
    kernels! {
        fn assemble(assembly: &Assembly, operands: &[Operand<'_>]; out at start) {
            moving::assemble(assembly, &inputs(operands, start), start);
            Ok(())
        }
        fn write_slice(write: Write, places: &Layout, value: Operand<'_>; out at start) {
            moving::write_slice(write, input(&value, start), start, places);
            Ok(())
        }
        fn gather(axis: usize, x: Operand<'_>, indices: &[Operand<'_>]; out at start) {
            moving::gather(axis, input(&x, start), &inputs(indices, start), start)
        }
        fn scatter(write: Write, axis: usize, indices: &[Operand<'_>], value: Operand<'_>; out at start) {
            moving::scatter(write, axis, &inputs(indices, start), input(&value, start), start, out.shape)
        }
        fn compress(x: Operand<'_>, mask: Operand<'_>; out at start) {
            moving::compress(input(&x, start), input(&mask, start), start, out.shape[0])
        }
        fn nonzero(mask: Operand<'_>; out at start) {
            moving::nonzero(input(&mask, start), start, out.shape[0])
        }
    }
}

impl MatrixOps for Cpu {
    kernels! {
        fn matmul(a: Operand<'_>, b: Operand<'_>; out at start) {
            matmul::run(input(&a, start), input(&b, start), start)
        }
    }
}
