//! Making a program of a builder's calls: choosing between loops and chains, and finding each value a place.

use std::ops::Range;

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::backend::Place;

use super::builder::{Builder, Call, Form, KEPT, Value};
use super::chain::BLOCK_BYTES;
use super::links::Linker;
use super::program::{Load, Program, Step, Store};
use crate::reader::TILE;

/// With this many bytes to read and write in order, a stage prefetches them. Row boundaries and pauses for other steps
/// keep the processor from foreseeing them.
const PREFETCH_BYTES: usize = 24 << 20;

/// The same for this many calls or more, whose pauses are long enough to hide reading from the third-level cache.
const MANY_CALLS: usize = 5;
const MANY_CALLS_BYTES: usize = 4 << 20;

/// The most that a cheap loop and its loads cost.
const CHEAP_COST: usize = 4;

/// Steps that pass values to each other take at most this many `float32` elements at a time, or more of narrower ones,
/// so that those stay in the first-level cache.
const STRETCH: usize = 1280;

/// The program of a stage of `len` elements, which stores some instructions' values.
pub fn schedule(mut builder: Builder, stores: &[(usize, Place)], len: usize) -> Program {
    let stores = kept(&mut builder, stores);
    unchain_outer_masks(&mut builder.calls, &builder.values);
    let cut = find_scalars(&mut builder);
    let mut streams = streams(&builder, &stores);
    let bytes = streams.iter().map(|stream| stream.1).sum::<usize>().saturating_mul(len);
    streams.retain(|_| bytes >= if builder.calls.len() < MANY_CALLS { PREFETCH_BYTES } else { MANY_CALLS_BYTES });
    let Builder { loads, calls, mut values, cost, bound, .. } = builder;

    let mut room = Room { offsets: SmallVec::from_elem(0, values.len()), ..Room::default() };
    loads.iter().filter(|load| !load.is_scalar).for_each(|load| room.reserve(load.value, load.access.staging()));
    stores.iter().for_each(|store| room.reserve(store.value, TILE * store.width));
    let widest = values.iter().map(|value| value.dtype.size()).max().unwrap_or(1);
    let mut stretch = TILE.min(STRETCH * 4 / widest.min(4));
    let mut is_stretched = loads.iter().any(|load| load.access.is_constant() && !load.is_scalar);
    let (mut steps, mut links, mut start) = (SmallVec::new(), Vec::new(), 0);
    while start < calls.len() {
        let (run, first) = (chainable(&calls, start), calls[start]);
        if let Some((dtype, _)) = first.link {
            let (before, mut linker) = (links.len(), Linker::new(&mut values, &mut links, run.end));
            for (at, call) in run.clone().zip(&calls[run.clone()]) {
                call.link.iter().for_each(|link| linker.push(at, call, link.1));
            }
            let own = streams.extract_if(.., |stream| stream.1 == dtype.size()).map(|stream| stream.0);
            linker.finish(&own.collect::<SmallVec<usize, 8>>());
            steps.push(Step::Chain(dtype, before..links.len()));
        } else {
            values[first.out].is_in_memory = true;
            steps.push(Step::Loop { run: first.run, out: first.out, operands: first.operands });
        }
        for at in run.clone() {
            let (out, value) = (calls[at].out, &values[calls[at].out]);
            if value.form == Form::Block {
                room.lend(out, BLOCK_BYTES, at..value.needed_until);
            } else if value.is_in_memory && value.needed_until != KEPT {
                // A chain goes over its values many times, so they hold their places for the whole of it.
                room.lend(out, stretch * value.dtype.size(), start..chainable(&calls, value.needed_until).end - 1);
                is_stretched = true;
            }
        }
        start = run.end;
    }
    // One cheap loop waits for memory alone. A costlier one would pause for each burst of prefetches.
    if calls.len() == 1 && links.is_empty() && cost <= CHEAP_COST && !streams.is_empty() {
        steps = streams.into_iter().map(|(value, width)| Step::Prefetch { value, width }).chain(steps).collect();
        (stretch, is_stretched) = (BLOCK_BYTES / widest, true);
    }
    let (Room { offsets, bytes: scratch, .. }, cost) = (room, cost.saturating_sub(1).max(1));
    let row = loads.iter().filter_map(|load| load.access.short_row()).max().unwrap_or(1);
    Program {
        loads,
        steps,
        links,
        stores,
        offsets,
        scratch,
        cost,
        bound,
        cut,
        tile: TILE / row * row,
        stretch: if is_stretched && !calls.is_empty() { stretch } else { TILE },
    }
}

/// A worker's scratch, as it is given out.
#[derive(Default)]
struct Room {
    offsets: SmallVec<usize, 8>,
    bytes: usize,
    /// The places that values share: each one's offset and size, and the last call that reads it.
    lent: SmallVec<(usize, usize, usize), 8>,
}

impl Room {
    fn reserve(&mut self, value: usize, bytes: usize) {
        self.offsets[value] = self.bytes;
        self.bytes += bytes;
    }

    /// Gives a value a place from the call `start` to the call `end`, both included.
    fn lend(&mut self, value: usize, bytes: usize, Range { start, end }: Range<usize>) {
        match self.lent.iter_mut().rev().find(|place| place.1 == bytes && place.2 < start) {
            Some(place) => (self.offsets[value], place.2) = (place.0, end),
            None => {
                self.lent.push((self.bytes, bytes, end));
                self.reserve(value, bytes);
            }
        }
    }
}

/// The values that are stored, and then those that only a reduction reads.
fn kept(builder: &mut Builder, stores: &[(usize, Place)]) -> SmallVec<Store, 2> {
    let mut kept = SmallVec::<Store, 2>::new();
    for &(instruction, place) in stores {
        let (value, dtype) = builder.keep(instruction, false);
        kept.push(Store { value, place: Some(place), width: dtype.size() });
    }
    for &Call { out, .. } in &builder.calls {
        if builder.values[out].needed_until == KEPT && kept.iter().all(|store| store.value != out) {
            kept.push(Store { value: out, place: None, width: builder.values[out].dtype.size() });
        }
    }
    kept
}

/// The calls from `start` on that could be one chain, or just that call.
fn chainable(calls: &[Call], start: usize) -> Range<usize> {
    let dtype = |call: &Call| call.link.map(|link| link.0);
    let own = dtype(&calls[start]);
    start..start + 1 + calls[start + 1..].iter().take_while(|call| own.is_some() && dtype(call) == own).count()
}

/// A chain's masks have the processor's own form, which only its own selections can read. This leaves all other
/// masks to loops.
fn unchain_outer_masks(calls: &mut [Call], values: &[Value]) {
    let mut start = 0;
    while start < calls.len() {
        let end = chainable(calls, start).end;
        let run = &calls[start..end];
        let is_outer = |call: &Call| {
            let result = &values[call.out];
            call.link.is_some()
                && (result.dtype == DType::Bool && result.needed_until >= end
                    || call.is_select() && !run.iter().any(|test| test.out == call.operands[0]))
        };
        match run.iter().position(is_outer) {
            Some(at) => calls[start + at].link = None,
            None => start = end,
        }
    }
}

/// Decides which loads only chains read, and have one value for as long as a worker's piece. Returns where pieces end.
fn find_scalars(Builder { loads, calls, values, .. }: &mut Builder) -> Option<usize> {
    for call in calls.iter().filter(|call| call.link.is_none()) {
        call.operands.iter().for_each(|&operand| values[operand].is_looped = true);
    }
    let cut = loads.iter().filter_map(|load| load.access.cut()).min().filter(|_| !calls.is_empty());
    for load in loads {
        let value = &mut values[load.value];
        let is_steady = load.access.is_constant() || cut.is_some_and(|cut| load.access.is_constant_over(cut));
        load.is_scalar = is_steady && !value.is_looped && value.needed_until != KEPT;
        value.form = if load.is_scalar { Form::Scalar } else { Form::Tile };
    }
    cut
}

/// The values that are read or written in order, with their widths.
fn streams(builder: &Builder, stores: &[Store]) -> SmallVec<(usize, usize), 4> {
    // Of views that are a few rows apart, as in a stencil, only the foremost reads new memory.
    let follows =
        |load: &Load| builder.loads.iter().any(|other| other.place == load.place && other.access.leads(&load.access));
    let loads = builder.loads.iter().filter(|load| load.access.is_stream() && !follows(load));
    let stores = stores.iter().filter(|store| store.place.is_some());
    loads.map(|load| (load.value, load.access.width())).chain(stores.map(|store| (store.value, store.width))).collect()
}
