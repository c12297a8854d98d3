//! Reading a tensor's values from Rust. These are the calls that wait for queued work.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayD, ArrayViewD, ArrayViewMutD, Axis, IxDyn, RawData, ShapeBuilder, StrideShape};

use crate::backend::{Buffer, out_of_memory};
use crate::layout::Layout;
use crate::run::value::{Cell, State, Value};
use crate::shape::Dims;
use crate::{DType, Element, Result, Scalar, Tensor, ensure, error};

impl Tensor {
    /// The only element, converted to `T` if that is of its kind or a higher one.
    ///
    /// ```
    /// let total: f64 = xt::tensor![1, 2].sum(..)?.item()?;
    /// assert_eq!(total, 3.0);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not exactly one element, it is a float and `T` is not, or it is an integer that `T` cannot hold.
    pub fn item<T: Element>(&self) -> Result<T> {
        let (value, dtype, wanted) = (self.scalar("item")?, self.dtype(), T::DTYPE);
        let is_kept = value.promote(wanted) == wanted && value.fits(wanted);
        ensure!(is_kept, DType, "item", "the {dtype} value {value} is not a {wanted}; `cast` the tensor first");
        Ok(T::from_scalar(value))
    }

    pub(crate) fn scalar(&self, operation: &'static str) -> Result<Scalar> {
        ensure!(self.numel() == 1, Shape, operation, "needs one element, but the shape is {:?}", self.shape());
        let mut bytes = [0; 8];
        // SAFETY: no element has more bytes.
        unsafe { self.copy_to(operation, bytes.as_mut_ptr())? };
        Ok(Scalar::of_bytes(self.dtype(), &bytes))
    }

    /// A copy of the elements, in row-major order.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].transpose().to_vec::<i64>()?, [1, 3, 2, 4]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the dtype, or there is no room.
    #[doc(alias = "tolist")]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.read_vec("to_vec")
    }

    pub(crate) fn read_vec<T: Element>(&self, operation: &'static str) -> Result<Vec<T>> {
        self.check_readable(operation, T::DTYPE)?;
        // SAFETY: the elements are `T`s.
        unsafe { self.read_as(operation) }
    }

    /// A copy of the elements' bytes, in row-major order.
    pub(crate) fn read_bytes(&self, operation: &'static str) -> Result<Vec<u8>> {
        // SAFETY: any byte is a `u8`.
        unsafe { self.read_as(operation) }
    }

    /// # Safety
    /// The bytes of each element must be one or more valid `T`s.
    unsafe fn read_as<T>(&self, operation: &'static str) -> Result<Vec<T>> {
        let (mut items, len) = (Vec::<T>::new(), self.numel() * (self.dtype().size() / size_of::<T>()));
        items.try_reserve_exact(len).map_err(|_| out_of_memory(operation, self.dtype(), self.numel()))?;
        // SAFETY: there is room, and the copy fills it.
        unsafe {
            self.copy_to(operation, items.as_mut_ptr().cast())?;
            items.set_len(len);
        }
        Ok(items)
    }

    /// A copy as an ndarray array, in row-major order.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2]].to_array::<i64>()?, xt::ndarray::array![[1, 2]].into_dyn());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the dtype, or there is no room.
    #[doc(alias = "to_numpy")]
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        Ok(ArrayD::from_shape_vec(self.shape(), self.read_vec("to_array")?).expect("the counts agree"))
    }

    /// The tensor as an ndarray array. It keeps the memory, unless that is shared or its elements overlap or have gaps.
    ///
    /// ```
    /// let array = xt::ndarray::array![1.0, 2.0];
    /// let start = array.as_ptr();
    /// assert_eq!(xt::tensor(array).into_array::<f64>()?.as_ptr(), start);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the dtype, or there is no room for a copy.
    pub fn into_array<T: Element>(self) -> Result<ArrayD<T>> {
        self.check_readable("into_array", T::DTYPE)?;
        self.value.cell.read("into_array")?;
        let Self { value: Value { cell, layout }, .. } = self.detach_owned();
        let (device, len) = (cell.device, cell.len);
        let ready = |buffer| Cell::new(T::DTYPE, device, len, || State::Ready(buffer));
        let order = dense_order(&layout).filter(|_| layout.count() > 0);
        let cell = match (if order.is_some() { Cell::take(cell) } else { Err(cell) }, order) {
            // SAFETY: the cell holds `len` elements of this dtype.
            (Ok(Buffer::Host(host)), Some(order)) => match unsafe { host.into_vec::<T>(len) } {
                Ok((elements, skipped)) => return Ok(arranged(elements, skipped, &layout, &order)),
                Err(host) => ready(Buffer::Host(host)),
            },
            (Ok(buffer), _) => ready(buffer),
            (Err(cell), _) => cell,
        };
        Self::from_value(Value { cell, layout }).to_array()
    }

    /// The elements in place, as an ndarray view.
    ///
    /// ```
    /// let x = xt::tensor![[1.0, 2.0], [3.0, 4.0]];
    /// assert_eq!(x.view::<f32>()?[[1, 0]], 3.0);
    /// assert_eq!(x.broadcast_to([3, 2, 2])?.view::<f32>()?.strides(), [0, 2, 1]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the dtype, or the tensor is on a GPU.
    #[doc(alias = "getdata")]
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let (shape, lowest) = forward(self.host_start("view", T::DTYPE)?.cast(), &self.value.layout);
        // SAFETY: the layout lies in the buffer, which `self` keeps alive and no one writes while it is shared.
        Ok(directed(unsafe { ArrayViewD::from_shape_ptr(shape, lowest) }, &self.value.layout))
    }

    /// The elements as a mutable ndarray view. They are copied first if another tensor shares them.
    ///
    /// No derivative sees such writes, so a leaf stays a leaf, and any other tensor must have no history.
    ///
    /// ```
    /// let mut x = xt::tensor![1, 2];
    /// x.view_mut::<i64>()?[0] = 9;
    /// assert_eq!(x, xt::tensor![9, 2]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the dtype, the tensor is on a GPU or is being differentiated, or there is no room for a copy.
    pub fn view_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        self.host_start("view_mut", T::DTYPE)?;
        let is_recorded = self.history.as_ref().is_some_and(|node| node.is_taped || node.is_in_open_trace());
        ensure!(
            self.is_leaf() || !is_recorded,
            Transform,
            "view_mut",
            "writes through a view would make this tensor's gradient wrong; use `assign`, or `detach` it first"
        );
        crate::run::queue::flush(None);
        let is_own =
            Arc::get_mut(&mut self.value.cell).and_then(Cell::ready_mut).is_some_and(|data| data.is_writable());
        if !is_own || self.value.layout.may_overlap() {
            self.value = self.detach().copied()?.computed()?.value;
        }
        let buffer = Arc::get_mut(&mut self.value.cell).and_then(Cell::ready_mut).expect("no one else holds it");
        let (shape, lowest) = forward(buffer.host_mut().expect("it is the host's own").cast::<T>(), &self.value.layout);
        // SAFETY: the layout lies in the buffer and shows no element twice, and `self` alone holds the buffer.
        Ok(directed(unsafe { ArrayViewMutD::from_shape_ptr(shape, lowest) }, &self.value.layout))
    }

    fn detach_owned(self) -> Self {
        Self::from_value(self.value)
    }

    pub(crate) fn check_holds(&self, operation: &'static str, wanted: DType) -> Result<()> {
        let dtype = self.dtype();
        ensure!(dtype == wanted, DType, operation, "the tensor is {dtype}, not {wanted}; `cast` it first");
        Ok(())
    }

    fn check_readable(&self, operation: &'static str, wanted: DType) -> Result<()> {
        self.check_holds(operation, wanted)?;
        self.check_unbatched(operation)
    }

    /// The start of the computed buffer, which must be of this dtype.
    pub(crate) fn host_start(&self, operation: &'static str, wanted: DType) -> Result<*const u8> {
        self.check_readable(operation, wanted)?;
        let start = self.value.cell.read(operation)?.host().filter(|_| self.is_cpu());
        start.ok_or_else(|| {
            error!(Device, operation, "the tensor is on {}; copy it with `cpu()` or `to_array`", self.device())
        })
    }

    /// The bytes of a contiguous tensor's elements, which are aligned for those.
    pub(crate) fn host_bytes(&self, operation: &'static str) -> Result<&[u8]> {
        assert!(self.is_contiguous());
        let (start, width) = (self.host_start(operation, self.dtype())?, self.dtype().size());
        if self.numel() == 0 {
            return Ok(bytemuck::cast_slice::<u64, u8>(&[]));
        }
        // SAFETY: the buffer holds that many elements from the offset.
        Ok(unsafe { std::slice::from_raw_parts(start.add(self.value.layout.offset * width), self.numel() * width) })
    }

    /// # Safety
    /// There must be room for all the elements.
    unsafe fn copy_to(&self, operation: &'static str, to: *mut u8) -> Result<()> {
        self.check_unbatched(operation)?;
        let (Value { cell, layout }, width) = (self.detach().contiguous()?.value, self.dtype().size());
        let (buffer, position, len) = (cell.read(operation)?, layout.offset * width, layout.count() * width);
        // SAFETY: the buffer holds `len` bytes from that position, and the caller has room for them.
        unsafe {
            if let Some(start) = buffer.host() {
                start.wrapping_add(position).copy_to_nonoverlapping(to, len);
                return Ok(());
            }
            to.write_bytes(0, len);
            cell.device.backend().download(buffer, position, std::slice::from_raw_parts_mut(to, len))
        }
    }
}

/// The shape and the lowest address of a layout over a buffer, with its axes turned forward, as ndarray takes them.
fn forward<T>(start: *const T, layout: &Layout) -> (StrideShape<IxDyn>, *mut T) {
    if layout.count() == 0 {
        return (IxDyn(&layout.shape).into(), std::ptr::dangling_mut());
    }
    let strides = Vec::from_iter(layout.strides.iter().map(|stride| stride.unsigned_abs()));
    (IxDyn(&layout.shape).strides(IxDyn(&strides)), start.wrapping_add(layout.extent().0).cast_mut())
}

/// Inverts the axes of an array on which a layout runs backward.
fn directed<S: RawData>(mut array: ArrayBase<S, IxDyn>, layout: &Layout) -> ArrayBase<S, IxDyn> {
    for (axis, _) in layout.strides.iter().enumerate().filter(|(_, stride)| **stride < 0) {
        array.invert_axis(Axis(axis));
    }
    array
}

/// The axes from the longest stride to the shortest, if in that order the elements fill one run of memory.
fn dense_order(layout: &Layout) -> Option<Dims> {
    let order = layout.axes_by_stride();
    let mut forward = layout.permuted(&order);
    forward.strides.iter_mut().for_each(|stride| *stride = stride.abs());
    forward.is_contiguous().then_some(order)
}

/// The array that a dense layout shows of the elements after the first `skipped`.
fn arranged<T>(elements: Vec<T>, skipped: usize, layout: &Layout, order: &[usize]) -> ArrayD<T> {
    let (lowest, len) = layout.extent();
    let run = ndarray::Array1::from(elements).slice_move(ndarray::s![skipped + lowest..skipped + lowest + len]);
    let stored = run.into_shape_with_order(&layout.permuted(order).shape[..]).expect("the run is contiguous");
    directed(stored.permuted_axes(&crate::shape::inverse(order)[..]), layout)
}
