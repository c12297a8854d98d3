//! Compiling a stage's instructions to loops and chains, and finding each value a place.

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::backend::{Instruction, Place};
use xt_core::op::Elementwise;

use super::chain::{self, Action, BLOCK_BYTES, Form, Link};
use super::program::{Load, Program, STRETCH, Step, Store};
use crate::loops::{self, Loop};
use crate::reader::{Access, TILE};

/// Builds a program, one instruction at a time.
#[derive(Default)]
pub struct Builder {
    loads: Vec<Load>,
    calls: SmallVec<[Call; 8]>,
    values: SmallVec<[Value; 16]>,
    /// The value of each instruction.
    named: SmallVec<[usize; 16]>,
    cost: usize,
}

#[derive(Clone, Copy)]
struct Call {
    run: Loop,
    out: usize,
    operands: [usize; 3],
    /// The chain that could do it instead.
    link: Option<(DType, [Action; 2])>,
}

#[derive(Clone, Copy)]
struct Value {
    dtype: DType,
    form: Form,
    /// For a 16-bit float, its `f32` form, once there is one.
    widened: Option<usize>,
    /// The last call that reads it, or `KEPT`.
    needed_until: usize,
    /// Whether a loop or a conversion reads it, which needs a whole tile.
    is_looped: bool,
    is_in_memory: bool,
}

const STREAM_BYTES: usize = 12 << 20;

const KEPT: usize = usize::MAX;

/// Whether a primitive on this dtype needs conversions to or from a 16-bit float.
#[inline]
pub fn converts(op: Elementwise, from: DType) -> bool {
    match op {
        Elementwise::Select | Elementwise::Iota | Elementwise::Random { .. } => false,
        Elementwise::Cast(to) => to != from && (to.is_half() || from.is_half()),
        _ => from.is_half(),
    }
}

impl Call {
    fn is_select(&self) -> bool {
        self.link.is_some_and(|link| link.1[0] == Action::Keep)
    }
}

impl Builder {
    pub fn push(&mut self, instruction: &Instruction) {
        match instruction {
            Instruction::Load(place, dtype, layout) => self.load(*place, *dtype, Access::new(layout, dtype.size())),
            Instruction::Apply(op, _, arguments) => self.apply(*op, arguments),
        }
    }

    pub fn load(&mut self, place: Place, dtype: DType, access: Access) {
        let value = self.value(dtype);
        self.values[value].is_in_memory = true;
        self.cost += usize::from(!access.is_constant());
        self.loads.push(Load { value, place, access, is_scalar: false });
        self.named.push(value);
    }

    /// Adds a primitive on earlier instructions. 16-bit floats are computed in `f32`, and rounded each time.
    pub fn apply(&mut self, op: Elementwise, arguments: &[usize]) {
        let mut operands: SmallVec<[usize; 3]> = arguments.iter().map(|&argument| self.named[argument]).collect();
        let from = self.values[operands[operands.len() - 1]].dtype;
        let to = op.dtype(from);
        self.cost += op.cost();
        let value = if !converts(op, from) {
            self.primitive(op, from, &operands)
        } else if let (Elementwise::Cast(DType::Float32), true) = (op, from.is_half()) {
            self.conversion(from, to, operands[0])
        } else {
            operands.iter_mut().for_each(|operand| *operand = self.widened(*operand));
            let wide = match op {
                Elementwise::Cast(_) if to.is_half() && from.widened() == DType::Float32 => operands[0],
                Elementwise::Cast(_) if to.is_half() => self.call(loops::to_odd(from), DType::Float32, &operands),
                _ => self.primitive(op, from.widened(), &operands),
            };
            if to.is_half() { self.conversion(DType::Float32, to, wide) } else { wide }
        };
        self.named.push(value);
    }

    fn value(&mut self, dtype: DType) -> usize {
        self.values.push(Value {
            dtype,
            form: Form::Tile,
            widened: None,
            needed_until: 0,
            is_looped: false,
            is_in_memory: false,
        });
        self.values.len() - 1
    }

    fn primitive(&mut self, op: Elementwise, dtype: DType, operands: &[usize]) -> usize {
        let (out, last) = (self.call(loops::find(op, dtype), op.dtype(dtype), operands), self.calls.len() - 1);
        self.calls[last].link =
            Action::of(op).filter(|_| dtype.is_float() && !dtype.is_half()).map(|actions| (dtype, actions));
        out
    }

    /// Converts between a 16-bit float and `f32`.
    fn conversion(&mut self, from: DType, to: DType, value: usize) -> usize {
        let (run, action) = match (from, to) {
            (DType::Float16, _) => (loops::widening(from), Action::LoadHalf),
            (DType::BFloat16, _) => (loops::widening(from), Action::LoadBrain),
            (_, DType::Float16) => (loops::narrowing(to), Action::StoreHalf),
            _ => (loops::narrowing(to), Action::StoreBrain),
        };
        let (out, last) = (self.call(run, to, &[value]), self.calls.len() - 1);
        self.calls[last].link = Some((DType::Float32, [action; 2]));
        self.values[value].is_looped |= from.is_half();
        out
    }

    fn call(&mut self, run: Loop, dtype: DType, operands: &[usize]) -> usize {
        let out = self.value(dtype);
        operands.iter().for_each(|&operand| self.values[operand].needed_until = self.calls.len());
        self.calls.push(Call {
            run,
            out,
            operands: [0, 1, 2].map(|at| operands[at.min(operands.len() - 1)]),
            link: None,
        });
        out
    }

    fn widened(&mut self, value: usize) -> usize {
        let Value { dtype, widened, .. } = self.values[value];
        if !dtype.is_half() {
            return value;
        }
        let wide = widened.unwrap_or_else(|| self.conversion(dtype, DType::Float32, value));
        *self.values[value].widened.insert(wide)
    }

    /// The value and dtype of an instruction, whose whole tile a worker then has.
    pub fn keep(&mut self, instruction: usize, is_alone: bool) -> (usize, DType) {
        let (mut value, dtype) = (self.named[instruction], self.values[self.named[instruction]].dtype);
        // Beside other work, a load is read in pieces.
        if self.values[value].is_in_memory && !is_alone {
            value = self.call(loops::find(Elementwise::Cast(dtype), dtype), dtype, &[value]);
        }
        self.values[value].needed_until = KEPT;
        (value, dtype)
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// The end of the run of calls that could be one chain with the one at `start`.
    fn run_end(&self, start: usize) -> usize {
        let dtype = |call: &Call| call.link.map(|link| link.0);
        let own = dtype(&self.calls[start]);
        start + 1 + self.calls[start + 1..].iter().take_while(|call| own.is_some() && dtype(call) == own).count()
    }

    /// A chain's masks are bits, which only its own selections can read. This leaves all other masks to loops.
    fn unchain_outer_masks(&mut self) {
        let mut start = 0;
        while start < self.calls.len() {
            let end = self.run_end(start);
            let run = &self.calls[start..end];
            let is_outer = |call: &Call| {
                let (result, is_test) = (&self.values[call.out], self.values[call.out].dtype == DType::Bool);
                call.link.is_some()
                    && (is_test && result.needed_until >= end
                        || call.is_select() && !run.iter().any(|test| test.out == call.operands[0]))
            };
            match run.iter().position(is_outer) {
                Some(at) => self.calls[start + at].link = None,
                None => start = end,
            }
        }
    }

    /// The links of a run of calls. The accumulator is stored only if something else needs its value later.
    fn chain(&mut self, run: std::ops::Range<usize>, links: &mut Vec<Link>) {
        let mut held = None::<usize>;
        let mut emit = |values: &[Value], action: Action, operand: usize, mask: usize| {
            links.push(Link { action, form: values[operand].form, operand: operand as u16, mask: mask as u16 });
        };
        for at in run.start..=run.end {
            let mut save = |values: &mut [Value], held: Option<usize>, from: usize| {
                let value = held.filter(|&value| !values[value].is_in_memory && values[value].needed_until >= from)?;
                values[value].is_in_memory = true;
                values[value].form = if values[value].needed_until < run.end { Form::Block } else { Form::Tile };
                emit(values, Action::Store, value, 0);
                Some(())
            };
            let Some(&call @ Call { out, link: Some((_, actions)), .. }) = self.calls[..run.end].get(at) else {
                save(&mut self.values, held, at);
                break;
            };
            let (mask, [a, b]) = if call.is_select() {
                (call.operands[0], [call.operands[1], call.operands[2]])
            } else {
                (out, [call.operands[0], call.operands[1]])
            };
            if self.values[a].dtype.is_half() {
                save(&mut self.values, held, at);
                emit(&self.values, actions[0], a, 0);
                held = Some(out);
                continue;
            }
            if self.values[out].dtype.is_half() {
                if held != Some(a) {
                    save(&mut self.values, held, at);
                    emit(&self.values, Action::Load, a, 0);
                }
                self.values[out].is_in_memory = true;
                self.values[out].form = if self.values[out].needed_until < run.end { Form::Block } else { Form::Tile };
                emit(&self.values, actions[0], out, 0);
                held = Some(a);
                continue;
            }
            let is_test = self.values[out].dtype == DType::Bool;
            let is_unary = matches!(actions[0], Action::Neg | Action::Abs | Action::Sqrt | Action::Relu);
            let is_reversed = held == Some(b) && held != Some(a) && actions[1] != Action::Load;
            let action =
                if actions[0] == Action::Mul && a == b { Action::Square } else { actions[usize::from(is_reversed)] };
            let (own, other) = if is_reversed { (b, a) } else { (a, b) };
            // A test leaves the accumulator, and any other action may read it as its operand too.
            let is_read = held != Some(own) || held == Some(other) && !is_unary && action != Action::Square;
            if is_read || !is_test {
                save(&mut self.values, held, at + usize::from(!is_read));
            }
            if held != Some(own) {
                emit(&self.values, Action::Load, own, 0);
            }
            emit(&self.values, action, if is_unary || action == Action::Square { 0 } else { other }, mask);
            self.values[out].form = if is_test { Form::Block } else { Form::Tile };
            self.values[out].is_in_memory = is_test;
            held = Some(if is_test { own } else { out });
        }
    }

    /// Decides which loads only chains read, and have one value for as long as a worker's piece.
    fn find_scalars(&mut self) -> Option<usize> {
        for call in self.calls.iter().filter(|call| call.link.is_none()) {
            call.operands.iter().for_each(|&operand| self.values[operand].is_looped = true);
        }
        let cut = self.loads.iter().filter_map(|load| load.access.cut()).min().filter(|_| self.has_calls());
        for load in &mut self.loads {
            let value = &mut self.values[load.value];
            let is_steady = load.access.is_constant() || cut.is_some_and(|cut| load.access.is_constant_over(cut));
            load.is_scalar = is_steady && !value.is_looped && value.needed_until != KEPT;
            value.form = if load.is_scalar { Form::Scalar } else { Form::Tile };
        }
        cut
    }

    /// The values to prefetch: those read or written in order, if together they outgrow the caches. Row boundaries
    /// and pauses for other steps keep the processor from foreseeing them.
    fn streams(&self, stores: &[Store], len: usize) -> Vec<usize> {
        let loads = self.loads.iter().filter(|load| load.access.is_stream()).map(|load| load.value);
        let streams = loads.chain(stores.iter().filter(|store| store.place.is_some()).map(|store| store.value));
        let bytes = streams.clone().map(|value| self.values[value].dtype.size()).sum::<usize>().saturating_mul(len);
        streams.filter(|_| bytes >= STREAM_BYTES).collect()
    }

    /// Makes the steps, and gives each value a place in the scratch, reusing those of values no longer needed.
    pub fn finish(mut self, stores: &[(usize, Place)], len: usize) -> Program {
        let mut kept = SmallVec::<[Store; 2]>::new();
        for &(instruction, place) in stores {
            let (value, dtype) = self.keep(instruction, false);
            kept.push(Store { value, place: Some(place), width: dtype.size() });
        }
        for Call { out, .. } in self.calls.iter().filter(|call| self.values[call.out].needed_until == KEPT) {
            if !kept.iter().any(|store| store.value == *out) {
                kept.push(Store { value: *out, place: None, width: self.values[*out].dtype.size() });
            }
        }
        self.unchain_outer_masks();
        let cut = self.find_scalars();
        let (mut offsets, mut scratch) = (SmallVec::from_elem(0, self.values.len()), 0);
        let mut reserve = |bytes: usize| {
            scratch += bytes;
            scratch - bytes
        };
        self.loads
            .iter()
            .filter(|load| !load.is_scalar)
            .for_each(|load| offsets[load.value] = reserve(load.access.staging()));
        kept.iter().for_each(|store| offsets[store.value] = reserve(TILE * store.width));
        let mut is_stretched = self.loads.iter().any(|load| load.access.is_constant() && !load.is_scalar);
        let (mut steps, mut links, mut live, mut start) =
            (SmallVec::new(), Vec::new(), SmallVec::<[Value; 8]>::new(), 0);
        let (mut places, mut streams) = (SmallVec::<[usize; 8]>::new(), self.streams(&kept, len));
        while start < self.calls.len() {
            let (end, Call { run, out, operands, link }) = (self.run_end(start), self.calls[start]);
            // One operation on whole tiles is quicker in its own loop.
            let is_lone = end == start + 1
                && cut.is_none()
                && streams.is_empty()
                && operands.iter().all(|&operand| self.values[operand].form == Form::Tile);
            if let Some((dtype, _)) = link.filter(|_| !is_lone) {
                let first = links.len();
                for value in streams.extract_if(.., |value| self.values[*value].dtype.size() == dtype.size()) {
                    links.push(Link { action: Action::Prefetch, form: Form::Tile, operand: value as u16, mask: 0 });
                }
                self.chain(start..end, &mut links);
                steps.push(Step::Chain(chain::runner(dtype), first..links.len()));
            } else {
                self.values[out].is_in_memory = true;
                steps.push(Step::Loop { run, out, operands });
            }
            for &Call { out, .. } in &self.calls[start..end] {
                let value = self.values[out];
                if value.form == Form::Block {
                    offsets[out] = reserve(BLOCK_BYTES);
                } else if value.is_in_memory && value.needed_until != KEPT {
                    let is_free = |old: &Value| old.needed_until < start && old.dtype.size() == value.dtype.size();
                    let at = live.iter().rposition(is_free).unwrap_or_else(|| {
                        live.push(value);
                        places.push(reserve(STRETCH * value.dtype.size()));
                        live.len() - 1
                    });
                    (live[at], offsets[out], is_stretched) = (value, places[at], true);
                }
            }
            start = end;
        }
        let cost = self.cost.saturating_sub(1).max(1);
        Program { loads: self.loads, steps, links, stores: kept, offsets, scratch, cost, cut, is_stretched }
    }
}
