//! Values: a layout over memory that is ready, or that a recipe will fill.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use crate::backend::{Buffer, Operand, Source};
use crate::layout::Layout;
use crate::op::Op;
use crate::shape::Dims;
use crate::{DType, Device, Result, Scalar, error};

/// A tensor's elements, hidden axes included, without its history.
#[derive(Clone)]
pub(crate) struct Value {
    pub cell: Arc<Cell>,
    pub layout: Layout,
}

/// The memory that a value and all its views share.
pub(crate) struct Cell {
    pub dtype: DType,
    pub device: Device,
    pub len: usize,
    pub state: State,
}

pub(crate) enum State {
    Ready(Buffer),
    Deferred(Box<Deferred>),
}

pub(crate) struct Deferred {
    /// Grows with time, so that sorting by it puts operands before their results.
    pub order: u64,
    /// The trace of `jit` in which it was made, if any.
    pub trace: Option<TraceFlag>,
    /// Taken by the thread that computes the data. The arguments of a traced function have none.
    pub recipe: Mutex<Option<Recipe>>,
    pub data: OnceLock<Result<Buffer>>,
}

/// Shared by the values of one trace. While it is set they only stand for values, and never have data.
pub(crate) type TraceFlag = Arc<AtomicBool>;

pub(crate) struct Recipe {
    pub op: Op,
    pub inputs: Inputs,
    pub shape: Dims,
}

pub(crate) struct Inputs(pub SmallVec<Value, 2>);

impl Drop for Inputs {
    /// Unlinks a chain of recipes in a loop, since recursion would overflow the stack.
    fn drop(&mut self) {
        while let Some(input) = self.0.pop() {
            if let Some(Cell { state: State::Deferred(deferred), .. }) = Arc::into_inner(input.cell)
                && let Ok(Some(mut recipe)) = deferred.recipe.into_inner()
            {
                self.0.append(&mut recipe.inputs.0);
            }
        }
    }
}

impl Deferred {
    /// One with no recipe. That is large, and best built in its place.
    #[inline(always)]
    pub fn new(trace: Option<TraceFlag>) -> Box<Self> {
        static CLOCK: AtomicU64 = AtomicU64::new(0);
        let (order, deferred) = (CLOCK.fetch_add(1, Ordering::Relaxed), Box::new_uninit());
        Box::write(deferred, Self { order, trace, recipe: Mutex::new(None), data: OnceLock::new() })
    }
}

impl Cell {
    /// A new cell, which is built in its allocation, since moving it there would take a library call.
    #[inline(always)]
    pub fn new(dtype: DType, device: Device, len: usize, state: impl FnOnce() -> State) -> Arc<Self> {
        // `Arc::new_uninit` would work out the layout at run time.
        let cell = Arc::new(std::mem::MaybeUninit::<Self>::uninit());
        // SAFETY: no one else has the cell yet.
        unsafe {
            Arc::as_ptr(&cell).cast_mut().cast::<Self>().write(Self { dtype, device, len, state: state() });
            cell.assume_init()
        }
    }

    #[inline]
    pub fn deferred(&self) -> Option<&Deferred> {
        match &self.state {
            State::Ready(_) => None,
            State::Deferred(deferred) => Some(deferred),
        }
    }

    /// The trace in which it stands for a value.
    #[inline]
    pub fn trace(&self) -> Option<&TraceFlag> {
        self.deferred()?.trace.as_ref().filter(|flag| flag.load(Ordering::Acquire))
    }

    #[inline]
    pub fn is_traced(&self) -> bool {
        self.trace().is_some()
    }

    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// The data, if it has been computed.
    #[inline]
    pub fn ready(&self) -> Option<&Buffer> {
        match &self.state {
            State::Ready(buffer) => Some(buffer),
            State::Deferred(deferred) => deferred.data.get()?.as_ref().ok(),
        }
    }

    #[inline]
    pub fn ready_mut(&mut self) -> Option<&mut Buffer> {
        match &mut self.state {
            State::Ready(buffer) => Some(buffer),
            State::Deferred(deferred) => deferred.data.get_mut()?.as_mut().ok(),
        }
    }

    /// The data, once the thread that has taken the recipe is done.
    pub fn wait(&self) -> Result<&Buffer> {
        match &self.state {
            State::Ready(buffer) => Ok(buffer),
            _ if self.is_traced() => Err(escaped()),
            State::Deferred(deferred) => deferred.data.wait().as_ref().map_err(Clone::clone),
        }
    }

    /// The data of a cell that no one else holds, if it is ready and may be written. Otherwise the cell.
    pub fn take(cell: Arc<Self>) -> Result<Buffer, Arc<Self>> {
        if !cell.ready().is_some_and(Buffer::is_writable) {
            return Err(cell);
        }
        Ok(match Arc::try_unwrap(cell)?.state {
            State::Ready(buffer) => buffer,
            State::Deferred(deferred) => deferred.data.into_inner().and_then(Result::ok).expect("it is ready"),
        })
    }
}

/// The error for a traced value that is used outside its trace.
pub(crate) fn escaped() -> crate::Error {
    error!(Transform, "jit", "the function uses a tensor that escaped from another trace")
}

impl Value {
    /// A contiguous value.
    #[inline(always)]
    pub fn new(state: State, dtype: DType, device: Device, shape: Dims) -> Self {
        let layout = Layout::contiguous(shape);
        Self { cell: Cell::new(dtype, device, layout.count(), || state), layout }
    }

    /// One number at every position of a shape.
    #[inline]
    pub fn constant(value: Scalar, dtype: DType, device: Device, shape: &[usize]) -> Self {
        let state = || State::Ready(Buffer::constant(value, dtype));
        Self { cell: Cell::new(dtype, device, 1, state), layout: Layout::repeated(shape) }
    }

    /// The value as a kernel reads it, if it is ready.
    #[inline]
    pub fn operand(&self) -> Option<Operand<'_>> {
        Some(Operand { source: Source::Buffer(self.cell.ready()?, 0), dtype: self.cell.dtype, layout: &self.layout })
    }

    /// Whether it shows all of its memory, in order.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.layout.covers(self.cell.len)
    }
}
