//! Elementwise work and reductions: an interpreter that takes one cache tile at a time through all the loops.

mod bound;
mod builder;
mod chain;
mod direct;
mod links;
mod pair;
mod pass;
mod program;
mod schedule;
mod softmax;

use smallvec::SmallVec;
use xt_core::backend::{Buffer, Compiled, Fusion, Place, Source};
use xt_core::layout::Layout;
use xt_core::op::{Along, Elementwise, Reduction};
use xt_core::{DType, Result};

use self::builder::Builder;
pub use self::direct::on_runs;
use self::pass::Pass;
pub use self::softmax::softmax;
use crate::input::{Input, base_of, start_of};
use crate::pool::Scratch;
use crate::reader::{Access, TILE};
use crate::threads::{self, Shared};
use crate::{copy, fold};

/// The elements that go through all the stages together, which the second-level cache holds.
const BLOCK: usize = 64 << 10;

/// A compiled [`Fusion`].
pub struct Kernel {
    passes: SmallVec<Pass, 1>,
    rows: usize,
    inputs: SmallVec<DType, 8>,
    locals: SmallVec<(DType, usize), 4>,
}

impl Kernel {
    pub fn new(fusion: &Fusion) -> Self {
        let mut inputs = SmallVec::new();
        for instruction in fusion.stages.iter().flat_map(|stage| &stage.instructions) {
            if let xt_core::backend::Instruction::Load(Place::Input(index), dtype, _) = *instruction {
                inputs.resize(inputs.len().max(index + 1), dtype);
                inputs[index] = dtype;
            }
        }
        let bound = bound::of_fusion(fusion);
        Self {
            inputs,
            ..Self::of_passes(
                fusion.stages.iter().map(|stage| Pass::of(stage, bound)).collect(),
                fusion.rows,
                &fusion.locals,
            )
        }
    }

    fn of_passes(passes: SmallVec<Pass, 1>, rows: usize, locals: &[(DType, usize)]) -> Self {
        Self { passes, rows, inputs: SmallVec::new(), locals: locals.into() }
    }

    unsafe fn run_at(&self, inputs: &[Shared], outputs: &[Shared]) -> Result<()> {
        // What only the first stage goes over need not stay in cache.
        let longest = self.passes.iter().skip(1).map(|pass| pass.len / self.rows).max().unwrap_or(1);
        let block = (BLOCK / longest).clamp(1, self.rows);
        let cost = self.passes.iter().fold(0usize, |cost, pass| cost.saturating_add(pass.cost(pass.len)));
        threads::try_split(self.rows, cost, |parts| {
            let mut locals = SmallVec::<(Scratch, usize), 4>::new();
            for &(dtype, len) in &self.locals {
                locals.push((
                    Scratch::for_elements("fuse", dtype, len / self.rows * block)?,
                    len / self.rows * dtype.size(),
                ));
            }
            for part in parts {
                for first in part.clone().step_by(block) {
                    let memory = |place| match place {
                        Place::Input(index) => inputs[index],
                        Place::Output(index) => outputs[index],
                        // A local holds only this block, which is where the whole one would have it.
                        Place::Local(index) => locals[index].0.start.offset(-((first * locals[index].1) as isize)),
                    };
                    for pass in &self.passes {
                        let row = pass.len / self.rows;
                        // SAFETY: a stage's rows depend only on the same rows of earlier stages.
                        unsafe { pass.run(&memory, first * row..part.end.min(first + block) * row)? };
                    }
                }
            }
            Ok(())
        })
    }
}

impl Compiled for Kernel {
    unsafe fn run(&self, sources: &[Source<'_>], buffers: &mut [Buffer]) -> Result<()> {
        let (mut inputs, mut outputs) = (SmallVec::<Shared, 8>::new(), SmallVec::<Shared, 4>::new());
        buffers.iter_mut().for_each(|buffer| outputs.push(start_of(buffer)));
        for (&source, &dtype) in sources.iter().zip(&self.inputs) {
            inputs.push(base_of(source, dtype, |output| outputs[output]));
        }
        // SAFETY: the caller's buffers are those for which the kernel was compiled.
        unsafe { self.run_at(&inputs, &outputs) }
    }
}

fn loading(inputs: &[Input<'_>]) -> Builder {
    let mut builder = Builder::default();
    for (index, input) in inputs.iter().enumerate() {
        builder.load(Place::Input(index), input.dtype, Access::of(input));
    }
    builder
}

/// Runs a pass that has one output.
unsafe fn run_alone(pass: &Pass, inputs: &[Input<'_>], out: Shared) -> Result<()> {
    // SAFETY: the caller's memory is valid.
    unsafe { pass.run(&|place| if let Place::Input(index) = place { inputs[index].base } else { out }, 0..pass.len) }
}

/// Runs one elementwise primitive.
///
/// # Safety
/// The inputs must be valid, and `out` must have room for the result. It may be the memory of a contiguous input.
#[inline]
pub unsafe fn elementwise(op: Elementwise, inputs: &[Input<'_>], out: Shared) {
    let last = inputs[inputs.len() - 1];
    let len = last.layout.count();
    // SAFETY: as required.
    unsafe {
        if len <= direct::MAX_LEN && direct::run(op, inputs, len, out) {
            return;
        }
        if op == Elementwise::Cast(last.dtype) && last.base != out {
            return copy::all(
                last.dtype.size(),
                last.base,
                last.layout,
                out,
                &Layout::contiguous(last.layout.shape.clone()),
            );
        }
        let is_square = matches!(inputs, [a, b] if (a.base, a.layout) == (b.base, b.layout));
        let (loaded, arguments) = if is_square { (&inputs[..1], [0; 3]) } else { (inputs, [0, 1, 2]) };
        let mut builder = loading(loaded);
        builder.bound = bound::of_primitive(op, loaded);
        builder.apply(op, &arguments[..inputs.len()]);
        // One loop keeps memory busier than a chain does, but only a chain works in place, or on a column as it is.
        let has_column =
            builder.loads.iter().any(|load| load.access.cut().is_some_and(|row| load.access.is_constant_over(row)));
        if let ([call], false) = (&mut builder.calls[..], has_column || inputs.iter().any(|input| input.base == out)) {
            call.link = None;
        }
        let pass = Pass::new(builder, len, &[(loaded.len(), Place::Output(0))], &[], None);
        run_alone(&pass, inputs, out).expect("only a reduction can fail");
    }
}

/// Runs one reduction.
///
/// # Safety
/// The input must be valid, and `out` must have room for the result.
pub unsafe fn reduce(reduction: Reduction, along: Along, input: Input<'_>, out: Shared) -> Result<()> {
    let Along { outer, len, inner } = along;
    // SAFETY: as required.
    unsafe {
        if outer * len * inner < 2 * threads::TASK_COST && len * inner <= TILE && input.layout.is_contiguous() {
            fold::folder(reduction, input.dtype).whole(input.first(), out, outer, len, inner);
            return Ok(());
        }
        let pass =
            Pass::new(loading(&[input]), outer * len * inner, &[], &[(0, reduction, Place::Output(0))], Some(along));
        run_alone(&pass, &[input], out)
    }
}
