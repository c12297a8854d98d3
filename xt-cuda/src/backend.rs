//! The backend's traits, each method of which starts a task and hands it to one module.

use std::sync::PoisonError;

use smallvec::SmallVec;
use xt_core::backend::{
    AxisOps, Buffer, Compiled, FusedOps, Fusion, Hardware, Machine, MatrixOps, MovingOps, Operand, Output, Source,
};
use xt_core::layout::Layout;
use xt_core::op::{Along, Assembly, Elementwise, Op, Reduction, Sort, Write};
use xt_core::{DType, Result};

use crate::arguments::Input;
use crate::driver::Address;
use crate::gpu::{Cuda, Gpu, Memory};
use crate::task::Task;
use crate::{axis, copy, fused, indexed, matmul, sort};

impl Memory {
    /// Returns the fault of any kernel that the contents stem from.
    fn settle(&self) -> Result<()> {
        if !self.suspects.are_pending()? {
            return Ok(());
        }
        let mut state = self.gpu.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.checks.settle(&self.gpu.context.enter()?, &self.suspects)
    }
}

impl Machine for Cuda {
    fn hardware(&self) -> Hardware {
        Hardware::Gpu(self.0)
    }

    fn allocate(&self, dtype: DType, len: usize) -> Option<Buffer> {
        let memory = Memory::new(self.gpu(), len.checked_mul(dtype.size())?).ok()?;
        Some(Buffer::Device(Box::new(memory)))
    }

    unsafe fn upload(&self, bytes: &[u8], to: &mut Buffer) -> Result<()> {
        // SAFETY: the caller's buffer holds that many bytes.
        unsafe { self.gpu().context.enter()?.upload(bytes, Memory::of(to).address) }
    }

    unsafe fn download(&self, from: &Buffer, position: usize, bytes: &mut [u8]) -> Result<()> {
        let memory = Memory::of(from);
        memory.settle()?;
        // SAFETY: as above.
        unsafe { self.gpu().context.enter()?.download(memory.address + position as Address, bytes) }
    }

    fn wait(&self, buffer: &Buffer) -> Result<()> {
        Memory::of(buffer).settle().and_then(|()| self.gpu().context.enter()?.wait())
    }

    fn side_by_side(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        // Launches return at once, so more threads would gain nothing.
        (0..count).for_each(task);
    }
}

fn inputs(task: &mut Task, operands: &[Operand<'_>]) -> Result<SmallVec<Input, 3>> {
    operands.iter().map(|operand| task.input(operand)).collect()
}

/// Implements the methods of an op trait. Each names its operation, and gets a task and the result's address.
macro_rules! tasks {
    ($(fn $method:ident($($argument:ident: $type:ty),*) as $name:expr, |$task:ident, $to:ident, $shape:pat_param| $work:expr;)*) => {$(
        unsafe fn $method(&self, $($argument: $type,)* out: Output<'_>) -> Result<()> {
            let $shape = out.shape;
            let work = |$task: &mut Task| {
                let $to = $task.outputs()[0];
                $work
            };
            // SAFETY: a task's contract is that of the trait.
            unsafe { Task::run(self.gpu(), $name, std::slice::from_mut(out.buffer), work) }
        }
    )*};
}

impl FusedOps for Cuda {
    tasks! {
        fn elementwise(op: Elementwise, operands: &[Operand<'_>]) as op.name(), |task, to, _| {
            inputs(task, operands).and_then(|inputs| fused::elementwise(task, op, &inputs, to))
        };
        fn reduce(reduction: Reduction, along: Along, x: Operand<'_>) as reduction.name(), |task, to, _| {
            task.input(&x).and_then(|x| fused::reduce(task, reduction, along, x, to))
        };
    }

    fn compile(&self, fusion: Fusion) -> Result<Box<dyn Compiled>> {
        Ok(Box::new(Fused(self.gpu(), fusion)))
    }
}

/// A fusion, whose kernel is chosen at each run, since that depends on where its inputs are.
struct Fused(&'static Gpu, Fusion);

impl Compiled for Fused {
    unsafe fn run(&self, inputs: &[Source<'_>], outputs: &mut [Buffer]) -> Result<()> {
        // SAFETY: a task's contract is that of the trait.
        unsafe {
            Task::run(self.0, "compute", outputs, |task| {
                fused::run(task, &self.1, &|task, at, dtype, layout| {
                    task.input(&Operand { source: inputs[at], dtype, layout })
                })
            })
        }
    }
}

impl AxisOps for Cuda {
    tasks! {
        fn arg_reduce(reduction: Reduction, x: Operand<'_>) as Op::ArgReduce(reduction).name(), |task, to, _| {
            task.input(&x).and_then(|x| axis::arg_reduce(task, reduction, x, to))
        };
        fn scan(reduction: Reduction, along: Along, x: Operand<'_>) as Op::Scan(reduction, 0).name(), |task, to, _| {
            task.input(&x).and_then(|x| axis::scan(task, reduction, along, &x, to))
        };
        fn softmax(log: bool, x: Operand<'_>) as Op::Softmax { log }.name(), |task, _to, _| {
            task.input(&x).and_then(|x| fused::softmax(task, log, &x))
        };
        fn sort(order: &Sort, x: Operand<'_>) as "sort", |task, to, _| {
            task.input(&x).and_then(|x| sort::run(task, order, &x, to))
        };
        fn search(right: bool, sorted: Operand<'_>, values: Operand<'_>) as "searchsorted", |task, to, _| {
            task.input(&sorted).and_then(|sorted| Ok([sorted, task.input(&values)?])).and_then(|x| sort::search(task, right, &x, to))
        };
    }
}

impl MovingOps for Cuda {
    tasks! {
        fn assemble(assembly: &Assembly, operands: &[Operand<'_>]) as assembly.name, |task, to, _| {
            inputs(task, operands).and_then(|inputs| copy::assemble(task, assembly, &inputs, to))
        };
        fn write_slice(write: Write, places: &Layout, value: Operand<'_>) as write.name(), |task, to, _| {
            task.input(&value).and_then(|value| copy::write_slice(task, write, places, &value, to))
        };
        fn gather(axis: usize, x: Operand<'_>, indices: &[Operand<'_>]) as "take", |task, to, _| {
            let (x, indices) = (task.input(&x)?, inputs(task, indices)?);
            indexed::gather(task, axis, &x, &indices, to)
        };
        fn scatter(write: Write, axis: usize, indices: &[Operand<'_>], value: Operand<'_>) as write.name(), |task, to, shape| {
            let (value, indices) = (task.input(&value)?, inputs(task, indices)?);
            indexed::scatter(task, write, axis, &indices, &value, shape, to)
        };
        fn compress(x: Operand<'_>, mask: Operand<'_>) as "compress", |task, to, shape| {
            let (x, mask) = (task.input(&x)?, task.input(&mask)?);
            axis::compress(task, Some(&x), &mask, shape[0], to)
        };
        fn nonzero(mask: Operand<'_>) as "nonzero", |task, to, shape| {
            task.input(&mask).and_then(|mask| axis::nonzero(task, &mask, shape[0], to))
        };
    }
}

impl MatrixOps for Cuda {
    tasks! {
        fn matmul(a: Operand<'_>, b: Operand<'_>) as "matmul", |task, to, _| {
            let (a, b) = (task.input(&a)?, task.input(&b)?);
            matmul::run(task, &a, &b, to)
        };
    }
}
