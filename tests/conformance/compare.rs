//! Comparing results with a case's, element by element and outside the library.

use xt::prelude::*;
use xt::{Scalar, with_element};
use xt_testdata::cases::Json;

/// How close a value must be.
#[derive(Clone, Copy)]
pub struct Closeness {
    relative: f64,
    absolute: f64,
    signed_zero: bool,
}

impl Closeness {
    pub const BITS: Self = Self { relative: 0.0, absolute: 0.0, signed_zero: true };

    pub fn of(json: &Json) -> Self {
        let number = |key: &str| json[key].as_f64().unwrap_or(0.0);
        Self { relative: number("rtol"), absolute: number("atol"), signed_zero: json["signed_zero"] == true }
    }

    fn holds(self, got: Scalar, want: Scalar) -> bool {
        let (Scalar::Float(got), Scalar::Float(want)) = (got, want) else { return got == want };
        if got == 0.0 && want == 0.0 && self.signed_zero && self.relative == 0.0 && self.absolute == 0.0 {
            return got.is_sign_negative() == want.is_sign_negative();
        }
        got == want
            || got.is_nan() && want.is_nan()
            || want.is_finite() && (got - want).abs() <= self.absolute + self.relative * want.abs()
    }
}

pub fn elements(tensor: &Tensor) -> Result<Vec<Scalar>, String> {
    with_element!(tensor.dtype(), T => Ok(tensor.to_vec::<T>().map_err(|error| error.to_string())?.into_iter().map(Scalar::from).collect()))
}

pub fn check(got: &[Tensor], want: &[Tensor], closeness: Closeness) -> Result<(), String> {
    let kinds = |tensors: &[Tensor]| {
        tensors.iter().map(|tensor| format!("{} {:?}", tensor.dtype(), tensor.shape())).collect::<Vec<_>>()
    };
    if kinds(got) != kinds(want) {
        return Err(format!("got {:?}, want {:?}", kinds(got), kinds(want)));
    }
    for (result, (got, want)) in got.iter().zip(want).enumerate() {
        let mut pairs = elements(got)?.into_iter().zip(elements(want)?).enumerate();
        if let Some((at, (got, want))) = pairs.find(|(_, (got, want))| !closeness.holds(*got, *want)) {
            return Err(format!("result {result}, element {at}: got {got}, want {want}"));
        }
    }
    Ok(())
}
