//! Hidden axes, the one mechanism under `vmap` and `batch_dims`.
//!
//! A tensor's value may have leading axes that its shape does not show. Each belongs to a level, and they lie in
//! the order of their levels. A primitive is batched by giving every operand every hidden axis and shifting its own.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::history::{Origin, Record};
use crate::layout::{Layout, Span, Window};
pub use crate::level::{Level, Levels, mapped};
use crate::op::{Assembly, Op, Spans, View};
use crate::run::run;
use crate::run::value::Value;
use crate::shape::{Dims, check_size, joined, unit_axes};
use crate::{Result, Tensor, ensure};

/// The level and size of each of a tensor's hidden axes.
pub fn hidden(tensor: &Tensor) -> impl DoubleEndedIterator<Item = (Level, usize)> {
    tensor.levels.iter().copied().zip(tensor.value.layout.shape.iter().copied())
}

/// Hides the first axis, under a level that the tensor does not have.
pub fn hide(tensor: &Tensor, level: Level) -> Tensor {
    let (count, at) = (tensor.levels.len(), tensor.levels.partition_point(|&own| own < level));
    let mut layout = tensor.value.layout.clone();
    layout.shape[at..=count].rotate_right(1);
    layout.strides[at..=count].rotate_right(1);
    let levels = tensor.levels[..at].iter().chain([&level]).chain(&tensor.levels[at..]).copied().collect();
    relabelled(tensor, layout, levels, Origin::Hide(level))
}

/// Makes a level's axis the first visible one. If the tensor has none, the new axis repeats it `size` times.
///
/// # Errors
/// If the result would be too large.
pub fn reveal(tensor: &Tensor, level: Level, size: usize) -> Result<Tensor> {
    let (count, mut layout) = (tensor.levels.len(), tensor.value.layout.clone());
    if let Ok(at) = tensor.levels.binary_search(&level) {
        layout.shape[at..count].rotate_left(1);
        layout.strides[at..count].rotate_left(1);
    } else {
        layout.shape.insert(count, size);
        layout.strides.insert(count, 0);
        check_size("vmap", &layout.shape, tensor.dtype())?;
    }
    let levels = tensor.levels.iter().copied().filter(|&own| own != level).collect();
    Ok(relabelled(tensor, layout, levels, Origin::Reveal(level)))
}

fn relabelled(tensor: &Tensor, layout: Layout, levels: Levels, origin: Origin) -> Tensor {
    let result = Tensor { levels, ..Tensor::from_value(Value { cell: tensor.value.cell.clone(), layout }) };
    Record::begin(&[tensor]).finish(result, Some(origin))
}

/// Runs a primitive on operands of which some have hidden axes.
pub(crate) fn run_batched(op: &Op, inputs: &[&Tensor]) -> Result<Tensor> {
    let mut axes = SmallVec::<(Level, usize), 4>::new();
    for (level, size) in inputs.iter().flat_map(|input| hidden(input)) {
        match axes.binary_search_by_key(&level, |axis| axis.0) {
            Err(at) => axes.insert(at, (level, size)),
            Ok(at) if axes[at].1 == 1 => axes[at].1 = size,
            Ok(at) => {
                let all = || inputs.iter().map(|input| input.batch_dims()).collect::<Vec<_>>();
                ensure!(
                    size == 1 || size == axes[at].1,
                    Shape,
                    op.name(),
                    "cannot broadcast the batch_dims {:?}",
                    all()
                );
            }
        }
    }
    let sizes: Dims = axes.iter().map(|axis| axis.1).collect();
    let rank = if let Op::View(View::Broadcast(shape)) = op { shape.len() } else { 0 };
    let aligned = |input: &&Tensor| {
        let (own, count) = (&input.value.layout, input.levels.len());
        let stride = |(level, _): &(Level, usize)| {
            input.levels.binary_search(level).ok().filter(|&at| own.shape[at] > 1).map_or(0, |at| own.strides[at])
        };
        let added = rank.saturating_sub(input.ndim());
        let shape = joined(&[&sizes, &unit_axes(added), input.shape()]);
        check_size(op.name(), &shape, input.dtype())?;
        let strides = axes.iter().map(stride).chain((0..added).map(|_| 0)).chain(own.strides[count..].iter().copied());
        Ok(Value {
            cell: input.value.cell.clone(),
            layout: Layout { shape, strides: strides.collect(), offset: own.offset },
        })
    };
    let values = inputs.iter().map(aligned).collect::<Result<SmallVec<Value, 3>>>()?;
    let value = run(shifted(op, &sizes), &values.iter().collect::<SmallVec<&Value, 3>>())?;
    let widest = inputs.iter().find(|input| input.levels.len() == axes.len());
    let levels = widest.map_or_else(|| axes.iter().map(|axis| axis.0).collect(), |input| input.levels.clone());
    Ok(Tensor { levels, ..Tensor::from_value(value) })
}

/// The same primitive for operands with these extra leading axes.
fn shifted(op: &Op, sizes: &[usize]) -> Op {
    let by = sizes.len();
    let spans = |spans: &[Span]| -> Spans {
        sizes.iter().map(|&size| Span::new(0, size)).chain(spans.iter().copied()).collect()
    };
    match op {
        Op::View(View::Reshape(shape)) => Op::View(View::Reshape(joined(&[sizes, shape]))),
        Op::View(View::Broadcast(shape)) => Op::View(View::Broadcast(joined(&[sizes, shape]))),
        Op::View(View::Permute(axes)) => {
            Op::View(View::Permute((0..by).chain(axes.iter().map(|axis| axis + by)).collect()))
        }
        Op::View(View::Slice(own)) => Op::View(View::Slice(spans(own))),
        Op::View(View::Window(window)) => Op::View(View::Window(Window { axis: window.axis + by, ..*window })),
        Op::WriteSlice(write, own) => Op::WriteSlice(*write, spans(own)),
        Op::Reduce(reduction, axes) => Op::Reduce(*reduction, axes.start + by..axes.end + by),
        Op::Scan(reduction, axis) => Op::Scan(*reduction, axis + by),
        Op::Assemble(own) => {
            let spans = own.spans.chunks(own.shape.len()).flat_map(spans).collect();
            Op::Assemble(Arc::new(Assembly { name: own.name, shape: joined(&[sizes, &own.shape]), spans }))
        }
        Op::Gather { axis } => Op::Gather { axis: axis + by },
        Op::Scatter { write, axis } => Op::Scatter { write: *write, axis: axis + by },
        Op::Elementwise(_)
        | Op::View(View::Diagonal(_))
        | Op::ArgReduce(_)
        | Op::Softmax { .. }
        | Op::Sort(_)
        | Op::Search { .. }
        | Op::Transfer(_)
        | Op::MatMul => op.clone(),
        Op::Compress(_) | Op::Nonzero(_) => unreachable!("a shape that depends on data is never batched"),
    }
}

impl Tensor {
    /// The sizes of the leading axes that operations map over and [`shape`](Self::shape) does not show.
    ///
    /// ```
    /// assert_eq!(xt::make().batch_dims([8]).zeros([3])?.batch_dims(), [8]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    pub fn batch_dims(&self) -> &[usize] {
        &self.value.layout.shape[..self.levels.partition_point(|level| level.is_batch_dim())]
    }

    /// Turns the first `count` axes into the last of the `batch_dims`.
    ///
    /// ```
    /// let rows = xt::tensor![[1, 2], [3, 4]].hide_batch_dims(1)?;
    /// assert_eq!((rows.batch_dims(), rows.shape()), (&[2][..], &[2][..]));
    /// assert_eq!(rows.sum(..)?.reveal_batch_dims(), xt::tensor![3, 7]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tensor has fewer axes.
    pub fn hide_batch_dims(&self, count: usize) -> Result<Self> {
        let shape = self.shape();
        ensure!(count <= shape.len(), Axis, "hide_batch_dims", "cannot hide {count} axes of {shape:?}");
        let levels = Level::of_batch_dims(self.batch_dims().len() + count);
        Ok(levels.fold(self.reveal_batch_dims(), |tensor, level| hide(&tensor, level)))
    }

    /// Turns all `batch_dims` into leading axes.
    ///
    /// ```
    /// assert_eq!(xt::make().batch_dims([8]).zeros([3])?.reveal_batch_dims().shape(), [8, 3]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    pub fn reveal_batch_dims(&self) -> Self {
        let axes = hidden(self).filter(|axis| axis.0.is_batch_dim());
        axes.rfold(self.clone(), |tensor, (level, size)| reveal(&tensor, level, size).expect("the size is unchanged"))
    }

    /// Refuses a tensor with hidden axes, for an operation that needs one example's values.
    pub(crate) fn check_unbatched(&self, operation: &'static str) -> Result<()> {
        let dims = self.batch_dims();
        ensure!(
            dims.is_empty(),
            Transform,
            operation,
            "the tensor has batch_dims {dims:?}; call `reveal_batch_dims` first"
        );
        ensure!(
            self.levels.is_empty(),
            Transform,
            operation,
            "needs the values of one example, but under `vmap` the tensor stands for all of them; \
             return it and do this outside, or use `select` in place of a branch or a mask"
        );
        Ok(())
    }
}
