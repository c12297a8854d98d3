//! Picking elements by tensors of indices.

use smallvec::SmallVec;

use crate::backend::index_fault;
use crate::layout::Layout;
use crate::op::{Op, Write};
use crate::run::MIN_TABLE;
use crate::run::small::run_small;
use crate::run::value::Value;
use crate::shape::{Axes, Dims, broadcast_shapes, check_axis, copied, count, joined};
use crate::tensor::{apply, with_first};
use crate::{DType, IntoAxes, IntoAxis, Result, Tensor, ensure, error};

/// So many indices are checked sooner by reductions, which use all cores.
const MANY_INDICES: usize = 128 << 10;

/// Checked indices into neighbouring axes of a shape.
pub(super) struct Picks {
    axis: usize,
    /// As the primitives take them.
    indices: SmallVec<Tensor, 2>,
    /// The shape of what is picked, with the indices' axes merged and as they are.
    flat: Dims,
    pub shape: Dims,
}

impl Picks {
    pub fn new(name: &'static str, of: &[usize], axis: usize, indices: &[Tensor]) -> Result<Self> {
        let shapes = || indices.iter().map(Tensor::shape);
        let apart = |_| error!(Index, name, "cannot broadcast indices of the shapes {:?}", Vec::from_iter(shapes()));
        let picked = shapes().try_fold(Dims::new(), |all, own| broadcast_shapes(name, &all, own)).map_err(apart)?;
        let (before, after) = (&of[..axis], &of[axis + indices.len()..]);
        let shape = joined(&[before, &picked, after]);
        crate::shape::check_size(name, &shape, DType::Bool)?;
        let lined_up = |(indices, &size): (&Tensor, &usize)| {
            let indices = checked(name, indices, (count(&picked) > 0).then_some(size))?;
            indices
                .expanded(name, &picked)?
                .into_shape(&[count(&picked)])?
                .expanded(name, &joined(&[before, &[count(&picked)]]))
        };
        let indices = indices.iter().zip(&of[axis..]).map(lined_up).collect::<Result<_>>()?;
        Ok(Self { axis, indices, flat: joined(&[before, &[count(&picked)], after]), shape })
    }

    pub fn gather(&self, tensor: &Tensor) -> Result<Tensor> {
        let indices: SmallVec<&Tensor, 3> = self.indices.iter().collect();
        apply(Op::Gather { axis: self.axis }, &with_first(tensor, &indices))?.into_shape(&self.shape)
    }

    /// Writes a value of the picked shape.
    pub fn scatter(&self, write: Write, target: &mut Tensor, value: Tensor) -> Result<()> {
        // With a pending operand, the write would go to a copy of the target.
        let operands = self.indices.iter().cloned().chain([value.into_shape(&self.flat)?]);
        let operands: SmallVec<Tensor, 3> = operands.map(Tensor::computed_unless_traced).collect::<Result<_>>()?;
        target.update(Op::Scatter { write, axis: self.axis }, &SmallVec::<_, 3>::from_iter(&operands))
    }
}

/// Indices as `int64`. Those that the host can read are checked against a size now, and the others by the kernel.
fn checked(name: &'static str, indices: &Tensor, size: Option<usize>) -> Result<Tensor> {
    let dtype = indices.dtype();
    ensure!(dtype.is_integer(), DType, name, "indices must be integers, but these are {dtype}");
    // The cast would wrap a huge index to a negative one, which counts from the end.
    let indices =
        if dtype == DType::UInt64 { indices.minimum(i64::MAX)? } else { indices.clone() }.to_dtype(DType::Int64)?;
    if let Some(size) = size.filter(|_| indices.is_cpu() && !indices.is_traced()) {
        let all = Tensor::from_value(indices.value.clone());
        if all.numel() >= MANY_INDICES {
            let (least, greatest) = (all.min(..)?, all.max(..)?);
            if least.item::<i64>()? >= -(size as i64) && greatest.item::<i64>()? < size as i64 {
                return Ok(indices);
            }
        }
        let all = all.contiguous()?;
        let (all, size) = (bytemuck::cast_slice::<u8, i64>(all.host_bytes(name)?), size as i64);
        // Negative for an index out of range. Unlike a comparison, this vectorises on every processor.
        let margin = |index: i64| index.wrapping_add(size) | (size - 1).wrapping_sub(index);
        if all.iter().fold(0, |margins, &index| margins | margin(index)) < 0 {
            let index = all.iter().copied().find(|&index| margin(index) < 0).expect("one margin is negative");
            return Err(index_fault(name, index, size as usize));
        }
    }
    Ok(indices)
}

impl Tensor {
    /// Picks along an axis, which the indices' axes replace. With `..` for the axis, the tensor is flattened first.
    ///
    /// ```
    /// let table = xt::tensor![[1, 2], [3, 4]];
    /// assert_eq!(table.take(&xt::tensor![1, 1, 0], 0)?, xt::tensor![[3, 4], [3, 4], [1, 2]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis or an index is out of range, or the indices are not integers.
    #[doc(alias = "index_select")]
    pub fn take(&self, indices: &Self, axis: impl IntoAxes) -> Result<Self> {
        self.taken(indices, &axis.into_axes())
    }

    fn taken(&self, indices: &Self, axis: &Axes) -> Result<Self> {
        let (tensor, axis) = self.along("take", axis)?;
        if let Some(taken) = tensor.taken_at_once(indices, axis) {
            return Ok(taken);
        }
        Picks::new("take", tensor.shape(), axis, std::slice::from_ref(indices))?.gather(&tensor)
    }

    /// The short way for a few picks by a vector, whose indices the kernel checks.
    fn taken_at_once(&self, indices: &Self, axis: usize) -> Option<Self> {
        let (&[len], DType::Int64) = (indices.shape(), indices.dtype()) else { return None };
        if !self.is_plain() || !indices.is_plain() || self.numel() >= MIN_TABLE && !self.is_contiguous() {
            return None;
        }
        let mut shape = copied(self.shape());
        shape[axis] = len;
        let results = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        let (values, shared) = ([&self.value, &indices.value], indices.value.layout.broadcast(&shape[..=axis]));
        let cell = run_small(&Op::Gather { axis }, values, [&self.value.layout, &shared], &shape, results)?;
        Some(Self::from_value(Value { cell, layout: Layout::contiguous(shape) }))
    }

    /// Picks along an axis with indices of the same rank, each row from its own row. The other axes broadcast.
    ///
    /// ```
    /// let x = xt::tensor![[1, 2], [3, 4]];
    /// assert_eq!(x.take_along_axis(&xt::tensor![[1], [0]], 1)?, xt::tensor![[2], [3]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis or an index is out of range, the indices are not integers, or the shapes do not match.
    #[doc(alias = "gather")]
    pub fn take_along_axis(&self, indices: &Self, axis: impl IntoAxis) -> Result<Self> {
        self.taken_along(indices, axis.into_axis())
    }

    fn taken_along(&self, indices: &Self, axis: isize) -> Result<Self> {
        let (name, own, given) = ("take_along_axis", self.shape(), indices.shape());
        let axis = check_axis(name, axis, own)?;
        let apart = || error!(Shape, name, "indices of shape {given:?} do not match {own:?} outside axis {axis}");
        if own.len() != given.len() {
            return Err(apart());
        }
        let last = own.len() - 1;
        let others = |shape: &[usize]| joined(&[&shape[..axis], &shape[axis + 1..]]);
        let batch = broadcast_shapes(name, &others(own), &others(given)).map_err(|_| apart())?;
        let spread =
            |tensor: &Self| tensor.moveaxis(axis, last)?.expanded(name, &joined(&[&batch, &[tensor.shape()[axis]]]));
        let gather = |size: Option<usize>| {
            let picks = spread(&checked(name, indices, size)?)?;
            apply(Op::Gather { axis: last }, &[&spread(self)?, &picks])?.moveaxis(last, axis)
        };
        // The kernel checks the indices too, so to run it now saves a pass over many. A fault is then found again.
        let is_now = indices.numel() >= MANY_INDICES && self.is_cpu() && !self.is_traced() && !indices.is_traced();
        if is_now && let Ok(taken) = gather(None).and_then(Self::computed) {
            return Ok(taken);
        }
        gather((!batch.contains(&0)).then_some(own[axis]))
    }

    /// Adds each slice of `source` along an axis to the slice that its index names. Repeats accumulate.
    ///
    /// ```
    /// let counts = xt::zeros([3]).index_add(&xt::tensor![2, 0, 2], &xt::ones([3]), 0)?;
    /// assert_eq!(counts, xt::tensor![1.0, 0.0, 2.0]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the indices are not a vector of integers in range, or `source` lacks exactly one slice for each.
    #[doc(alias = "scatter_add")]
    pub fn index_add(&self, indices: &Self, source: &Self, axis: impl IntoAxis) -> Result<Self> {
        let (name, axis) = ("index_add", check_axis("index_add", axis.into_axis(), self.shape())?);
        ensure!(
            indices.ndim() == 1,
            Shape,
            name,
            "the indices must be a vector, but have the shape {:?}",
            indices.shape()
        );
        let picks = Picks::new(name, self.shape(), axis, std::slice::from_ref(indices))?;
        let (given, needed) = (source.shape(), &picks.shape);
        ensure!(*given == needed[..], Shape, name, "the source has the shape {given:?}, but must have {needed:?}");
        let source = source.to_dtype(self.dtype())?.to_dtype(self.dtype().widened())?;
        self.computing_wide(|target| {
            apply(Op::Scatter { write: Write::Add, axis }, &[target, &picks.indices[0], &source])
        })
    }

    /// The coordinates of the elements that are not zero, as `[count, ndim]`, in row-major order.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[0, 7], [8, 0]].nonzero()?, xt::tensor![[0, 1], [1, 0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// Under `jit` or `vmap`, where the count cannot be known.
    #[doc(alias = "argwhere")]
    pub fn nonzero(&self) -> Result<Self> {
        self.to_dtype(DType::Bool)?.coordinates("nonzero")
    }

    pub(super) fn coordinates(&self, name: &'static str) -> Result<Self> {
        self.primitive(Op::Nonzero(self.count_true(name)?))
    }

    /// Checks that the values, on which a result's shape depends, can be read.
    pub(crate) fn check_known(&self, name: &'static str, advice: &str) -> Result<()> {
        self.check_unbatched(name)?;
        ensure!(!self.is_traced(), Transform, name, "the result's shape depends on values that `jit` traces; {advice}");
        Ok(())
    }

    /// The number of true elements of a mask, which decides a result's shape.
    pub(crate) fn count_true(&self, name: &'static str) -> Result<usize> {
        let advice = if name == "delete" {
            "call `delete_unique` if no index repeats"
        } else {
            "use `select` or `masked_fill`, which keep the shape, or do this outside `jit`"
        };
        self.check_known(name, advice)?;
        let dtype = if u32::try_from(self.numel()).is_ok() { DType::UInt32 } else { DType::UInt64 };
        let total = self.to_dtype(dtype)?.primitive(Op::Reduce(crate::op::Reduction::Sum, 0..self.ndim()))?;
        Ok(total.item::<u64>()? as usize)
    }
}
