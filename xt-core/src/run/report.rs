//! Showing what ran: which operations fused, which kernels went side by side, and where the time went.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use super::plan::Plan;
use crate::DType;
use crate::op::Op;
use crate::scope::{self, OnExit};

thread_local! {
    static OBSERVING: Cell<bool> = const { Cell::new(false) };
    static REPORT: RefCell<Report> = RefCell::default();
}

/// The kernels that ran during a call to [`observe`](crate::observe). `Display` prints them in order.
#[derive(Clone, Debug, Default)]
pub struct Report {
    kernels: Vec<KernelRun>,
    /// Numbers the values of all plans in one sequence.
    values: usize,
}

/// One run of one kernel.
#[derive(Clone, Debug)]
pub struct KernelRun {
    /// The primitives that it did, in one pass if several.
    pub operations: Vec<&'static str>,
    /// The bytes of its results.
    pub bytes_stored: usize,
    /// Kernels with the same wave ran side by side.
    pub wave: usize,
    /// How long it took.
    pub time: Duration,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// Identifies the wave among those of all plans.
    group: Option<(usize, usize)>,
}

/// Calls `f`, and reports the kernels that this thread runs meanwhile.
pub(super) fn of<R>(f: impl FnOnce() -> R) -> (R, Report) {
    let mut outer = REPORT.take();
    let _restore = OnExit(|| REPORT.set(std::mem::take(&mut outer)));
    let result = scope::with(&OBSERVING, true, f);
    (result, REPORT.take())
}

impl Report {
    /// The kernels, in the order in which they started.
    pub fn kernels(&self) -> &[KernelRun] {
        &self.kernels
    }

    /// A table of the time by kind of kernel, the slowest first.
    pub fn profile(&self) -> String {
        let mut totals = BTreeMap::<String, (Duration, usize)>::new();
        for kernel in &self.kernels {
            let (time, calls) = totals.entry(kernel.operations.join(" ")).or_default();
            (*time, *calls) = (*time + kernel.time, *calls + 1);
        }
        let whole: f64 = totals.values().map(|total| total.0.as_secs_f64()).sum();
        let mut rows = Vec::from_iter(totals);
        rows.sort_by_key(|(_, (time, _))| std::cmp::Reverse(*time));
        rows.iter().fold(String::from("      time  share   calls  kernel\n"), |mut table, (name, (time, calls))| {
            let share = 100.0 * time.as_secs_f64() / whole.max(f64::MIN_POSITIVE);
            let _ = writeln!(table, "{time:>10.1?} {share:>5.1}% {calls:>7}  {name}");
            table
        })
    }

    /// The kernels as a Graphviz graph. Its edges are the values passed within one plan.
    #[doc(alias = "dot")]
    pub fn graphviz(&self) -> String {
        let mut text = String::from("digraph plan {\n    node [shape=box];\n");
        let mut writers = BTreeMap::new();
        for (at, kernel) in self.kernels.iter().enumerate() {
            let (name, bytes) = (kernel.operations.join(" "), kernel.bytes_stored);
            let _ = writeln!(text, "    k{at} [label=\"{name}\\nwave {}, {bytes} bytes\"];", kernel.wave);
            for writer in kernel.inputs.iter().filter_map(|input| writers.get(input)) {
                let _ = writeln!(text, "    k{writer} -> k{at};");
            }
            writers.extend(kernel.outputs.iter().map(|&output| (output, at)));
        }
        text + "}\n"
    }

    fn push(&mut self, mut kernel: KernelRun) {
        let beside = |last: &KernelRun| last.group.is_some() && last.group == kernel.group;
        kernel.wave = self.kernels.last().map_or(0, |last| last.wave + usize::from(!beside(last)));
        self.kernels.push(kernel);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, " wave  bytes stored       time  kernel")?;
        for wave in self.kernels.chunk_by(|a, b| a.wave == b.wave) {
            let note = if wave.len() > 1 { "  (side by side)" } else { "" };
            for kernel in wave {
                writeln!(
                    f,
                    "{:>5} {:>13} {:>10.1?}  {}{note}",
                    kernel.wave,
                    kernel.bytes_stored,
                    kernel.time,
                    kernel.operations.join(" ")
                )?;
            }
        }
        Ok(())
    }
}

#[inline]
pub(super) fn time<R>(timed: bool, f: impl FnOnce() -> R) -> (R, Duration) {
    let start = timed.then(Instant::now);
    (f(), start.map_or(Duration::ZERO, |start| start.elapsed()))
}

#[inline]
pub(super) fn is_observing() -> bool {
    OBSERVING.get()
}

/// Runs a primitive that skips the queue.
#[inline]
pub(super) fn immediate<R>(op: &Op, len: usize, dtype: DType, launch: impl FnOnce() -> R) -> R {
    let observing = OBSERVING.get();
    let (result, time) = time(observing, launch);
    if observing {
        let (operations, bytes_stored) = (vec![op.name()], len * dtype.size());
        let run = KernelRun { operations, bytes_stored, wave: 0, time, inputs: vec![], outputs: vec![], group: None };
        REPORT.with_borrow_mut(|report| report.push(run));
    }
    result
}

/// The number of a plan's first value, if this thread is observing.
pub(super) fn begin_plan(slots: usize) -> Option<usize> {
    let number = |report: &mut Report| {
        report.values += slots;
        report.values - slots
    };
    OBSERVING.get().then(|| REPORT.with_borrow_mut(number))
}

/// Notes the kernels of a wave and then their sequels, given the times of both by the kernel's place in the wave.
pub(super) fn wave(plan: &Plan, wave: Range<usize>, first: usize, times: impl Fn(usize) -> [Duration; 2]) {
    for turn in 0..2 {
        for (at, whole) in plan.kernels[wave.clone()].iter().enumerate() {
            let Some(kernel) = whole.parts().nth(turn) else { continue };
            let passed = kernel.sequel.as_ref().and_then(|sequel| sequel.inherited.as_ref());
            let outputs = passed.map_or(&kernel.outputs[..], std::slice::from_ref);
            let run = KernelRun {
                operations: kernel.steps.iter().map(|&step| plan.graph.steps[step].op.name()).collect(),
                bytes_stored: outputs.iter().map(|&slot| plan.graph.slots[slot].bytes()).sum(),
                wave: 0,
                time: times(at)[turn],
                inputs: kernel.inputs.iter().map(|slot| first + slot).collect(),
                outputs: outputs.iter().map(|slot| first + slot).collect(),
                group: Some((first, 2 * wave.start + turn)),
            };
            REPORT.with_borrow_mut(|report| report.push(run));
        }
    }
}
