//! `vmap` and `batch_dims`.

use xt::prelude::*;
use xt::{ErrorKind, Maker, MapAxes, Result, vmap_axes};

use crate::support::{assert_fails, assert_near, kernels, normal};

#[test]
fn axes_in_and_out_are_chosen_for_all_tensors_or_for_each() -> Result<()> {
    let (a, b) = (normal(1, [2, 5, 3]), normal(2, [3, 5]));
    let axes = MapAxes { inputs: &[1, -1], outputs: &[-1, 1] };
    let (products, sums) = vmap_axes((&a, &b), axes, |(a, b)| Ok((a.matmul(b)?, a + b)))?;
    assert_near(&products, &xt::einsum("ibj,jb->ib", [&a, &b])?);
    assert_eq!(sums, &a + b.transpose());
    let gradient = grad(&b, |b| vmap_axes((&a, b), axes, |(a, b)| Ok((a.matmul(b)?, a + b)))?.0.sum(..))?;
    assert_near(&gradient, &a.sum(0)?.transpose());
    Ok(())
}

#[test]
fn maps_nest_over_captured_values() -> Result<()> {
    let (a, b, c) = (tensor![1, 2], tensor![10, 20, 30], tensor![100, 200]);
    let table = vmap(&a, |a| vmap(&b, |b| vmap(&c, |c| Ok(c - b * a))))?;
    assert_eq!(table, &c - b.unsqueeze(1)? * a.reshape([2, 1, 1])?);
    assert_eq!(vmap(&a, |a| vmap(&b, |_| Ok(a.clone())))?, tensor![[1, 1, 1], [2, 2, 2]]);
    assert_eq!(vmap(&a, |_| Ok(b.clone()))?, xt::stack([&b, &b], 0)?);
    assert_eq!(vmap(xt::zeros([0, 3]), |row| row.cumsum(0))?.shape(), [0, 3]);
    Ok(())
}

#[test]
fn a_write_goes_to_each_example_s_own_copy() -> Result<()> {
    let shared = xt::zeros([3]);
    let rows = vmap((tensor![2, 0], tensor![5.0, 7.0]), |(at, value)| {
        let mut row = shared.clone();
        row.assign(ix![at], value).map(|()| row)
    })?;
    assert_eq!((rows, shared), (tensor![[0.0, 0.0, 5.0], [7.0, 0.0, 0.0]], xt::zeros([3])));
    Ok(())
}

#[test]
fn the_kernels_do_not_depend_on_the_number_of_examples() {
    let weights = normal(1, [4, 4]);
    let run = |examples: usize| {
        let xs = normal(2, [examples, 4]);
        kernels(|| xt::eagerly(|| vmap(&xs, |x| grad(&weights, |w| x.matmul(w)?.softmax(0)?.max(..)))))
    };
    assert_eq!(run(2), run(500));
}

#[test]
fn unseeded_draws_differ_by_example_and_seeded_ones_do_not() -> Result<()> {
    let draws = |x: &Tensor| vmap(x, |row| vmap(row, |_| Ok((xt::rand([8]), xt::make().seed(1).rand([8])?))));
    let x = xt::zeros([2, 3]);
    for (fresh, seeded) in [draws(&x)?, jit(draws).call(&x)?] {
        let rows = fresh.reshape([6, 8])?;
        assert_eq!(rows.unsqueeze(1)?.equal(&rows)?.all(-1)?, xt::eye(6).cast(Bool));
        assert_eq!(seeded, xt::make().seed(1).rand([8])?.broadcast_to([2, 3, 8])?);
    }
    Ok(())
}

#[test]
fn misuse_of_vmap_is_an_error_that_names_the_way_out() {
    let (x, same) = (xt::ones([2, 3]), |x: &Tensor| Ok(x.clone()));
    assert_fails(vmap((&x, xt::ones([4])), |_| Ok(())), ErrorKind::Shape, &["vmap", "[2, 4]", "capture"]);
    assert_fails(vmap(xt::scalar(1.0), same), ErrorKind::Axis, &["vmap"]);
    assert_fails(vmap((), |()| Ok(())), ErrorKind::Argument, &["vmap", "no tensor"]);
    for (inputs, outputs) in [(&[2][..], &[0][..]), (&[0], &[2]), (&[0, 1], &[0]), (&[0], &[])] {
        assert_fails(vmap_axes(&x, MapAxes { inputs, outputs }, same), ErrorKind::Axis, &["vmap"]);
    }
    assert_fails(vmap(&x, |x| x.sum(..)?.item::<f32>()), ErrorKind::Transform, &["item", "vmap", "outside"]);
    assert_fails(vmap(&x, |x| x.nonzero()), ErrorKind::Transform, &["nonzero", "vmap", "select"]);
}

type Create = fn(Maker) -> Result<Tensor>;

const REPEATED: [Create; 9] = [
    |maker| maker.zeros([4]),
    |maker| maker.ones([4, 2]),
    |maker| maker.full((), 3),
    |maker| maker.ndarange([2, 2]),
    |maker| maker.arange((1, 9, 2)),
    |maker| maker.linspace(0, 1, 5),
    |maker| maker.logspace(0, 2, 3, 10.0),
    |maker| maker.eye(3),
    |maker| maker.eye_offset(3, 1),
];

const DRAWN: &[Create] = &[
    |maker| maker.rand([40]),
    |maker| maker.uniform([40], -1.0, 1.0),
    |maker| maker.randn([5, 8]),
    |maker| maker.normal([40], 1.0, 2.0),
    |maker| maker.bernoulli([40], 0.5),
    |maker| maker.dtype(Int32).randint([40], 0..9),
    |maker| maker.dtype(Int64).permutation(40),
    #[cfg(feature = "init")]
    |maker| maker.he_normal([5, 8]),
];

#[test]
fn every_creation_function_takes_batch_dims() -> Result<()> {
    for (at, create) in REPEATED.iter().chain(DRAWN).enumerate() {
        let (one, many) = (create(xt::make().seed(1))?, create(xt::make().seed(1).batch_dims([2, 3]))?);
        assert_eq!((many.batch_dims(), many.shape(), many.dtype()), (&[2, 3][..], one.shape(), one.dtype()), "{at}");
        assert_eq!(many.zeros_like().batch_dims(), [2, 3]);
        let all = many.reveal_batch_dims();
        if at < REPEATED.len() {
            assert_eq!(all, one.broadcast_to(all.shape())?, "{at}");
        } else {
            assert_ne!(all.index(ix![0, 0])?, all.index(ix![0, 1])?, "{at}");
            assert_ne!(all.index(ix![0, 0])?, all.index(ix![1, 0])?, "{at}");
        }
    }
    Ok(())
}

#[test]
fn a_created_leaf_has_a_gradient_for_each_example() -> Result<()> {
    for create in REPEATED.iter().chain(&DRAWN[..4]) {
        let leaf = create(xt::make().batch_dims([2, 3]).requiring_grad())?;
        let scale = xt::make().batch_dims([3]).tensor([1f32, 2.0, 3.0])?;
        tape(|| (leaf.square() * &scale).sum(..)?.backward())?;
        assert_eq!(leaf.grad(), Some(2 * leaf.detach() * scale));
    }
    Ok(())
}

#[test]
fn an_unbatched_argument_s_gradient_is_summed_over_batch_dims() -> Result<()> {
    let data = normal(1, [2, 3, 4]);
    let (x, expected) = (data.hide_batch_dims(2)?, data.sum([0, 1])?);
    let w = xt::ones([4]).requiring_grad()?;
    tape(|| x.matmul(&w)?.backward())?;
    assert_near(&w.grad().unwrap(), &expected);
    assert_near(&grad(xt::ones([4]), |w| x.matmul(w))?, &expected);
    let of_single = grad(xt::make().batch_dims([2, 1]).ones([4])?, |w| (w * &x).sum(..))?;
    assert_near(&of_single.reveal_batch_dims(), &data.sum(Keep(1))?);
    Ok(())
}

#[test]
fn batch_dims_broadcast_and_pass_through_vmap_and_jit() -> Result<()> {
    let (a, b) = (normal(1, [2, 1, 5, 4]), normal(2, [3, 4]));
    let f = |(a, b): &(Tensor, Tensor)| vmap(a, |row| (row * b).sum(..));
    let (hidden, expected) = ((a.hide_batch_dims(2)?, b.hide_batch_dims(1)?), (&a * b.unsqueeze(1)?).sum(-1)?);
    assert_near(&f(&hidden)?.reveal_batch_dims(), &expected);
    assert_near(&jit(f).call(&hidden)?.reveal_batch_dims(), &expected);
    assert_fails(xt::add(&hidden.1, xt::make().batch_dims([2]).ones([4])?), ErrorKind::Shape, &["batch_dims"]);
    assert_fails(hidden.1.to_vec::<f32>(), ErrorKind::Transform, &["reveal_batch_dims"]);
    Ok(())
}
