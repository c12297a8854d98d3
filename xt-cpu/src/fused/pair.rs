//! Sums whose terms come straight from two loads: dot products, squared norms, squared distances and variances.

use xt_core::DType;
use xt_core::backend::{Instruction, Place, Stage};
use xt_core::op::{Binary, Elementwise, Reduction};

use super::program::Memory;
use crate::fold::{self, Pairing};
use crate::pool::Scratch;
use crate::reader::{Access, Reader};
use crate::threads::Shared;

/// Shorter rows may not fill a vector.
const MIN_LEN: usize = 16;

pub struct Pair {
    pairing: Pairing,
    pub dtype: DType,
    loads: [(Place, Access); 2],
}

impl Pair {
    /// The pair whose terms a stage reduces, if they are such.
    pub fn of(stage: &Stage, instruction: usize, reduction: Reduction) -> Option<Self> {
        let is_rows = stage.along.is_some_and(|along| along.inner == 1 && along.len >= MIN_LEN);
        // A store may overwrite what the pair has yet to read.
        if reduction != Reduction::Sum || !is_rows || !stage.stores.is_empty() {
            return None;
        }
        let operands = |at: usize, function: Binary| match &stage.instructions[at] {
            Instruction::Apply(op, dtype @ (DType::Float32 | DType::Float64), operands)
                if *op == Elementwise::Binary(function) =>
            {
                Some((*dtype, [operands[0], operands[1]]))
            }
            _ => None,
        };
        let (dtype, factors) = operands(instruction, Binary::Mul)?;
        let (pairing, [a, b]) = match operands(factors[0], Binary::Sub).filter(|_| factors[0] == factors[1]) {
            Some((_, sides)) => (Pairing::SquaredGap, sides),
            None => (Pairing::Product, factors),
        };
        let load = |at: usize| match &stage.instructions[at] {
            Instruction::Load(place, _, layout) => Some((*place, Access::new(layout, dtype.size()))),
            Instruction::Apply(..) => None,
        };
        let loads = [load(a)?, load(b)?];
        (!loads.iter().all(|load| load.1.repeats_elements())).then_some(Self { pairing, dtype, loads })
    }

    /// One thread's way through the pair.
    pub fn reader(&self, memory: &Memory<'_>) -> PairReader<'_> {
        let reader = |at: usize| Reader::with_scratch(&self.loads[at].1, memory(self.loads[at].0));
        PairReader { pair: self, readers: [reader(0), reader(1)] }
    }
}

pub struct PairReader<'a> {
    pair: &'a Pair,
    readers: [(Reader<'a>, Scratch); 2],
}

impl PairReader<'_> {
    /// Sums `count` runs of `len` terms, one after another from `start`.
    ///
    /// # Safety
    /// The runs must be in the stage, with at most a tile in each, and `out` must have room.
    #[inline]
    pub unsafe fn sum(&mut self, mut start: usize, mut count: usize, len: usize, mut out: Shared) {
        let [(a, _), (b, _)] = &mut self.readers;
        while count > 0 {
            let rows = a.rows_at(start, len).min(b.rows_at(start, len)).min(count);
            // SAFETY: as required.
            unsafe {
                let planes = [a.plane(start, rows, len), b.plane(start, rows, len)];
                fold::pairs(self.pair.pairing, self.pair.dtype, planes, [rows, len], out);
            }
            (start, count, out) = (start + rows * len, count - rows, out.add(rows * self.pair.dtype.size()));
        }
    }
}
