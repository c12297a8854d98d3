//! The tensor, and the way of one primitive: record it, batch it, and run or queue it.

pub(crate) mod data;
mod display;
mod read;

use std::mem::ManuallyDrop;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::batch::{Levels, run_batched};
use crate::history::{self, Node, Origin, Record};
use crate::layout::Layout;
use crate::op::{Elementwise, Op, Reduction};
use crate::run::small::{run_small, run_small_transposed, run_whole};
use crate::run::value::Value;
use crate::run::{overwrite, run};
use crate::shape::{copied, count};
use crate::{DType, Device, Result, Scalar, ensure};

/// An n-dimensional array whose dtype, rank and device are values.
///
/// A tensor is a value: it is cheap to clone, and writing to one never changes another. Large results are computed
/// when something reads them, which lets neighbouring operations fuse and independent ones run side by side.
#[doc(alias("XTensor", "Array", "DeviceArray"))]
#[derive(Clone)]
pub struct Tensor {
    pub(crate) value: Value,
    pub(crate) levels: Levels,
    pub(crate) history: Option<Arc<Node>>,
    /// Whether it was computed from a leaf with the tape off.
    pub(crate) is_unrecorded: bool,
}

impl Tensor {
    /// The size of each axis.
    ///
    /// ```
    /// let x = xt::zeros([2, 3]);
    /// assert_eq!((x.shape(), x.ndim(), x.numel()), (&[2, 3][..], 2, 6));
    /// ```
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.value.layout.shape[self.levels.len()..]
    }

    /// The number of axes.
    #[doc(alias = "rank")]
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[doc(alias = "size")]
    #[inline]
    pub fn numel(&self) -> usize {
        count(self.shape())
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.value.cell.dtype
    }

    /// Where the elements are.
    #[inline]
    pub fn device(&self) -> Device {
        self.value.cell.device
    }

    /// Whether the elements are in the host's memory.
    #[doc(alias = "isCPU")]
    pub fn is_cpu(&self) -> bool {
        self.device().is_cpu()
    }

    /// Whether the elements are on a GPU.
    #[doc(alias = "isGPU")]
    pub fn is_gpu(&self) -> bool {
        self.device().is_gpu()
    }

    /// A copy on a device. Gradients flow back through it.
    ///
    /// ```
    /// assert!(xt::tensor![1, 2].to_device(xt::cpu())?.is_cpu());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails or has no room.
    #[doc(alias = "GPU")]
    pub fn to_device(&self, device: Device) -> Result<Self> {
        if device == self.device() { Ok(self.clone()) } else { self.contiguous()?.primitive(Op::Transfer(device)) }
    }

    /// Moves the tensor to a device. A leaf stays a leaf, with no gradient yet.
    ///
    /// ```
    /// let mut x = xt::tensor![1, 2];
    /// x.move_to(xt::cpu())?;
    /// assert_eq!(x.device(), xt::cpu());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails or has no room.
    #[doc(alias("toGPU", "toCPU"))]
    pub fn move_to(&mut self, device: Device) -> Result<()> {
        if device != self.device() {
            let moved = self.to_device(device)?.computed_unless_traced()?;
            *self = if self.is_leaf() { history::leaf(&moved) } else { moved };
        }
        Ok(())
    }

    /// Whether the elements are neighbours in memory, in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.value.layout.is_contiguous()
    }

    /// The tensor with its elements in row-major order in memory, copied only if they are not.
    ///
    /// ```
    /// let turned = xt::zeros([2, 3]).transpose();
    /// assert!(!turned.is_contiguous() && turned.contiguous()?.is_contiguous());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no room for the copy.
    #[doc(alias = "ascontiguousarray")]
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copied() }
    }

    /// Whether the values are there, rather than promised.
    #[doc(alias = "is_realized")]
    pub fn is_computed(&self) -> bool {
        self.value.cell.ready().is_some()
    }

    /// Computes the values now, along with everything else that this thread has queued. On a GPU it waits for them.
    ///
    /// ```
    /// let x = xt::ones([100_000]) + 1;
    /// x.compute()?;
    /// assert!(x.is_computed());
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out, the device fails, or `jit` is tracing the tensor.
    #[doc(alias("realize", "stage_realization"))]
    #[inline]
    pub fn compute(&self) -> Result<()> {
        match self.value.cell.read("compute")? {
            buffer @ crate::backend::Buffer::Device(_) => self.device().backend().wait(buffer),
            _ => Ok(()),
        }
    }

    /// The tensor, after [`compute`](Self::compute).
    ///
    /// # Errors
    /// As for `compute`.
    #[inline]
    pub fn computed(self) -> Result<Self> {
        self.compute().map(|()| self)
    }

    /// Whether the tensor is a leaf or stems from one, so that a tape records what is done with it.
    #[doc(alias = "traced")]
    pub fn requires_grad(&self) -> bool {
        self.history.as_ref().is_some_and(|node| node.is_taped)
    }

    /// The tensor as a leaf, to which `backward` adds gradients. Its clones share them.
    ///
    /// ```
    /// use xt::prelude::*;
    /// let w = tensor![3.0].requiring_grad()?;
    /// tape(|| w.square().backward())?;
    /// assert_eq!(w.grad(), Some(tensor![6.0]));
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it is not of a float dtype.
    pub fn requiring_grad(self) -> Result<Self> {
        let dtype = self.dtype();
        ensure!(dtype.is_float(), DType, "requiring_grad", "only floats have gradients, and this is {dtype}");
        Ok(if self.is_leaf() { self } else { history::leaf(&self) })
    }

    /// The same values as a constant, through which no gradient flows.
    ///
    /// ```
    /// assert_eq!(xt::grad(xt::scalar(3.0), |x| Ok(x * x.detach()))?, xt::scalar(3.0));
    /// # Ok::<(), xt::Error>(())
    /// ```
    #[doc(alias = "stop_gradient")]
    pub fn detach(&self) -> Self {
        Self { levels: self.levels.clone(), ..Self::from_value(self.value.clone()) }
    }

    #[inline]
    pub(crate) fn from_value(value: Value) -> Self {
        Self { value, levels: Levels::default(), history: None, is_unrecorded: false }
    }

    /// One number, repeated without taking memory, on this tensor's device.
    #[inline]
    pub(crate) fn constant(&self, value: impl Into<Scalar>, dtype: DType, shape: &[usize]) -> Self {
        Self::from_value(Value::constant(value.into(), dtype, self.device(), shape))
    }

    /// One number, in this tensor's dtype and shape.
    pub(crate) fn filled(&self, value: impl Into<Scalar>) -> Self {
        self.constant(value, self.dtype(), self.shape())
    }

    pub(crate) fn copied(&self) -> Result<Self> {
        self.primitive(Op::Elementwise(Elementwise::Cast(self.dtype())))
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.value.cell.is_traced()
    }

    pub(crate) fn computed_unless_traced(self) -> Result<Self> {
        if self.is_traced() { Ok(self) } else { self.value.cell.read("compute").map(drop).map(|()| self) }
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.history.as_ref().is_some_and(|node| matches!(node.origin, Origin::Leaf(_)))
    }

    #[inline]
    pub(crate) fn has_past(&self) -> bool {
        self.history.is_some() || self.is_unrecorded
    }

    /// Whether there is nothing to record or to batch.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        !self.has_past() && self.levels.is_empty()
    }

    #[inline]
    pub(crate) fn primitive(&self, op: Op) -> Result<Self> {
        apply(op, &[self])
    }

    /// Replaces the tensor by the result of a primitive on it and `others`, in its own memory if no one else holds
    /// that. A write is done before this returns. On an error the tensor is unchanged.
    pub(crate) fn update(&mut self, op: Op, others: &[&Self]) -> Result<()> {
        if !self.update_in_place(&op, 0, others)? {
            let is_write = op.is_write();
            let result = apply(op, &with_first(self, others))?;
            *self = if is_write { result.computed_unless_traced()? } else { result };
        }
        Ok(())
    }

    /// The same, only if it can be done now and in place, with the tensor as the operand at `position`, 0 or 1. Returns
    /// whether it was.
    #[inline]
    pub(crate) fn update_in_place(&mut self, op: &Op, position: usize, others: &[&Self]) -> Result<bool> {
        if Arc::strong_count(&self.value.cell) > 1
            || !self.value.is_whole()
            || with_first(self, others).iter().any(|input| !input.levels.is_empty())
        {
            return Ok(false);
        }
        let has_past = self.has_past() || others.iter().any(|other| other.has_past());
        // If the derivative needs the old values, the origin holds them, and so they are not overwritten.
        let record = has_past.then(|| {
            let mut inputs = with_first(self, others);
            inputs.swap(0, position);
            let record = Record::begin(&inputs);
            (record.origin(op, &inputs), record)
        });
        let values: SmallVec<&Value, 3> = others.iter().map(|other| &other.value).collect();
        let is_done = overwrite(op, &mut self.value, position, &values)?;
        if let Some((origin, record)) = record.filter(|_| is_done) {
            *self = record.finish(self.clone(), origin);
        }
        Ok(is_done)
    }

    /// Makes a change that the user wrote as a write. With the tape off, a leaf stays a leaf, as an optimizer needs.
    pub(crate) fn write(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let stays_leaf = self.is_leaf() && history::Tape::current() != history::Tape::On;
        let leaf = self.history.clone().filter(|_| stays_leaf);
        change(self)?;
        if let Some(leaf) = leaf.filter(|leaf| leaf.levels == self.levels && self.history.is_none()) {
            (self.history, self.is_unrecorded) = (Some(leaf), false);
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn with_first<'a>(first: &'a Tensor, others: &[&'a Tensor]) -> SmallVec<&'a Tensor, 4> {
    let mut all = SmallVec::new();
    all.push(first);
    others.iter().for_each(|&other| all.push(other));
    all
}

/// Applies a primitive to operands that suit it.
pub(crate) fn apply(op: Op, inputs: &[&Tensor]) -> Result<Tensor> {
    if inputs.iter().any(|input| input.has_past()) {
        let record = Record::begin(inputs);
        let origin = record.origin(&op, inputs);
        return Ok(record.finish(batch(op, inputs)?, origin));
    }
    batch(op, inputs)
}

/// [`apply`] for an elementwise primitive that does not depend on positions.
#[inline(always)]
pub(crate) fn apply_each<const N: usize>(op: Elementwise, inputs: [&Tensor; N]) -> Result<Tensor> {
    if inputs.iter().all(|input| input.is_plain()) {
        let (values, mut whole, mut are_whole) = (inputs.map(|input| &input.value), None, true);
        for &value in &values {
            if value.is_whole() { whole = Some(value) } else { are_whole = false }
        }
        if let Some(Value { cell, layout }) = whole {
            let op = ManuallyDrop::new(Op::Elementwise(op));
            let result = if are_whole {
                run_whole(&op, values, &layout.shape, cell.len)
            } else {
                run_small(&op, values, values.map(|value| &value.layout), &layout.shape, cell.len)
            };
            if let Some(cell) = result {
                return Ok(Tensor::from_value(Value { cell, layout: layout.clone() }));
            }
        } else if let Some(value) = run_small_transposed(op, values) {
            return Ok(Tensor::from_value(value));
        }
    }
    apply(Op::Elementwise(op), &inputs)
}

/// Reduces all of a small tensor that shows its whole memory, in its own dtype.
#[inline(always)]
pub(crate) fn reduce_whole(reduction: Reduction, tensor: &Tensor) -> Option<Tensor> {
    let value = Some(&tensor.value).filter(|value| tensor.is_plain() && value.cell.len > 1 && value.is_whole())?;
    let cell = run_whole(&ManuallyDrop::new(Op::Reduce(reduction, 0..tensor.ndim())), [value], &[], 1)?;
    Some(Tensor::from_value(Value { cell, layout: Layout::repeated(&[]) }))
}

/// [`apply`], with the result reshaped.
#[inline(always)]
pub(crate) fn apply_shaped<const N: usize>(op: Op, inputs: [&Tensor; N], shape: &[usize]) -> Result<Tensor> {
    if inputs.iter().all(|input| input.is_plain() && input.is_contiguous())
        && let len = shape.iter().fold(1usize, |len, &size| len.saturating_mul(size))
        && let Some(cell) =
            run_small(&op, inputs.map(|input| &input.value), inputs.map(|input| &input.value.layout), shape, len)
    {
        return Ok(Tensor::from_value(Value { cell, layout: Layout::contiguous(copied(shape)) }));
    }
    apply(op, &inputs)?.into_shape(shape)
}

#[inline(always)]
fn batch(op: Op, inputs: &[&Tensor]) -> Result<Tensor> {
    if inputs.iter().any(|input| !input.levels.is_empty()) {
        return run_batched(&op, inputs);
    }
    let mut values = SmallVec::<&Value, 4>::new();
    inputs.iter().for_each(|input| values.push(&input.value));
    run(op, &values).map(Tensor::from_value)
}

impl AsRef<Self> for Tensor {
    fn as_ref(&self) -> &Self {
        self
    }
}
