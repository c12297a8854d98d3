//! The tape.

use xt::prelude::*;
use xt::{ErrorKind, Result};

use crate::support::{QUEUED, assert_fails};

fn leaf() -> Tensor {
    tensor![1.0, 2.0].requiring_grad().unwrap()
}

#[test]
fn gradients_accumulate_in_all_clones_until_they_are_cleared() -> Result<()> {
    let w = leaf();
    let y = tape(|| w.clone() * &w);
    assert_eq!(w.grad(), None);
    y.backward()?;
    let first = w.grad();
    y.backward_with(&tensor![10.0, 0.0])?;
    assert_eq!((first, w.clone().grad(), y.grad()), (Some(tensor![2.0, 4.0]), Some(tensor![22.0, 4.0]), None));
    w.zero_grad();
    tape(|| w.floor().backward())?;
    assert_eq!((w.take_grad(), w.grad()), (Some(xt::zeros([2])), None));
    Ok(())
}

#[test]
fn what_was_not_recorded_is_an_error_that_says_what_to_do() -> Result<()> {
    let w = leaf();
    let fails = |result, advice| assert_fails(result, ErrorKind::Transform, &["backward", advice]);
    fails(tape(|| (xt::ones([2]) * 2).backward()), "requiring_grad");
    fails(tape(|| w.argmax(..)?.backward()), "floats");
    fails(tape(|| w.detach().backward()), "requiring_grad");
    fails((&w * 2).backward(), "inside `tape(..)`");
    let earlier = &w * 2;
    fails(tape(|| (&earlier * &w).backward()), "detach");
    let elsewhere = || std::thread::scope(|scope| scope.spawn(|| &w * 2).join().unwrap());
    fails(tape(|| (elsewhere() * &w).backward()), "another thread");
    assert_fails(tape(|| (&w * 2).backward_with(&xt::ones([3]))), ErrorKind::Shape, &["[3]", "[2]"]);
    assert_fails(tensor![1].requiring_grad(), ErrorKind::DType, &["int64"]);
    assert_eq!(w.grad(), None);
    tape(|| (earlier.detach() * &w).backward())?;
    assert_eq!(w.grad(), Some(tensor![2.0, 4.0]));
    Ok(())
}

#[test]
fn a_value_written_outside_the_tape_is_not_taken_for_a_recorded_one() -> Result<()> {
    let w = leaf();
    let (mut scaled, mut constant) = (tape(|| &w * 2), xt::zeros([2]));
    scaled *= 3;
    constant.assign(ix![0], w.sum(..)?)?;
    for value in [scaled, constant] {
        assert_fails(tape(|| (value * &w).backward()), ErrorKind::Transform, &["outside `tape`"]);
    }
    Ok(())
}

#[test]
fn writes_are_differentiable_in_target_and_value_and_spare_saved_values() -> Result<()> {
    for len in [3, QUEUED] {
        let (x, v) = (xt::full([len], 3).requiring_grad()?, xt::scalar(5.0).requiring_grad()?);
        tape(|| {
            let mut y = (&x + 0).computed()?;
            let square = y.square();
            y.assign(ix![0], &v * &v)?;
            y.assign(ix![tensor![1, 1]], xt::stack([&v * 100, &v * 7], 0)?)?;
            y *= &x;
            (y + square).backward()
        })?;
        assert_eq!(x.grad().unwrap().index(ix![..3])?, tensor![31.0, 41.0, 12.0]);
        assert_eq!(v.grad(), Some(xt::scalar(51.0)));
    }
    Ok(())
}

#[test]
fn a_leaf_that_is_updated_outside_the_tape_stays_a_leaf() -> Result<()> {
    let mut w = leaf();
    for _ in 0..2 {
        let loss = tape(|| w.square());
        loss.backward()?;
        w -= 0.25 * w.take_grad().unwrap();
    }
    assert_eq!(w, tensor![0.25, 0.5]);
    let before = tape(|| w.square());
    w.assign(ix![..], 9)?;
    before.backward()?;
    assert_eq!(w.grad(), Some(tensor![0.5, 1.0]));
    Ok(())
}

#[test]
fn the_tape_composes_with_grad_vmap_and_jit() -> Result<()> {
    let w = leaf();
    let slope = jit(|x: &Tensor| grad(x, |x| (x * &w).square().sum(..)));
    tape(|| vmap(tensor![[1.0, 1.0], [2.0, 3.0]], |x| slope.call(x))?.backward())?;
    assert_eq!(w.take_grad(), Some(tensor![12.0, 32.0]));
    vmap(tensor![1.0, 10.0], |x| tape(|| (x * &w).backward()))?;
    assert_eq!(w.take_grad(), Some(tensor![11.0, 11.0]));
    assert_eq!(grad(&w, |w| w.square().sum(..))?, tensor![2.0, 4.0]);
    assert_eq!(w.grad(), None);
    Ok(())
}

#[test]
fn threads_that_share_a_leaf_lose_no_gradient() -> Result<()> {
    for len in [4, 20_000] {
        let w = xt::ones([len]).requiring_grad()?;
        std::thread::scope(|scope| {
            for _ in 0..12 {
                scope.spawn(|| (0..300).for_each(|_| tape(|| (&w * &w).backward()).unwrap()));
            }
        });
        assert_eq!(w.grad(), Some(xt::full([len], 2 * 12 * 300)));
    }
    Ok(())
}
