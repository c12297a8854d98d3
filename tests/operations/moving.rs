//! Masks, picks, writes and joins agree with plain loops.

use proptest::prelude::*;
use proptest::sample::Index;
use xt::prelude::*;
use xt::{Scalar, cpu};
use xt_testdata::strategies::{self, Values, cast, dtype, for_all, layout, length, noise, shape};

use crate::oracle::*;

/// Positions in an axis, and the same as a reversed view in which some count from the end.
fn positions(seed: u64, shape: &[usize], size: usize) -> (Vec<usize>, Tensor) {
    let places: Vec<usize> = (0..shape.iter().product()).map(|at| noise(seed, at) as usize % size).collect();
    let signed =
        places.iter().rev().enumerate().map(|(at, &place)| place as i64 - if at % 3 == 0 { size as i64 } else { 0 });
    (places.clone(), xt::tensor(Vec::from_iter(signed)).reshape(shape).unwrap().flip(..).unwrap())
}

fn resized(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    let others: usize = shape.iter().enumerate().filter(|pair| pair.0 != axis).map(|pair| *pair.1.max(&1)).product();
    [&shape[..axis], &[len.min(LIMIT / 2 / others)], &shape[axis + 1..]].concat()
}

fn along(result: xt::Result<Tensor>, axis: usize) -> xt::Result<Tensor> {
    result?.moveaxis(axis, -1)
}

#[test]
fn masks() {
    let inputs = (dtype(), shape(1..=3, LIMIT), (layout(), layout()), prop::sample::select(vec![1, 2, 2, 9, 3000]));
    for_all(40, inputs, |(dtype, shape, layouts, period)| {
        let x = layouts.0.sample(cpu(), dtype, &shape, Values::Ordinary);
        let mask = layouts.1.sample(cpu(), Bool, &shape, Values::Sparse(period));
        let places: Vec<usize> = (0..x.elements.len()).filter(|&at| mask.elements[at] == Scalar::Bool(true)).collect();
        let picked: Vec<Scalar> = places.iter().map(|&at| x.elements[at]).collect();
        check("a masked view", x.view.index(ix![&mask.view]), &picked, Match::Bits);
        check("a masked copy", x.copy.index(ix![&mask.copy]), &picked, Match::Bits);
        let strides: Vec<(usize, usize)> =
            (0..shape.len()).map(|axis| (shape[axis + 1..].iter().product(), shape[axis])).collect();
        let coordinates =
            places.iter().flat_map(|at| strides.iter().map(move |(stride, size)| Scalar::from(at / stride % size)));
        check_both("nonzero", &mask, &Tensor::nonzero, &Vec::from_iter(coordinates), Match::Bits);
        let (mut target, mut expected) = (x.view, x.elements);
        places.iter().rev().zip(&picked).for_each(|(&at, &value)| expected[at] = value);
        target.assign(ix![&mask.view], strategies::tensor(cpu(), dtype, &[picked.len()], &picked).flip(0)?)?;
        check("a masked write", Ok(target), &expected, Match::Bits);
        Ok(())
    });
}

#[test]
fn picks() {
    let inputs = (dtype(), shape(1..=3, LIMIT / 2), any::<Index>(), length(), layout());
    for_all(40, inputs, |(dtype, shape, axis, len, layout)| {
        let (x, axis) = (layout.sample(cpu(), dtype, &shape, Values::Ordinary), axis.index(shape.len()));
        prop_assume!(shape[axis] > 0);
        let (rows, taken) = (rows(&x, axis), resized(&shape, axis, len));
        let (places, indices) = positions(layout.seed, &[taken[axis]], shape[axis]);
        let expected: Vec<Scalar> = rows.iter().flat_map(|row| places.iter().map(|&at| row[at])).collect();
        check_both("take", &x, &|x| along(x.take(&indices, axis), axis), &expected, Match::Bits);
        let moved = [&taken[..axis], &taken[axis + 1..], &[taken[axis]]].concat();
        let (places, indices) = positions(layout.seed, &moved, shape[axis]);
        let expected: Vec<Scalar> =
            places.iter().enumerate().map(|(at, &place)| rows[at / taken[axis]][place]).collect();
        check_both(
            "take_along_axis",
            &x,
            &|x| along(x.take_along_axis(&indices.moveaxis(-1, axis)?, axis), axis),
            &expected,
            Match::Bits,
        );
        Ok(())
    });
}

#[test]
fn scatters() {
    let inputs = (dtype(), shape(1..=3, LIMIT / 2), any::<Index>(), length(), (layout(), layout()));
    for_all(40, inputs, |(dtype, shape, axis, len, layouts)| {
        let (x, axis) = (layouts.0.sample(cpu(), dtype, &shape, Values::Small), axis.index(shape.len()));
        prop_assume!(shape[axis] > 0);
        let source = layouts.1.sample(cpu(), dtype, &resized(&shape, axis, len), Values::Small);
        let (places, indices) = positions(layouts.0.seed, &[source.view.shape()[axis]], shape[axis]);
        let written = |f: fn(Scalar, Scalar) -> Scalar| {
            let mut targets = rows(&x, axis);
            for (target, row) in targets.iter_mut().zip(rows(&source, axis)) {
                places.iter().zip(row).for_each(|(&at, value)| target[at] = f(target[at], value));
            }
            targets.concat()
        };
        check_both(
            "index_add",
            &x,
            &|x| along(x.index_add(&indices, &source.view, axis), axis),
            &written(add),
            Match::Value,
        );
        let (expected, items) =
            (written(|_, new| new), [vec![(..).into(); axis], vec![xt::Index::from(&indices)]].concat());
        for mut target in [x.view, x.copy] {
            target.assign(&items, &source.view)?;
            check("assign", along(Ok(target), axis), &expected, Match::Bits);
        }
        Ok(())
    });
}

#[test]
fn pairs_of_indices() {
    let inputs = (dtype(), shape(3..=3, LIMIT / 2), length(), layout());
    for_all(40, inputs, |(dtype, shape, len, layout)| {
        prop_assume!(shape[0] > 0 && shape[2] > 0);
        let (x, len) = (layout.sample(cpu(), dtype, &shape, Values::Ordinary), len.min(LIMIT / 2 / shape[1].max(1)));
        let ((firsts, first), (lasts, last)) = (positions(1, &[len], shape[0]), positions(2, &[len], shape[2]));
        let places =
            firsts.iter().zip(&lasts).flat_map(|(i, k)| (0..shape[1]).map(|j| (*i * shape[1] + j) * shape[2] + *k));
        let places: Vec<usize> = places.collect();
        check_both(
            "index",
            &x,
            &|x| x.index(ix![&first, .., &last]),
            &Vec::from_iter(places.iter().map(|&at| x.elements[at])),
            Match::Bits,
        );
        let (mut target, mut expected) = (x.view, x.elements);
        places.iter().for_each(|&at| expected[at] = true.into());
        target.assign(ix![&first, .., &last], true)?;
        check("assign", Ok(target), &expected, Match::Bits);
        Ok(())
    });
}

#[test]
fn joins_and_slices() {
    let inputs =
        ((dtype(), prop::option::of(dtype())), shape(1..=4, LIMIT / 2), any::<Index>(), length(), (layout(), layout()));
    for_all(40, inputs, |(dtypes, shape, axis, len, layouts)| {
        let (a, axis) = (layouts.0.sample(cpu(), dtypes.0, &shape, Values::Ordinary), axis.index(shape.len()));
        let b = layouts.1.sample(cpu(), dtypes.1.unwrap_or(dtypes.0), &resized(&shape, axis, len), Values::Ordinary);
        let expected: Vec<Scalar> =
            rows(&a, axis).into_iter().zip(rows(&b, axis)).flat_map(|(a, b)| [&a[..], &b, &a].concat()).collect();
        check("concatenate", along(xt::concatenate([&a.view, &b.view, &a.copy], axis), axis), &expected, Match::Bits);
        let mut widths = vec![[0, 0]; shape.len()];
        widths[axis] = [1, 2];
        let padded: Vec<Scalar> =
            rows(&a, axis).into_iter().flat_map(|row| [&[true.into()], &row[..], &[true.into(); 2]].concat()).collect();
        check("pad", along(a.view.pad(&widths, true), axis), &padded, Match::Bits);
        let source =
            layouts.1.sample(cpu(), b.view.dtype(), &resized(&shape, axis, shape[axis].div_ceil(2)), Values::Ordinary);
        let mut expected = rows(&a, axis);
        for (target, row) in expected.iter_mut().zip(rows(&source, axis)) {
            target.iter_mut().rev().step_by(2).zip(row).for_each(|(place, value)| *place = cast(value, dtypes.0));
        }
        for mut target in [a.view, a.copy] {
            target.assign([vec![(..).into(); axis], vec![xt::Index::stepped(.., -2)]].concat(), &source.view)?;
            check("assign", along(Ok(target), axis), &expected.concat(), Match::Bits);
        }
        Ok(())
    });
}

#[test]
fn writes_with_a_small_step_leave_the_elements_between() -> xt::Result<()> {
    for (dtype, step, len) in
        [Int32, Float64].into_iter().flat_map(|dtype| [(dtype, 2, 131), (dtype, 3, 200), (dtype, 4, 257)])
    {
        let of = |value: i64| xt::make().dtype(dtype).full([3, len], value);
        let places = xt::make().dtype(Int64).ndarange([3, len])?;
        let mut written = of(-1)?;
        written.assign(ix![.., ..;step], places.index(ix![.., ..;step])?.contiguous()?)?;
        assert_eq!(written, xt::select(&(&places % len % step).equal(0)?, places.cast(dtype), -1)?);
        if dtype.is_float() {
            let both = |x: &Tensor| Ok(x.index(ix![.., ..;step])?.square().sum(..)? + x.square().sum(..)?);
            assert_eq!(grad(&written, both)?, xt::select(&written.less(0)?, -2, 4 * &written)?);
        }
    }
    Ok(())
}

#[test]
fn a_scatter_of_very_many_picks_adds_them_all_or_none() -> xt::Result<()> {
    let count = 300_000;
    let places = xt::make().dtype(Int64).ndarange([count])? % 3;
    assert_eq!(places.bincount(0)?, tensor![100_000, 100_000, 100_000]);
    let each = vmap(xt::stack([&places, &(&places / 2).cast(Int64)], 0)?, |own| {
        xt::zeros([3]).index_add(own, &xt::ones([count]), 0)
    })?;
    assert_eq!(each, tensor![[1e5, 1e5, 1e5], [2e5, 1e5, 0.0]]);
    let tally = jit(|places: &Tensor| xt::zeros([2]).index_add(places, &xt::ones([count]), 0));
    assert_eq!(tally.call(&places).unwrap_err().kind(), xt::ErrorKind::Index);
    Ok(())
}

#[test]
fn many_integers_add_to_what_few_places_hold() -> xt::Result<()> {
    let count = 300_000;
    let places = xt::make().dtype(Int64).ndarange([count])? % 3 - 1;
    let (target, ones) = (tensor![5, 6, 7, 8].cast(UInt8), xt::ones([count]).cast(UInt8));
    assert_eq!(target.index_add(&places, &ones, 0)?, tensor![165, 166, 7, 168].cast(UInt8));
    let each = vmap(xt::stack([&places, &places.abs()], 0)?, |own| tensor![1, 2, 3].index_add(own, &ones, 0))?;
    assert_eq!(each, tensor![[100_001, 100_002, 100_003], [100_001, 200_002, 3]]);
    let tally = jit(|places: &Tensor| tensor![0].index_add(places, &ones, 0));
    assert_eq!(tally.call(&places).unwrap_err().kind(), xt::ErrorKind::Index);
    Ok(())
}

#[test]
fn one_bad_index_among_many_is_an_error_at_once() -> xt::Result<()> {
    let (table, mut indices) = (xt::ones([400, 500]), xt::zeros([400, 500]).cast(Int64));
    for bad in [500, -501] {
        indices.assign(ix![399, 7], bad)?;
        for error in [table.take_along_axis(&indices, 1).unwrap_err(), table.take(&indices, 1).unwrap_err()] {
            assert!(error.to_string().contains(&bad.to_string()), "{error}");
        }
    }
    Ok(())
}

#[test]
fn triangles_of_tall_and_wide_matrices() -> xt::Result<()> {
    for [rows, columns] in [[900, 11], [11, 900], [9000, 1], [1, 9000]] {
        let x = xt::make().dtype(Int32).ndarange([2, rows, columns])? + 1;
        let above = xt::make().dtype(Int64).ndarange([columns])? - xt::make().dtype(Int64).ndarange([rows, 1])?;
        for k in [-10_000, -899, -400, -11, -10, -1, 0, 1, 10, 11, 12, 400, 899, 10_000] {
            assert_eq!(x.triu(k)?, xt::select(&above.greater_equal(k)?, &x, 0)?, "{rows} by {columns}, from {k}");
            assert_eq!(x.tril(k)?, xt::select(&above.less_equal(k)?, &x, 0)?, "{rows} by {columns}, to {k}");
        }
    }
    Ok(())
}
