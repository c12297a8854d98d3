//! Derivatives of elementwise primitives. At kinks and ties they are PyTorch's.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

use xt_core::op::{Binary, Unary};
use xt_core::{Result, Tensor, select};

use super::Saved;

/// The gradient of the operand, or `None` where it is zero everywhere.
pub fn unary(function: Unary, saved: &Saved<'_>, g: &Tensor) -> Result<Option<Tensor>> {
    let (x, y) = (|| saved.input(0), || saved.output());
    Ok(Some(match function {
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => return Ok(None),
        Unary::Neg => -g,
        Unary::Abs => g * x().sign(),
        Unary::Relu => select(&y().less_equal(0)?, 0, g)?,
        Unary::Sqrt => g / (2 * y()),
        Unary::Rsqrt => -0.5 * g * y().pow(3)?,
        Unary::Exp => g * y(),
        Unary::Expm1 => g * x().exp(),
        Unary::Log => g / x(),
        Unary::Log1p => g / (1 + x()),
        Unary::Log2 => g / (LN_2 * x()),
        Unary::Log10 => g / (LN_10 * x()),
        Unary::Sin => g * x().cos(),
        Unary::Cos => -(g * x().sin()),
        Unary::Tan => g * (1 + y().square()),
        Unary::Asin => g * ((1 - x()) * (1 + x())).rsqrt(),
        Unary::Acos => -(g * ((1 - x()) * (1 + x())).rsqrt()),
        Unary::Atan => g / (1 + x().square()),
        Unary::Sinh => g * x().cosh(),
        Unary::Cosh => g * x().sinh(),
        Unary::Tanh => g * (1 - y().square()),
        Unary::Erf => FRAC_2_SQRT_PI * g * (-x().square()).exp(),
        Unary::Sigmoid => g * y() * (1 - y()),
        Unary::Gelu => {
            let scaled = FRAC_1_SQRT_2 * x();
            0.5 * g * (1 + scaled.erf() + FRAC_2_SQRT_PI * &scaled * (-scaled.square()).exp())
        }
    }))
}

/// The gradient of the operand at a position, or `None` where it is zero everywhere.
pub fn binary(function: Binary, at: usize, saved: &Saved<'_>, g: &Tensor) -> Result<Option<Tensor>> {
    let (a, b) = (|| saved.input(0), || saved.input(1));
    let (own, other) = (|| saved.input(at), || saved.input(1 - at));
    let shared_on_ties = |loses: Tensor| select(&loses, 0, select(&a().equal(b())?, 0.5 * g, g)?);
    Ok(Some(match (function, at) {
        (Binary::Add, _) | (Binary::Sub | Binary::Rem, 0) => g.clone(),
        (Binary::Sub, _) => -g,
        (Binary::Mul, _) => g * other(),
        (Binary::Div, 0) => g / b(),
        (Binary::Div, _) => -(g / b() * (a() / b())),
        (Binary::Rem, _) => -(g * a().floor_div(b())?),
        // The selects keep 0 times infinity, at a zero base, out of this derivative and the next.
        (Binary::Pow, 0) => g * b() * a().pow(select(&b().equal(0)?, 0, b() - 1)?)?,
        (Binary::Pow, _) => {
            let is_flat = a().equal(0)? & b().greater_equal(0)?;
            g * a().pow(b())? * select(&is_flat, 1, a())?.log()
        }
        (Binary::Atan2, _) => (if at == 0 { 1 } else { -1 }) * g * other() / (a().square() + b().square()),
        (Binary::Maximum, _) => shared_on_ties(own().less(other())?)?,
        (Binary::Minimum, _) => shared_on_ties(own().greater(other())?)?,
        (Binary::FloorDiv | Binary::And | Binary::Or | Binary::Xor | Binary::ShiftRight | Binary::MulHigh, _) => {
            return Ok(None);
        }
    }))
}
