//! The record of how tensors were computed. It is plain data, which `xt-autograd` reads.
//!
//! An operation is recorded if its result is a float, and an operand belongs to an open [`Trace`], or stems from a
//! leaf while this thread's tape is on.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::level::{Level, Levels};
use crate::op::{Binary, Elementwise, Op, Reduction, Unary, Write};
use crate::scope;
use crate::shape::{Dims, copied};
use crate::{DType, Device, Result, Tensor};

thread_local! {
    static TAPE: Cell<Tape> = const { Cell::new(Tape::Off) };
    static OPEN_TRACES: Cell<usize> = const { Cell::new(0) };
}

/// What a thread does with operations on tensors that stem from leaves.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Tape {
    /// It marks their results, so that no `backward` gives a partial gradient.
    Off,
    /// It records them.
    On,
    /// It treats them as constants.
    Paused,
}

impl Tape {
    /// This thread's mode.
    pub fn current() -> Self {
        TAPE.get()
    }

    /// Calls `f` in this mode.
    pub fn during<R>(self, f: impl FnOnce() -> R) -> R {
        scope::with(&TAPE, self, f)
    }
}

pub(crate) fn next_id() -> u64 {
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    CLOCK.fetch_add(1, Ordering::Relaxed)
}

/// One differentiation. It records on every thread, until the thread that opened it drops it.
pub struct Trace(Arc<Period>, PhantomData<*const ()>);

/// When a trace began, and whether it has ended.
struct Period {
    start: u64,
    is_open: AtomicBool,
}

impl Trace {
    /// Starts to record.
    pub fn open() -> Self {
        OPEN_TRACES.set(OPEN_TRACES.get() + 1);
        Self(Arc::new(Period { start: next_id(), is_open: AtomicBool::new(true) }), PhantomData)
    }

    /// Whether this thread has opened one that is still open.
    pub(crate) fn is_under_way() -> bool {
        OPEN_TRACES.get() > 0
    }

    /// The same float tensor, as one of the variables of this differentiation.
    pub fn watch(&self, tensor: &Tensor) -> Tensor {
        let mut record = Record::begin(&[tensor]);
        record.trace.get_or_insert_with(|| self.0.clone());
        record.finish(tensor.clone(), Some(Origin::Watch))
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        OPEN_TRACES.set(OPEN_TRACES.get() - 1);
        self.0.is_open.store(false, Ordering::Relaxed);
    }
}

/// How one tensor came to be.
pub struct Node {
    /// Grows with time, so that a node's is greater than its parents'.
    pub id: u64,
    /// What made it.
    pub origin: Origin,
    /// The node of each operand that has one.
    pub parents: SmallVec<Option<Arc<Node>>, 2>,
    /// The tensor's shape, hidden axes first.
    pub shape: Dims,
    /// What each hidden axis belongs to.
    pub levels: Levels,
    /// The tensor's dtype.
    pub dtype: DType,
    /// The tensor's device.
    pub device: Device,
    /// Whether it stems from a leaf.
    pub is_taped: bool,
    /// The outermost of the traces that it belongs to, which is the last to close.
    trace: Option<Arc<Period>>,
}

/// Turns a function's arguments, and the gradients of those results that have any, into the arguments' gradients.
pub type Derivative = Box<dyn Fn(Vec<Tensor>, Vec<Option<Tensor>>) -> Result<Vec<Tensor>> + Send + Sync>;

/// What made a tensor.
pub enum Origin {
    /// The user did, and wants this gradient accumulated.
    Leaf(Mutex<Option<Tensor>>),
    /// It is its parent, taken as a variable.
    Watch,
    /// A primitive, with those of its operands and result that its derivative needs.
    Op {
        /// The primitive.
        op: Op,
        /// The needed operands, by position.
        inputs: Vec<Option<Tensor>>,
        /// The result if needed, without its history, which is this node.
        output: Option<Box<Tensor>>,
    },
    /// Its parent's first axis was hidden.
    Hide(Level),
    /// A hidden axis became the first.
    Reveal(Level),
    /// A function with a derivative of its own. This node stands for no tensor: its results are `Part`s of it.
    Custom {
        /// The derivative.
        derivative: Derivative,
        /// All the arguments.
        inputs: Vec<Option<Tensor>>,
    },
    /// The result with this index of its parent.
    Part(usize),
}

impl Node {
    fn open_trace(&self) -> Option<&Arc<Period>> {
        self.trace.as_ref().filter(|trace| trace.is_open.load(Ordering::Relaxed))
    }

    /// Whether a differentiation that is under way includes this node.
    pub fn is_in_open_trace(&self) -> bool {
        self.open_trace().is_some()
    }

    /// The shape without the hidden axes.
    pub fn visible_shape(&self) -> &[usize] {
        &self.shape[self.levels.len()..]
    }

    /// The result that this node saved, with this node as its history.
    pub fn output(self: &Arc<Self>) -> Option<Tensor> {
        let Origin::Op { output: Some(output), .. } = &self.origin else { return None };
        Some(Tensor { history: Some(self.clone()), ..Tensor::clone(output) })
    }

    fn unlink(&mut self, into: &mut SmallVec<Arc<Self>, 4>) {
        into.extend(self.parents.drain(..).flatten());
        if let Origin::Op { inputs, .. } | Origin::Custom { inputs, .. } = &mut self.origin {
            into.extend(inputs.iter_mut().filter_map(|input| input.as_mut()?.history.take()));
        }
    }
}

impl Drop for Node {
    /// Unlinks a long history in a loop, since recursion would overflow the stack.
    fn drop(&mut self) {
        let mut pending = SmallVec::new();
        self.unlink(&mut pending);
        while let Some(node) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.unlink(&mut pending);
            }
        }
    }
}

/// The history that a result is about to get.
pub(crate) struct Record {
    parents: SmallVec<Option<Arc<Node>>, 2>,
    trace: Option<Arc<Period>>,
    is_taped: bool,
    is_unrecorded: bool,
}

impl Record {
    pub fn begin(inputs: &[&Tensor]) -> Self {
        let tape = TAPE.get();
        let nodes = inputs.iter().filter_map(|input| input.history.as_deref());
        let trace = nodes.clone().filter_map(Node::open_trace).min_by_key(|trace| trace.start).cloned();
        let is_taped = tape != Tape::Paused && nodes.clone().any(|node| node.is_taped);
        let is_marked = tape != Tape::Paused && inputs.iter().any(|input| input.is_unrecorded);
        if trace.is_none() && !(is_taped && tape == Tape::On) {
            let parents = SmallVec::from_elem(None, usize::from(inputs.len() == 1));
            return Self { parents, trace, is_taped: false, is_unrecorded: is_marked || is_taped };
        }
        let is_live = |node: &&Arc<Node>| is_taped && node.is_taped || node.is_in_open_trace();
        let parents = inputs.iter().map(|input| input.history.as_ref().filter(is_live).cloned()).collect();
        Self { parents, trace, is_taped, is_unrecorded: is_marked }
    }

    pub fn is_recording(&self) -> bool {
        self.is_taped || self.trace.is_some()
    }

    /// The origin of a primitive's result, but for the result itself.
    pub fn origin(&self, op: &Op, inputs: &[&Tensor]) -> Option<Origin> {
        let dtype = op.dtype(inputs[0].dtype(), inputs[inputs.len() - 1].dtype());
        (self.is_recording() && dtype.is_float()).then(|| {
            let is_needed = |at: &usize| needs_input(op, *at, inputs.len(), |other| self.parents[other].is_some());
            let saved = (0..inputs.len()).rfind(is_needed).map_or(0, |last| last + 1);
            let inputs = (0..saved).map(|at| is_needed(&at).then(|| inputs[at].clone())).collect();
            Origin::Op { op: op.clone(), inputs, output: None }
        })
    }

    pub fn finish(self, mut result: Tensor, origin: Option<Origin>) -> Tensor {
        result.history = None;
        result.is_unrecorded = self.is_unrecorded && result.dtype().is_float();
        if let Some(mut origin) = origin.filter(|_| self.is_recording() && result.dtype().is_float()) {
            if let Origin::Op { op, output, .. } = &mut origin {
                *output = needs_output(op).then(|| Box::new(result.clone()));
            }
            result.history = Some(self.node(&result, origin));
        }
        result
    }

    fn node(self, like: &Tensor, origin: Origin) -> Arc<Node> {
        let Self { parents, trace, is_taped, .. } = self;
        let (shape, levels) = (copied(&like.value.layout.shape), like.levels.clone());
        let (dtype, device) = (like.dtype(), like.device());
        Arc::new(Node { id: next_id(), origin, parents, shape, levels, dtype, device, is_taped, trace })
    }
}

/// Whether a primitive's derivative reads an operand, given which operands get gradients.
fn needs_input(op: &Op, at: usize, operands: usize, has_gradient: impl Fn(usize) -> bool) -> bool {
    use Unary::*;
    match op {
        Op::Elementwise(Elementwise::Unary(function)) => {
            !needs_output(op) && !matches!(function, Neg | Sign | Floor | Ceil | Round | Trunc)
        }
        Op::Elementwise(Elementwise::Binary(Binary::Add | Binary::Sub | Binary::FloorDiv)) => false,
        Op::Elementwise(Elementwise::Binary(Binary::Mul)) | Op::MatMul => has_gradient(1 - at),
        Op::Elementwise(Elementwise::Binary(Binary::Div)) => at == 1 || has_gradient(1),
        Op::Elementwise(Elementwise::Binary(_)) => true,
        Op::Elementwise(Elementwise::Select) => at == 0,
        Op::Reduce(reduction, _) | Op::Scan(reduction, _) => *reduction != Reduction::Sum,
        Op::Gather { .. } | Op::Compress(_) => at > 0,
        Op::Scatter { write, .. } => {
            (1..operands - 1).contains(&at) && (*write == Write::Set || has_gradient(operands - 1))
        }
        Op::Elementwise(_)
        | Op::View(_)
        | Op::ArgReduce(_)
        | Op::Sort(_)
        | Op::Search { .. }
        | Op::Softmax { .. }
        | Op::Assemble(_)
        | Op::WriteSlice(..)
        | Op::Nonzero(_)
        | Op::Transfer(_) => false,
    }
}

/// Whether a primitive's derivative reads its result.
fn needs_output(op: &Op) -> bool {
    use Unary::*;
    matches!(
        op,
        Op::Elementwise(Elementwise::Unary(Relu | Sqrt | Rsqrt | Exp | Tan | Tanh | Sigmoid))
            | Op::Reduce(Reduction::Min | Reduction::Max, _)
            | Op::Softmax { .. }
    )
}

/// The node that a tensor has, if any.
pub fn of(tensor: &Tensor) -> Option<&Arc<Node>> {
    tensor.history.as_ref()
}

/// Whether some of the way from a leaf to this tensor went unrecorded.
pub fn is_incomplete(tensor: &Tensor) -> bool {
    tensor.is_unrecorded
}

/// The tensor without its place on the tape, if it has one only because some trace, now closed, was recording.
pub fn settled(mut tensor: Tensor) -> Tensor {
    tensor.history.take_if(|node| !node.is_taped && !node.is_in_open_trace());
    tensor
}

/// The tensor's values as a new leaf.
pub(crate) fn leaf(tensor: &Tensor) -> Tensor {
    let record = Record { parents: SmallVec::new(), trace: None, is_taped: true, is_unrecorded: false };
    record.finish(tensor.clone(), Some(Origin::Leaf(Mutex::default())))
}

/// Makes `outputs` the results of a function of `inputs` with a derivative of its own.
pub fn custom(inputs: &[&Tensor], outputs: Vec<Tensor>, derivative: Derivative) -> Vec<Tensor> {
    let record = Record::begin(inputs);
    let (trace, is_taped, is_unrecorded) = (record.trace.clone(), record.is_taped, record.is_unrecorded);
    let origin = Origin::Custom { derivative, inputs: inputs.iter().map(|&input| Some(input.clone())).collect() };
    let whole = record.is_recording().then(|| record.node(inputs[0], origin));
    let part = |(index, output)| {
        let parents = SmallVec::from_elem(whole.clone(), 1);
        Record { parents, trace: trace.clone(), is_taped, is_unrecorded }.finish(output, Some(Origin::Part(index)))
    };
    outputs.into_iter().enumerate().map(part).collect()
}
