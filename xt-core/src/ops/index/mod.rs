//! NumPy's indexing.

mod delete;
mod gather;
mod selection;

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::layout::Span;
use crate::shape::Integer;
use crate::{Result, Tensor, ensure};

/// One item of an index. [`ix!`](crate::ix) makes a list of them.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position, from the end if negative. Its axis is dropped.
    At(isize),
    /// Evenly spaced positions.
    Slice(Slice),
    /// A new axis of size 1.
    NewAxis,
    /// All of as many axes as the other items leave.
    Ellipsis,
    /// Positions, as integers, or a `bool` mask over as many axes as it has.
    Tensor(Tensor),
}

/// Python's `start:stop:step`. Negative bounds count from the end, and bounds out of range are clamped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The first position, by default the end that the step leads away from.
    pub start: Option<isize>,
    /// The position before which to stop, by default past the other end.
    pub stop: Option<isize>,
    /// The distance between positions, which is not 0.
    pub step: isize,
}

impl Slice {
    /// The same bounds with another step.
    #[must_use]
    pub fn step(self, step: impl Integer) -> Self {
        Self { step: step.saturated(), ..self }
    }

    fn span(self, name: &'static str, size: usize) -> Result<Span> {
        ensure!(self.step != 0, Index, name, "a slice's step cannot be 0");
        let size = size as isize;
        let (lowest, highest) = if self.step > 0 { (0, size) } else { (-1, size - 1) };
        let (first, end) = if self.step > 0 { (lowest, highest) } else { (highest, lowest) };
        let clamped = |bound: isize| if bound < 0 { bound + size } else { bound }.clamp(lowest, highest);
        let (start, stop) = (self.start.map_or(first, clamped), self.stop.map_or(end, clamped));
        let len = ((stop - start) * self.step.signum()).max(0).unsigned_abs().div_ceil(self.step.unsigned_abs());
        Ok(Span { start: if len == 0 { 0 } else { start as usize }, len, step: if len > 1 { self.step } else { 1 } })
    }
}

/// The stop that includes `last` when stepping forward.
fn after(last: impl Integer) -> Option<isize> {
    Some(last.saturated().saturating_add(1)).filter(|&stop| stop != 0)
}

macro_rules! ranges {
    ($($type:ident: |$range:pat_param| $start:expr, $stop:expr;)*) => {$(
        impl<I: Integer> From<$type<I>> for Slice {
            fn from($range: $type<I>) -> Self {
                Self { start: $start, stop: $stop, step: 1 }
            }
        }

        impl<I: Integer> From<$type<I>> for Index {
            fn from(range: $type<I>) -> Self {
                Self::Slice(range.into())
            }
        }
    )*};
}

ranges! {
    Range: |range| Some(range.start.saturated()), Some(range.end.saturated());
    RangeFrom: |range| Some(range.start.saturated()), None;
    RangeTo: |range| None, Some(range.end.saturated());
    RangeInclusive: |range| Some(range.start().saturated()), after(*range.end());
    RangeToInclusive: |range| None, after(range.end);
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self { start: None, stop: None, step: 1 }
    }
}

/// The ranges that take a step in `ix!`. An inclusive one does not, since its end would change with the direction.
pub trait Steppable: Into<Slice> {}

impl<I: Integer> Steppable for Range<I> {}
impl<I: Integer> Steppable for RangeFrom<I> {}
impl<I: Integer> Steppable for RangeTo<I> {}
impl Steppable for RangeFull {}

impl Index {
    /// What `range;step` means in `ix!`.
    pub fn stepped(range: impl Steppable, step: impl Integer) -> Self {
        Self::Slice(range.into().step(step))
    }
}

impl From<RangeFull> for Index {
    fn from(range: RangeFull) -> Self {
        Self::Slice(range.into())
    }
}

impl From<Slice> for Index {
    fn from(slice: Slice) -> Self {
        Self::Slice(slice)
    }
}

impl<I: Integer> From<I> for Index {
    fn from(position: I) -> Self {
        Self::At(position.saturated())
    }
}

impl From<Tensor> for Index {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Tensor> for Index {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}

/// An index for [`Tensor::index`] and [`Tensor::assign`], with NumPy's meaning.
///
/// | NumPy | `ix!` |
/// | --- | --- |
/// | `x[1, -1]` | `ix![1, -1]` |
/// | `x[1:-1, ::2]` | `ix![1..-1, ..;2]` |
/// | `x[5:1:-1]` | `ix![5..1;-1]` |
/// | `x[..., None]` | `ix![..., NewAxis]` |
/// | `x[rows, x > 0]` | `ix![&rows, x.greater(0)?]` |
#[macro_export]
macro_rules! ix {
    (@[$($done:expr,)*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let items: [$crate::Index; _] = [$($done),*];
        items
    }};
    (@[$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::Index::Ellipsis,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] NewAxis $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::Index::NewAxis,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::Index::stepped($range, $step),] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $item:expr $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::Index::from($item),] $($($rest)*)?)
    };
    ($($items:tt)*) => {
        $crate::ix!(@[] $($items)*)
    };
}
