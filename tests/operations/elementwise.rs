//! Operations on elements give the same bits in every layout, and agree with Rust's arithmetic.

use proptest::prelude::*;
use xt::prelude::*;
use xt::{Result, Scalar, cpu};
use xt_testdata::strategies::{self, Values, cast, dtype, for_all, layout, shape, values};

use crate::oracle::*;

type Unary = (&'static str, fn(&Tensor) -> Tensor, Option<fn(f64) -> f64>);

const UNARY: &[Unary] = &[
    ("abs", Tensor::abs, Some(f64::abs)),
    ("floor", Tensor::floor, Some(f64::floor)),
    ("ceil", Tensor::ceil, Some(f64::ceil)),
    ("round", Tensor::round, Some(f64::round_ties_even)),
    ("trunc", Tensor::trunc, Some(f64::trunc)),
    ("sqrt", Tensor::sqrt, Some(f64::sqrt)),
    ("rsqrt", Tensor::rsqrt, Some(|x| x.sqrt().recip())),
    ("reciprocal", Tensor::reciprocal, Some(f64::recip)),
    ("exp", Tensor::exp, Some(f64::exp)),
    ("expm1", Tensor::expm1, Some(f64::exp_m1)),
    ("log", Tensor::log, Some(f64::ln)),
    ("log1p", Tensor::log1p, Some(f64::ln_1p)),
    ("log2", Tensor::log2, Some(f64::log2)),
    ("log10", Tensor::log10, Some(f64::log10)),
    ("sin", Tensor::sin, Some(f64::sin)),
    ("cos", Tensor::cos, Some(f64::cos)),
    ("tan", Tensor::tan, Some(f64::tan)),
    ("asin", Tensor::asin, Some(f64::asin)),
    ("acos", Tensor::acos, Some(f64::acos)),
    ("atan", Tensor::atan, Some(f64::atan)),
    ("sinh", Tensor::sinh, Some(f64::sinh)),
    ("cosh", Tensor::cosh, Some(f64::cosh)),
    ("tanh", Tensor::tanh, Some(f64::tanh)),
    ("sigmoid", Tensor::sigmoid, Some(|x| 1.0 / (1.0 + (-x).exp()))),
    ("relu", Tensor::relu, Some(|x| if x < 0.0 { 0.0 } else { x })),
    ("isnan", Tensor::isnan, Some(|x| x.is_nan().into())),
    ("isinf", Tensor::isinf, Some(|x| x.is_infinite().into())),
    ("isfinite", Tensor::isfinite, Some(|x| x.is_finite().into())),
    ("logical_not", Tensor::logical_not, Some(|x| (x == 0.0).into())),
    ("sign", Tensor::sign, None),
    ("square", Tensor::square, None),
    ("erf", Tensor::erf, None),
    ("gelu", Tensor::gelu, None),
];

type Binary = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>, Option<fn(Scalar, Scalar) -> Scalar>);

fn holds(a: Scalar, b: Scalar, test: fn(std::cmp::Ordering) -> bool) -> Scalar {
    Scalar::Bool(!is_nan(a) && !is_nan(b) && test(order(a, b)))
}

const BINARY: &[Binary] = &[
    ("add", |a, b| xt::add(a, b), Some(add)),
    ("mul", |a, b| xt::mul(a, b), Some(mul)),
    ("sub", |a, b| xt::sub(a, b), Some(|a, b| combined(a, b, |a, b| a - b, i128::wrapping_sub))),
    ("div", |a, b| xt::div(a, b), None),
    ("maximum", |a, b| a.maximum(b), Some(|a, b| if order(a, b).is_gt() { a } else { b })),
    ("minimum", |a, b| a.minimum(b), Some(|a, b| if is_nan(a) || !is_nan(b) && order(a, b).is_lt() { a } else { b })),
    ("equal", |a, b| a.equal(b), Some(|a, b| holds(a, b, |order| order.is_eq()))),
    ("less", |a, b| a.less(b), Some(|a, b| holds(a, b, |order| order.is_lt()))),
    ("greater_equal", |a, b| a.greater_equal(b), Some(|a, b| holds(a, b, |order| order.is_ge()))),
    ("logical_xor", |a, b| a.logical_xor(b), Some(|a, b| Scalar::Bool(cast(a, Bool) != cast(b, Bool)))),
    ("floor_div", |a, b| a.floor_div(b), None),
    ("rem", |a, b| xt::rem(a, b), None),
    ("pow", |a, b| a.pow(b), None),
    ("atan2", |a, b| a.atan2(b), None),
    (
        "select",
        |a, b| xt::select(&a.less(b)?, a, b),
        Some(|a, b| if holds(a, b, |order| order.is_lt()) == Scalar::Bool(true) { a } else { b }),
    ),
];

#[test]
fn functions_of_one() {
    let inputs = (0..UNARY.len(), dtype(), shape(0..=4, LIMIT / 3), layout(), values());
    for_all(48, inputs, |(at, dtype, shape, layout, values)| {
        let ((name, function, plain), x) = (UNARY[at], layout.sample(cpu(), dtype, &shape, values));
        check(name, Ok(function(&x.view)), &elements(&function(&x.copy)), Match::Bits);
        if let Some(plain) = plain.filter(|_| dtype.is_float()) {
            let expected: Vec<Scalar> = x.elements.iter().map(|x| plain(x.to_f64()).into()).collect();
            check(name, Ok(function(&x.view)), &expected, Match::Near(6.0));
        }
        Ok(())
    });
}

#[test]
fn casts() {
    let inputs = (dtype(), dtype(), shape(0..=5, LIMIT), layout(), values());
    for_all(48, inputs, |(from, to, shape, layout, values)| {
        let x = layout.sample(cpu(), from, &shape, values);
        check_both("cast", &x, &|x| Ok(x.cast(to)), &x.elements, Match::Bits);
        check("contiguous", x.view.contiguous(), &x.elements, Match::Bits);
        Ok(())
    });
}

#[test]
fn floats_saturate_exactly_at_the_limits_of_integers() {
    let limits =
        [7, 8, 15, 16, 31, 32, 63, 64].into_iter().flat_map(|bits| [1.0, -1.0].map(|sign| sign * 2f64.powi(bits)));
    let around = |x: f64| [x, x - 1.0, x + 1.0, x.next_up(), x.next_down(), (x as f32).next_down().into()];
    let floats = xt::tensor(Vec::from_iter(limits.flat_map(around).chain([f64::NAN, f64::INFINITY, -0.9])));
    for x in [floats.cast(Float32), floats] {
        for to in [UInt8, Int8, UInt16, Int16, UInt32, Int32, UInt64, Int64] {
            check("cast", Ok(x.cast(to)), &elements(&x), Match::Bits);
        }
    }
}

#[test]
fn functions_of_two() {
    let inputs = (
        0..BINARY.len(),
        (dtype(), prop::option::of(dtype())),
        shape(0..=4, LIMIT / 3),
        (layout(), layout()),
        values(),
    );
    for_all(48, inputs, |(at, dtypes, shape, layouts, values)| {
        let (name, function, plain) = BINARY[at];
        let a = layouts.0.sample(cpu(), dtypes.0, &shape, values);
        let b = layouts.1.sample(cpu(), dtypes.1.unwrap_or(dtypes.0), &shape, values);
        let common = a.view.dtype().promote(b.view.dtype());
        prop_assume!((name, common) != ("sub", Bool));
        check(name, function(&a.view, &b.view), &elements(&function(&a.copy, &b.copy)?), Match::Bits);
        if let Some(plain) = plain {
            let operand = |value| if name == "logical_xor" { value } else { cast(value, common) };
            let expected: Vec<_> =
                a.elements.iter().zip(&b.elements).map(|(&a, &b)| plain(operand(a), operand(b))).collect();
            check(name, function(&a.view, &b.view), &expected, Match::Value);
        }
        Ok(())
    });
}

#[test]
fn chains_and_updates() {
    let inputs = (dtype(), shape(0..=4, LIMIT / 3), (layout(), layout()), values());
    for_all(48, inputs, |(dtype, shape, layouts, values)| {
        let (a, b) =
            (layouts.0.sample(cpu(), dtype, &shape, values), layouts.1.sample(cpu(), dtype, &shape, Values::Small));
        let step = |f: fn(Scalar, Scalar) -> Scalar, a: &[Scalar], b: &[Scalar]| {
            Vec::from_iter(a.iter().zip(b).map(|(&a, &b)| cast(f(a, b), dtype)))
        };
        let product = step(mul, &a.elements, &b.elements);
        let total = step(add, &step(add, &product, &a.elements), &b.elements);
        let held = &a.view * &b.view;
        check("a chain", Ok(&held + &a.view + &b.view), &total, Match::Bits);
        check("a step that is held", Ok(held), &product, Match::Bits);
        for mut owned in [a.view, strategies::tensor(cpu(), dtype, &shape, &a.elements)] {
            owned *= &b.view;
            check("an update", Ok(owned), &product, Match::Bits);
        }
        check("an operand", Ok(b.view), &b.elements, Match::Bits);
        Ok(())
    });
}

#[test]
fn integer_division_and_powers() {
    let dtypes = prop::sample::select(Vec::from_iter(DType::ALL.into_iter().filter(|dtype| dtype.is_integer())));
    let inputs = (dtypes, shape(0..=2, LIMIT / 8), [layout(), layout()], [values(), values()]);
    for_all(32, inputs, |(dtype, shape, layouts, values)| {
        let [a, b] = [0, 1].map(|side| layouts[side].sample(cpu(), dtype, &shape, values[side]));
        let each = |f: fn(i128, i128) -> i128| {
            Vec::from_iter(a.elements.iter().zip(&b.elements).map(|(&a, &b)| Scalar::Int(f(integer(a), integer(b)))))
        };
        fn floored(a: i128, b: i128) -> i128 {
            (a * b.signum()).checked_div_euclid(b.abs()).unwrap_or(0)
        }
        check("floor_div", a.view.floor_div(&b.view), &each(floored), Match::Bits);
        let remainders = each(|a, b| if b == 0 { 0 } else { a - floored(a, b) * b });
        check("rem", xt::rem(&a.view, &b.view), &remainders, Match::Bits);
        let powers = each(|a, b| a.wrapping_pow(b.rem_euclid(64) as u32));
        check("pow", a.view.pow(&b.view & 63), &powers, Match::Bits);
        Ok(())
    });
}

#[test]
fn wide_integers_divide_exactly_at_every_magnitude() {
    for bits in 1..63 {
        let near = [-(1i64 << bits) - 1, -(1 << bits), 1 - (1 << bits), (1 << bits) - 1, 1 << bits, (1 << bits) + 1];
        for divisor in near.into_iter().chain([-3, -1, 1, 7]) {
            let floor = |a: i64| if divisor > 0 { a.div_euclid(divisor) } else { (-a).div_euclid(-divisor) };
            assert_eq!(xt::tensor(near).floor_div(divisor).unwrap(), xt::tensor(near.map(floor)));
            assert_eq!(
                xt::tensor(near) % divisor,
                xt::tensor(near.map(|a| a.wrapping_sub(floor(a).wrapping_mul(divisor))))
            );
        }
    }
}
