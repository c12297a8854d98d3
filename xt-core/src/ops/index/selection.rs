//! Reading and writing through an index.

use smallvec::SmallVec;

use super::Index;
use super::gather::Picks;
use crate::layout::Span;
use crate::op::{Op, Spans, Write};
use crate::ops::arg::{Arg, check_fits};
use crate::ops::view::whole;
use crate::shape::{Dims, inverse, joined, unit_axes, wrapped};
use crate::{DType, Result, Tensor, ensure, error};

/// An index taken apart: first a slice, then picks by tensors from that.
struct Selection {
    spans: Spans,
    /// The slice's shape, without the axes of integers and with the new ones.
    shape: Dims,
    /// The axes of that shape that tensors pick from, and those tensors.
    axes: Dims,
    indices: SmallVec<Tensor, 2>,
    /// Whether other items lie between those that pick, which puts the picked axes first.
    is_scattered: bool,
}

fn axes_taken(item: &Index) -> usize {
    match item {
        Index::NewAxis | Index::Ellipsis => 0,
        Index::Tensor(mask) if mask.dtype() == DType::Bool => mask.ndim(),
        _ => 1,
    }
}

impl Selection {
    fn new(name: &'static str, of: &[usize], items: &[Index]) -> Result<Self> {
        let taken: usize = items.iter().map(axes_taken).sum();
        ensure!(taken <= of.len(), Index, name, "{taken} indices are too many for the shape {of:?}");
        let ellipses = items.iter().filter(|item| matches!(item, Index::Ellipsis)).count();
        ensure!(ellipses < 2, Index, name, "an index can have one ellipsis, but this has {ellipses}");
        let picks = |item: &Index| matches!(item, Index::At(_) | Index::Tensor(_));
        let is_scattered = items.chunk_by(|a, b| picks(a) == picks(b)).filter(|run| picks(&run[0])).count() > 1;
        let (shape, axes, indices) = (Dims::new(), Dims::new(), SmallVec::new());
        let mut this = Self { spans: whole(of), shape, axes, indices, is_scattered };
        let mut axis = 0;
        for item in items {
            match item {
                Index::At(position) => {
                    let outside = || error!(Index, name, "index {position} is out of range for axis {axis} of {of:?}");
                    this.spans[axis] = Span::new(wrapped(*position, of[axis]).ok_or_else(outside)?, 1);
                }
                Index::Slice(slice) => {
                    this.spans[axis] = slice.span(name, of[axis])?;
                    this.shape.push(this.spans[axis].len);
                }
                Index::NewAxis => this.shape.push(1),
                Index::Ellipsis => {
                    this.shape.extend(&of[axis..axis + of.len() - taken]);
                    axis += of.len() - taken;
                }
                Index::Tensor(mask) if mask.dtype() == DType::Bool => {
                    let (own, sizes) = (mask.shape(), &of[axis..axis + mask.ndim()]);
                    ensure!(own == sizes, Index, name, "a mask of shape {own:?} does not match {of:?} at axis {axis}");
                    let mask = if own.is_empty() { mask.reshaped(&[1])? } else { mask.clone() };
                    let places = mask.coordinates(name)?;
                    for (column, &size) in mask.shape().iter().enumerate() {
                        this.pick(places.index(crate::ix![.., column])?, size);
                    }
                }
                Index::Tensor(indices) => this.pick(indices.clone(), of[axis]),
            }
            axis += axes_taken(item);
        }
        this.shape.extend(&of[axis..]);
        Ok(this)
    }

    fn pick(&mut self, indices: Tensor, size: usize) {
        self.axes.push(self.shape.len());
        self.shape.push(size);
        self.indices.push(indices);
    }

    /// The order of the slice's axes in which the picked ones are neighbours, and the picks from it.
    fn picks(&self, name: &'static str) -> Result<(Dims, Picks)> {
        let first = if self.is_scattered { 0 } else { self.axes[0] };
        let others: Dims = (0..self.shape.len()).filter(|axis| !self.axes.contains(axis)).collect();
        let order = joined(&[&others[..first], &self.axes, &others[first..]]);
        let shape: Dims = order.iter().map(|&axis| self.shape[axis]).collect();
        Ok((order, Picks::new(name, &shape, first, &self.indices)?))
    }

    fn slice_of(&self, tensor: &Tensor) -> Result<Tensor> {
        tensor.sliced(self.spans.clone())?.into_shape(&self.shape)
    }

    fn write_slice(&self, target: &mut Tensor, value: Tensor) -> Result<()> {
        let value = value.into_shape(&self.spans.iter().map(|span| span.len).collect::<Dims>())?;
        target.update(Op::WriteSlice(Write::Set, self.spans.clone()), &[&value.computed_unless_traced()?])
    }
}

/// The mask, if it is the whole index and matches the tensor's leading axes.
fn lone_mask<'a>(tensor: &Tensor, items: &'a [Index]) -> Option<&'a Tensor> {
    let [Index::Tensor(mask)] = items else { return None };
    (mask.dtype() == DType::Bool && tensor.shape().starts_with(mask.shape())).then_some(mask)
}

impl Tensor {
    /// Reads through an index, with NumPy's meaning. Without tensors in the index, the result shares memory.
    ///
    /// ```
    /// use xt::prelude::*;
    /// let x = tensor![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.index(ix![-1, ..;-2])?, tensor![6, 4]);
    /// assert_eq!(x.index(ix![x.greater(4)?])?, tensor![5, 6]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a position is out of range, there are too many items, or a mask does not match its axes.
    #[doc(alias("__getitem__", "getitem", "slice"))]
    pub fn index(&self, items: impl AsRef<[Index]>) -> Result<Self> {
        self.read_at(items.as_ref())
    }

    fn read_at(&self, items: &[Index]) -> Result<Self> {
        if let ([Index::At(position)], [size, ..]) = (items, self.shape())
            && let Some(position) = wrapped(*position, *size)
        {
            return self.row(position);
        }
        if let Some(mask) = lone_mask(self, items).filter(|mask| mask.ndim() == self.ndim() && self.levels.is_empty()) {
            return crate::tensor::apply(Op::Compress(mask.count_true("index")?), &[self, mask]);
        }
        let selection = Selection::new("index", self.shape(), items)?;
        let slice = selection.slice_of(self)?;
        if selection.indices.is_empty() {
            return Ok(slice);
        }
        let (order, picks) = selection.picks("index")?;
        picks.gather(&slice.permuted(order)?)
    }

    /// Writes through an index. The value is broadcast and cast, and of repeated positions the last wins.
    ///
    /// No other tensor changes, and gradients flow to the value and to the elements that remain.
    ///
    /// ```
    /// use xt::prelude::*;
    /// let mut x = xt::zeros([2, 2]);
    /// x.assign(ix![.., 0], 7)?;
    /// assert_eq!(x, tensor![[7.0, 0.0], [7.0, 0.0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`index`](Self::index), or if the value does not broadcast. The tensor is then unchanged.
    #[doc(alias("__setitem__", "setitem"))]
    pub fn assign<'a>(&mut self, items: impl AsRef<[Index]>, value: impl Into<Arg<'a>>) -> Result<()> {
        let value = self.to_assign(value.into())?;
        self.write(|target| target.write_at(items.as_ref(), value))
    }

    fn to_assign(&self, value: Arg<'_>) -> Result<Self> {
        match value {
            Arg::Scalar(value) => {
                check_fits("assign", value, self.dtype()).map(|()| self.constant(value, self.dtype(), &[]))
            }
            // A view of the target would force a copy of all of it.
            Arg::Tensor(value) if value.shares_memory(self) => value.copied(),
            Arg::Tensor(value) => value.to_dtype(self.dtype()),
        }
    }

    fn write_at(&mut self, items: &[Index], value: Self) -> Result<()> {
        let spread = |shape: &[usize]| {
            let extra =
                value.shape().iter().take(value.ndim().saturating_sub(shape.len())).take_while(|&&size| size == 1);
            match extra.count() {
                0 => value.expanded("assign", shape),
                extra => value.reshaped(&value.shape()[extra..])?.expanded("assign", shape),
            }
        };
        // This needs no count of the true places, and so works under `jit` and `vmap`.
        if let Some(mask) = lone_mask(self, items).filter(|mask| value.ndim() <= self.ndim() - mask.ndim()) {
            let mask = mask.reshaped(&joined(&[mask.shape(), &unit_axes(self.ndim() - mask.ndim())]))?;
            let value = spread(&self.shape()[axes_taken(&items[0])..])?;
            *self = crate::select(&mask, value, &*self)?.computed_unless_traced()?;
            return Ok(());
        }
        let selection = Selection::new("assign", self.shape(), items)?;
        if selection.indices.is_empty() {
            return selection.write_slice(self, spread(&selection.shape)?);
        }
        let (order, picks) = selection.picks("assign")?;
        let value = spread(&picks.shape)?;
        if order.is_sorted() && selection.shape[..] == *self.shape() && selection.spans == whole(self.shape()) {
            return picks.scatter(Write::Set, self, value);
        }
        let mut slice = selection.slice_of(self)?.permuted(order.clone())?;
        picks.scatter(Write::Set, &mut slice, value)?;
        selection.write_slice(self, slice.permuted(inverse(&order))?)
    }
}
