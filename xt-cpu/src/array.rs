//! xt's operations on plain ndarray arrays and views.

use half::{bf16, f16};
use xt_core::ndarray::{self, Array, Array1, Array2, ArrayBase, ArrayD, ArrayRef, ArrayViewD, DimMax, Dimension, Ix0};
use xt_core::{Data, Element, Index, IntoAxis, Result, Tensor, ix, or_panic};

use crate::cpu;

/// Calls an operation on tensors over some arrays' memory, and returns its result as an array.
///
/// It is private, and its callers' closures keep no tensor. So when it returns or unwinds, all that stem from the
/// arrays are gone: the result is computed, and `into_array` copies it if it is a view of one.
fn lending<U: Element, E: Dimension, const N: usize>(
    arrays: [Data; N],
    operation: impl FnOnce([Tensor; N]) -> Result<Tensor>,
) -> Result<Array<U, E>> {
    let tensors = arrays.map(|data| cpu().make().tensor(data));
    tensors.iter().try_for_each(|tensor| tensor.as_ref().map(drop).map_err(Clone::clone))?;
    let result = operation(tensors.map(or_panic))?.into_array()?;
    Ok(result.into_dimensionality().expect("each method's rank is its operation's"))
}

/// An array's memory, to be passed straight to [`lending`].
fn lent<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Data {
    // SAFETY: every caller still borrows the array when `lending` ends.
    unsafe { Data::borrowed(array) }
}

/// The other side of a comparison: a number, or a reference to an array.
pub trait ArrayOperand<T> {
    /// Its rank.
    type Dim: Dimension;

    /// Its elements.
    fn as_view(&self) -> ndarray::ArrayView<'_, T, Self::Dim>;
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl ArrayOperand<$type> for $type {
            type Dim = Ix0;

            fn as_view(&self) -> ndarray::ArrayView0<'_, Self> {
                ndarray::aview0(self)
            }
        }
    )*};
}
numbers!(bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64);

impl<T, S: ndarray::Data<Elem = T>, D: Dimension> ArrayOperand<T> for &ArrayBase<S, D> {
    type Dim = D;

    fn as_view(&self) -> ndarray::ArrayView<'_, T, D> {
        self.view()
    }
}

impl<T, D: Dimension> ArrayOperand<T> for &ArrayRef<T, D> {
    type Dim = D;

    fn as_view(&self) -> ndarray::ArrayView<'_, T, D> {
        self.view()
    }
}

/// Methods whose one tensor is the array, with the tensor's method that each is and its result.
macro_rules! methods {
    ($($name:ident($($argument:ident: $type:ty),*) = $method:ident -> $result:ty;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`].")]
        ///
        /// # Errors
        /// As for that.
        fn $name(&self, $($argument: $type),*) -> Result<$result> {
            lending([lent(self.elements())], |[x]| x.$method($($argument),*))
        }
    )*};
}

macro_rules! reductions {
    ($($name:ident $along:ident -> $element:ty;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`] of all the elements, in row-major order.")]
        ///
        /// # Errors
        /// As for that.
        fn $name(&self) -> Result<$element> {
            lending::<_, Ix0, 1>([lent(self.elements())], |[x]| x.$name(..)).map(Array::into_scalar)
        }

        /// The same along an axis, which is removed.
        ///
        /// # Errors
        /// Also if the axis is out of range.
        fn $along(&self, axis: impl IntoAxis) -> Result<Array<$element, D::Smaller>> {
            lending([lent(self.elements())], |[x]| x.$name(axis))
        }
    )*};
}

macro_rules! pairs {
    ($($name:ident -> $element:ty;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`], with a number or another array.")]
        ///
        /// # Errors
        /// If the shapes do not broadcast.
        fn $name<O: ArrayOperand<T>>(&self, other: O) -> Result<Array<$element, <D as DimMax<O::Dim>>::Output>>
        where
            D: DimMax<O::Dim>,
        {
            let other = other.as_view();
            lending([lent(self.elements()), lent(&other)], |[a, b]| a.$name(b))
        }
    )*};
}

macro_rules! functions {
    ($($name:ident = $method:ident)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`], which is vectorised and threaded.")]
        #[track_caller]
        fn $name(&self) -> Array<T::Float, D> {
            or_panic(lending([lent(self.elements())], |[x]| Ok(x.cast(T::DTYPE.to_float()).$method())))
        }
    )*};
}

/// xt's operations on ndarray's arrays and views, of any layout.
///
/// They read the array where it is, and run the same code as [`Tensor`]'s. An axis is ndarray's `Axis` or an integer.
/// The math functions start with `fast_`, since ndarray has scalar ones under their plain names.
///
/// ```
/// use xt_core::ndarray::{Axis, array};
/// use xt_cpu::ArrayExt;
///
/// let scores = array![[0.5, 2.0, 1.0], [3.0, 0.0, 4.0]];
/// assert_eq!(scores.argmax_axis(Axis(1))?, array![1, 2]);
/// assert_eq!(scores.t().sort(Axis(0))?, array![[0.5, 0.0], [1.0, 3.0], [2.0, 4.0]]);
/// assert_eq!(scores.masked(&scores.greater(2.0)?)?, array![3.0, 4.0]);
/// # Ok::<(), xt_core::Error>(())
/// ```
pub trait ArrayExt<T: Element, D: Dimension> {
    /// The array itself.
    #[doc(hidden)]
    fn elements(&self) -> &ArrayRef<T, D>;

    methods! {
        sort(axis: impl IntoAxis) = sort -> Array<T, D>;
        sort_descending(axis: impl IntoAxis) = sort_descending -> Array<T, D>;
        argsort(axis: impl IntoAxis) = argsort -> Array<i64, D>;
        argsort_descending(axis: impl IntoAxis) = argsort_descending -> Array<i64, D>;
        topk(k: usize, axis: impl IntoAxis) = topk -> Array<T, D>;
        argtopk(k: usize, axis: impl IntoAxis) = argtopk -> Array<i64, D>;
        cumsum(axis: impl IntoAxis) = cumsum -> Array<T::Total, D>;
        softmax(axis: impl IntoAxis) = softmax -> Array<T::Float, D>;
        log_softmax(axis: impl IntoAxis) = log_softmax -> Array<T::Float, D>;
        nonzero() = nonzero -> Array2<i64>;
    }

    reductions! {
        min min_axis -> T;
        max max_axis -> T;
        argmin argmin_axis -> i64;
        argmax argmax_axis -> i64;
        median median_axis -> T::Float;
        logsumexp logsumexp_axis -> T::Float;
        all all_axis -> bool;
        any any_axis -> bool;
    }

    pairs! {
        equal -> bool;
        not_equal -> bool;
        less -> bool;
        less_equal -> bool;
        greater -> bool;
        greater_equal -> bool;
        maximum -> T;
        minimum -> T;
    }

    functions! {
        fast_exp = exp fast_expm1 = expm1 fast_log = log fast_log1p = log1p fast_log2 = log2 fast_log10 = log10
        fast_sqrt = sqrt fast_rsqrt = rsqrt fast_sin = sin fast_cos = cos fast_tan = tan fast_asin = asin
        fast_acos = acos fast_atan = atan fast_sinh = sinh fast_cosh = cosh fast_tanh = tanh fast_erf = erf
        fast_sigmoid = sigmoid fast_gelu = gelu
    }

    /// The elements where a mask of the array's shape is true, in row-major order.
    ///
    /// # Errors
    /// If the shapes differ.
    fn masked(&self, mask: &ArrayRef<bool, D>) -> Result<Array1<T>> {
        let (own, given) = (self.elements().shape(), mask.shape());
        xt_core::ensure!(own == given, Shape, "masked", "the mask has the shape {given:?}, but the array {own:?}");
        lending([lent(self.elements()), lent(mask)], |[x, mask]| x.index(ix![mask]))
    }

    /// [`Tensor::masked_fill`].
    ///
    /// # Errors
    /// If the mask does not broadcast to the array.
    fn masked_fill<E: Dimension>(&self, mask: &ArrayRef<bool, E>, value: T) -> Result<Array<T, D>> {
        lending([lent(self.elements()), lent(mask)], |[x, mask]| x.masked_fill(&mask, value))
    }

    /// [`Tensor::take_along_axis`], which applies the result of `argsort` to this or another array.
    ///
    /// # Errors
    /// As for that.
    fn take_along_axis(&self, indices: &ArrayRef<i64, D>, axis: impl IntoAxis) -> Result<Array<T, D>> {
        lending([lent(self.elements()), lent(indices)], |[x, indices]| x.take_along_axis(&indices, axis))
    }

    /// A copy without some positions along an axis, which may repeat, and count from the end if negative.
    ///
    /// # Errors
    /// If the axis or a position is out of range.
    fn delete(&self, positions: &[i64], axis: impl IntoAxis) -> Result<Array<T, D>> {
        let arrays = [lent(self.elements()), lent(&ndarray::aview1(positions))];
        lending(arrays, |[x, positions]| x.delete(Index::Tensor(positions), axis))
    }

    /// [`Tensor::matmul`], which broadcasts over leading axes.
    ///
    /// # Errors
    /// As for that.
    fn matmul<E: Dimension>(&self, other: &ArrayRef<T, E>) -> Result<ArrayD<T>> {
        lending([lent(self.elements()), lent(other)], |[a, b]| a.matmul(&b))
    }

    /// [`einsum`](xt_core::einsum), whose first operand is this array.
    ///
    /// # Errors
    /// As for that.
    fn einsum(&self, spec: &str, others: &[ArrayViewD<'_, T>]) -> Result<ArrayD<T>> {
        lending([lent(self.elements())], |[first]| {
            let others = others.iter().map(|other| cpu().make().tensor(lent(other)));
            xt_core::einsum(spec, std::iter::once(Ok(first)).chain(others).collect::<Result<Vec<_>>>()?)
        })
    }
}

impl<T: Element, D: Dimension> ArrayExt<T, D> for ArrayRef<T, D> {
    fn elements(&self) -> &Self {
        self
    }
}
