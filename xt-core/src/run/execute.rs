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
struct Run {
    outputs: SmallVec<[Buffer; 1]>,
    outcome: Result<()>,
    time: Duration,
}

impl Plan {
    /// Fills the kept slots, given the input slots.
    pub fn run(&self, slots: &mut [Held<'_>]) {
        let report = report::begin_plan(self.graph.slots.len());
        for wave in &self.waves {
            let kernels = &self.kernels[wave.clone()];
            if let [kernel] = kernels {
                let mut run = self.prepare(kernel, slots);
                self.perform(kernel, slots, &mut run, report.is_some());
                report.inspect(|&first| report::kernel(self, kernel, first, wave.start, run.time));
                finish(kernel, slots, run);
                continue;
            }
            let runs: Vec<Mutex<Run>> = kernels.iter().map(|kernel| self.prepare(kernel, slots).into()).collect();
            let backend = self.graph.slots[kernels[0].inputs[0]].device.backend();
            backend.side_by_side(runs.len(), &|at| {
                self.perform(&kernels[at], slots, &mut lock(&runs[at]), report.is_some())
            });
            for (kernel, run) in kernels.iter().zip(runs) {
                let run = run.into_inner().expect("a kernel's panic has been passed on");
                report.inspect(|&first| report::kernel(self, kernel, first, wave.start, run.time));
                finish(kernel, slots, run);
            }
        }
    }

    /// Finds memory for a kernel's results.
    #[inline]
    fn prepare(&self, kernel: &Kernel, slots: &mut [Held<'_>]) -> Run {
        let mut run = Run { outputs: SmallVec::new(), outcome: Ok(()), time: Duration::ZERO };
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
                Err(error) => run.outcome = Err(error),
            }
        }
        run
    }

    #[inline]
    fn perform(&self, kernel: &Kernel, slots: &[Held<'_>], run: &mut Run, timed: bool) {
        if run.outcome.is_ok() {
            (run.outcome, run.time) = report::time(timed, || self.call(kernel, slots, &mut run.outputs));
        }
    }

    fn call(&self, kernel: &Kernel, slots: &[Held<'_>], outputs: &mut [Buffer]) -> Result<()> {
        match &kernel.work {
            Work::Primitive => {
                let step = &self.graph.steps[kernel.steps[0]];
                let mut operands = SmallVec::<[Operand<'_>; 4]>::new();
                for input in &step.inputs {
                    let (source, dtype) = (slots[input.slot].source()?, self.graph.slots[input.slot].dtype);
                    operands.push(Operand { source, dtype, layout: &input.layout });
                }
                let out =
                    Output { buffer: &mut outputs[0], dtype: self.graph.slots[step.result].dtype, shape: &step.shape };
                launch(self.graph.slots[kernel.inputs[0]].device, &step.op, &operands, out)
            }
            Work::Fused(compiled) => {
                let mut sources = SmallVec::<[Source<'_>; 8]>::new();
                for &slot in &kernel.inputs {
                    sources.push(slots[slot].source()?);
                }
                // SAFETY: the slots have the dtypes and sizes for which the kernel was compiled.
                unsafe { compiled.as_ref().map_err(Clone::clone)?.run(&sources, outputs) }
            }
        }
    }
}

#[inline]
fn finish(kernel: &Kernel, slots: &mut [Held<'_>], mut run: Run) {
    for &slot in kernel.outputs.iter().rev() {
        slots[slot] = match &run.outcome {
            Ok(()) => Held::Own(run.outputs.pop().expect("each output has a buffer")),
            Err(error) => Held::Failed(error.clone()),
        };
    }
    kernel.frees.iter().for_each(|&slot| slots[slot] = Held::Nothing);
}
