//! Deep and wide histories. Work is counted in bytes, never timed.

use xt::prelude::*;
use xt::{Hardware, Result};

use crate::support::probe::Probe;
use crate::support::{on_small_stack, scaled};

#[test]
fn a_long_tape_differentiates_and_drops_on_a_small_stack() -> Result<()> {
    on_small_stack(|| {
        let (steps, w) = (scaled(1_000_000), xt::scalar(1.0).requiring_grad()?);
        let chain = |w: &Tensor| (1..steps).fold(w.clone(), |x, _| x * w);
        drop(tape(|| chain(&w)));
        tape(|| chain(&w).backward())?;
        assert_eq!(w.grad(), Some(xt::full((), steps)));
        assert_eq!(grad(xt::scalar(1.0), |w| Ok(chain(w)))?, xt::full((), steps));
        Ok(())
    })
}

#[test]
fn a_long_chain_of_checkpoints_differentiates_and_drops_on_a_small_stack() -> Result<()> {
    on_small_stack(|| {
        let chain = |x: &Tensor| (0..scaled(100_000)).try_fold(x.clone(), |x, _| xt::checkpoint(x, |x| Ok(x + 1)));
        drop(xt::vjp(xt::scalar(1.0), chain)?);
        assert_eq!(grad(xt::scalar(1.0), chain)?, xt::scalar(1.0));
        Ok(())
    })
}

const PARTS: usize = 10_000;
const WIDTH: usize = 32;

/// Runs a gradient that is 2 everywhere, and checks that it fills a few times the memory of its argument.
fn check_linear(dtype: DType, gradient: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let probe = Probe::new(Hardware::Cpu);
    let x = probe.device().make().dtype(dtype).ones([PARTS, WIDTH])?.contiguous()?.computed()?;
    assert_eq!(gradient(&x)?, &x * 2);
    let passes = probe.allocated() / (x.numel() * dtype.size());
    assert!(passes <= 32, "{dtype}: new memory of {passes} times the argument's");
    Ok(())
}

fn rows(x: &Tensor) -> Result<Vec<Tensor>> {
    (0..PARTS).map(|at| x.index(ix![at])).collect()
}

#[test]
fn a_wide_stack_differentiates_in_linear_work() -> Result<()> {
    check_linear(Float32, |x| xt::stack(grad(rows(x)?, |rows| xt::stack(rows, 0)?.square().sum(..))?, 0))
}

#[test]
fn many_slices_differentiate_in_linear_work() -> Result<()> {
    let gradient = |x: &Tensor| grad(x, |x| xt::stack(rows(x)?.iter().map(Tensor::square), 0)?.sum(..));
    check_linear(Float32, gradient)?;
    check_linear(BFloat16, gradient)?;
    check_linear(Float32, |x| jit(gradient).call(x))?;
    check_linear(Float32, |x| vmap(x.unsqueeze(0)?, gradient)?.squeeze(0))
}
