//! Turning Rust data into tensors.

use std::ptr::NonNull;

use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, Axis, Dimension};

use crate::backend::{Buffer, HostBuffer, out_of_memory};
use crate::layout::Layout;
use crate::run::value::{Cell, State, Value};
use crate::shape::{Dims, check_size};
use crate::{DType, Device, Element, Result, Tensor, ensure};

/// Elements in the host's memory, on their way into a tensor.
pub struct Data {
    pub(crate) buffer: Buffer,
    pub(crate) dtype: DType,
    pub(crate) len: usize,
    pub(crate) layout: Layout,
}

/// What a tensor can be made from: a number, nested arrays, slices or `Vec`s of numbers, or an ndarray array or view.
///
/// An owned ndarray array or a `Vec` of numbers gives up its memory. The others are copied.
pub trait IntoData {
    /// Gathers the elements.
    ///
    /// # Errors
    /// If nested `Vec`s are ragged, or there is no room for a copy.
    fn into_data(self) -> Result<Data>;
}

/// Where a view's elements lie, counted from the one at the lowest address.
fn layout_of<T, D: Dimension>(view: &ArrayRef<T, D>) -> Layout {
    let layout = Layout { shape: view.shape().into(), strides: view.strides().into(), offset: usize::MAX / 2 };
    Layout { offset: layout.offset - layout.extent().0, ..layout }
}

impl Data {
    fn new<T: Element>(elements: Vec<T>, layout: Layout) -> Self {
        Self { len: elements.len(), buffer: Buffer::Host(HostBuffer::from_vec(elements)), dtype: T::DTYPE, layout }
    }

    /// Reads a view's elements where they are.
    ///
    /// # Safety
    /// While the view is still borrowed, every tensor made from the data must be dropped, with all its views, and
    /// every result of one must be computed or dropped.
    pub unsafe fn borrowed<T: Element, D: Dimension>(view: &ArrayRef<T, D>) -> Self {
        let layout = layout_of(view);
        let len = layout.extent().1;
        let start = NonNull::new(view.as_ptr().wrapping_sub(layout.offset).cast_mut()).expect("a view is never null");
        // SAFETY: the caller ends all reads before the borrow ends.
        Self { buffer: unsafe { Buffer::borrowed(start.cast()) }, dtype: T::DTYPE, len, layout }
    }

    pub(crate) fn into_tensor(self, device: Device) -> Result<Tensor> {
        let Self { buffer, dtype, len, layout } = self;
        check_size("tensor", &layout.shape, dtype)?;
        let buffer = if device.is_cpu() {
            buffer
        } else {
            let missing = || out_of_memory("tensor", dtype, len);
            let mut remote = device.backend().allocate(dtype, len).ok_or_else(missing)?;
            let start = buffer.host().expect("data is on the host");
            // SAFETY: both buffers hold `len` elements.
            unsafe { device.backend().upload(std::slice::from_raw_parts(start, len * dtype.size()), &mut remote)? };
            remote
        };
        Ok(Tensor::from_value(Value { cell: Cell::new(dtype, device, len, || State::Ready(buffer)), layout }))
    }
}

impl IntoData for Data {
    fn into_data(self) -> Result<Data> {
        Ok(self)
    }
}

/// A number, or a list of equally shaped ones.
pub trait Nested: Sized {
    /// The numbers' type.
    type Element: Element;

    /// Appends the sizes, as the first item of each list has them.
    fn sizes(this: Option<&Self>, shape: &mut Dims);

    /// Appends the numbers of some items, each of which must have this shape.
    ///
    /// # Errors
    /// If one has another.
    fn flatten(items: &[Self], shape: &[usize], into: &mut Vec<Self::Element>) -> Result<()>;

    /// All the numbers of some items, in the memory of the list if the items are numbers.
    ///
    /// # Errors
    /// As for `flatten`.
    fn into_flat(items: Vec<Self>, shape: &[usize]) -> Result<Vec<Self::Element>> {
        let mut elements = Vec::new();
        Self::flatten(&items, shape, &mut elements).map(|()| elements)
    }
}

fn reserve<T: Element>(elements: &mut Vec<T>, more: usize) -> Result<()> {
    elements.try_reserve(more).map_err(|_| out_of_memory("tensor", T::DTYPE, elements.len().saturating_add(more)))
}

impl<T: Element> Nested for T {
    type Element = T;

    fn sizes(_: Option<&Self>, _: &mut Dims) {}

    fn flatten(items: &[Self], _: &[usize], into: &mut Vec<T>) -> Result<()> {
        reserve(into, items.len()).map(|()| into.extend_from_slice(items))
    }

    fn into_flat(items: Vec<Self>, _: &[usize]) -> Result<Vec<T>> {
        Ok(items)
    }
}

impl<N: Nested, const LEN: usize> Nested for [N; LEN] {
    type Element = N::Element;

    fn sizes(this: Option<&Self>, shape: &mut Dims) {
        shape.push(LEN);
        N::sizes(this.and_then(|items| items.first()), shape);
    }

    fn flatten(items: &[Self], shape: &[usize], into: &mut Vec<N::Element>) -> Result<()> {
        N::flatten(items.as_flattened(), &shape[1..], into)
    }
}

impl<N: Nested> Nested for Vec<N> {
    type Element = N::Element;

    fn sizes(this: Option<&Self>, shape: &mut Dims) {
        shape.push(this.map_or(0, Vec::len));
        N::sizes(this.and_then(|items| items.first()), shape);
    }

    fn flatten(items: &[Self], shape: &[usize], into: &mut Vec<N::Element>) -> Result<()> {
        items.iter().try_for_each(|item| {
            let (first, len) = (shape[0], item.len());
            ensure!(len == first, Shape, "tensor", "the lists are ragged: one has {first} items and another {len}");
            N::flatten(item, &shape[1..], into)
        })
    }
}

fn shape_of<N: Nested>(items: &[N]) -> Dims {
    let mut shape = Dims::from([items.len()]);
    N::sizes(items.first(), &mut shape);
    shape
}

impl<T: Element> IntoData for T {
    fn into_data(self) -> Result<Data> {
        let buffer = Buffer::constant(self.into(), T::DTYPE);
        Ok(Data { buffer, dtype: T::DTYPE, len: 1, layout: Layout::repeated(&[]) })
    }
}

impl<N: Nested> IntoData for Vec<N> {
    fn into_data(self) -> Result<Data> {
        let shape = shape_of(&self);
        Ok(Data::new(N::into_flat(self, &shape[1..])?, Layout::contiguous(shape)))
    }
}

impl<N: Nested> IntoData for &[N] {
    fn into_data(self) -> Result<Data> {
        let (shape, mut elements) = (shape_of(self), Vec::new());
        N::flatten(self, &shape[1..], &mut elements)?;
        Ok(Data::new(elements, Layout::contiguous(shape)))
    }
}

impl<N: Nested> IntoData for &Vec<N> {
    fn into_data(self) -> Result<Data> {
        self.as_slice().into_data()
    }
}

impl<N: Nested, const LEN: usize> IntoData for [N; LEN] {
    fn into_data(self) -> Result<Data> {
        self.as_slice().into_data()
    }
}

impl<N: Nested, const LEN: usize> IntoData for &[N; LEN] {
    fn into_data(self) -> Result<Data> {
        self.as_slice().into_data()
    }
}

impl<T: Element, D: Dimension> IntoData for Array<T, D> {
    fn into_data(self) -> Result<Data> {
        let (shape, strides) = (Dims::from(self.shape()), self.strides().into());
        Ok(match self.into_raw_vec_and_offset() {
            (elements, Some(offset)) => Data::new(elements, Layout { shape, strides, offset }),
            (_, None) => Data::new(Vec::<T>::new(), Layout::contiguous(shape)),
        })
    }
}

impl<T: Element, D: Dimension> IntoData for ArrayView<'_, T, D> {
    /// What a broadcast repeats is copied once.
    fn into_data(mut self) -> Result<Data> {
        let (shape, mut elements) = (Dims::from(self.shape()), Vec::new());
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1).map(Axis) {
            if self.stride_of(axis) == 0 {
                self.collapse_axis(axis, 0);
            }
        }
        reserve(&mut elements, self.len())?;
        let stored = if let Some(run) = self.as_slice_memory_order() {
            elements.extend_from_slice(run);
            layout_of(&self)
        } else {
            self.iter().for_each(|&element| elements.push(element));
            Layout::contiguous(self.shape().into())
        };
        Ok(Data::new(elements, stored.broadcast(&shape)))
    }
}

impl<T: Element, S: ndarray::Data<Elem = T>, D: Dimension> IntoData for &ArrayBase<S, D> {
    fn into_data(self) -> Result<Data> {
        self.view().into_data()
    }
}

/// The types that literals take in `tensor!`. With one type of each kind, Rust infers it.
pub trait Literal {}

impl Literal for f32 {}
impl Literal for i64 {}
impl Literal for bool {}
