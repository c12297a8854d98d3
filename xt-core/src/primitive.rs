//! Primitives applied directly, for derivative rules.

use crate::op::Op;
use crate::{DType, Result, Scalar, Tensor};

/// Applies a primitive.
///
/// # Errors
/// If memory runs out, or the devices differ.
///
/// # Safety
/// The operands' shapes and dtypes must suit the primitive, as [`Op`] describes. Kernels trust that.
pub unsafe fn apply(op: Op, inputs: &[&Tensor]) -> Result<Tensor> {
    crate::tensor::apply(op, inputs)
}

/// The same with an owned first operand, whose memory the result takes if it can.
///
/// # Errors
/// As for [`apply`].
///
/// # Safety
/// As for [`apply`].
pub unsafe fn apply_onto(op: Op, mut first: Tensor, others: &[&Tensor]) -> Result<Tensor> {
    if first.update_in_place(&op, 0, others)? {
        return Ok(first);
    }
    crate::tensor::apply(op, &crate::tensor::with_first(&first, others))
}

/// One number at every position of a shape, on the device of `beside`. It takes no memory.
///
/// # Errors
/// If the shape is too large.
pub fn constant(beside: &Tensor, value: impl Into<Scalar>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    crate::shape::check_size("constant", shape, dtype)?;
    Ok(beside.constant(value, dtype, shape))
}
