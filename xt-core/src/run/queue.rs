//! Each thread's queue of promised work.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::eager::is_eager;
use super::execute::Held;
use super::graph::Graph;
use super::launch::now;
use super::recent::plan_of;
use super::report::{self, Report};
use super::value::{Cell, Value};
use crate::backend::Buffer;
use crate::scope::{self, OnExit};
use crate::{Result, ensure, error};

/// The queue is run when it holds this many operands.
const MAX_OPERANDS: usize = 2048;

/// The queue is run when it alone keeps this many bytes from being freed.
pub const QUEUE_BYTE_BUDGET: usize = 128 << 20;

/// Smaller operands are not tracked: `MAX_OPERANDS` of them are a quarter of the budget.
const TRACKED_BYTES: usize = QUEUE_BYTE_BUDGET / MAX_OPERANDS / 4;

thread_local! {
    static QUEUE: RefCell<Queue> = RefCell::default();
}

#[derive(Default)]
struct Queue {
    /// Weak, so that a result that the user drops is never computed.
    results: Vec<Weak<Cell>>,
    operands: usize,
    pinned: Vec<Pinned>,
    pinned_bytes: usize,
}

/// Ready memory that queued work reads.
struct Pinned {
    cell: Weak<Cell>,
    bytes: usize,
    uses: usize,
}

impl Queue {
    fn pin(&mut self, cell: &Arc<Cell>) {
        match self.pinned.iter_mut().rev().find(|pinned| pinned.cell.as_ptr() == Arc::as_ptr(cell)) {
            Some(pinned) => pinned.uses += 1,
            None => {
                self.pinned.push(Pinned { cell: Arc::downgrade(cell), bytes: cell.bytes(), uses: 1 });
                self.pinned_bytes += cell.bytes();
            }
        }
    }

    fn is_full(&self) -> bool {
        let abandoned = self.pinned.iter().filter(|pinned| (1..=pinned.uses).contains(&pinned.cell.strong_count()));
        self.operands >= MAX_OPERANDS
            || self.pinned_bytes > QUEUE_BYTE_BUDGET
                && abandoned.map(|pinned| pinned.bytes).sum::<usize>() > QUEUE_BYTE_BUDGET
    }
}

pub(super) fn push(result: &Arc<Cell>, inputs: &[&Value]) {
    let is_full = QUEUE.try_with(|queue| {
        let mut queue = queue.borrow_mut();
        queue.results.push(Arc::downgrade(result));
        queue.operands += inputs.len();
        for input in inputs.iter().filter(|input| input.cell.bytes() >= TRACKED_BYTES && input.cell.ready().is_some()) {
            queue.pin(&input.cell);
        }
        queue.is_full()
    });
    // A thread that is ending has no queue left.
    if is_full.unwrap_or(true) || is_eager() {
        flush(Some(result.clone()));
    }
}

/// Runs this thread's queue, and whatever `wanted` needs. Each result keeps its own fault; this returns the first.
pub(crate) fn flush(wanted: Option<Arc<Cell>>) -> Option<crate::Error> {
    let mut roots = Vec::new();
    let _ = QUEUE.try_with(|queue| {
        let mut queue = queue.borrow_mut();
        roots.extend(queue.results.drain(..).filter_map(|result| result.upgrade()));
        queue.pinned.clear();
        (queue.operands, queue.pinned_bytes) = (0, 0);
    });
    roots.extend(wanted);
    roots.dedup_by(|a, b| Arc::ptr_eq(a, b));
    match &roots[..] {
        [] => return None,
        [only] if compute_alone(only) => return only.wait().err(),
        _ => {}
    }
    let (mut graph, cells) = Graph::claim(roots, false);
    let (mut kept, mut lent) = (Vec::new(), Vec::new());
    let mut slots: Vec<Held<'_>> = Vec::new();
    slots.resize_with(cells.len(), Held::default);
    let mut is_read = vec![false; cells.len()];
    graph.steps.iter().flat_map(|step| &step.inputs).for_each(|input| is_read[input.slot] = true);
    for (slot, cell) in cells.into_iter().enumerate() {
        if graph.slots[slot].is_input && !is_read[slot] {
            // Another thread has claimed this root, and may have seen no one hold it. It is then never published.
            continue;
        }
        if graph.slots[slot].is_input {
            match Cell::take(cell) {
                Ok(buffer) => slots[slot] = Held::Own(buffer),
                Err(cell) => lent.push((slot, cell)),
            }
        } else if Arc::strong_count(&cell) > 1 {
            graph.slots[slot].is_kept = true;
            kept.push((slot, cell));
        }
    }
    let publish = |cell: &Cell, data: Result<_>| drop(cell.deferred().map(|deferred| deferred.data.set(data)));
    // Other threads may be waiting for these results, so a panic must settle them too.
    let _settle = OnExit(|| {
        for (_, cell) in kept.iter().filter(|_| std::thread::panicking()) {
            publish(cell, Err(panicked()));
        }
    });
    // This cannot deadlock: claims are made one at a time, and a thread only waits for earlier ones.
    for (slot, cell) in &lent {
        slots[*slot] = cell.wait().map_or_else(Held::Failed, |buffer| Held::Lent(buffer, 0));
    }
    plan_of(graph).run(&mut slots);
    let mut fault = None;
    for (slot, cell) in &kept {
        let data = std::mem::take(&mut slots[*slot]).into_result();
        fault = fault.or_else(|| data.as_ref().err().cloned());
        publish(cell, data);
    }
    fault
}

impl Cell {
    /// The data, computed now if need be, for the operation that reads it.
    #[inline]
    pub fn read(self: &Arc<Self>, operation: &'static str) -> Result<&Buffer> {
        if let Some(buffer) = self.ready() {
            return Ok(buffer);
        }
        ensure!(
            !self.is_traced(),
            Transform,
            operation,
            "needs the values of a tensor that `jit` traces, and so has only a shape and a dtype; \
             return the tensor and do this outside the function, or use `select` in place of a branch or a mask"
        );
        flush(Some(self.clone()));
        self.wait()
    }
}

/// Computes a cell with no plan, if its operands are ready and others hold them too, so that none could be reused.
fn compute_alone(cell: &Cell) -> bool {
    let Some(deferred) = cell.deferred().filter(|_| !cell.is_traced()) else { return false };
    let is_simple =
        |input: &Value| input.cell.ready().is_some() && (Arc::strong_count(&input.cell) > 1 || input.cell.len == 1);
    let Some(recipe) = scope::lock(&deferred.recipe).take_if(|recipe| recipe.inputs.0.iter().all(is_simple)) else {
        return false;
    };
    let _settle = OnExit(|| {
        if std::thread::panicking() {
            drop(deferred.data.set(Err(panicked())))
        }
    });
    let operands: SmallVec<_, 3> = recipe.inputs.0.iter().filter_map(Value::operand).collect();
    let data = now(&recipe.op, recipe.inputs.0[0].cell.device, &operands, cell.device, cell.dtype, &recipe.shape);
    drop(deferred.data.set(data));
    true
}

fn panicked() -> crate::Error {
    error!(Device, "compute", "a kernel panicked before this tensor was computed")
}

/// Computes every tensor that this thread has queued. Reading a tensor does so too, so this is for timing.
///
/// # Errors
/// If one of them could not be computed, as when memory runs out. Reading that tensor gives the same error.
#[doc(alias = "block_until_ready")]
pub fn sync() -> Result<()> {
    flush(None).map_or(Ok(()), Err)
}

/// Calls `f`, computes what it leaves queued, and reports the kernels that this thread ran for it.
///
/// ```
/// let x = xt::rand([100_000]).computed()?;
/// let (_, report) = xt::observe(|| (&x * &x + 1).sqrt());
/// assert_eq!(report.kernels()[0].operations, ["mul", "add", "sqrt"]);
/// println!("{report}\n{}", report.profile());
/// # Ok::<(), xt::Error>(())
/// ```
#[doc(alias("explain", "plan", "profile"))]
pub fn observe<R>(f: impl FnOnce() -> R) -> (R, Report) {
    flush(None);
    report::of(|| (f(), flush(None)).0)
}
