//! Operations on pairs of elements.

use std::borrow::Cow;

use super::arg::{Arg, Meeting};
use crate::op::{Binary, Comparison, Elementwise, Op};
use crate::tensor::{apply, apply_each};
use crate::{DType, Result, Scalar, Tensor, ensure};

/// The dtype in which a function computes on operands that promote to `dtype`.
#[inline]
fn computed_in(function: Binary, dtype: DType) -> Result<DType> {
    use Binary::*;
    let name = function.name();
    ensure!(
        (function, dtype) != (Sub, DType::Bool),
        DType,
        name,
        "cannot subtract bools; use `logical_xor`, or `cast`"
    );
    let is_bitwise = matches!(function, And | Or | Xor);
    ensure!(!(is_bitwise && dtype.is_float()), DType, name, "needs bools or integers, but the operands are {dtype}");
    Ok(match (function, dtype) {
        (Div | Atan2, _) => dtype.to_float(),
        (FloorDiv | Rem | Pow, DType::Bool) => DType::Int64,
        _ => dtype,
    })
}

/// Applies a primitive to two operands that have met, in the memory of one that is owned if possible.
#[inline]
fn combine(each: Elementwise, mut a: Cow<'_, Tensor>, mut b: Cow<'_, Tensor>) -> Result<Tensor> {
    let op = Op::Elementwise(each);
    if let Cow::Owned(owned) = &mut a
        && owned.update_in_place(&op, 0, &[&b])?
    {
        return Ok(a.into_owned());
    }
    if let Cow::Owned(owned) = &mut b
        && owned.update_in_place(&op, 1, &[&a])?
    {
        return Ok(b.into_owned());
    }
    pair(each, &a, &b)
}

fn pair(op: Elementwise, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    apply_each(op, [a, b])
}

fn primitive_for(function: Binary, dtype: DType) -> Elementwise {
    Elementwise::Binary(match (function, dtype) {
        (Binary::Add, DType::Bool) => Binary::Or,
        (Binary::Mul, DType::Bool) => Binary::And,
        _ => function,
    })
}

#[inline(always)]
pub(crate) fn arithmetic(function: Binary, a: Arg<'_>, b: Arg<'_>) -> Result<Tensor> {
    match (&a, &b) {
        (Arg::Tensor(Cow::Borrowed(a)), Arg::Tensor(Cow::Borrowed(b))) if is_ready_for(function, a, b) => {
            pair(Elementwise::Binary(function), a, b)
        }
        _ => promoted(function, a, b),
    }
}

fn promoted(function: Binary, a: Arg<'_>, b: Arg<'_>) -> Result<Tensor> {
    let name = function.name();
    let (a, b) = match (a, b) {
        (Arg::Tensor(a), Arg::Tensor(b)) if is_ready_for(function, &a, &b) => {
            return combine(Elementwise::Binary(function), a, b);
        }
        pair => pair,
    };
    let meeting = Meeting::new(name, &[&a, &b], |dtype| computed_in(function, dtype))?;
    match (function, b) {
        (Binary::Pow, Arg::Scalar(power)) if is_multiplied(power.to_f64(), meeting.dtype) => {
            small_power(&*a.meet(name, &meeting)?, power.to_f64() as u32)
        }
        (_, b) => combine(primitive_for(function, meeting.dtype), a.meet(name, &meeting)?, b.meet(name, &meeting)?),
    }
}

/// Whether two tensors need neither promotion nor broadcasting.
#[inline]
fn is_ready_for(function: Binary, a: &Tensor, b: &Tensor) -> bool {
    let takes_dtype = match function {
        Binary::And | Binary::Or | Binary::Xor => !a.dtype().is_float(),
        Binary::Div | Binary::Atan2 => a.dtype().is_float(),
        _ => a.dtype() != DType::Bool,
    };
    takes_dtype && are_alike(a, b)
}

#[inline]
fn are_alike(a: &Tensor, b: &Tensor) -> bool {
    a.dtype() == b.dtype() && a.shape().iter().eq(b.shape())
}

fn small_power(base: &Tensor, power: u32) -> Result<Tensor> {
    let times = |a: &Tensor, b: &Tensor| apply(Op::Elementwise(Elementwise::Binary(Binary::Mul)), &[a, b]);
    if power == 2 {
        return times(base, base);
    }
    base.computing_wide(|wide| {
        (0..power.ilog2()).rev().try_fold(wide.clone(), |part, bit| {
            let square = times(&part, &part)?;
            if power >> bit & 1 == 1 { times(&square, wide) } else { Ok(square) }
        })
    })
}

/// Whether a power is taken by multiplying. For floats, one past the fourth would be rounded too often.
fn is_multiplied(power: f64, dtype: DType) -> bool {
    power.fract() == 0.0 && (2.0..=if dtype.is_float() { 4.0 } else { 16.0 }).contains(&power)
}

/// Changes `target` to the result of a function of it and `other`, keeping its dtype and shape.
pub(crate) fn arithmetic_assign(function: Binary, target: &mut Tensor, other: Arg<'_>) -> Result<()> {
    let (name, own) = (function.name(), target.dtype());
    let meeting = Meeting::new(name, &[&Arg::from(&*target), &other], |dtype| computed_in(function, dtype))?;
    let (dtype, shape) = (meeting.dtype, &meeting.shape);
    ensure!(
        shape[..] == *target.shape(),
        Shape,
        name,
        "cannot store a result of shape {shape:?} in {:?}",
        target.shape()
    );
    let is_same_kind = dtype.is_float() == own.is_float() && dtype.is_integer() == own.is_integer();
    ensure!(is_same_kind, DType, name, "cannot store a result of {dtype} in a tensor of {own}; `cast` it first");
    let other = other.meet(name, &meeting)?;
    let op = Op::Elementwise(primitive_for(function, dtype));
    target.write(|target| {
        if dtype == own {
            return target.update(op, &[&other]);
        }
        *target = apply(op, &[&target.to_dtype(dtype)?, &other])?.to_dtype(own)?;
        Ok(())
    })
}

fn compare(name: &'static str, test: Comparison, a: Arg<'_>, b: Arg<'_>) -> Result<Tensor> {
    if let Some((a, b)) = a.tensor().zip(b.tensor()).filter(|(a, b)| are_alike(a, b)) {
        return pair(Elementwise::Compare(test), a, b);
    }
    let meeting = Meeting::new(name, &[&a, &b], Ok)?;
    // A number outside the dtype's range is below all its values if negative, and otherwise above them.
    let outside = |arg: &Arg<'_>| match arg {
        Arg::Scalar(value @ Scalar::Int(number)) if !value.fits(meeting.dtype) => number.signum(),
        _ => 0,
    };
    if let (true, Some(tensor)) = (outside(&a) != outside(&b), a.tensor().or(b.tensor())) {
        let holds = test == Comparison::NotEqual || test != Comparison::Equal && outside(&a) < outside(&b);
        return tensor.constant_like(holds, DType::Bool);
    }
    combine(Elementwise::Compare(test), a.meet(name, &meeting)?, b.meet(name, &meeting)?)
}

fn logical(name: &'static str, function: Binary, a: Arg<'_>, b: Arg<'_>) -> Result<Tensor> {
    let meeting = Meeting::new(name, &[&a, &b], |_| Ok(DType::Bool))?;
    combine(Elementwise::Binary(function), a.meet(name, &meeting)?, b.meet(name, &meeting)?)
}

/// The example of an operation: a call, in parts, on two operands, and its result.
macro_rules! example {
    ($a:tt, $b:tt, $result:tt, $($call:expr),*) => {
        concat!(
            "```\nlet (a, b) = (xt::tensor!", stringify!($a), ", xt::tensor!", stringify!($b), ");\n",
            "assert_eq!(", $($call,)* "?, xt::tensor!", stringify!($result), ");\n",
            "# Ok::<(), xt::Error>(())\n```"
        )
    };
}

/// Each operation becomes a function, a function in `strict`, and unless an operator trait has its name, a method.
macro_rules! binary_operations {
    (|$a:ident, $b:ident|
        $($(#[$doc:meta])* $name:ident $($method:ident)? => $body:expr, $x:tt, $y:tt gives $result:tt;)*
    ) => {
        mod erased {
            use super::*;
            $(pub fn $name($a: Arg<'_>, $b: Arg<'_>) -> Result<Tensor> {
                $body
            })*
        }

        pub(crate) mod functions {
            use super::*;
            $(
                $(#[$doc])*
                ///
                /// The operands promote and broadcast, and one may be a number.
                ///
                #[doc = example!($x, $y, $result, "xt::", stringify!($name), "(&a, &b)")]
                ///
                /// # Errors
                /// If the shapes do not broadcast, or in arithmetic an integer does not fit the tensor's dtype.
                #[inline]
                pub fn $name<'a, 'b>(a: impl Into<Arg<'a>>, b: impl Into<Arg<'b>>) -> Result<Tensor> {
                    erased::$name(a.into(), b.into())
                }
            )*
        }

        /// The binary operations without promotion: differing dtypes are an error.
        ///
        /// ```
        /// assert!(xt::strict::add(&xt::tensor![1], &xt::tensor![1.0]).is_err());
        /// ```
        #[doc(alias = "lax")]
        pub mod strict {
            use super::*;
            $(
                $(#[$doc])*
                ///
                #[doc = example!($x, $y, $result, "xt::strict::", stringify!($name), "(&a, &b)")]
                ///
                /// # Errors
                /// If the dtypes differ, or the shapes do not broadcast.
                pub fn $name(a: &Tensor, b: &Tensor) -> Result<Tensor> {
                    let (name, first, second) = (concat!("strict::", stringify!($name)), a.dtype(), b.dtype());
                    ensure!(first == second, DType, name, "the dtypes {first} and {second} differ; `cast` one of them");
                    erased::$name(a.into(), b.into())
                }
            )*
        }

        impl Tensor {
            $(binary_operations! {
                @method
                $(#[$doc])*
                ///
                #[doc = example!($x, $y, $result, "a.", stringify!($name), "(&b)")]
                $name $($method)?
            })*
        }
    };
    (@method $(#[$doc:meta])* $name:ident operator) => {};
    (@method $(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($name), "`](crate::", stringify!($name), "), whose `a` is `self`.")]
        #[inline]
        pub fn $name<'b>(&self, b: impl Into<Arg<'b>>) -> Result<Tensor> {
            erased::$name(self.into(), b.into())
        }
    };
}

binary_operations! { |a, b|
    /// `a + b`. Integers wrap, and on `bool` this is or.
    add operator => arithmetic(Binary::Add, a, b),
        [1, 2], [10, 20] gives [11, 22];
    /// `a - b`. Integers wrap, and `bool` is an error.
    #[doc(alias = "subtract")]
    sub operator => arithmetic(Binary::Sub, a, b),
        [10, 20], [1, 2] gives [9, 18];
    /// `a * b`. Integers wrap, and on `bool` this is and.
    #[doc(alias = "multiply")]
    mul operator => arithmetic(Binary::Mul, a, b),
        [2, 3], [10, 20] gives [20, 60];
    /// `a / b`, in a float dtype.
    #[doc(alias("divide", "true_divide"))]
    div operator => arithmetic(Binary::Div, a, b),
        [1.0, 3.0], [2.0, 4.0] gives [0.5, 0.75];
    /// `a % b`, with the sign of `b`. An integer remainder by zero is 0.
    #[doc(alias("remainder", "mod"))]
    rem operator => arithmetic(Binary::Rem, a, b),
        [7, -7], [3, 3] gives [1, 2];
    /// `a / b`, rounded down. An integer divided by zero is 0.
    #[doc(alias = "floor_divide")]
    floor_div => arithmetic(Binary::FloorDiv, a, b),
        [7, -7], [2, 2] gives [3, -4];
    /// `a` to the power `b`. An integer to a negative power is 0, but for 1 and -1.
    #[doc(alias = "power")]
    pow => arithmetic(Binary::Pow, a, b),
        [2, 3], [5, 2] gives [32, 9];
    /// The angle of the point whose `y` is `a` and whose `x` is `b`.
    #[doc(alias = "arctan2")]
    atan2 => arithmetic(Binary::Atan2, a, b),
        [0.0, 1.0], [1.0, 0.0] gives [0.0, 1.5707964];
    /// The greater of each pair, or NaN if either is.
    maximum => arithmetic(Binary::Maximum, a, b),
        [1, 2, 3], [2, 2, 2] gives [2, 2, 3];
    /// The lesser of each pair, or NaN if either is.
    minimum => arithmetic(Binary::Minimum, a, b),
        [1, 2, 3], [2, 2, 2] gives [1, 2, 2];
    /// `a & b`, on bools or integers.
    bitwise_and => arithmetic(Binary::And, a, b),
        [12], [10] gives [8];
    /// `a | b`, on bools or integers.
    bitwise_or => arithmetic(Binary::Or, a, b),
        [12], [10] gives [14];
    /// `a ^ b`, on bools or integers.
    bitwise_xor => arithmetic(Binary::Xor, a, b),
        [12], [10] gives [6];
    /// Where `a == b`.
    equal => compare("equal", Comparison::Equal, a, b),
        [1, 2, 3], [2, 2, 2] gives [false, true, false];
    /// Where `a != b`.
    not_equal => compare("not_equal", Comparison::NotEqual, a, b),
        [1, 2, 3], [2, 2, 2] gives [true, false, true];
    /// Where `a < b`.
    less => compare("less", Comparison::Less, a, b),
        [1, 2, 3], [2, 2, 2] gives [true, false, false];
    /// Where `a <= b`.
    less_equal => compare("less_equal", Comparison::LessEqual, a, b),
        [1, 2, 3], [2, 2, 2] gives [true, true, false];
    /// Where `a > b`.
    greater => compare("greater", Comparison::Less, b, a),
        [1, 2, 3], [2, 2, 2] gives [false, false, true];
    /// Where `a >= b`.
    greater_equal => compare("greater_equal", Comparison::LessEqual, b, a),
        [1, 2, 3], [2, 2, 2] gives [false, true, true];
    /// Where both are not zero.
    logical_and => logical("logical_and", Binary::And, a, b),
        [0, 0, 7], [0, 7, 7] gives [false, false, true];
    /// Where either is not zero.
    logical_or => logical("logical_or", Binary::Or, a, b),
        [0, 0, 7], [0, 7, 7] gives [false, true, true];
    /// Where exactly one is not zero.
    logical_xor => logical("logical_xor", Binary::Xor, a, b),
        [0, 0, 7], [0, 7, 7] gives [false, true, false];
}
