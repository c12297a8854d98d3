//! The derivative of each primitive, in tensor operations, so that it can be differentiated and batched in turn.

mod elementwise;
mod products;

use std::sync::Arc;

use xt_core::batch::{hidden, reveal};
use xt_core::history::Node;
use xt_core::layout::{Span, Window};
use xt_core::op::{Binary, Elementwise, Op, Reduction, Spans, View, Write};
use xt_core::primitive::{self, constant};
use xt_core::shape::{Dims, inverse, unit_axes};
use xt_core::{DType, Keep, Result, Tensor, select};

use crate::gradients::Gradients;

/// The gradient of windows is a write for each place in one, or past this many a single scatter.
const MOST_PLACES: usize = 256;

/// What a node kept for its derivative.
pub struct Saved<'a> {
    node: &'a Arc<Node>,
    inputs: &'a [Option<Tensor>],
    /// The dtype in which the rule computes.
    dtype: DType,
}

impl Saved<'_> {
    fn raw(&self, at: usize) -> &Tensor {
        self.inputs[at].as_ref().expect("history keeps what the derivative needs")
    }

    fn input(&self, at: usize) -> Tensor {
        self.raw(at).cast(self.dtype)
    }

    fn output(&self) -> Tensor {
        self.node.output().expect("history keeps what the derivative needs").cast(self.dtype)
    }

    /// The operands that are indices.
    fn indices(&self) -> Vec<&Tensor> {
        self.inputs.iter().flatten().collect()
    }
}

fn apply(op: Op, first: &Tensor, others: &[&Tensor]) -> Result<Tensor> {
    apply_onto(op, first.clone(), others)
}

fn apply_onto(op: Op, first: Tensor, others: &[&Tensor]) -> Result<Tensor> {
    // SAFETY: each rule gives a primitive operands of the shapes that a checked one had, or their transposes.
    unsafe { primitive::apply_onto(op, first, others) }
}

/// Adds to the gradients of a primitive's operands, given that of its result.
pub fn pass_on(
    op: &Op,
    node: &Arc<Node>,
    inputs: &[Option<Tensor>],
    g: Tensor,
    gradients: &mut Gradients,
) -> Result<()> {
    // A formula on 16-bit floats rounds once.
    let is_formula = matches!(op, Op::Elementwise(Elementwise::Unary(_) | Elementwise::Binary(_)))
        && !matches!(op, Op::Elementwise(Elementwise::Binary(Binary::Add | Binary::Sub | Binary::Mul)));
    let saved = Saved { node, inputs, dtype: if is_formula { node.dtype.widened() } else { node.dtype } };
    let g = if saved.dtype == node.dtype { g } else { g.cast(saved.dtype) };
    // A product's second operand is mostly a weight. Its gradient goes first, so that the saved activations are freed
    // before their own gradient needs memory.
    for at in (0..node.parents.len()).map(|at| if matches!(op, Op::MatMul) { 1 - at } else { at }) {
        let Some(parent) = node.parents[at].as_deref().filter(|parent| gradients.wants(parent)) else { continue };
        if let Some(gradient) = of_operand(op, at, parent, &saved, &g, gradients)? {
            gradients
                .add(parent, if gradient.dtype() == parent.dtype { gradient } else { gradient.cast(parent.dtype) })?;
        }
    }
    Ok(())
}

/// The gradient of one operand, or `None` if it is zero or has been added already.
fn of_operand(
    op: &Op,
    at: usize,
    parent: &Node,
    saved: &Saved<'_>,
    g: &Tensor,
    gradients: &mut Gradients,
) -> Result<Option<Tensor>> {
    let shape = parent.visible_shape();
    let zeros = |shape: &[usize]| constant(g, 0, g.dtype(), shape);
    let slice = |spans: Spans| apply(Op::View(View::Slice(spans)), g, &[]);
    Ok(Some(match op {
        Op::Elementwise(Elementwise::Unary(function)) => return elementwise::unary(*function, saved, g),
        Op::Elementwise(Elementwise::Binary(function)) => return elementwise::binary(*function, at, saved, g),
        Op::Elementwise(Elementwise::Select) if at == 1 => select(saved.raw(0), g, 0)?,
        Op::Elementwise(Elementwise::Select) => select(saved.raw(0), 0, g)?,
        Op::Elementwise(Elementwise::Cast(_)) => g.clone(),
        Op::View(View::Reshape(_)) => g.reshape(shape)?,
        Op::View(View::Permute(axes)) => g.permute(inverse(axes))?,
        Op::View(View::Broadcast(to)) => {
            let added = to.len() - shape.len();
            let axes: Dims = (0..to.len()).filter(|&axis| axis < added || shape[axis - added] != to[axis]).collect();
            let sums = g.sum(axes)?;
            if sums.shape() == shape { sums } else { sums.reshape(shape)? }
        }
        // A slice of everything only flips some axes, and so undoes itself.
        Op::View(View::Slice(spans)) if g.shape() == shape => slice(spans.clone())?,
        Op::View(View::Slice(spans)) => {
            add_at(parent, g, &[], gradients, Op::WriteSlice(Write::Add, spans.clone()))?;
            return Ok(None);
        }
        Op::View(View::Window(_)) if g.numel() == 0 => zeros(shape)?,
        Op::View(View::Window(window)) if window.size > MOST_PLACES => {
            let (axis, positions) = (window.axis, g.device().make().dtype(DType::Int64).ndarange(shape[window.axis])?);
            let read = positions.dilated_windows(Window { axis: 0, ..*window })?.reshape(-1)?;
            let g = g.flatten_axes(axis, axis + 1)?;
            return scatter(parent, &g, axis, &[&read.broadcast_to(&g.shape()[..=axis])?], gradients);
        }
        Op::View(View::Window(window)) => {
            for (place, part) in g.split(&vec![1; window.size], window.axis)?.iter().enumerate() {
                let mut spans: Spans = shape.iter().map(|&size| Span::new(0, size)).collect();
                spans[window.axis] = window.span(place, shape[window.axis]);
                add_at(parent, &part.squeeze(window.axis)?, &[], gradients, Op::WriteSlice(Write::Add, spans))?;
            }
            return Ok(None);
        }
        Op::View(View::Diagonal(k)) => {
            let (batch, &[rows, columns]) = shape.split_last_chunk().expect("a diagonal is of matrices");
            let diagonal = Span::diagonal(rows, columns, *k);
            let spans = batch.iter().map(|&size| Span::new(0, size)).chain([diagonal]).collect();
            apply(Op::WriteSlice(Write::Set, spans), &zeros(&[batch, &[rows * columns]].concat())?, &[g])?
                .reshape(shape)?
        }
        Op::Reduce(Reduction::Sum, _) => g.broadcast_to(shape)?,
        Op::Reduce(Reduction::Prod, axes) => g * products::of_others(saved.raw(0), axes)?,
        Op::Reduce(Reduction::Min | Reduction::Max, axes) => {
            let is_extreme = saved.raw(0).equal(saved.output())?.cast(g.dtype());
            g / is_extreme.sum(Keep(Dims::from_iter(axes.clone())))? * is_extreme
        }
        Op::Scan(Reduction::Prod, axis) => products::of_cumprod(saved.raw(0), g, *axis)?,
        Op::Scan(_, axis) => g.flip(*axis)?.cumsum(*axis)?.flip(*axis)?,
        Op::Softmax { log: true } => g - saved.output().exp() * g.sum(Keep(-1))?,
        Op::Softmax { log: false } => saved.output() * (g - (g * saved.output()).sum(Keep(-1))?),
        Op::Assemble(assembly) => slice(assembly.slice(at).into())?,
        Op::WriteSlice(Write::Add, _) | Op::Scatter { write: Write::Add, .. } if at == 0 => g.clone(),
        Op::WriteSlice(_, spans) if at == 0 => {
            apply(op.clone(), g, &[&zeros(&Dims::from_iter(spans.iter().map(|span| span.len)))?])?
        }
        Op::WriteSlice(_, spans) => slice(spans.clone())?,
        Op::Gather { axis } => return scatter(parent, g, *axis, &saved.indices(), gradients),
        Op::Scatter { axis, .. } if at == 0 => {
            let indices = saved.indices();
            let written = zeros(&[indices[0].shape(), &shape[axis + indices.len()..]].concat())?;
            apply(op.clone(), g, &[&indices[..], &[&written]].concat())?
        }
        Op::Scatter { write, axis } => {
            let picked = apply(Op::Gather { axis: *axis }, g, &saved.indices())?;
            if *write == Write::Add { picked } else { select(&last_writes(g, *axis, &saved.indices())?, picked, 0)? }
        }
        Op::Compress(count) => {
            let places = apply(Op::Nonzero(*count), &saved.raw(1).flatten(), &[])?.flatten();
            let flat = zeros(&[xt_core::shape::count(shape)])?;
            apply(Op::Scatter { write: Write::Set, axis: 0 }, &flat, &[&places, g])?.reshape(shape)?
        }
        Op::Transfer(_) => g.to_device(parent.device)?,
        Op::MatMul if at == 0 => summed_product(g.clone(), saved.raw(1).swapaxes(-1, -2)?, parent, gradients)?,
        Op::MatMul => summed_product(saved.raw(0).swapaxes(-1, -2)?, g.clone(), parent, gradients)?,
        Op::Elementwise(Elementwise::Iota | Elementwise::Random { .. } | Elementwise::Compare(_))
        | Op::ArgReduce(_)
        | Op::Sort(_)
        | Op::Search { .. }
        | Op::Nonzero(_) => unreachable!("no such result is recorded"),
    }))
}

/// Adds to a part of a node's gradient in place, so that many small parts take linear time.
fn add_at(parent: &Node, g: &Tensor, indices: &[&Tensor], gradients: &mut Gradients, op: Op) -> Result<()> {
    let wide = g.dtype().widened();
    let widened = |tensor: Tensor| if tensor.dtype() == wide { tensor } else { tensor.cast(wide) };
    let zeros = || constant(g, 0, wide, parent.visible_shape());
    let is_summed = |index: &&Tensor| hidden(index).any(|(level, _)| !parent.levels.contains(&level));
    if indices.iter().any(is_summed) {
        let whole = apply_onto(op, zeros()?, &[indices, &[&g.cast(wide)]].concat())?;
        return gradients.add(parent, if wide == parent.dtype { whole } else { whole.cast(parent.dtype) });
    }
    let g = if hidden(g).count() == 0 { g.clone() } else { gradients.gathered(parent, widened(g.clone()))? };
    let added = |sum: Option<Tensor>| {
        apply_onto(op.clone(), sum.map(widened).map_or_else(zeros, Ok)?, &[indices, &[&widened(g.clone())]].concat())
    };
    let Op::WriteSlice(_, spans) = &op else { return gradients.update(parent, added) };
    gradients.update_slice(parent, spans, |sum, is_untouched| {
        if !is_untouched {
            return added(sum);
        }
        // There is nothing to add to, and so no need for a wider dtype.
        let sum = sum.map_or_else(|| constant(&g, 0, g.dtype(), parent.visible_shape()), Ok)?;
        if sum.dtype() == g.dtype() {
            apply_onto(Op::WriteSlice(Write::Set, spans.clone()), sum, &[&g])
        } else {
            added(Some(sum))
        }
    })
}

/// Adds to where a gather read. If each example read one shared tensor by its own indices, all write to one gradient.
fn scatter(
    parent: &Node,
    g: &Tensor,
    axis: usize,
    indices: &[&Tensor],
    gradients: &mut Gradients,
) -> Result<Option<Tensor>> {
    let is_shared = |axis: &(_, usize)| gradients.sums_over(parent, axis.0);
    if let Some((level, size)) = indices.iter().flat_map(|index| hidden(index)).find(is_shared) {
        let merged = |tensor: &Tensor| reveal(tensor, level, size)?.moveaxis(0, axis)?.flatten_axes(axis, axis + 1);
        let indices = indices.iter().map(|index| merged(index)).collect::<Result<Vec<_>>>()?;
        return scatter(parent, &merged(g)?, axis, &Vec::from_iter(&indices), gradients);
    }
    add_at(parent, g, indices, gradients, Op::Scatter { write: Write::Add, axis }).map(|()| None)
}

/// Which of a scatter's writes no later one overwrote, in a shape that broadcasts to its values.
fn last_writes(target: &Tensor, axis: usize, indices: &[&Tensor]) -> Result<Tensor> {
    let (picks, rank) = (indices[0].shape(), axis + indices.len());
    let order = target.device().make().dtype(DType::Int64).ndarange(picks[axis])?.broadcast_to(picks)?;
    let places = constant(target, 0, DType::Int64, &target.shape()[..rank])?;
    let winners = apply(Op::Scatter { write: Write::Set, axis }, &places, &[indices, &[&order]].concat())?;
    let is_last = apply(Op::Gather { axis }, &winners, indices)?.equal(order)?;
    is_last.reshape([picks, &unit_axes(target.ndim() - rank)].concat())
}

/// `a` times `b`. Hidden axes that the parent's gradient sums over join the inner axis, so that no example has a
/// product of its own.
fn summed_product(mut a: Tensor, mut b: Tensor, parent: &Node, gradients: &Gradients) -> Result<Tensor> {
    for (level, size) in hidden(&a).filter(|axis| hidden(&b).any(|other| other == *axis)).collect::<Vec<_>>() {
        if gradients.sums_over(parent, level) {
            a = reveal(&a, level, size)?.moveaxis(0, -2)?.flatten_axes(-2, -1)?;
            b = reveal(&b, level, size)?.moveaxis(0, -3)?.flatten_axes(-3, -2)?;
        }
    }
    a.matmul(&b)
}
