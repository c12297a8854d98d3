//! Seeded choices, from which the fuzzers make their arguments.

use std::cell::Cell;

use xt_testdata::strategies::noise;

pub struct Dice {
    pub seed: u64,
    throws: Cell<usize>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, throws: Cell::new(0) }
    }

    pub fn below(&self, bound: usize) -> usize {
        (noise(self.seed, self.throws.replace(self.throws.get() + 1)) % bound.max(1) as u64) as usize
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
