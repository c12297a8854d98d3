//! Tensors whose element type the compiler knows.

use std::marker::PhantomData;
use std::{fmt, ops};

use half::{bf16, f16};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD};

use crate::op::Binary;
use crate::ops::binary::{arithmetic, arithmetic_assign};
use crate::transform::tree::Event;
use crate::{Arg, Element, Float, Index, IntoAxes, IntoShape, Number, Result, Tensor, Tree, error, or_panic};

/// A tensor that is known to hold `T`. It dereferences to [`Tensor`], and its arithmetic keeps the type.
///
/// ```
/// let x: xt::TFloat32 = xt::tensor![[1.0, 2.0], [3.0, 4.0]].typed()?;
/// let mut y: xt::TFloat32 = (&x * &x + 1.0).sqrt();
/// y[[0, 1]] = 0.0;
/// assert_eq!((y[[0, 1]], y.view().ndim()), (0.0, 2));
/// # Ok::<(), xt::Error>(())
/// ```
///
/// Mixing types does not compile:
///
/// ```compile_fail
/// fn mixed(a: xt::TFloat32, b: xt::TFloat64) -> xt::TFloat32 { a + b }
/// ```
#[derive(Clone, PartialEq)]
pub struct Typed<T>(Tensor, PhantomData<T>);

macro_rules! aliases {
    ($($alias:ident $type:ident)*) => {$(
        #[doc = concat!("A tensor of `", stringify!($type), "`.")]
        pub type $alias = Typed<$type>;
    )*};
}
aliases! {
    TBool bool TUInt8 u8 TUInt16 u16 TUInt32 u32 TUInt64 u64 TInt8 i8 TInt16 i16 TInt32 i32 TInt64 i64
    TFloat16 f16 TBFloat16 bf16 TFloat32 f32 TFloat64 f64
}

impl Tensor {
    /// The tensor with its element type known to the compiler.
    ///
    /// ```
    /// assert_eq!(xt::tensor![4, 5].typed::<i64>()?[[1]], 5);
    /// assert!(xt::tensor![4, 5].typed::<f32>().is_err());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the dtype.
    #[doc(alias("TFloat", "TDouble", "ofShape"))]
    pub fn typed<T: Element>(&self) -> Result<Typed<T>> {
        self.clone().try_into()
    }
}

impl<T: Element> TryFrom<Tensor> for Typed<T> {
    type Error = crate::Error;

    fn try_from(tensor: Tensor) -> Result<Self> {
        tensor.check_holds("typed", T::DTYPE).map(|()| Self(tensor, PhantomData))
    }
}

/// Labels the result of an operation whose rule gives this type.
fn known<T: Element>(tensor: Tensor) -> Typed<T> {
    debug_assert_eq!(tensor.dtype(), T::DTYPE);
    Typed(tensor, PhantomData)
}

/// Methods that are the tensor's own, with the type of their result.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`], with a typed result.")]
        ///
        /// # Errors
        /// As for that.
        pub fn $name(&self, $($argument: $type),*) -> Result<Typed<$result>> {
            self.0.$name($($argument),*).map(known)
        }
    )*};
    ($($name:ident)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`], with a typed result.")]
        #[track_caller]
        pub fn $name(&self) -> Self {
            known(self.0.$name())
        }
    )*};
}

impl<T: Element> Typed<T> {
    /// The elements in place.
    ///
    /// # Panics
    /// Where [`Tensor::view`] fails: on a GPU, with hidden axes, or under `jit`.
    #[doc(alias = "data")]
    #[track_caller]
    pub fn view(&self) -> ArrayViewD<'_, T> {
        or_panic(self.0.view())
    }

    /// The elements to change in place. They are copied first if another tensor shares them.
    ///
    /// # Panics
    /// Where [`Tensor::view_mut`] fails.
    #[track_caller]
    pub fn view_mut(&mut self) -> ArrayViewMutD<'_, T> {
        or_panic(self.0.view_mut())
    }

    /// The tensor as an ndarray array, as by [`Tensor::into_array`].
    ///
    /// # Errors
    /// As for that.
    pub fn into_array(self) -> Result<ArrayD<T>> {
        self.0.into_array()
    }

    /// The element at a position.
    ///
    /// ```
    /// let x = xt::tensor![[4, 5]].typed::<i64>()?;
    /// assert_eq!(*x.get(&[0, 1])?, 5);
    /// assert!(x.get(&[1, 0]).is_err());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the position is outside the shape, or the host cannot read the tensor.
    pub fn get(&self, position: &[usize]) -> Result<&T> {
        let (start, distance) = (self.0.host_start("get", T::DTYPE)?.cast::<T>(), self.distance(position)?);
        // SAFETY: the position is in the layout, and so in the buffer, which `self` keeps alive and unchanged.
        Ok(unsafe { &*start.add(distance) })
    }

    fn distance(&self, position: &[usize]) -> Result<usize> {
        let (layout, shape) = (&self.0.value.layout, self.shape());
        if position.len() != shape.len() || position.iter().zip(shape).any(|(at, size)| at >= size) {
            return Err(error!(Index, "get", "{position:?} is not a position in the shape {shape:?}"));
        }
        let steps = position.iter().zip(&layout.strides).map(|(&at, stride)| at as isize * stride);
        Ok(layout.offset.wrapping_add_signed(steps.sum()))
    }

    /// Converts to another element type, as by [`Tensor::cast`].
    ///
    /// ```
    /// assert_eq!(xt::tensor![2.7].typed::<f32>()?.cast_to::<u8>()[[0]], 2);
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[track_caller]
    pub fn cast_to<U: Element>(&self) -> Typed<U> {
        known(self.0.cast(U::DTYPE))
    }

    forward!(transpose flatten detach abs);

    forward! {
        reshape(shape: impl IntoShape) -> T;
        index(items: impl AsRef<[Index]>) -> T;
        sum(axes: impl IntoAxes) -> T::Total;
        mean(axes: impl IntoAxes) -> T::Float;
        min(axes: impl IntoAxes) -> T;
        max(axes: impl IntoAxes) -> T;
        argmin(axes: impl IntoAxes) -> i64;
        argmax(axes: impl IntoAxes) -> i64;
        sort(axis: impl IntoAxes) -> T;
        matmul(other: &Self) -> T;
    }
}

impl<T: Float> Typed<T> {
    forward!(sqrt rsqrt exp expm1 log log1p sin cos tan tanh erf sigmoid relu gelu square floor ceil round);
}

/// # Panics
/// Where [`Typed::get`] fails.
impl<T: Element, const RANK: usize> ops::Index<[usize; RANK]> for Typed<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, position: [usize; RANK]) -> &T {
        or_panic(self.get(&position))
    }
}

/// In a loop, one [`Typed::view_mut`] is quicker.
impl<T: Element, const RANK: usize> ops::IndexMut<[usize; RANK]> for Typed<T> {
    #[track_caller]
    fn index_mut(&mut self, position: [usize; RANK]) -> &mut T {
        or_panic(self.distance(&position));
        let element: *mut T = &mut self.view_mut()[&position[..]];
        // SAFETY: the view lent it for as long as `self` is borrowed.
        unsafe { &mut *element }
    }
}

/// An operand of type `T`: a number, or a typed tensor.
pub trait OperandOf<'a, T>: Into<Arg<'a>> + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}

    impl<T: crate::Element> Sealed for T {}
    impl<T> Sealed for super::Typed<T> {}
    impl<T> Sealed for &super::Typed<T> {}
}

impl<T: Element> OperandOf<'_, T> for T {}
impl<T: Element> OperandOf<'_, T> for Typed<T> {}
impl<'a, T: Element> OperandOf<'a, T> for &'a Typed<T> {}

macro_rules! operators {
    ($($trait:ident $method:ident, $assign:ident $assign_method:ident, $kind:ident;)*) => {$(
        operators!(@for $trait $method $kind: Typed<T>, &Typed<T>);

        impl<'a, T: $kind, O: OperandOf<'a, T>> ops::$assign<O> for Typed<T> {
            #[track_caller]
            fn $assign_method(&mut self, other: O) {
                or_panic(arithmetic_assign(Binary::$trait, &mut self.0, other.into()));
            }
        }
    )*};
    (@for $trait:ident $method:ident $kind:ident: $($typed:ty),*) => {$(
        impl<'a, T: $kind, O: OperandOf<'a, T>> ops::$trait<O> for $typed {
            type Output = Typed<T>;

            #[track_caller]
            fn $method(self, other: O) -> Typed<T> {
                known(or_panic(arithmetic(Binary::$trait, self.into(), other.into())))
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign, Number;
    Sub sub, SubAssign sub_assign, Number;
    Mul mul, MulAssign mul_assign, Number;
    Rem rem, RemAssign rem_assign, Number;
    Div div, DivAssign div_assign, Float;
}

impl<T: Number> ops::Neg for Typed<T> {
    type Output = Self;

    fn neg(self) -> Self {
        known(-self.0)
    }
}

impl<T: Number> ops::Neg for &Typed<T> {
    type Output = Typed<T>;

    fn neg(self) -> Typed<T> {
        known(-&self.0)
    }
}

impl<T> ops::Deref for Typed<T> {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl<T> AsRef<Tensor> for Typed<T> {
    fn as_ref(&self) -> &Tensor {
        &self.0
    }
}

impl<T> From<Typed<T>> for Tensor {
    fn from(typed: Typed<T>) -> Self {
        typed.0
    }
}

impl<T> From<Typed<T>> for Arg<'_> {
    fn from(typed: Typed<T>) -> Self {
        typed.0.into()
    }
}

impl<'a, T> From<&'a Typed<T>> for Arg<'a> {
    fn from(typed: &'a Typed<T>) -> Self {
        (&typed.0).into()
    }
}

impl<T> From<&Typed<T>> for Index {
    fn from(typed: &Typed<T>) -> Self {
        (&typed.0).into()
    }
}

impl<T: Element> Tree for Typed<T> {
    type Owned = Self;

    fn walk<'a>(&'a self, visit: &mut dyn FnMut(Event<'a>)) {
        self.0.walk(visit);
    }

    fn map_tensors(&self, f: &mut dyn FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        f(&self.0)?.try_into()
    }
}

impl<T> fmt::Display for Typed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl<T> fmt::Debug for Typed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
