//! What a function does besides computing while `jit` traces it: drawing random keys, and touching outside state.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use crate::history::Node;
use crate::layout::Layout;
use crate::op::{Elementwise, Op};
use crate::run::value::{Cell, Deferred, Inputs, Recipe, State, TraceFlag, Value};
use crate::scope::lock;
use crate::{DType, Device, Tensor};

/// What a function does while this thread traces it, beside computing.
pub(crate) struct Effects {
    pub flag: TraceFlag,
    /// The stand-in for each argument, and the memory that it stands for.
    pub arguments: Vec<(Tensor, Value)>,
    /// A stand-in for the key of each unseeded draw.
    pub keys: Vec<Tensor>,
    /// Leaves with an earlier id are from outside.
    pub start: u64,
    /// Draws the key that a hidden one stands for.
    pub fresh_key: fn(Device) -> Tensor,
}

impl Effects {
    pub fn is_abandoned(&self) -> bool {
        !self.flag.load(Ordering::Acquire)
    }

    /// Turns the trace into a plain call, so that the function need not run twice: each stand-in becomes a copy of
    /// what it stands for, and all that was traced is then merely pending.
    pub fn abandon(&mut self) {
        let keys = self.keys.drain(..).map(|key| (key.clone(), (self.fresh_key)(key.device()).value));
        for (stand_in, memory) in self.arguments.drain(..).chain(keys) {
            let (op, shape) = (Op::Elementwise(Elementwise::Cast(stand_in.dtype())), memory.layout.shape.clone());
            let deferred = stand_in.value.cell.deferred().expect("a stand-in has no data");
            *lock(&deferred.recipe) = Some(Recipe { op, inputs: Inputs([memory].into()), shape });
        }
        self.flag.store(false, Ordering::Release);
    }
}

thread_local! {
    pub(crate) static EFFECTS: RefCell<Option<Effects>> = const { RefCell::new(None) };
}

pub(crate) fn is_tracing() -> bool {
    EFFECTS.with_borrow(Option::is_some)
}

/// Whether this thread is tracing a function that began after a node of history was made.
pub fn predates(node: &Node) -> bool {
    EFFECTS.with_borrow(|effects| effects.as_ref().is_some_and(|effects| node.id < effects.start))
}

/// Notes that the function being traced, if any, uses state that a plan would freeze. It is then called every time.
pub fn forbid_caching() {
    EFFECTS.with_borrow_mut(|effects| effects.iter_mut().for_each(Effects::abandon));
}

/// While tracing, a key that is fresh on each call.
pub(crate) fn hidden_key(device: Device) -> Option<Tensor> {
    EFFECTS.with_borrow_mut(|effects| {
        let Effects { keys, flag, .. } = effects.as_mut().filter(|effects| !effects.is_abandoned())?;
        keys.push(stand_in(flag, DType::UInt64, device, &Layout::repeated(&[])));
        keys.last().cloned()
    })
}

/// A traced tensor over just the memory that a layout spans.
pub(crate) fn stand_in(flag: &TraceFlag, dtype: DType, device: Device, layout: &Layout) -> Tensor {
    let (lowest, len) = layout.extent();
    let cell = Cell::new(dtype, device, len, || State::Deferred(Deferred::new(Some(flag.clone()))));
    Tensor::from_value(Value { cell, layout: Layout { offset: layout.offset - lowest, ..layout.clone() } })
}
