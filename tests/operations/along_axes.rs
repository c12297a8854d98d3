//! Reductions, scans and sorts agree with loops over ndarray's lanes.

use proptest::prelude::*;
use proptest::sample::Index;
use xt::ndarray::ArrayViewD;
use xt::prelude::*;
use xt::{Scalar, cpu};
use xt_testdata::strategies::{Values, cast, dtype, for_all, layout, shape, values};

use crate::oracle::*;

fn each<T: Into<Scalar>>(rows: &[Vec<Scalar>], f: impl Fn(&[Scalar]) -> T) -> Vec<Scalar> {
    rows.iter().map(|row| f(row).into()).collect()
}

fn running(rows: &[Vec<Scalar>], f: fn(Scalar, Scalar) -> Scalar, start: i128) -> Vec<Scalar> {
    let step = |total: &mut Scalar, &value| {
        *total = f(*total, value);
        Some(*total)
    };
    rows.iter().flat_map(|row| row.iter().scan(Scalar::Int(start), step)).collect()
}

/// The first NaN, or else the first element that no other beats.
fn best(row: &[Scalar], beats: fn(std::cmp::Ordering) -> bool) -> usize {
    let extreme = || (0..row.len()).fold(0, |best, at| if beats(order(row[at], row[best])) { at } else { best });
    row.iter().position(|&value| is_nan(value)).unwrap_or_else(extreme)
}

#[test]
fn sums() {
    let inputs = (dtype(), shape(1..=4, LIMIT), any::<Index>(), layout());
    for_all(40, inputs, |(dtype, shape, axis, layout)| {
        let values = if dtype.is_float() { Values::Small } else { Values::Extreme(1) };
        let (x, axis) = (layout.sample(cpu(), dtype, &shape, values), axis.index(shape.len()));
        let rows = rows(&x, axis);
        check_both(
            "sum",
            &x,
            &|x| x.sum(axis),
            &each(&rows, |row| row.iter().copied().fold(0.into(), add)),
            Match::Value,
        );
        check_both("cumsum", &x, &|x| x.cumsum(axis)?.moveaxis(axis, -1), &running(&rows, add, 0), Match::Value);
        Ok(())
    });
}

#[test]
fn products() {
    let inputs = (dtype(), shape(1..=4, LIMIT), any::<Index>(), layout());
    for_all(40, inputs, |(dtype, shape, axis, layout)| {
        let (x, axis) = (layout.sample(cpu(), dtype, &shape, Values::Units), axis.index(shape.len()));
        let rows = rows(&x, axis);
        check_both(
            "prod",
            &x,
            &|x| x.prod(axis),
            &each(&rows, |row| row.iter().copied().fold(1.into(), mul)),
            Match::Value,
        );
        check_both("cumprod", &x, &|x| x.cumprod(axis)?.moveaxis(axis, -1), &running(&rows, mul, 1), Match::Value);
        Ok(())
    });
}

#[test]
fn sums_of_products_over_any_axes() {
    let inputs = (dtype(), shape(0..=5, LIMIT), any::<u8>(), (layout(), layout()));
    for_all(40, inputs, |(dtype, shape, chosen, layouts)| {
        let [a, b] = [layouts.0, layouts.1].map(|layout| layout.sample(cpu(), dtype, &shape, Values::Small));
        let (axes, kept): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(|axis| chosen >> axis & 1 == 1);
        let products: Vec<Scalar> = a.elements.iter().zip(&b.elements).map(|(&a, &b)| cast(mul(a, b), dtype)).collect();
        let array = ArrayViewD::from_shape(&shape[..], &products).unwrap().permuted_axes([&kept[..], &axes].concat());
        let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<usize>();
        let mut terms = array.iter().copied();
        let expected: Vec<_> =
            (0..count(&kept)).map(|_| terms.by_ref().take(count(&axes)).fold(0.into(), add)).collect();
        check("sum", (&a.view * &b.view).sum(&axes[..]), &expected, Match::Value);
        Ok(())
    });
}

#[test]
fn extremes() {
    let inputs = (dtype(), shape(1..=4, LIMIT), any::<Index>(), layout(), values());
    for_all(40, inputs, |(dtype, shape, axis, layout, values)| {
        let (x, axis) = (layout.sample(cpu(), dtype, &shape, values), axis.index(shape.len()));
        let (rows, is_true) = (rows(&x, axis), |value: &Scalar| value.to_f64() != 0.0);
        check_both("any", &x, &|x| x.any(axis), &each(&rows, |row| row.iter().any(is_true)), Match::Bits);
        check_both("all", &x, &|x| x.all(axis), &each(&rows, |row| row.iter().all(is_true)), Match::Bits);
        prop_assume!(shape[axis] > 0);
        let (least, most) =
            (each(&rows, |row| best(row, |order| order.is_lt())), each(&rows, |row| best(row, |order| order.is_gt())));
        let picked =
            |places: &[Scalar]| Vec::from_iter(rows.iter().zip(places).map(|(row, &at)| row[integer(at) as usize]));
        check_both("argmin", &x, &|x| x.argmin(axis), &least, Match::Bits);
        check_both("argmax", &x, &|x| x.argmax(axis), &most, Match::Bits);
        check_both("min", &x, &|x| x.min(axis), &picked(&least), Match::Value);
        check_both("max", &x, &|x| x.max(axis), &picked(&most), Match::Value);
        Ok(())
    });
}

#[test]
fn statistics() {
    let inputs = (
        prop::sample::select(vec![Float16, BFloat16, Float32, Float64]),
        shape(1..=3, LIMIT / 2),
        any::<Index>(),
        layout(),
    );
    for_all(40, inputs, |(dtype, shape, axis, layout)| {
        let (x, axis) = (layout.sample(cpu(), dtype, &shape, Values::Ordinary), axis.index(shape.len()));
        let rows = rows(&x, axis);
        let total = |row: &[Scalar], f: &dyn Fn(f64) -> f64| row.iter().map(|value| f(value.to_f64())).sum::<f64>();
        let mean = |row: &[Scalar]| total(row, &|x| x) / row.len() as f64;
        let variance = |row: &[Scalar]| {
            let centre = mean(row);
            total(row, &|x| (x - centre).powi(2)) / row.len() as f64
        };
        // In `f64` the plain loops round as much as the kernels do, and their errors add up along a row.
        let near = Match::Near(if dtype == Float64 { 32.0 + shape[axis] as f64 } else { 32.0 });
        check_both("mean", &x, &|x| x.mean(axis), &each(&rows, mean), near);
        check_both("var", &x, &|x| x.var_biased(axis), &each(&rows, variance), near);
        let logs = each(&rows, |row| total(row, &f64::exp).ln());
        check_both("logsumexp", &x, &|x| x.logsumexp(axis), &logs, near);
        let shifted = rows.iter().zip(&logs).flat_map(|(row, log)| row.iter().map(|x| x.to_f64() - log.to_f64()));
        let (shifted, shares): (Vec<Scalar>, Vec<Scalar>) =
            shifted.map(|x| (Scalar::Float(x), Scalar::Float(x.exp()))).unzip();
        check_both("log_softmax", &x, &|x| x.log_softmax(axis)?.moveaxis(axis, -1), &shifted, near);
        check_both("softmax", &x, &|x| x.softmax(axis)?.moveaxis(axis, -1), &shares, near);
        Ok(())
    });
}

#[test]
fn sorts() {
    let inputs = (
        dtype(),
        prop_oneof![shape(1..=3, LIMIT / 2), shape(1..=1, LIMIT)],
        any::<Index>(),
        any::<Index>(),
        any::<bool>(),
        any::<bool>(),
        layout(),
        values(),
    );
    for_all(40, inputs, |(dtype, shape, axis, k, is_few, is_descending, layout, values)| {
        let (x, axis) = (layout.sample(cpu(), dtype, &shape, values), axis.index(shape.len()));
        let (rows, len) = (rows(&x, axis), shape[axis]);
        let sorted = |row: &Vec<Scalar>| {
            let mut pairs: Vec<(usize, Scalar)> = row.iter().copied().enumerate().collect();
            pairs.sort_by(|a, b| if is_descending { order(b.1, a.1) } else { order(a.1, b.1) });
            pairs
        };
        let rows: Vec<_> = rows.iter().map(sorted).collect();
        let first = |k: usize| -> (Vec<Scalar>, Vec<Scalar>) {
            rows.iter().flat_map(|row| &row[..k]).map(|&(at, value)| (Scalar::from(at), value)).unzip()
        };
        let (k, view) = (k.index(1 + if is_few { len.min(20) } else { len }), &x.view);
        let results = match is_descending {
            true => {
                [view.argsort_descending(axis), view.sort_descending(axis), view.argtopk(k, axis), view.topk(k, axis)]
            }
            false => {
                [view.argsort(axis), view.sort(axis), view.argtopk_ascending(k, axis), view.topk_ascending(k, axis)]
            }
        };
        let (all, some) = (first(len), first(k));
        for ((name, expected), result) in
            [("argsort", all.0), ("sort", all.1), ("argtopk", some.0), ("topk", some.1)].into_iter().zip(results)
        {
            check(name, result?.moveaxis(axis, -1), &expected, Match::Bits);
        }
        prop_assume!(len > 0);
        let middle = |row: &Vec<(usize, Scalar)>| {
            let [low, high] = [(len - 1) / 2, len / 2].map(|at| cast(row[at].1, dtype.to_float()).to_f64());
            Scalar::Float(if row.iter().any(|pair| is_nan(pair.1)) { f64::NAN } else { low.midpoint(high) })
        };
        check("median", view.median(axis), &Vec::from_iter(rows.iter().map(middle)), Match::Value);
        Ok(())
    });
}

#[test]
fn searches() {
    let inputs = (dtype(), shape(1..=1, 3000), shape(1..=2, LIMIT / 8), (layout(), layout()), values());
    for_all(40, inputs, |(dtype, len, shape, layouts, values)| {
        let sorted = layouts.0.sample(cpu(), dtype, &len, values).view.sort_descending(0)?.flip(0)?;
        let (x, edges) = (layouts.1.sample(cpu(), dtype, &shape, values), elements(&sorted));
        let places = |precedes: fn(std::cmp::Ordering) -> bool| {
            let place = |&value| edges.partition_point(|&edge| precedes(order(edge, value))).into();
            Vec::from_iter(x.elements.iter().map(place))
        };
        check("searchsorted", sorted.searchsorted(&x.view), &places(|order| order.is_lt()), Match::Bits);
        check("searchsorted_right", sorted.searchsorted_right(&x.view), &places(|order| order.is_le()), Match::Bits);
        Ok(())
    });
}

#[test]
fn the_first_few_of_wide_keys_that_differ_only_in_low_bits() -> xt::Result<()> {
    let values: Vec<i64> = (0..3000).map(|at| (at % 3 - 1) * (i64::MAX - 5000) + at * 7919 % 3000).collect();
    let x = xt::tensor(values);
    assert_eq!(x.argtopk_ascending(10, 0)?, x.argsort(0)?.index(xt::ix![..10])?);
    assert_eq!(x.argtopk(1500, 0)?, x.argsort_descending(0)?.index(xt::ix![..1500])?);
    Ok(())
}

#[test]
fn threads_share_the_sorting_of_one_long_row() -> xt::Result<()> {
    let len = 300_007;
    let spread = |at: usize| (at as u32).wrapping_mul(0x9e37_79b9);
    let kinds: [&dyn Fn(usize) -> u32; 3] =
        [&spread, &|at| if at % 9 == 0 { spread(at) } else { 0 }, &|at| u32::MAX - u32::from(at % 50 == 7)];
    for kind in kinds {
        let values = Vec::from_iter((0..len).map(kind));
        let mut order = Vec::from_iter(0..len as i64);
        order.sort_by_key(|&at| values[at as usize]);
        let sorted = Vec::from_iter(order.iter().map(|&at| values[at as usize]));
        let x = xt::tensor(values);
        assert!(x.sort(0)?.to_vec::<u32>()? == sorted);
        assert!(x.topk_ascending(len / 3, 0)?.to_vec::<u32>()? == sorted[..len / 3]);
        assert!(x.argsort(0)?.to_vec::<i64>()? == order);
    }
    Ok(())
}

#[test]
fn the_first_extreme_of_a_row_of_many_segments() -> xt::Result<()> {
    for (len, first) in [(2049, 2048), (9000, 2047), (70_000, 65_536), (200_000, 0), (200_000, 131_073)] {
        let mut rows = xt::zeros([2, 2 * len]);
        rows.assign(ix![.., 2 * first..;4094], 1)?;
        rows.assign(ix![1, 2 * len - 2], f32::NAN)?;
        let (stepped, expected) = (rows.index(ix![.., ..;2])?, xt::tensor([first as i64, len as i64 - 1]));
        assert_eq!(stepped.argmax(1)?, expected);
        assert_eq!((-stepped).argmin(1)?, expected);
    }
    Ok(())
}

#[test]
fn ties_keep_their_order_in_rows_that_rise_or_fall_and_in_bytes() -> xt::Result<()> {
    let rising = [f64::NEG_INFINITY, -2.0, -0.0, 0.0, -0.0, 3.0, f64::NAN].map(|value| [value; 15]).concat();
    let (falling, mixed) = (rising.iter().copied().rev().collect(), [&rising[50..], &rising[..50]].concat());
    for (row, dtype) in
        [rising, falling, mixed].iter().flat_map(|row| [Float64, Float16, Int8, Bool].map(|to| (row, to)))
    {
        let x = xt::tensor(row.clone()).cast(dtype);
        let values = Vec::from_iter(x.cast(Float64).to_vec::<f64>()?.into_iter().map(Scalar::Float));
        let [mut up, mut down] = [(); 2].map(|()| Vec::from_iter(0..row.len() as i64));
        up.sort_by(|&a, &b| order(values[a as usize], values[b as usize]));
        down.sort_by(|&a, &b| order(values[b as usize], values[a as usize]));
        assert_eq!((x.argsort(0)?.to_vec()?, x.argtopk(40, 0)?.to_vec()?), (up, down[..40].to_vec()), "{dtype}");
    }
    Ok(())
}
