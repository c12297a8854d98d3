//! The ways to give a shape or axes, and their checks.

use std::ops::RangeFull;

use smallvec::SmallVec;

use crate::{DType, Result, ensure, error};

/// The most axes that a tensor may have, hidden ones included.
pub const MAX_RANK: usize = 64;

/// The most elements that a tensor may have, with hidden axes and without empty ones: 2^60 - 1 on a 64-bit machine.
///
/// It is the same for every dtype, so that no cast can overflow a count of bytes.
pub const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

/// Checked sizes or axes.
pub type Dims = SmallVec<usize, 4>;

/// Sizes or axes as the user gave them, or strides.
pub type Ints = SmallVec<isize, 4>;

/// A Rust integer that is a size or a position.
pub trait Integer: Copy {
    /// The nearest `isize`.
    fn saturated(self) -> isize;
}

/// One axis: an integer, which counts from the end if negative, or ndarray's `Axis`.
pub trait IntoAxis: Copy {
    /// The axis, not yet checked.
    fn into_axis(self) -> isize;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            #[inline]
            fn saturated(self) -> isize {
                (self as i128).clamp(isize::MIN as i128, isize::MAX as i128) as isize
            }
        }

        impl IntoAxis for $type {
            #[inline]
            fn into_axis(self) -> isize {
                self.saturated()
            }
        }
    )*};
}
integers!(i32 i64 isize u32 u64 usize);

impl IntoAxis for ndarray::Axis {
    fn into_axis(self) -> isize {
        self.0.saturated()
    }
}

/// A shape: one size, an array, slice, `Vec` or tuple of sizes, `()` for rank 0, or one of ndarray's dimensions.
pub trait IntoShape {
    /// The sizes, not yet checked.
    fn into_sizes(self) -> Ints;
}

/// Axes: one, an array, slice, `Vec` or tuple of them, `..` for all, or any of those in [`Keep`].
pub trait IntoAxes {
    /// The axes, not yet checked.
    fn into_axes(self) -> Axes;
}

/// Keeps reduced axes, with size 1: `x.mean(Keep(-1))`. Only reductions take it.
#[doc(alias = "keepdims")]
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(pub A);

/// Axes as the user gave them.
#[derive(Clone, Debug)]
pub struct Axes {
    /// `None` is every axis.
    pub(crate) listed: Option<Ints>,
    pub(crate) keep: bool,
}

impl Axes {
    fn of(listed: Ints) -> Self {
        Self { listed: Some(listed), keep: false }
    }

    pub(crate) fn check_not_kept(&self, operation: &'static str) -> Result<()> {
        ensure!(!self.keep, Argument, operation, "reduces no axis, and so has none to `Keep`; give the axes alone");
        Ok(())
    }

    /// The axes of a tensor of `shape`, in the order given, for an operation that is no reduction.
    pub(crate) fn check(&self, operation: &'static str, shape: &[usize]) -> Result<Dims> {
        self.check_not_kept(operation)?;
        self.resolved(operation, shape)
    }

    fn resolved(&self, operation: &'static str, shape: &[usize]) -> Result<Dims> {
        let Some(listed) = &self.listed else { return Ok((0..shape.len()).collect()) };
        let mut axes = Dims::new();
        for &given in listed {
            let axis = check_axis(operation, given, shape)?;
            ensure!(!axes.contains(&axis), Axis, operation, "axis {axis} of {shape:?} is repeated in {listed:?}");
            axes.push(axis);
        }
        Ok(axes)
    }

    /// The axes that a reduction combines, in ascending order.
    #[inline(always)]
    pub(crate) fn sorted(&self, operation: &'static str, shape: &[usize]) -> Result<Dims> {
        if self.listed.is_none() && shape.len() <= 4 {
            return Ok(Dims::inline_with_length([0, 1, 2, 3], shape.len()));
        }
        let mut axes = self.resolved(operation, shape)?;
        axes.sort_unstable();
        Ok(axes)
    }

    /// One axis, or `None` for `..`.
    pub(crate) fn single(&self, operation: &'static str, shape: &[usize]) -> Result<Option<usize>> {
        self.check_not_kept(operation)?;
        match self.listed.as_deref() {
            None => Ok(None),
            Some(&[axis]) => check_axis(operation, axis, shape).map(Some),
            Some(axes) => Err(error!(Axis, operation, "takes one axis, or `..` to flatten, but got {axes:?}")),
        }
    }
}

impl<I: Integer> IntoShape for I {
    fn into_sizes(self) -> Ints {
        [self].into_sizes()
    }
}

impl<A: IntoAxis> IntoAxes for A {
    fn into_axes(self) -> Axes {
        [self].into_axes()
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<T: Integer, $($generics)*> IntoShape for $list {
            fn into_sizes(self) -> Ints {
                self.iter().map(|size| size.saturated()).collect()
            }
        }

        impl<T: IntoAxis, $($generics)*> IntoAxes for $list {
            fn into_axes(self) -> Axes {
                Axes::of(self.iter().map(|axis| axis.into_axis()).collect())
            }
        }
    )*};
}
lists! {
    [const N: usize] [T; N];
    [const N: usize] &[T; N];
    [] &[T];
    [] Vec<T>;
    [] &Vec<T>;
    [] SmallVec<T, 4>;
    [] &SmallVec<T, 4>;
}

macro_rules! tuples {
    ($(($($T:ident $at:tt),*))*) => {$(
        impl<$($T: Integer),*> IntoShape for ($($T,)*) {
            fn into_sizes(self) -> Ints {
                Ints::from([$(self.$at.saturated()),*])
            }
        }

        impl<$($T: IntoAxis),*> IntoAxes for ($($T,)*) {
            fn into_axes(self) -> Axes {
                Axes::of(Ints::from([$(self.$at.into_axis()),*]))
            }
        }
    )*};
}
tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
}

impl<I> IntoShape for ndarray::Dim<I>
where
    Self: ndarray::Dimension,
{
    fn into_sizes(self) -> Ints {
        ndarray::Dimension::as_array_view(&self).iter().map(|size| size.saturated()).collect()
    }
}

impl IntoAxes for RangeFull {
    fn into_axes(self) -> Axes {
        Axes { listed: None, keep: false }
    }
}

impl<A: IntoAxes> IntoAxes for Keep<A> {
    fn into_axes(self) -> Axes {
        Axes { keep: true, ..self.0.into_axes() }
    }
}

impl IntoAxes for Axes {
    fn into_axes(self) -> Axes {
        self
    }
}

/// A position among `len`, counted from the end if negative.
#[inline]
pub(crate) fn wrapped(position: isize, len: usize) -> Option<usize> {
    let from_start = if position < 0 { len.checked_add_signed(position)? } else { position as usize };
    (from_start < len).then_some(from_start)
}

/// An axis of a tensor of `shape`.
///
/// # Errors
/// If it is out of range.
pub fn check_axis(operation: &'static str, axis: isize, shape: &[usize]) -> Result<usize> {
    let rank = shape.len();
    wrapped(axis, rank)
        .ok_or_else(|| error!(Axis, operation, "axis {axis} is out of range for {shape:?}, of rank {rank}"))
}

/// A shape that a tensor of `dtype` can have.
///
/// # Errors
/// If a size is negative, or the shape is too large.
pub fn check_shape(operation: &'static str, sizes: &[isize], dtype: DType) -> Result<Dims> {
    check_rank(operation, sizes.len())?;
    ensure!(sizes.iter().all(|&size| size >= 0), Shape, operation, "the shape {sizes:?} has a negative size");
    let shape: Dims = sizes.iter().map(|&size| size as usize).collect();
    check_size(operation, &shape, dtype)?;
    Ok(shape)
}

#[inline]
fn check_rank(operation: &'static str, rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, Size, operation, "rank {rank} is past the limit of {MAX_RANK}");
    Ok(())
}

/// Refuses a shape that is past the limits even without its empty axes, so that strides never overflow.
#[inline]
pub(crate) fn check_size(operation: &'static str, shape: &[usize], dtype: DType) -> Result<()> {
    check_rank(operation, shape.len())?;
    let elements = shape.iter().fold(1usize, |elements, &size| elements.saturating_mul(size.max(1)));
    ensure!(elements <= MAX_ELEMENTS, Size, operation, "a {dtype} tensor of shape {shape:?} is too large to address");
    Ok(())
}

/// The shape to which two broadcast.
///
/// # Errors
/// If a pair of sizes differ and neither is 1.
pub fn broadcast_shapes(operation: &'static str, a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = copied(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let agree = *size == other || *size == 1 || other == 1;
        ensure!(agree, Shape, operation, "cannot broadcast {a:?} with {b:?}: the sizes {size} and {other} differ");
        if *size == 1 {
            *size = other;
        }
    }
    Ok(shape)
}

/// Copies a short list with fixed-size moves: `SmallVec::from` calls `memcpy`, which a tiny operation would notice.
#[inline]
pub(crate) fn copied<T: Copy + Default>(items: &[T]) -> SmallVec<T, 4> {
    if items.len() > 4 {
        return SmallVec::from(items);
    }
    let inline = std::array::from_fn(|at| items.get(at).copied().unwrap_or_default());
    SmallVec::inline_with_length(inline, items.len())
}

/// The shape with this many axes of size 1.
pub fn unit_axes(rank: usize) -> Dims {
    SmallVec::from_elem(1, rank)
}

/// The shape made of these runs of sizes.
pub(crate) fn joined(parts: &[&[usize]]) -> Dims {
    let mut shape = Dims::new();
    parts.iter().copied().flatten().for_each(|&size| shape.push(size));
    shape
}

/// The number of elements in a checked shape.
#[inline]
pub fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// The permutation that undoes `axes`.
pub fn inverse(axes: &[usize]) -> Dims {
    let mut inverse = copied(axes);
    axes.iter().enumerate().for_each(|(at, &axis)| inverse[axis] = at);
    inverse
}
