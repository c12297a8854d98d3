//! Random arguments, which suit each other often enough to get past a function's first checks.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use xt::prelude::*;
use xt::{Device, Hardware, MAX_RANK, Maker, Result, Scalar};

use crate::support::dice::Dice;
use crate::support::probe::Probe;

/// A size that a tensor may have, but no memory.
const VAST: usize = 1 << (usize::BITS - 6);

static OTHER_DEVICE: LazyLock<Device> = LazyLock::new(|| Probe::new(Hardware::Gpu(0)).device());

pub struct Arguments {
    dice: Dice,
    /// Whether a tensor or a size is so large that computing with it would never end.
    is_vast: Cell<bool>,
}

/// Calls a function on many arguments, and computes what it returns. No call may panic, and some must succeed.
/// `PROPTEST_CASES` overrides their number.
#[track_caller]
pub fn survives<T: Tree>(call: impl Fn(&Arguments) -> Result<T>) {
    let cases = std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap());
    let (mut successes, mut panics) = (0, Vec::new());
    for seed in 0..cases {
        let arguments = Arguments { dice: Dice::new(seed), is_vast: false.into() };
        let attempt = || {
            let results = call(&arguments)?;
            let mut affordable = results.tensors().into_iter().filter(|_| !arguments.is_vast());
            affordable.try_for_each(Tensor::compute)
        };
        match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok(())) => successes += 1,
            Ok(Err(error)) => assert!(!error.operation().is_empty(), "seed {seed}: no operation in {error}"),
            Err(_) => panics.push(seed),
        }
    }
    assert!(panics.is_empty(), "these seeds panic: {panics:?}");
    assert!(successes > cases / 100, "only {successes} of {cases} calls succeed");
}

impl std::ops::Deref for Arguments {
    type Target = Dice;

    fn deref(&self) -> &Dice {
        &self.dice
    }
}

impl Arguments {
    pub fn is_vast(&self) -> bool {
        self.is_vast.get()
    }

    pub fn maybe<T>(&self, make: impl FnOnce() -> T) -> Option<T> {
        self.one_in(2).then(make)
    }

    /// Mostly `usual`, else any size.
    pub fn size_near(&self, usual: usize) -> usize {
        match self.below(24) {
            0 => {
                self.is_vast.set(true);
                self.pick(&[VAST, VAST / 2 + 1, 8 * VAST, usize::MAX / 2, usize::MAX / 2 + 1, usize::MAX])
            }
            1 | 2 => self.below(5),
            _ => usual,
        }
    }

    pub fn size(&self) -> usize {
        self.size_near(1 + self.below(4))
    }

    pub fn shape(&self) -> Vec<usize> {
        if self.one_in(30) {
            return vec![1; MAX_RANK - self.below(3)];
        }
        (0..self.below(5)).map(|_| self.size()).collect()
    }

    pub fn axis(&self) -> isize {
        self.pick(&[0, 0, 1, -1, 2, -3, 64, isize::MIN, isize::MAX])
    }

    pub fn float(&self) -> f64 {
        let extremes = [0.0, -0.0, 1.0, -1.0, 1e-320, 1e40, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        if self.one_in(3) { self.pick(&extremes) } else { 0.5 }
    }

    pub fn scalar(&self) -> Scalar {
        self.pick(&[self.float().into(), true.into(), (-1).into(), 300.into(), i64::MIN.into(), u64::MAX.into()])
    }

    /// Mostly of `dtype` on the CPU, with no hidden axes.
    pub fn maker(&self, dtype: DType) -> Maker {
        let device = if self.one_in(20) { *OTHER_DEVICE } else { xt::cpu() };
        let hidden = if self.one_in(6) { self.pick(&[&[2][..], &[3], &[1], &[0], &[2, 3]]) } else { &[] };
        device.make().dtype(if self.one_in(4) { self.pick(&DType::ALL) } else { dtype }).batch_dims(hidden)
    }

    /// Mostly of this dtype and shape.
    pub fn tensor_near(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let shape = if self.one_in(10) { self.shape() } else { shape.to_vec() };
        let (maker, is_small) = (self.maker(dtype), shape.iter().all(|&size| size < 100));
        let value = if self.one_in(5) { self.scalar() } else { 0.into() };
        let tensor =
            if is_small && self.one_in(2) { maker.ndarange(shape) } else { maker.full((), value)?.broadcast_to(shape) };
        if self.one_in(12) { tensor?.requiring_grad() } else { tensor }
    }

    pub fn floats(&self, shape: &[usize]) -> Result<Tensor> {
        self.tensor_near(Float32, shape)
    }

    pub fn tensor(&self) -> Result<Tensor> {
        self.floats(&self.shape())
    }

    /// A few tensors, or none.
    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        (0..self.pick(&[0, 1, 1, 1, 2, 2, 3])).map(|_| self.tensor()).collect()
    }

    /// Mostly as many tensors, of the same shapes.
    pub fn like(&self, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        if self.one_in(15) {
            self.tensors()
        } else {
            tensors.iter().map(|tensor| self.floats(tensor.shape())).collect()
        }
    }
}
