//! What the test binaries share.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod dice;
pub mod probe;

use xt::prelude::*;
use xt::{Device, ErrorKind, Result, Tolerance};

/// Enough elements for an operation to be queued.
pub const QUEUED: usize = 50_000;

/// A count of repetitions, of which an unoptimised build does a tenth.
pub const fn scaled(count: usize) -> usize {
    if cfg!(debug_assertions) { count / 10 } else { count }
}

/// The device of the tests that run on any: the first in `XT_DEVICES`, or the CPU.
pub fn device() -> Device {
    std::env::var("XT_DEVICES").map_or(xt::cpu(), |names| xt::device_named(names.split(',').next().unwrap()).unwrap())
}

/// Computed `float32` values, standard normal.
pub fn normal(seed: u64, shape: impl xt::IntoShape) -> Tensor {
    xt::make().seed(seed).randn(shape).and_then(Tensor::computed).unwrap()
}

/// The same in `float64`.
pub fn normal64(seed: u64, shape: impl xt::IntoShape) -> Tensor {
    xt::make().seed(seed).dtype(Float64).randn(shape).and_then(Tensor::computed).unwrap()
}

#[track_caller]
pub fn assert_near(actual: &Tensor, expected: &Tensor) {
    let tolerance = if expected.dtype() == Float64 { 1e-10 } else { 1e-5 };
    xt::assert_close(actual, expected, Tolerance::new(tolerance, tolerance));
}

/// Checks the kind of an error, and that its text has all the phrases.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {phrases:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(phrases.iter().all(|phrase| error.to_string().contains(phrase)), "{phrases:?} are not all in: {error}");
}

/// Calls `f` on a thread with a stack of 2 MiB.
pub fn on_small_stack(f: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    std::thread::Builder::new().stack_size(2 << 20).spawn(f).unwrap().join().unwrap()
}

/// The operations of each kernel that a call runs.
pub fn kernels<R>(f: impl FnOnce() -> Result<R>) -> Vec<String> {
    let (result, report) = xt::observe(f);
    result.unwrap();
    report.kernels().iter().map(|kernel| kernel.operations.join(" ")).collect()
}
