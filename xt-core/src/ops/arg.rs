//! Operands that are tensors or Rust numbers, and how they meet.

use std::borrow::Cow;

use crate::op::View;
use crate::run::value::Value;
use crate::shape::{Dims, broadcast_shapes, check_size, copied};
use crate::{DType, Device, Element, Result, Scalar, Tensor, ensure, error};

/// An operand: a tensor, owned or borrowed, or a Rust number. An owned tensor's memory may be reused for the result.
#[derive(Clone, Debug)]
pub enum Arg<'a> {
    /// A tensor.
    Tensor(Cow<'a, Tensor>),
    /// A number, which adapts to the tensors beside it.
    Scalar(Scalar),
}

impl From<Tensor> for Arg<'_> {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(Cow::Owned(tensor))
    }
}

impl<'a> From<&'a Tensor> for Arg<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(Cow::Borrowed(tensor))
    }
}

impl<T: Element> From<T> for Arg<'_> {
    #[inline]
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl From<$type> for Arg<'_> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::Scalar(value.into())
            }
        }
    )*};
}
numbers!(usize isize Scalar);

impl<'a> Arg<'a> {
    #[inline]
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Scalar(_) => None,
        }
    }

    /// The operand as a tensor with the dtype and shape of a meeting that it broadcasts to.
    pub(crate) fn meet(self, operation: &'static str, meeting: &Meeting) -> Result<Cow<'a, Tensor>> {
        let Meeting { dtype, device, shape } = meeting;
        match self {
            Self::Scalar(value) => {
                check_fits(operation, value, *dtype)?;
                Ok(Cow::Owned(Tensor::from_value(Value::constant(value, *dtype, *device, shape))))
            }
            Self::Tensor(mut tensor) => {
                if tensor.dtype() != *dtype {
                    tensor = Cow::Owned(tensor.to_dtype(*dtype)?);
                }
                if tensor.shape().iter().ne(shape) {
                    tensor = Cow::Owned(tensor.viewed(View::Broadcast(copied(shape)))?);
                }
                Ok(tensor)
            }
        }
    }
}

pub(crate) fn check_fits(operation: &'static str, value: Scalar, dtype: DType) -> Result<()> {
    ensure!(value.fits(dtype), DType, operation, "{value} does not fit in {dtype}; `cast` the tensor to a wider dtype");
    Ok(())
}

/// What operands have in common once they are promoted and broadcast.
pub(crate) struct Meeting {
    pub dtype: DType,
    pub device: Device,
    pub shape: Dims,
}

impl Meeting {
    /// The meeting of some operands, whose promoted dtype the operation then adjusts.
    pub fn new(
        operation: &'static str,
        args: &[&Arg<'_>],
        adjust: impl FnOnce(DType) -> Result<DType>,
    ) -> Result<Self> {
        let mut tensors = args.iter().filter_map(|arg| arg.tensor());
        let first =
            tensors.next().ok_or_else(|| error!(Argument, operation, "needs a tensor, but got only numbers"))?;
        let (mut dtype, mut shape) = (first.dtype(), copied(first.shape()));
        for tensor in tensors {
            dtype = dtype.promote(tensor.dtype());
            shape = broadcast_shapes(operation, &shape, tensor.shape())?;
        }
        for arg in args {
            if let Arg::Scalar(value) = arg {
                dtype = value.promote(dtype);
            }
        }
        let dtype = adjust(dtype)?;
        check_size(operation, &shape, dtype)?;
        Ok(Self { dtype, device: first.device(), shape })
    }
}
