//! Computing only once what a broadcast repeats.

use smallvec::SmallVec;

use super::order::{Run, depends_on_position};
use super::value::Value;
use crate::layout::{Layout, Span};
use crate::op::{Binary, Elementwise, Op, Reduction, Sort};
use crate::shape::{check_size, count};
use crate::{DType, Result};

/// Fewer elements take less time than it does to find their repeats.
const MIN_LEN: usize = 2048;

/// A quick step must save this many additions an element, since its repeats may take a copy to write out.
const MIN_SAVING: usize = 8;

/// Runs a primitive on one position of each axis along which all its operands repeat. The result repeats there too.
#[inline]
pub(super) fn once(op: &Op, inputs: &[&Value], run: Run) -> Option<Result<Value>> {
    let first = &inputs[0].layout;
    if first.strides.contains(&0) && first.count() >= MIN_LEN { collapsed(op, inputs, run) } else { None }
}

fn collapsed(op: &Op, inputs: &[&Value], run: Run) -> Option<Result<Value>> {
    let (shape, dtype) = (&inputs[0].layout.shape, inputs[0].cell.dtype);
    // The axes on which every position counts.
    let needed = match op {
        Op::Elementwise(op) if depends_on_position(*op) || *op == Elementwise::Cast(dtype) => return None,
        Op::Reduce(Reduction::Prod, axes) => axes.clone(),
        Op::Scan(_, axis) => *axis..axis + 1,
        Op::Sort(sort) if inputs[0].layout.strides.last() == Some(&0) => {
            return Some(sorted_ties(sort, inputs[0], run));
        }
        Op::Softmax { .. } | Op::Sort(_) => shape.len() - 1..shape.len(),
        Op::Elementwise(_) | Op::Reduce(..) | Op::ArgReduce(_) => 0..0,
        _ => return None,
    };
    let repeats = |axis: usize| !needed.contains(&axis) && inputs.iter().all(|input| input.layout.strides[axis] == 0);
    let mut distinct = shape.clone();
    (0..shape.len()).filter(|&axis| repeats(axis)).for_each(|axis| distinct[axis] = 1);
    let least = match op {
        Op::Elementwise(op) => MIN_SAVING / op.cost().max(1),
        Op::Scan(..) => MIN_SAVING / 2,
        _ => 0,
    };
    let is_worthwhile = count(shape) / count(&distinct) >= least.max(2);
    // Constants take no memory to read, and fuse with whatever follows.
    if !is_worthwhile || inputs.iter().all(|input| input.layout.is_repeated()) {
        return None;
    }
    let part = |input: &&Value| Value {
        cell: input.cell.clone(),
        layout: Layout { shape: distinct.clone(), ..input.layout.clone() },
    };
    let parts: SmallVec<Value, 3> = inputs.iter().map(part).collect();
    Some(run(op.clone(), &SmallVec::<&Value, 3>::from_iter(&parts)).and_then(|mut result| {
        if let Op::Reduce(Reduction::Sum, axes) = op
            && let times @ 2.. = axes.clone().map(|axis| shape[axis] / distinct[axis]).product::<usize>()
        {
            let times = Value::constant(times.into(), dtype, result.cell.device, &result.layout.shape);
            result = run(Op::Elementwise(Elementwise::Binary(Binary::Mul)), &[&result, &times])?;
        }
        let whole = op.shape(shape, shape, inputs.len());
        check_size(op.name(), &whole, result.cell.dtype)?;
        Ok(Value { layout: result.layout.broadcast(&whole), ..result })
    }))
}

/// Sorts rows that each repeat one element, which a stable sort leaves where they are.
fn sorted_ties(sort: &Sort, rows: &Value, run: Run) -> Result<Value> {
    let mut shape = rows.layout.shape.clone();
    *shape.last_mut().expect("there are rows") = sort.ranks.len();
    if !sort.indices {
        return Ok(Value { cell: rows.cell.clone(), layout: Layout { shape, ..rows.layout.clone() } });
    }
    check_size("argsort", &shape, DType::Int64)?;
    let zeros = Value::constant(0.into(), DType::Int64, rows.cell.device, &[sort.ranks.end]);
    let places = run(Op::Elementwise(Elementwise::Iota), &[&zeros])?;
    let kept = places.layout.sliced(&[Span::new(sort.ranks.start, sort.ranks.len())]);
    Ok(Value { layout: kept.broadcast(&shape), ..places })
}
