//! Running a plan.

use std::sync::Mutex;
use std::time::Duration;

use smallvec::SmallVec;

use super::launch::{allocate, launch};
use super::plan::{Kernel, Plan, Work};
use super::report;
use crate::backend::{Buffer, Operand, Output, Source};
use crate::scope::lock;
use crate::{Error, Result};

/// What is in a slot while a plan runs.
#[derive(Default)]
pub(crate) enum Held<'a> {
    #[default]
    Nothing,
    Own(Buffer),
    /// Someone else's buffer, and the position in it at which the slot starts.
    Lent(&'a Buffer, usize),
    /// Taken over by this output of the running kernel.
    Reused(usize),
    /// A fault spoils only what depends on it.
    Failed(Error),
}

impl Held<'_> {
    fn source(&self) -> Result<Source<'_>> {
        match self {
            Self::Own(buffer) => Ok(Source::Buffer(buffer, 0)),
            Self::Lent(buffer, base) => Ok(Source::Buffer(buffer, *base)),
            Self::Reused(output) => Ok(Source::Output(*output)),
            Self::Failed(error) => Err(error.clone()),
            Self::Nothing => unreachable!("a slot is filled before it is read"),
        }
    }

    /// The outcome for a slot that the plan computed.
    pub fn into_result(self) -> Result<Buffer> {
        match self {
            Self::Own(buffer) => Ok(buffer),
            Self::Failed(error) => Err(error),
            _ => unreachable!("the plan fills every kept slot"),
        }
    }
}

/// One kernel's results, on their way.
#[derive(Default)]
struct Run {
    outputs: SmallVec<Buffer, 1>,
    fault: Option<Error>,
    /// Of the kernel and of its sequel.
    times: [Duration; 2],
}

impl Plan {
    /// Fills the kept slots, given the input slots.
    pub fn run(&self, slots: &mut [Held<'_>]) {
        let report = report::begin_plan(self.graph.slots.len());
        let mut runs = SmallVec::<Run, 1>::new();
        for wave in &self.waves {
            let kernels = &self.kernels[wave.clone()];
            runs.resize_with(runs.len().max(kernels.len()), Run::default);
            kernels.iter().zip(&mut runs).for_each(|(kernel, run)| self.prepare(kernel, slots, run));
            if let [kernel] = kernels {
                self.perform(kernel, slots, &mut runs[0], report.is_some());
            } else {
                // Other threads write the locks, but mostly only read the runs, which therefore lie apart.
                let locks: Vec<Mutex<&mut Run>> = runs[..kernels.len()].iter_mut().map(Mutex::new).collect();
                let backend = self.graph.slots[kernels[0].inputs[0]].device.backend();
                backend.side_by_side(kernels.len(), &|at| {
                    self.perform(&kernels[at], slots, &mut lock(&locks[at]), report.is_some())
                });
            }
            report.inspect(|&first| report::wave(self, wave.clone(), first, |at| runs[at].times));
            kernels.iter().zip(&mut runs).for_each(|(kernel, run)| finish(kernel, slots, run));
        }
    }

    /// Finds memory for a kernel's results.
    #[inline]
    fn prepare(&self, kernel: &Kernel, slots: &mut [Held<'_>], run: &mut Run) {
        for (output, &result) in kernel.outputs.iter().enumerate() {
            let offered = kernel.reuses.iter().filter(|reuse| reuse.1 as usize == output);
            let mut offered = offered.map(|reuse| kernel.inputs[reuse.0 as usize]);
            let buffer =
                match offered.find(|&slot| matches!(slots[slot], Held::Own(Buffer::Host(_) | Buffer::Device(_)))) {
                    Some(slot) => std::mem::replace(&mut slots[slot], Held::Reused(output)).into_result(),
                    None => {
                        let (slot, last) = (&self.graph.slots[result], kernel.steps[kernel.steps.len() - 1]);
                        allocate(|| self.graph.steps[last].op.name(), slot.device, slot.dtype, slot.len)
                    }
                };
            match buffer {
                Ok(buffer) => run.outputs.push(buffer),
                Err(error) => run.fault = Some(error),
            }
        }
    }

    #[inline]
    fn perform(&self, kernel: &Kernel, slots: &[Held<'_>], run: &mut Run, timed: bool) {
        for (at, part) in kernel.parts().enumerate() {
            if run.fault.is_none() {
                let (outcome, time) = report::time(timed, || self.call(part, slots, &mut run.outputs));
                if timed || outcome.is_err() {
                    (run.fault, run.times[at]) = (outcome.err(), time);
                }
            }
        }
    }

    fn call(&self, kernel: &Kernel, slots: &[Held<'_>], outputs: &mut [Buffer]) -> Result<()> {
        let source =
            |slot: usize| if kernel.inherited == Some(slot) { Ok(Source::Output(0)) } else { slots[slot].source() };
        match &kernel.work {
            Work::Primitive => {
                let step = &self.graph.steps[kernel.steps[0]];
                let mut operands = SmallVec::<Operand<'_>, 4>::new();
                for input in &step.inputs {
                    let (source, dtype) = (source(input.slot)?, self.graph.slots[input.slot].dtype);
                    operands.push(Operand { source, dtype, layout: &input.layout });
                }
                let out =
                    Output { buffer: &mut outputs[0], dtype: self.graph.slots[step.result].dtype, shape: &step.shape };
                launch(self.graph.slots[kernel.inputs[0]].device, &step.op, &operands, out)
            }
            Work::Fused(compiled) => {
                let mut sources = SmallVec::<Source<'_>, 8>::new();
                for &slot in &kernel.inputs {
                    sources.push(source(slot)?);
                }
                // SAFETY: the slots have the dtypes and sizes for which the kernel was compiled.
                unsafe { compiled.as_ref().map_err(Clone::clone)?.run(&sources, outputs) }
            }
        }
    }
}

/// Puts the results in their slots, and leaves the run empty.
#[inline]
fn finish(kernel: &Kernel, slots: &mut [Held<'_>], run: &mut Run) {
    if let Some(error) = run.fault.take() {
        run.outputs.clear();
        kernel.outputs.iter().for_each(|&slot| slots[slot] = Held::Failed(error.clone()));
    }
    for (&slot, buffer) in kernel.outputs.iter().zip(run.outputs.drain(..)) {
        slots[slot] = Held::Own(buffer);
    }
    kernel.frees.iter().for_each(|&slot| slots[slot] = Held::Nothing);
}
