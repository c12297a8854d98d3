//! Turning a stage's instructions into calls of loops on numbered values.

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::backend::{Instruction, Place};
use xt_core::op::Elementwise;

use super::chain::Action;
use super::program::Load;
use crate::loops::{self, Loop};
use crate::reader::Access;
use crate::simd::Bound;

/// Builds a program, one instruction at a time.
#[derive(Default)]
pub struct Builder {
    pub loads: Vec<Load>,
    pub calls: SmallVec<Call, 8>,
    pub values: SmallVec<Value, 16>,
    /// The value of each instruction.
    named: SmallVec<usize, 16>,
    pub cost: usize,
    pub bound: Bound,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub run: Loop,
    pub out: usize,
    pub operands: [usize; 3],
    /// The chain that could do it instead.
    pub link: Option<(DType, [Action; 2])>,
}

/// How a value lies in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// An element for each position of the tile.
    Tile,
    /// Only those of a chain's current block.
    Block,
    /// One for all.
    Scalar,
}

#[derive(Clone, Copy)]
pub struct Value {
    pub dtype: DType,
    pub form: Form,
    /// For a 16-bit float, its `f32` form, once there is one.
    widened: Option<usize>,
    /// The last call that reads it, or `KEPT`.
    pub needed_until: usize,
    /// Whether a loop or a conversion reads it, which needs a whole tile.
    pub is_looped: bool,
    pub is_in_memory: bool,
}

pub const KEPT: usize = usize::MAX;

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
    pub fn is_select(&self) -> bool {
        self.link.is_some_and(|link| link.1[0] == Action::Keep)
    }
}

impl Builder {
    /// A builder with the instructions that some of them need.
    pub fn of(instructions: &[Instruction], wanted: impl Iterator<Item = usize>, bound: Bound) -> Self {
        let (mut builder, mut is_needed) =
            (Self { bound, ..Self::default() }, SmallVec::<bool, 64>::from_elem(false, instructions.len()));
        wanted.for_each(|at| is_needed[at] = true);
        for (at, instruction) in instructions.iter().enumerate().rev() {
            if let (Instruction::Apply(_, _, arguments), true) = (instruction, is_needed[at]) {
                arguments.iter().for_each(|&argument| is_needed[argument] = true);
            }
        }
        for (instruction, is_needed) in instructions.iter().zip(is_needed) {
            match instruction {
                _ if !is_needed => builder.named.push(usize::MAX),
                Instruction::Load(place, dtype, layout) => {
                    builder.load(*place, *dtype, Access::new(layout, dtype.size()))
                }
                Instruction::Apply(op, _, arguments) => builder.apply(*op, arguments),
            }
        }
        builder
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
        let mut operands: SmallVec<usize, 3> = arguments.iter().map(|&argument| self.named[argument]).collect();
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
                Elementwise::Cast(_) if to.is_half() => {
                    self.call(loops::before_narrowing(op, from), DType::Float32, &operands)
                }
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
        let (out, last) =
            (self.call(loops::find(op, dtype, self.bound), op.dtype(dtype), operands), self.calls.len() - 1);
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
            value = self.call(loops::find(Elementwise::Cast(dtype), dtype, self.bound), dtype, &[value]);
        }
        self.values[value].needed_until = KEPT;
        (value, dtype)
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }
}
