//! `jit`: its cache, what it saves, what it refuses, and that it is never stale.

use std::cell::{Cell, RefCell};

use xt::prelude::*;
use xt::{ErrorKind, Generator, Hardware, Result};
use xt_core::transform::jit::MAX_PLANS;

use crate::support::probe::Probe;
use crate::support::{QUEUED, assert_fails, kernels, normal};

#[test]
fn each_signature_is_traced_once() -> Result<()> {
    let traces = Cell::new(0);
    let f = jit(|(parts, scale): &(Vec<Tensor>, f64)| {
        traces.set(traces.get() + 1);
        Ok(xt::concatenate(parts, 0)? * *scale)
    });
    let x = normal(1, [3, 3]);
    let signatures = [
        (vec![x.clone()], 2.0),
        (vec![x.clone()], 3.0),
        (vec![x.transpose()], 2.0),
        (vec![x.flip(0)?], 2.0),
        (vec![x.cast(Float64)], 2.0),
        (vec![x.index(ix![1..])?], 2.0),
        (vec![x.clone(), x.clone()], 2.0),
    ];
    for _ in 0..2 {
        for (parts, scale) in &signatures {
            assert_eq!(f.call((parts, *scale))?, xt::concatenate(parts, 0)? * *scale);
        }
        assert_eq!((traces.get(), f.plans()), (signatures.len(), signatures.len()));
    }
    // Neither values, nor a view's offset, nor whether arguments share memory is part of a signature.
    assert_eq!(f.call((vec![x.index(ix![..2])?], 2.0))?, x.index(ix![..2])? * 2);
    assert_eq!(f.call((vec![&x, &(&x + 1)], 2.0))?, xt::concatenate([&x, &(&x + 1)], 0)? * 2);
    assert_eq!(traces.get(), signatures.len());
    Ok(())
}

#[test]
fn the_cache_is_bounded_and_keeps_what_is_in_use() -> Result<()> {
    let traces = Cell::new(0);
    let f = jit(|x: &Tensor| {
        traces.set(traces.get() + 1);
        x.sum(..)
    });
    for len in 2..3 * MAX_PLANS {
        assert_eq!(f.call(xt::ones([len]))?, xt::full((), len));
        f.call(xt::ones([1]))?;
    }
    assert_eq!((f.plans(), traces.get()), (MAX_PLANS, 3 * MAX_PLANS - 1));
    Ok(())
}

#[test]
fn dead_repeated_and_constant_work_is_removed() -> Result<()> {
    let (x, table) = (normal(1, [8]), normal(2, [QUEUED]));
    let f = |x: &Tensor| {
        let _dead = x.cumsum(0)?;
        Ok((x * 2).exp() + (x * 2).exp() + table.sin().sum(..)?)
    };
    let jitted = jit(f);
    assert_eq!(jitted.call(&x)?, f(&x)?);
    assert_eq!(kernels(|| jitted.call(&x)), ["mul exp add add"]);
    Ok(())
}

#[test]
fn work_that_only_looks_repeated_is_kept() -> Result<()> {
    let f =
        jit(|x: &Tensor| Ok([1.0 / (x * 0.0), 1.0 / (x * -0.0), xt::rand([2]), xt::rand([2]), x.flip(0)? + 1, x + 1]));
    let [above, below, first, second, flipped, plain] = f.call(tensor![1.0, 2.0])?;
    assert_eq!((above, flipped), (-below, plain.flip(0)?));
    assert_ne!(first, second);
    Ok(())
}

#[test]
fn buffers_are_reused_within_a_call_but_arguments_are_not_written() -> Result<()> {
    let probe = Probe::new(Hardware::Cpu);
    let x = (probe.device().make().ones([1000])? + 0).computed()?;
    let f = jit(|x: &Tensor| {
        let mut y = x.clone();
        (0..20).try_for_each(|at| y.assign(ix![at], 0).map(|()| y *= 2))?;
        Ok(y)
    });
    let before = probe.allocated();
    assert_eq!(f.call(&x)?.sum(..)?, xt::full((), 980 << 20));
    assert_eq!(probe.allocated() - before, 4000);
    assert_eq!(x, xt::ones([1000]));
    Ok(())
}

#[test]
fn results_may_be_arguments_views_constants_and_repeats() -> Result<()> {
    let constant = tensor![7.0];
    let f = |x: &Tensor| Ok([x.clone(), x.flip(0)?, constant.clone(), x + 1, x + 1, (x + 1).index(ix![1..])?]);
    let (jitted, whole) = (jit(f), normal(1, [40]));
    for x in [whole.index(ix![3..23])?, whole.index(ix![10..30])?, whole.index(ix![30..10;-1])?] {
        let mut results = jitted.call(&x)?;
        assert_eq!(results, f(&x)?);
        results.iter_mut().try_for_each(|result| result.assign(ix![..], 0))?;
        assert_eq!((jitted.call(&x)?, &whole), (f(&x)?, &normal(1, [40])));
    }
    Ok(())
}

#[test]
fn reading_a_traced_value_or_a_shape_that_depends_on_it_is_an_error() -> Result<()> {
    type Read = fn(&Tensor) -> Result<()>;
    let refused: [(&str, Read); 6] = [
        ("item", |x| x.sum(..)?.item::<f32>().map(drop)),
        ("to_vec", |x| x.to_vec::<f32>().map(drop)),
        ("compute", |x| x.compute()),
        ("nonzero", |x| x.nonzero().map(drop)),
        ("index", |x| x.index(ix![x.greater(1)?]).map(drop)),
        ("delete", |x| x.delete(x.cast(Int64), 0).map(drop)),
    ];
    for (name, f) in refused {
        let way_out = if name == "delete" { "delete_unique" } else { "outside" };
        let jitted = jit(f);
        assert_fails(jitted.call(tensor![0.0, 1.0]), ErrorKind::Transform, &[name, "jit", way_out]);
        assert_eq!(jitted.plans(), 0);
    }
    assert_eq!(jit(|x: &Tensor| Ok(x + 1)).call(tensor![1])?, tensor![2]);
    Ok(())
}

#[test]
fn an_escaped_tensor_is_an_error() -> Result<()> {
    let escaped = RefCell::new(tensor![0.0]);
    jit(|x: &Tensor| Ok(escaped.replace(x + 1))).call(tensor![1.0])?;
    let escaped = escaped.into_inner();
    assert_fails((&escaped * 2).item::<f32>(), ErrorKind::Transform, &["jit"]);
    assert_fails(jit(|x: &Tensor| Ok(x + &escaped)).call(tensor![1.0]), ErrorKind::Transform, &["escaped"]);
    let unplanned = jit(|x: &Tensor| (x + &escaped).requiring_grad());
    assert_fails(unplanned.call(tensor![1.0]), ErrorKind::Transform, &["escaped"]);
    Ok(())
}

#[test]
fn indices_are_checked_on_each_call() -> Result<()> {
    let x = tensor![4, 5, 6, 7];
    let delete = jit(|(x, at): &(Tensor, Tensor)| x.delete_unique(at, 0));
    assert_eq!(delete.call((&x, tensor![0, 2]))?, tensor![5, 7]);
    assert_fails(delete.call((&x, tensor![1, 1])), ErrorKind::Index, &[]);
    assert_fails(delete.call((&x, tensor![1, 4])), ErrorKind::Index, &["index 4", "size 4"]);
    assert_eq!(delete.call((&x, tensor![-1, 1]))?, tensor![4, 6]);
    let take = jit(|at: &Tensor| Ok(x.take(at, 0)? + 1));
    assert_fails(take.call(tensor![9]), ErrorKind::Index, &["index 9", "size 4"]);
    assert_eq!(take.call(tensor![-1])?, tensor![8]);
    Ok(())
}

#[test]
fn unseeded_draws_are_fresh_on_each_call_and_seeded_ones_are_not() -> Result<()> {
    let f = jit(|(): &()| Ok((xt::randn([8]), xt::make().seed(1).randn([8])?)));
    let (first, second) = (f.call(())?, f.call(())?);
    assert_ne!(first.0, second.0);
    assert_eq!((first.1, second.1, f.plans()), (normal(1, [8]), normal(1, [8]), 1));
    Ok(())
}

#[test]
fn a_captured_generator_advances_once_for_each_call() -> Result<()> {
    let (captured, mut twin) = (RefCell::new(Generator::new(3)), Generator::new(3));
    let f = jit(|x: &Tensor| Ok(x + xt::make().generator(&mut captured.borrow_mut()).rand([4])?));
    for _ in 0..3 {
        assert_eq!(f.call(xt::zeros([4]))?, xt::make().generator(&mut twin).rand([4])?);
    }
    Ok(())
}

#[test]
fn a_captured_leaf_s_gradient_is_taken_once_for_each_call() -> Result<()> {
    let w = xt::scalar(1.0).requiring_grad()?;
    let take = jit(|rate: &Tensor| Ok(w.take_grad().map(|gradient| gradient * rate)));
    for factor in [3, 4] {
        tape(|| (&w * factor).backward())?;
        assert_eq!(take.call(xt::scalar(2.0))?, Some(xt::full((), 2 * factor)));
    }
    Ok(())
}

#[test]
fn a_function_that_cannot_be_planned_still_runs_once_for_each_call() -> Result<()> {
    let calls = Cell::new(0);
    let descend = jit(|(w, scales): &(Tensor, Tensor)| {
        calls.set(calls.get() + 1);
        let rate = scales.index(ix![0])? + xt::rand(()).floor();
        (w.detach() - rate * w.take_grad().unwrap()).requiring_grad()
    });
    let (mut w, scales) = (tensor![8.0, 16.0].requiring_grad()?, tensor![9.0, 9.0, 0.25, 9.0].index(ix![2..0;-1])?);
    for _ in 0..3 {
        tape(|| w.square().backward())?;
        w = descend.call((&w, &scales))?;
    }
    assert_eq!((w.clone(), calls.get()), (tensor![1.0, 2.0], 3));
    let recorded = jit(|x: &Tensor| Ok(tape(|| (x.exp() * &w).square())));
    recorded.call(xt::zeros([2]))?.backward()?;
    assert_eq!(w.grad(), Some(tensor![2.0, 4.0]));
    Ok(())
}

#[test]
fn a_captured_tensor_is_differentiated_and_batched_from_outside() -> Result<()> {
    let (x, captured) = (xt::scalar(3.0), RefCell::new(xt::scalar(1.0)));
    let f = jit(|x: &Tensor| Ok(x * captured.borrow().square()));
    assert_eq!(f.call(&x)?, x);
    let with = |w: &Tensor| {
        captured.replace(w.clone());
        f.call(&x)
    };
    for w in [2, 5] {
        let expected = (xt::full((), 3 * w * w), xt::full((), 6 * w));
        assert_eq!(value_and_grad(xt::full((), w), with)?, expected);
        let leaf = xt::full((), w).requiring_grad()?;
        tape(|| with(&leaf)?.backward())?;
        assert_eq!(leaf.grad(), Some(expected.1));
        assert_eq!(vmap(xt::full([2], w), with)?, xt::full([2], 3 * w * w));
        assert_eq!(jit(with).call(xt::full((), w))?, expected.0);
    }
    Ok(())
}

#[test]
fn a_function_made_inside_a_transform_sees_it_from_any_thread() -> Result<()> {
    let elsewhere = |w: &Tensor| {
        let f = jit(|x: &Tensor| Ok(x * w));
        std::thread::scope(|scope| {
            scope.spawn(|| Ok(f.call(xt::scalar(2.0))? + f.call(xt::scalar(3.0))?)).join().unwrap()
        })
    };
    assert_eq!(grad(xt::scalar(1.0), elsewhere)?, xt::scalar(5.0));
    assert_eq!(vmap(tensor![1.0, 2.0], elsewhere)?, tensor![5.0, 10.0]);
    Ok(())
}

#[test]
fn leaves_from_outside_lose_no_gradient_silently() -> Result<()> {
    let w = tensor![2.0].requiring_grad()?;
    let step = jit(|x: &Tensor| tape(|| (x * &w).backward()));
    assert_fails(step.call(tensor![1.0]), ErrorKind::Transform, &["backward", "jit", "`grad`"]);
    let scaled = jit(|x: &Tensor| Ok(x * &w));
    for _ in 0..2 {
        let unrecorded = scaled.call(tensor![3.0])?;
        assert_fails(tape(|| (unrecorded * &w).backward()), ErrorKind::Transform, &["outside `tape`"]);
    }
    assert_eq!(w.grad(), None);
    let own_tape = jit(|x: &Tensor| {
        let leaf = x.clone().requiring_grad()?;
        tape(|| leaf.square().backward()).map(|()| leaf.grad())
    });
    for x in [1, 4] {
        assert_eq!(own_tape.call(xt::full([1], x))?, Some(xt::full([1], 2 * x)));
    }
    Ok(())
}

#[test]
fn threads_share_one_function() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    let f = shareable(jit(|x: &Tensor| grad(x, |x| x.square().sum(..))));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (f, x) = (&f, normal(thread, [1 + thread as usize % 2 * QUEUED]));
            scope.spawn(move || (0..20).for_each(|_| assert_eq!(f.call(&x).unwrap(), &x * 2)));
        }
    });
    assert_eq!(f.plans(), 2);
}
