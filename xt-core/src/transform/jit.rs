//! Tracing a function once, and running its plan ever after.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tree::{Event, Key};
use crate::history::{Tape, Trace};
use crate::layout::Layout;
use crate::random::keys;
use crate::run::Held;
use crate::run::graph::{Graph, Use};
use crate::run::plan::Plan;
use crate::run::value::{Cell, State, TraceFlag, Value, escaped};
use crate::scope::{OnExit, lock};
use crate::tracing::{EFFECTS, Effects, is_tracing, stand_in};
use crate::{Device, Result, Scalar, Tensor, Tree, batch};

/// The most plans that one function keeps. The one that has gone unused longest makes room.
pub const MAX_PLANS: usize = 64;

/// A function that is traced once for each signature. [`jit`] makes one.
pub struct Jit<F, A, R> {
    function: F,
    /// The most recently used first.
    cache: Mutex<Vec<Arc<Entry<R>>>>,
    arguments: PhantomData<fn(&A)>,
}

/// Wraps a function so that it is traced once for each signature, and later calls only run the planned kernels.
///
/// A signature is the structure of the arguments, each tensor's dtype, layout and device, and each Rust number's
/// value: pass what changes often as a tensor. The results have the same bits as the function's own. Unseeded random
/// draws are fresh on each call, but other side effects happen only while tracing. Under `grad`, `vmap`, a tape or
/// another `jit`, the function is simply called, and so becomes part of that.
///
/// ```
/// use xt::prelude::*;
/// let norm = jit(|(x, y): &(Tensor, Tensor)| Ok((x * x + y * y).sqrt()));
/// assert_eq!(norm.call((&tensor![3.0], &tensor![4.0]))?, tensor![5.0]);
/// # Ok::<(), xt::Error>(())
/// ```
pub fn jit<F: Fn(&A) -> Result<R>, A, R>(function: F) -> Jit<F, A, R> {
    Jit { function, cache: Mutex::default(), arguments: PhantomData }
}

struct Entry<R> {
    signature: Signature,
    /// The results' structure and the plan for their tensors, or `None` if the function must be called each time.
    traced: Option<(R, Traced)>,
}

impl<F: Fn(&A) -> Result<R>, A, R: Tree<Owned = R>> Jit<F, A, R> {
    /// Calls the function. The arguments may hold references where the function's hold values.
    ///
    /// # Errors
    /// If the function fails or reads the values of a traced tensor, or a kernel meets an index that is out of range.
    pub fn call(&self, arguments: impl Tree<Owned = A>) -> Result<R> {
        let directly = || (self.function)(&arguments.map_tensors(&mut |tensor| Ok(tensor.clone()))?);
        let (mut signature, mut inputs) = (Signature::new(), SmallVec::<&Tensor, 8>::new());
        arguments.walk(&mut |event| describe(event, &mut signature, &mut inputs));
        if is_within_transform(&inputs) {
            return directly();
        }
        let entry = match self.cached(&signature) {
            Some(entry) => entry,
            None => {
                let tracing = Tracing::begin(&inputs);
                let results = (self.function)(&arguments.with_tensors(tracing.arguments.iter().cloned())?)?;
                let Some(traced) = tracing.finish(&results.tensors())? else {
                    self.remember(Entry { signature, traced: None });
                    return Ok(results);
                };
                // The structure must not keep the traced values, or what they captured.
                let structure = results.map_tensors(&mut |result| Ok(result.constant(0, result.dtype(), &[])))?;
                self.remember(Entry { signature, traced: Some((structure, traced)) })
            }
        };
        match &entry.traced {
            Some((structure, traced)) => structure.with_tensors(traced.run(&inputs)?),
            None => directly(),
        }
    }

    /// How many plans are kept, which is at most [`MAX_PLANS`].
    pub fn plans(&self) -> usize {
        lock(&self.cache).len()
    }

    fn cached(&self, signature: &Signature) -> Option<Arc<Entry<R>>> {
        let mut cache = lock(&self.cache);
        let at = cache.iter().position(|entry| entry.signature == *signature)?;
        cache[..=at].rotate_right(1);
        Some(cache[0].clone())
    }

    fn remember(&self, entry: Entry<R>) -> Arc<Entry<R>> {
        let mut cache = lock(&self.cache);
        // Another thread may have traced the same signature meanwhile.
        cache.retain(|other| other.signature != entry.signature);
        cache.truncate(MAX_PLANS - 1);
        cache.insert(0, Arc::new(entry));
        cache[0].clone()
    }
}

/// Words that differ whenever a trace could. Each event starts with a tag that says how many follow.
type Signature = SmallVec<u64, 64>;

fn describe<'a>(event: Event<'a>, words: &mut Signature, inputs: &mut SmallVec<&'a Tensor, 8>) {
    let mut tag = |kind: u64, detail: usize| words.push(kind | (detail as u64) << 4);
    match event {
        Event::Leave => tag(0, 0),
        Event::Enter(Key::Position(position)) => tag(1, position),
        Event::Enter(Key::Name(name)) => {
            tag(2, name.len());
            words.extend(
                name.as_bytes().chunks(8).map(|bytes| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))),
            );
        }
        Event::Number(number) => {
            tag(3, usize::from(number.to_f64() < 0.0));
            words.push(if let Scalar::Int(value) = number { value as u64 } else { number.to_f64().to_bits() });
        }
        Event::Tensor(tensor) => {
            let (layout, marks) = (&tensor.value.layout, usize::from(tensor.requires_grad() || tensor.is_unrecorded));
            tag(
                4,
                marks
                    | (tensor.dtype() as usize) << 1
                    | layout.shape.len() << 8
                    | (tensor.device().code() as usize) << 16,
            );
            for (size, stride) in layout.axes() {
                words.push(size as u64);
                words.push(stride as u64);
            }
            inputs.push(tensor);
        }
    }
}

fn is_differentiated(tensor: &Tensor) -> bool {
    tensor.history.as_ref().is_some_and(|node| node.is_in_open_trace())
}

fn is_within_transform(inputs: &[&Tensor]) -> bool {
    let is_transformed = |input: &&Tensor| input.is_traced() || !input.levels.is_empty() || is_differentiated(input);
    Tape::current() != Tape::Off
        || Trace::is_under_way()
        || is_tracing()
        || keys::is_scoped()
        || !batch::mapped().is_empty()
        || inputs.iter().any(is_transformed)
}

struct Tracing {
    arguments: Vec<Tensor>,
    _end: OnExit<fn()>,
}

impl Tracing {
    fn begin(inputs: &[&Tensor]) -> Self {
        let flag = TraceFlag::new(true.into());
        let argument = |input: &&Tensor| {
            let Value { cell, layout } = &input.value;
            let (stand_in, (offset, len)) = (stand_in(&flag, cell.dtype, cell.device, layout), layout.extent());
            let memory = Value { cell: cell.clone(), layout: Layout { offset, ..Layout::contiguous([len].into()) } };
            (Tensor { history: input.history.clone(), is_unrecorded: input.is_unrecorded, ..stand_in }, memory)
        };
        let pairs: Vec<_> = inputs.iter().map(argument).collect();
        let arguments = pairs.iter().map(|pair| pair.0.clone()).collect();
        EFFECTS.set(Some(Effects {
            flag,
            arguments: pairs,
            keys: Vec::new(),
            start: crate::history::next_id(),
            fresh_key: keys::fresh,
        }));
        Self { arguments, _end: OnExit(|| EFFECTS.set(None)) }
    }

    /// The plan for these results, unless it could go stale. They are then computed instead.
    fn finish(self, results: &[&Tensor]) -> Result<Option<Traced>> {
        let mut effects = EFFECTS.take().expect("the trace has begun");
        let has_own_past =
            |result: &&Tensor| result.requires_grad() || is_differentiated(result) || !result.levels.is_empty();
        if effects.is_abandoned() || results.iter().any(has_own_past) {
            effects.abandon();
            return results.iter().try_for_each(|result| result.value.cell.read("jit").map(drop)).map(|()| None);
        }
        let keys = effects.keys;
        let (mut graph, cells) = Graph::claim(results.iter().map(|result| result.value.cell.clone()).collect(), true);
        let slots: FxHashMap<_, _> = cells.iter().enumerate().map(|(slot, cell)| (Arc::as_ptr(cell), slot)).collect();
        let given = self.arguments.iter().chain(&keys).enumerate();
        let given: FxHashMap<_, _> = given.map(|(at, stand_in)| (Arc::as_ptr(&stand_in.value.cell), at)).collect();
        let mut sources = Vec::new();
        for (slot, cell) in cells.iter().enumerate().filter(|(slot, _)| graph.slots[*slot].is_input) {
            sources.push(match given.get(&Arc::as_ptr(cell)) {
                Some(&at) => (slot, Input::Given(at)),
                None if cell.is_traced() => return Err(escaped()),
                None => (slot, cell.read("jit").map(|_| Input::Constant(cell.clone()))?),
            });
        }
        let same = graph.share_repeats(&cells);
        let output = |result: &&Tensor| {
            let slot = same[slots[&Arc::as_ptr(&result.value.cell)]];
            graph.slots[slot].is_kept = true;
            (Use { slot, layout: result.value.layout.clone() }, result.is_unrecorded)
        };
        let outputs = results.iter().map(output).collect();
        let keys = keys.iter().map(Tensor::device).collect();
        Ok(Some(Traced { plan: Plan::of_trace(graph), sources, keys, outputs }))
    }
}

enum Input {
    /// The argument with this index, or past those a key.
    Given(usize),
    Constant(Arc<Cell>),
}

struct Traced {
    plan: Plan,
    /// What fills each input slot.
    sources: Vec<(usize, Input)>,
    /// The device of each fresh key.
    keys: Vec<Device>,
    /// Each result, and whether it stems from a leaf.
    outputs: Vec<(Use, bool)>,
}

impl Traced {
    fn run(&self, arguments: &[&Tensor]) -> Result<Vec<Tensor>> {
        let keys: Vec<Tensor> = self.keys.iter().map(|&device| keys::fresh(device)).collect();
        let memory = |source: usize| match self.sources[source].1 {
            Input::Constant(ref cell) => (cell, 0),
            Input::Given(at) => {
                let given = &arguments.get(at).copied().unwrap_or_else(|| &keys[at - arguments.len()]).value;
                (&given.cell, given.layout.extent().0)
            }
        };
        let mut slots: Vec<Held<'_>> = Vec::new();
        slots.resize_with(self.plan.graph.slots.len(), Held::default);
        for (source, (slot, _)) in self.sources.iter().enumerate() {
            let (cell, base) = memory(source);
            slots[*slot] = Held::Lent(cell.read("jit")?, base);
        }
        self.plan.run(&mut slots);
        let mut results: Vec<Tensor> = Vec::with_capacity(self.outputs.len());
        for (Use { slot, layout }, is_unrecorded) in &self.outputs {
            let info = &self.plan.graph.slots[*slot];
            let (cell, base) = if info.is_input {
                let at = self.sources.binary_search_by_key(slot, |source| source.0).expect("each input has a source");
                let (cell, base) = memory(at);
                (cell.clone(), base)
            } else if let Held::Reused(earlier) = slots[*slot] {
                (results[earlier].value.cell.clone(), 0)
            } else {
                let state =
                    State::Ready(std::mem::replace(&mut slots[*slot], Held::Reused(results.len())).into_result()?);
                (Cell::new(info.dtype, info.device, info.len, || state), 0)
            };
            let value = Value { cell, layout: Layout { offset: layout.offset + base, ..layout.clone() } };
            results.push(Tensor { is_unrecorded: *is_unrecorded, ..Tensor::from_value(value) });
        }
        Ok(results)
    }
}
