//! Turning a run of calls into the links of a chain.

use super::builder::{Call, Form, Value};
use super::chain::{Action, Link, Operand};

/// Writes links, and knows which value the accumulator holds. That is stored only if something needs it later.
pub struct Linker<'a> {
    values: &'a mut [Value],
    links: &'a mut Vec<Link>,
    /// The chain's first link, and the call after its last.
    first: usize,
    end: usize,
    held: Option<usize>,
}

impl<'a> Linker<'a> {
    /// Starts a chain that ends before the call `end`.
    pub fn new(values: &'a mut [Value], links: &'a mut Vec<Link>, end: usize) -> Self {
        Self { values, first: links.len(), links, end, held: None }
    }

    /// Adds the call with the index `at`, which the actions do.
    pub fn push(&mut self, at: usize, call: &Call, actions: [Action; 2]) {
        let Call { out, operands: [a, b, c], .. } = *call;
        if call.is_select() {
            self.combine(at, out, [b, c], actions, a);
        } else if self.values[a].dtype.is_half() {
            self.save(at);
            self.act(actions[0], a, 0);
            self.held = Some(out);
        } else if self.values[out].dtype.is_half() {
            self.hold(at, a);
            self.give_memory(out);
            self.act(actions[0], out, 0);
        } else {
            self.combine(at, out, [a, b], actions, out);
        }
    }

    /// Ends the chain, and spreads the prefetches of some values over it, so that memory is busy while it computes.
    pub fn finish(mut self, streams: &[usize]) {
        self.save(self.end);
        let count = self.links.len() - self.first;
        for (at, &value) in streams.iter().enumerate().rev() {
            let link =
                Link { load: None, action: Action::Prefetch, operand: self.operand(value), mask: 0, store: None };
            self.links.insert(self.first + at * count / streams.len(), link);
        }
    }

    fn combine(&mut self, at: usize, out: usize, [a, b]: [usize; 2], actions: [Action; 2], mask: usize) {
        // With neither in the accumulator, a scalar is better as the operand.
        let prefers_second = self.held == Some(b) || self.values[a].form == Form::Scalar;
        let is_reversed = prefers_second && self.held != Some(a) && actions[1] != Action::Load;
        let (own, other) = if is_reversed { (b, a) } else { (a, b) };
        let action =
            if actions[0] == Action::Mul && a == b { Action::Square } else { actions[usize::from(is_reversed)] };
        self.hold(at, own);
        if own == other && action.has_operand() {
            self.save(at);
        }
        // A test leaves the accumulator as it is.
        if self.values[out].dtype.is_float() {
            self.save(at + 1);
            self.held = Some(out);
        } else {
            (self.values[out].form, self.values[out].is_in_memory) = (Form::Block, true);
        }
        self.act(action, other, mask);
    }

    /// Puts a value in the accumulator, for the call `at`.
    fn hold(&mut self, at: usize, value: usize) {
        if self.held == Some(value) {
            return;
        }
        self.save(at);
        if self.values[value].form == Form::Scalar {
            self.act(Action::Load, value, 0);
        } else {
            let load = Some(self.operand(value));
            self.links.push(Link { load, action: Action::Pass, operand: Operand::default(), mask: 0, store: None });
        }
        self.held = Some(value);
    }

    /// Stores the accumulator, if the call `from` or a later one needs it.
    fn save(&mut self, from: usize) {
        let is_needed = |value: &usize| !self.values[*value].is_in_memory && self.values[*value].needed_until >= from;
        if let Some(value) = self.held.filter(is_needed) {
            self.give_memory(value);
            let store = Some(self.operand(value));
            self.links.last_mut().expect("a link has computed it").store = store;
        }
    }

    fn give_memory(&mut self, value: usize) {
        let value = &mut self.values[value];
        value.is_in_memory = true;
        value.form = if value.needed_until < self.end { Form::Block } else { Form::Tile };
    }

    fn act(&mut self, action: Action, value: usize, mask: usize) {
        let loading = self.links[self.first..].last().filter(|last| last.action == Action::Pass);
        let load = loading.and_then(|last| last.load);
        self.links.truncate(self.links.len() - usize::from(load.is_some()));
        self.links.push(Link { load, action, operand: self.operand(value), mask: mask as u16, store: None });
    }

    fn operand(&self, value: usize) -> Operand {
        let Value { form, dtype, .. } = self.values[value];
        let step = if form == Form::Tile { dtype.size() as u8 } else { 0 };
        Operand { value: value as u16, step, is_scalar: form == Form::Scalar }
    }
}
