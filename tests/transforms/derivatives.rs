//! `grad` and its kin.

use std::collections::{BTreeMap, HashMap};

use xt::prelude::*;
use xt::{ErrorKind, Result, check_grads, checkpoint, custom_vjp};

use crate::support::{assert_fails, assert_near, normal, normal64};

type Function = fn(&Tensor, &Tensor) -> Result<Tensor>;

macro_rules! table {
    (|$x:ident, $y:ident| $($body:expr),* $(,)?) => {
        [$((stringify!($body), (|$x, $y| { let _ = $y; Ok($body) }) as Function)),*]
    };
}

fn written(x: &Tensor, index: impl AsRef<[xt::Index]>, value: Tensor) -> Result<Tensor> {
    let mut x = x.clone();
    x.assign(index, value).map(|()| x)
}

/// Every operation on floats, at a point where it is smooth.
fn smooth() -> Vec<(&'static str, Function)> {
    Vec::from(table![
        |x, y| -x,
        x.abs(),
        x.reciprocal(),
        x.square(),
        x.sqrt(),
        x.rsqrt(),
        x.exp(),
        x.expm1(),
        x.log(),
        x.log1p(),
        x.log2(),
        x.log10(),
        x.sin(),
        x.cos(),
        x.tan(),
        x.asin(),
        x.acos(),
        x.atan(),
        x.sinh(),
        x.cosh(),
        x.tanh(),
        x.erf(),
        x.sigmoid(),
        (x - y).relu(),
        (x - y).gelu(),
        x.floor() + x.ceil() + x.round() + x.trunc() + x.sign(),
        x + y,
        x - y,
        x * y,
        x / y,
        x % y,
        x.floor_div(y)?,
        x.pow(y)?,
        x.pow(3)?,
        x.pow(-1.5)?,
        xt::pow(2.0, x)?,
        x.atan2(y)?,
        x.maximum(y)?,
        x.minimum(y)?,
        x * y.index(ix![0])?,
        xt::select(&x.less(y)?, x, y)?,
        x.clip(0.3, y)?,
        x.masked_fill(&y.less(0.5)?, 2)?,
        x.sum(0)?,
        x.prod(1)?,
        x.prod(..)?,
        x.mean(..)?,
        x.min(0)?,
        x.max(..)?,
        x.median(1)?,
        x.var(0)?,
        x.std(1)?,
        x.frobenius_norm(..)?,
        x.logsumexp(1)?,
        x.cumsum(0)?,
        x.cumprod(1)?,
        x.softmax(0)?,
        x.log_softmax(1)?,
        x.sort(1)?,
        x.sort_descending(0)?,
        x.topk(2, 1)?,
        x.matmul(&y.transpose())?,
        x.matmul(&y.index(ix![0])?)?,
        x.unsqueeze(1)?.matmul(&y.unsqueeze(2)?)?,
        x.kron(y)?,
        xt::einsum("ij,kj,kl->il", [x, y, x])?,
        x.trace(1)?,
        x.diag(0)?,
        x.flatten().diag(1)?,
        x.diagonal(-1)?,
        x.triu(1)?,
        x.tril(0)?,
        x.transpose().reshape([2, 6])?,
        x.flip(..)?,
        x.tile([2, 2])?,
        x.broadcast_to([2, 3, 4])?,
        x.pad(&[[1, 0], [2, 1]], 1)?,
        xt::concatenate([x, y], 1)?,
        xt::stack([x, y, x], 1)?,
        x.split(&[1, 3], 1)?.remove(1),
        x.index(ix![1.., ..;-2])?,
        x.index(ix![tensor![0, 2, 0], tensor![1, 1, 1]])?,
        x.index(ix![y.less(0.5)?])?,
        x.take(&tensor![3, 3, 0], 1)?,
        x.take_along_axis(&y.argsort(0)?, 0)?,
        x.index_add(&tensor![1, 1, 0], y, 0)?,
        x.delete(tensor![1], 1)?,
        written(x, ix![.., 1], y.sum(1)?)?,
        written(x, ix![tensor![2, 0, 2]], y.clone())?,
    ])
}

fn point(shape: &[usize]) -> Result<(Tensor, Tensor)> {
    let draw = |seed| xt::make().seed(seed).dtype(Float64).uniform(shape, 0.1, 0.9);
    Ok((draw(1)?, draw(2)?))
}

#[test]
fn second_derivatives_agree_with_finite_differences() -> Result<()> {
    for (name, f) in smooth() {
        // The sine gives linear operations a second derivative, which passes through the rule of their rule.
        check_grads(point(&[3, 4])?, 2, |(x, y)| Ok(f(x, y)?.sin())).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
    Ok(())
}

/// One operand is mapped and one shared, so each example has a gradient of its own, or they are summed.
#[test]
fn gradients_inside_and_outside_vmap_agree_with_a_loop() -> Result<()> {
    let (xs, ys) = point(&[2, 3, 4])?;
    let shared = ys.index(ix![0])?;
    for (name, f) in smooth().into_iter().filter(|(name, _)| !name.contains("ix![y.less")) {
        for flips in [false, true] {
            let value = |a: &Tensor, b: &Tensor| if flips { f(b, a) } else { f(a, b) }?.sin().sum(..);
            let one = |x: &Tensor| grad((x, &shared), |(x, y)| value(x, y));
            let (first, second) = (one(&xs.index(ix![0])?)?, one(&xs.index(ix![1])?)?);
            let looped = first.zip_tensors(&second, |a, b| xt::stack([a, b], 0))?;
            let inside = vmap(&xs, one)?;
            let outside = jit(|all: &(Tensor, Tensor)| grad(all, |(xs, y)| vmap(xs, |x| value(x, y))?.sum(..)));
            let outside = outside.call((&xs, &shared))?;
            let got = [inside.0, inside.1, outside.0, outside.1];
            for (got, want) in got.iter().zip([&looped.0, &looped.1, &looped.0, &looped.1.sum(0)?]) {
                assert_eq!(got.shape(), want.shape(), "{name}");
                assert!(got.allclose(want, xt::Tolerance::new(1e-10, 1e-10))?, "{name}: {got} for {want}");
            }
        }
    }
    Ok(())
}

#[test]
fn check_grads_finds_a_wrong_derivative_at_its_order() {
    let x = tensor![0.5, 2.0];
    let wrong = |x: &Tensor| custom_vjp(x, |x| Ok(x.square()), |x, g| Ok(3 * x * g));
    assert_fails(check_grads(&x, 1, wrong), ErrorKind::Argument, &["derivative 1"]);
    let flat = |x: &Tensor| custom_vjp(x, |x| Ok(x.square()), |x, g| Ok(2 * x.detach() * g));
    assert!(check_grads(&x, 1, flat).is_ok());
    assert_fails(check_grads(&x, 2, flat), ErrorKind::Argument, &["derivative 2"]);
}

#[test]
fn nested_derivatives_keep_their_variables_apart() -> Result<()> {
    let one = xt::scalar(1.0);
    assert_eq!(grad(&one, |x| Ok(x * grad(&one, |y| Ok(x + y))?))?, one);
    assert_eq!(grad(&one, |x| Ok(x * grad(x, |y| Ok(x * y))?))?, xt::scalar(2.0));
    assert_eq!(grad(xt::scalar(3.0), |x| Ok(x * x.detach()))?, xt::scalar(3.0));
    Ok(())
}

#[test]
fn gradients_have_the_structure_of_the_arguments() -> Result<()> {
    struct Model {
        layers: Vec<[Tensor; 2]>,
        named: HashMap<String, Tensor>,
        sorted: BTreeMap<String, Option<Tensor>>,
        power: i64,
    }
    xt::tree!(Model { layers, named, sorted, power });
    let model = Model {
        layers: vec![[xt::scalar(2.0), xt::ones([2]).cast(Float16)]],
        named: [("a".into(), xt::scalar(3.0)), ("b".into(), xt::scalar(5.0))].into(),
        sorted: [("none".into(), None), ("some".into(), Some(xt::scalar(7.0)))].into(),
        power: 2,
    };
    let gradient = |model: &Model| {
        grad(model, |m| Ok(m.layers[0][0].pow(m.power)? * &m.named["b"] + m.sorted["some"].as_ref().unwrap()))
    };
    for got in [gradient(&model)?, jit(gradient).call(&model)?] {
        assert_eq!(got.layers, [[xt::scalar(20.0), xt::zeros([2]).cast(Float16)]]);
        assert_eq!((&got.named["a"], &got.named["b"]), (&xt::scalar(0.0), &xt::scalar(4.0)));
        assert_eq!((&got.sorted["none"], &got.sorted["some"], got.power), (&None, &Some(xt::scalar(1.0)), 2));
    }
    Ok(())
}

#[test]
fn auxiliary_results_pass_through_and_outer_derivatives_see_them() -> Result<()> {
    let inner = |x: &Tensor| xt::value_and_grad_with_aux(x, |x| Ok((x.square().sum(..)?, (x * 5, x.argmax(..)?))));
    let ((value, (scaled, best)), gradient) = inner(&tensor![1.0, 2.0])?;
    assert_eq!(
        [value, scaled, best, gradient],
        [xt::scalar(5.0), tensor![5.0, 10.0], xt::scalar(1), tensor![2.0, 4.0]]
    );
    assert_eq!(grad(tensor![1.0, 2.0], |x| inner(x)?.0.1.0.sum(..))?, tensor![5.0, 5.0]);
    Ok(())
}

#[test]
fn jacobians_and_hessians_have_their_closed_forms() -> Result<()> {
    let (a, x) = (normal64(1, [3, 3]), normal64(2, [3]));
    let (by_a, by_x) = xt::jacobian((&a, &x), |(a, x)| a.matmul(x))?;
    assert_near(&by_x, &a);
    assert_near(&by_a, &(xt::eye(3).unsqueeze(2)? * &x));
    let hessian = |x: &Tensor| xt::hessian(x, |x| Ok(x.matmul(&a)?.matmul(x)? + x.pow(3)?.sum(..)?));
    let expected = |x: &Tensor| Ok(&a + a.transpose() + 6 * x.diag(0)?);
    assert_near(&hessian(&x)?, &expected(&x)?);
    assert_near(&jit(|xs: &Tensor| vmap(xs, hessian)).call(&a)?, &vmap(&a, expected)?);
    assert_eq!(xt::hessian(&tensor![1.0, 2.0], |x| x.sum(..))?, xt::zeros([2, 2]));
    assert_eq!(xt::jacobian(xt::zeros([0, 2]), |x| Ok(x + 1))?.shape(), [0, 2, 0, 2]);
    Ok(())
}

#[test]
fn bad_arguments_and_results_are_errors() -> Result<()> {
    let x = tensor![1.0, 2.0];
    assert_fails(grad(tensor![1], |x| x.mean(..)), ErrorKind::DType, &["grad", "int64", "capture"]);
    assert_fails(grad(&x, |x| Ok(x * 2)), ErrorKind::Shape, &["grad", "[2]", "vjp"]);
    assert_fails(grad(&x, |x| x.argmax(..)), ErrorKind::DType, &["grad", "int64"]);
    assert_fails(xt::vjp(&x, |x| Ok(x * 2))?.1.call(xt::ones([3])), ErrorKind::Shape, &["vjp", "[3]", "[2]"]);
    assert_fails(xt::jvp(&x, xt::ones([3]), |x| Ok(x * 2)), ErrorKind::Shape, &["jvp", "[3]", "[2]"]);
    Ok(())
}

/// The product of two tensors and their sum, whose first operand's gradient is clipped.
fn clipped(a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor)> {
    custom_vjp((a, b), |(a, b)| Ok((a * b, a + b)), |(a, b), (g, h)| Ok(((g * b + h).clip(-1, 1)?, g * a + h)))
}

#[test]
fn a_custom_derivative_holds_under_every_transform() -> Result<()> {
    let (a, b) = (tensor![2.0, 3.0], tensor![0.5, 4.0]);
    let gradient = |pair: &(Tensor, Tensor)| grad(pair, |(a, b)| clipped(a, b)?.0.sum(..));
    let expected = (tensor![0.5, 1.0], a.clone());
    assert_eq!(gradient(&(a.clone(), b.clone()))?, expected);
    assert_eq!(jit(gradient).call((&a, &b))?, expected);
    assert_eq!(vmap((&a, &b), gradient)?, expected);
    assert_eq!(grad((&a, &b), |all| vmap(all, |(a, b)| clipped(a, b))?.0.sum(..))?, expected);
    assert_eq!(grad(xt::scalar(2.0), |a| vmap(&b, |b| clipped(a, b))?.0.sum(..))?, xt::scalar(1.5));
    let leaf = a.requiring_grad()?;
    tape(|| clipped(&leaf, &b)?.0.backward())?;
    assert_eq!(leaf.grad(), Some(expected.0));
    Ok(())
}

#[test]
fn a_custom_derivative_loses_no_gradient_silently() {
    let x = tensor![1.0, 2.0];
    let captures = grad(&x, |w| custom_vjp(&x, |x| Ok(x * w), |_, g| Ok(g.clone()))?.sum(..));
    assert_fails(captures, ErrorKind::Transform, &["custom_vjp", "captures", "argument"]);
    let misshapen = grad(&x, |x| custom_vjp(x, |x| Ok(x * 2), |_, g| g.sum(..))?.sum(..));
    assert_fails(misshapen, ErrorKind::Shape, &["custom_vjp", "[]", "[2]"]);
}

#[test]
fn a_checkpoint_changes_no_derivative() -> Result<()> {
    let block = |(x, w, at): &(Tensor, Tensor, Tensor)| x.matmul(w)?.tanh().take(at, 1);
    let (x, w, at) = (normal64(1, [4, 3]), normal64(2, [3, 3]), tensor![2, 0]);
    let plain = grad((&x, &w), |(x, w)| block(&(x.clone(), w.clone(), at.clone()))?.sum(..))?;
    assert_eq!(grad((&x, &w), |(x, w)| checkpoint((x, w, &at), block)?.sum(..))?, plain);
    check_grads((&x, &w), 3, |(x, w)| checkpoint((x, w, &at), block))
}

#[test]
fn a_checkpoint_replays_its_random_draws() -> Result<()> {
    let noisy = |x: &Tensor| checkpoint(x, |x| Ok(x * xt::rand(x.shape()) * xt::rand(x.shape())));
    let nested = move |x: &Tensor| checkpoint(x, move |x| noisy(&(x * xt::rand(x.shape()))));
    let mapped = move |x: &Tensor| vmap(x, nested);
    let mapped_within = move |x: &Tensor| checkpoint(x, move |x| vmap(x, noisy));
    let x = normal(1, [4, 50]);
    for f in [&noisy as &dyn Fn(&Tensor) -> Result<Tensor>, &nested, &mapped, &mapped_within] {
        // Each is linear in each element, so the result is the argument times the gradient.
        let both = |x: &Tensor| xt::value_and_grad_with_aux(x, |x| f(x).and_then(|y| Ok((y.sum(..)?, y))));
        let jitted = jit(both);
        let runs = [both(&x)?, vmap(&x, both)?, jitted.call(&x)?, jitted.call(&x)?];
        for ((_, y), gradient) in &runs {
            assert_near(&(&x * gradient), y);
            assert_ne!(gradient.index(ix![0])?, gradient.index(ix![1])?);
        }
        assert_ne!(runs[2].1, runs[3].1);
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_running_product_holds_at_zeros_for_any_length() -> Result<()> {
    for len in (1..12).chain([37]) {
        let (x, weights) = (written(&normal64(len, [len, 2]), ix![1..;5, 1], xt::scalar(0.0))?, normal64(0, [len, 2]));
        let one_by_one = |x: &Tensor| {
            let products = (1..=len).map(|end| x.index(ix![..end])?.prod(0)).collect::<Result<Vec<_>>>()?;
            (xt::stack(products, 0)? * &weights).sum(..)
        };
        assert_near(&grad(&x, |x| (x.cumprod(0)? * &weights).sum(..))?, &grad(&x, one_by_one)?);
    }
    Ok(())
}

#[test]
fn gradients_of_slices_add_up_wherever_those_meet() -> Result<()> {
    let slices = [ix![0..1, ..], ix![3..4, 1..], ix![1..3, ..;-2], ix![2..2, ..], ix![.., 0..1], ix![4..1;-1, 2..]];
    for (dtype, first) in [Float16, Float64].into_iter().flat_map(|dtype| (0..slices.len()).map(move |at| (dtype, at)))
    {
        let x = xt::make().dtype(dtype).ones([5, 3])?;
        let mut expected = x.zeros_like();
        for slice in &slices {
            expected.assign(slice, expected.index(slice)? + 1)?;
        }
        let total = |x: &Tensor| {
            let mut turn = slices.iter().cycle().skip(first).take(slices.len());
            turn.try_fold(x.index(ix![0..0])?.sum(..)?, |total, slice| Ok(total + x.index(slice)?.sum(..)?))
        };
        assert_eq!(grad(&x, total)?, expected);
    }
    Ok(())
}
