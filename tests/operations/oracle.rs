//! Plain arithmetic on single elements, and checks of tensors against it.

use std::cmp::Ordering;

use xt::ndarray::{ArrayViewD, Axis};
use xt::prelude::*;
use xt::{Result, Scalar, with_element};
use xt_testdata::strategies::{Sample, cast};

/// Enough for rows past every threshold, and for several threads.
pub const LIMIT: usize = 270_000;

pub fn elements(tensor: &Tensor) -> Vec<Scalar> {
    with_element!(tensor.dtype(), T => tensor.to_vec::<T>().unwrap().into_iter().map(Scalar::from).collect())
}

pub fn integer(value: Scalar) -> i128 {
    match value {
        Scalar::Int(value) => value,
        other => other.to_f64() as i128,
    }
}

/// Floats in `f64`, and integers wrapped to 64 bits.
pub fn combined(a: Scalar, b: Scalar, floats: fn(f64, f64) -> f64, integers: fn(i128, i128) -> i128) -> Scalar {
    match (a, b) {
        (Scalar::Float(_), _) | (_, Scalar::Float(_)) => Scalar::Float(floats(a.to_f64(), b.to_f64())),
        _ => Scalar::Int((integers(integer(a), integer(b)) as i64).into()),
    }
}

pub fn add(a: Scalar, b: Scalar) -> Scalar {
    combined(a, b, |a, b| a + b, i128::wrapping_add)
}

pub fn mul(a: Scalar, b: Scalar) -> Scalar {
    combined(a, b, |a, b| a * b, i128::wrapping_mul)
}

pub fn is_nan(value: Scalar) -> bool {
    matches!(value, Scalar::Float(value) if value.is_nan())
}

/// The order of sorts: NaN is the largest, and the zeros are equal.
pub fn order(a: Scalar, b: Scalar) -> Ordering {
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        _ => integer(a).cmp(&integer(b)),
    }
}

/// The rows along an axis, as ndarray finds them.
pub fn rows(sample: &Sample, axis: usize) -> Vec<Vec<Scalar>> {
    let array = ArrayViewD::from_shape(sample.view.shape(), &sample.elements).unwrap();
    array.lanes(Axis(axis)).into_iter().map(|lane| lane.to_vec()).collect()
}

/// How a float must match. NaN always matches NaN.
#[derive(Clone, Copy)]
pub enum Match {
    Bits,
    /// Zeros of either sign are equal.
    Value,
    /// Within this many roundings of the larger of the value and 1.
    Near(f64),
}

/// Checks a result against numbers, which are first cast to its dtype.
#[track_caller]
pub fn check(name: &str, result: Result<Tensor>, expected: &[Scalar], how: Match) {
    let result = result.unwrap();
    let (dtype, got) = (result.dtype(), elements(&result));
    assert_eq!(got.len(), expected.len(), "{name} has the shape {:?}", result.shape());
    let epsilon = 0.5f64.powi(match dtype {
        BFloat16 => 7,
        Float16 => 10,
        Float32 => 23,
        _ => 52,
    });
    for (at, (&got, &wanted)) in got.iter().zip(expected).enumerate() {
        let holds = match (got, cast(wanted, dtype), how) {
            (Scalar::Float(a), Scalar::Float(b), _) if a.is_nan() && b.is_nan() => true,
            (Scalar::Float(a), Scalar::Float(b), Match::Bits) => a.to_bits() == b.to_bits(),
            (Scalar::Float(a), Scalar::Float(b), Match::Near(steps)) if b.is_finite() => {
                (a - b).abs() <= if dtype.is_half() { 2.0 } else { steps } * epsilon * b.abs().max(1.0)
            }
            (a, b, _) => a == b,
        };
        assert!(holds, "{name}: element {at} of {dtype} {:?} is {got}, not {wanted}", result.shape());
    }
}

/// Checks an operation on a view and on its copy.
#[track_caller]
pub fn check_both(name: &str, x: &Sample, f: &dyn Fn(&Tensor) -> Result<Tensor>, expected: &[Scalar], how: Match) {
    check(&format!("{name} of the view"), f(&x.view), expected, how);
    check(&format!("{name} of the copy"), f(&x.copy), expected, how);
}
