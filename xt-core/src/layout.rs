//! Where a tensor's elements lie in its buffer. Views are arithmetic on this alone.

use smallvec::SmallVec;

use crate::shape::{Dims, Ints, copied, count};

/// A shape, with the distance in elements between neighbours on each axis. Strides may be zero or negative.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The size of each axis.
    pub shape: Dims,
    /// The step of each axis.
    pub strides: Ints,
    /// The position of the first element.
    pub offset: usize,
}

/// Evenly spaced positions on one axis, all in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first position.
    pub start: usize,
    /// How many positions.
    pub len: usize,
    /// The distance from each to the next.
    pub step: isize,
}

/// The rows and the columns that a diagonal crosses.
fn square_around(rows: usize, columns: usize, k: isize) -> [Span; 2] {
    let (down, right) = if k < 0 { (k.unsigned_abs(), 0) } else { (0, k.unsigned_abs()) };
    let len = rows.saturating_sub(down).min(columns.saturating_sub(right));
    [down, right].map(|start| Span::new(if len == 0 { 0 } else { start }, len))
}

impl Span {
    /// The `k`-th diagonal of a flattened matrix.
    pub fn diagonal(rows: usize, columns: usize, k: isize) -> Self {
        let [down, right] = square_around(rows, columns, k);
        let step = if down.len > 1 { columns as isize + 1 } else { 1 };
        Self { start: down.start * columns + right.start, len: down.len, step }
    }

    /// `len` neighbouring positions.
    pub fn new(start: usize, len: usize) -> Self {
        Self { start, len, step: 1 }
    }
}

/// Sliding windows along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The axis.
    pub axis: usize,
    /// The places in each window.
    pub size: usize,
    /// The distance from one window to the next.
    pub step: usize,
    /// The distance from one place in a window to the next.
    pub dilation: usize,
}

impl Window {
    /// The positions that one place takes in all the windows, on an axis that holds at least one window.
    pub fn span(&self, place: usize, len: usize) -> Span {
        let count = (len - (self.size - 1) * self.dilation - 1) / self.step + 1;
        Span { start: place * self.dilation, len: count, step: if count > 1 { self.step as isize } else { 1 } }
    }
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        if self.shape.spilled() || self.strides.spilled() {
            return Self { shape: self.shape.clone(), strides: self.strides.clone(), offset: self.offset };
        }
        // SAFETY: lists that have not spilled own no memory. Copying them whole is several times quicker.
        unsafe { std::ptr::read(self) }
    }
}

#[inline]
fn zeros(len: usize) -> Ints {
    if len <= 4 { Ints::inline_with_length([0; 4], len) } else { SmallVec::from_elem(0, len) }
}

impl Layout {
    /// The row-major layout of a shape.
    #[inline(always)]
    pub fn contiguous(shape: Dims) -> Self {
        // A list that is made whole stays in registers. Read back from memory in other pieces, it would stall.
        let strides = match shape[..] {
            [] | [_] => Ints::inline_with_length([1; 4], shape.len()),
            [_, columns] => Ints::inline_with_length([columns.max(1) as isize, 1, 0, 0], 2),
            _ => {
                let mut strides = copied(bytemuck::cast_slice::<usize, isize>(&shape));
                strides.iter_mut().rfold(1, |step, stride| step * std::mem::replace(stride, step).max(1));
                strides
            }
        };
        Self { shape, strides, offset: 0 }
    }

    /// The layout that shows each of `rows` neighbouring elements `len` times.
    #[inline]
    pub fn per_row(rows: usize, len: usize) -> Self {
        Self { shape: [rows, len].into(), strides: [1, 0].into(), offset: 0 }
    }

    /// The layout that shows one element at every position of a shape.
    #[inline]
    pub fn repeated(shape: &[usize]) -> Self {
        Self { shape: copied(shape), strides: zeros(shape.len()), offset: 0 }
    }

    /// Whether it is such a layout.
    #[inline]
    pub fn is_repeated(&self) -> bool {
        self.strides.iter().all(|&stride| stride == 0)
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        count(&self.shape)
    }

    /// Each axis's size and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether the elements are neighbours in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.run_len().is_some()
    }

    /// The number of elements, if they are such neighbours.
    #[inline(always)]
    fn run_len(&self) -> Option<usize> {
        let mut len = 1;
        for (size, stride) in self.axes().rev() {
            if size != 1 && stride != len as isize {
                return self.shape.contains(&0).then_some(0);
            }
            len *= size;
        }
        Some(len)
    }

    /// Whether this shows all of a buffer of `len` elements, in order.
    #[inline]
    pub(crate) fn covers(&self, len: usize) -> bool {
        self.offset == 0 && self.run_len() == Some(len)
    }

    /// The lowest position used, and the distance from there to just past the highest.
    pub fn extent(&self) -> (usize, usize) {
        if self.count() == 0 {
            return (self.offset, 0);
        }
        let reach = |(size, stride): (usize, isize)| (size - 1) * stride.unsigned_abs();
        let below: usize = self.axes().filter(|axis| axis.1 < 0).map(reach).sum();
        (self.offset - below, self.axes().map(reach).sum::<usize>() + 1)
    }

    /// The same elements in the same order on the fewest axes: none of size 1, and none that continues the next.
    pub fn merged(&self) -> Self {
        let mut merged = Self { shape: Dims::new(), strides: Ints::new(), offset: self.offset };
        for (size, stride) in self.axes().filter(|axis| axis.0 != 1) {
            match (merged.shape.last_mut(), merged.strides.last_mut()) {
                (Some(outer), Some(step)) if *step == stride.wrapping_mul(size as isize) => {
                    *outer *= size;
                    *step = stride;
                }
                _ => {
                    merged.shape.push(size);
                    merged.strides.push(stride);
                }
            }
        }
        merged
    }

    /// The layout of some neighbouring axes, with every other at position 0.
    #[inline]
    pub fn only(&self, axes: std::ops::Range<usize>) -> Self {
        Self { shape: copied(&self.shape[axes.clone()]), strides: copied(&self.strides[axes]), offset: self.offset }
    }

    /// The distance from the first element to the one at a row-major index.
    #[inline]
    pub fn distance(&self, mut index: usize) -> isize {
        let mut distance = 0;
        for (size, stride) in self.axes().skip(1).rev() {
            distance += (index % size) as isize * stride;
            index /= size;
        }
        distance + self.strides.first().map_or(0, |stride| index as isize * stride)
    }

    /// The same elements in another shape, unless that needs a copy.
    #[inline]
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::contiguous(copied(shape)) };
        if self.is_contiguous() {
            return Some(reshaped);
        }
        // Each run of evenly spaced elements must be divided among whole new axes.
        let merged = self.merged();
        let mut runs = merged.axes().rev();
        let (mut left, mut step) = (1, 0);
        for (stride, &size) in reshaped.strides.iter_mut().zip(shape).rev() {
            if left == 1 && size != 1 {
                (left, step) = runs.next()?;
            }
            if left % size != 0 {
                return None;
            }
            *stride = step;
            (left, step) = (left / size, step.wrapping_mul(size as isize));
        }
        Some(reshaped)
    }

    /// The layout whose axis `i` is this one's `axes[i]`.
    #[inline]
    pub fn permuted(&self, axes: &[usize]) -> Self {
        let mut permuted = self.clone();
        for ((size, stride), &axis) in permuted.shape.iter_mut().zip(&mut permuted.strides).zip(axes) {
            (*size, *stride) = (self.shape[axis], self.strides[axis]);
        }
        permuted
    }

    /// Repeats along new leading axes, and along those of size 1.
    #[inline]
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Self {
        let mut broadcast = Self { offset: self.offset, ..Self::repeated(shape) };
        for (stride, (size, own)) in broadcast.strides.iter_mut().rev().zip(self.axes().rev()) {
            *stride = if size == 1 { 0 } else { own };
        }
        broadcast
    }

    pub(crate) fn windowed(&self, window: &Window) -> Self {
        let (mut windowed, axis) = (self.clone(), window.axis);
        let span = window.span(0, self.shape[axis]);
        (windowed.shape[axis], windowed.strides[axis]) = (span.len, self.strides[axis] * span.step);
        windowed.shape.insert(axis, window.size);
        windowed.strides.insert(axis, if window.size > 1 { self.strides[axis] * window.dilation as isize } else { 0 });
        windowed
    }

    /// Makes one axis of the last two: their `k`-th diagonal.
    pub(crate) fn diagonal(&self, k: isize) -> Self {
        let last = self.shape.len() - 1;
        let [down, right] = square_around(self.shape[last - 1], self.shape[last], k);
        let (row, column) = (self.strides[last - 1], self.strides[last]);
        let mut diagonal = self.only(0..last);
        (diagonal.shape[last - 1], diagonal.strides[last - 1]) = (down.len, row.wrapping_add(column));
        if diagonal.count() > 0 {
            diagonal.offset =
                self.offset.wrapping_add_signed(down.start as isize * row + right.start as isize * column);
        }
        diagonal
    }

    /// The axes from the longest step to the shortest. Those with equal steps keep their order.
    pub fn axes_by_stride(&self) -> Dims {
        let (mut order, step) = (Dims::new(), |axis: usize| self.strides[axis].unsigned_abs());
        for axis in 0..self.shape.len() {
            order.insert(order.partition_point(|&earlier| step(earlier) >= step(axis)), axis);
        }
        order
    }

    /// Whether two positions may show one element.
    pub(crate) fn may_overlap(&self) -> bool {
        let sorted = self.permuted(&self.axes_by_stride());
        let mut axes =
            sorted.axes().rev().filter(|axis| axis.0 > 1).map(|(size, stride)| (size, stride.unsigned_abs()));
        axes.try_fold(0, |reach, (size, stride)| (stride > reach).then(|| reach + stride * (size - 1))).is_none()
    }

    /// Keeps one span of each axis.
    #[inline]
    pub fn sliced(&self, spans: &[Span]) -> Self {
        let mut sliced = self.clone();
        let is_empty = spans.iter().any(|span| span.len == 0);
        for (axis, span) in spans.iter().enumerate() {
            sliced.shape[axis] = span.len;
            if !is_empty {
                sliced.offset = sliced.offset.wrapping_add_signed(span.start as isize * self.strides[axis]);
            }
            if span.len > 1 {
                sliced.strides[axis] *= span.step;
            }
        }
        sliced
    }
}
