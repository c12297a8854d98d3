//! Matrix products: floats by cuBLAS if it is there, and the rest by a tiled kernel.

use xt_core::Result;
use xt_core::shape::count;

use crate::arguments::{Arguments, Data, Input, Type, word};
use crate::copy;
use crate::cublas::{self, Cublas, Matrices};
use crate::driver::{Address, Grid};
use crate::kernel::Template;
use crate::task::Task;

/// `SIDE` in `matmul.cuh`.
const SIDE: usize = 64;

pub fn run(task: &mut Task, a: &Input, b: &Input, out: Address) -> Result<()> {
    let (dtype, last) = (a.dtype, a.layout.shape.len() - 1);
    let (batch, rows, inner, columns) =
        (count(&a.layout.shape[..last - 1]), a.layout.shape[last - 1], a.row_len(), b.row_len());
    let sizes = [batch, rows, inner, columns].map(|size| i32::try_from(size).ok());
    if let [Some(batch), Some(rows), Some(inner), Some(columns)] = sizes
        && cublas::takes(dtype)
    {
        let (a, b) = (matrices(task, a)?, matrices(task, b)?);
        if task.state.cublas.is_none() {
            task.state.cublas = Some(Cublas::new(&task.current, task.gpu.context.stream)?);
        }
        let cublas = task.state.cublas.as_ref().expect("it was just made");
        // SAFETY: the task's operands have these sizes, and its context is current.
        if unsafe { cublas.multiply(dtype, [batch, rows, inner, columns], a, b, out)? } {
            return Ok(());
        }
    }
    let mut arguments = Arguments::new(&[Type::Element(if dtype.is_float() { dtype } else { word(dtype) })]);
    for (factor, line_axis, inner_axis) in [(a, last - 1, last), (b, last, last - 1)] {
        let layout = &factor.layout;
        arguments.words(&[task.address(factor)?]).steps(&layout.only(0..last - 1)).sizes(&[layout.shape[line_axis]]);
        arguments.words(&[layout.strides[line_axis] as u64, layout.strides[inner_axis] as u64]);
    }
    let tiles = [rows.div_ceil(SIDE), columns.div_ceil(SIDE)];
    arguments.sizes(&[inner]).divisors(&tiles).words(&[out]);
    task.launch(&Template("matmul", "MatMul"), &arguments, Grid::of_blocks(batch * tiles[0] * tiles[1]))
}

/// A factor as cuBLAS reads it, which takes a copy if its strides do not suit.
fn matrices(task: &mut Task, factor: &Input) -> Result<Matrices> {
    if let Data::At(first) = factor.data
        && let Some(matrices) = Matrices::of(first, &factor.layout)
    {
        return Ok(matrices);
    }
    // One matrix that the batch repeats is copied once.
    let (mut distinct, batch_rank) = (factor.clone(), factor.layout.shape.len() - 2);
    if factor.layout.only(0..batch_rank).merged().strides[..] == [0] {
        distinct.layout.shape[..batch_rank].fill(1);
    }
    let copy = task.scratch(factor.dtype, distinct.layout.count())?;
    copy::contiguous(task, &distinct, copy)?;
    let layout = Input::contiguous(copy, factor.dtype, &distinct.layout.shape).layout;
    Ok(Matrices::of(copy, &layout).expect("contiguous matrices suit"))
}
