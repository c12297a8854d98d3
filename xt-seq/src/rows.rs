//! Moving the rows of a tensor, which are its slices along the first axis.

use xt_core::backend::out_of_memory;
use xt_core::{DType, Result, Tensor, ensure};

/// An empty list with room for `len` positions.
pub fn reserved<T>(name: &'static str, len: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(len).map_err(|_| out_of_memory(name, DType::Int64, len))?;
    Ok(list)
}

/// Positions, as indices on the device of `beside`.
pub fn indices(name: &'static str, beside: &Tensor, len: usize, fill: impl FnOnce(&mut Vec<i64>)) -> Result<Tensor> {
    let mut positions = reserved(name, len)?;
    fill(&mut positions);
    beside.device().make().tensor(xt_core::ndarray::Array1::from(positions))
}

/// The rows at the `len` positions that `fill` lists.
pub fn pick(name: &'static str, rows: &Tensor, len: usize, fill: impl FnOnce(&mut Vec<i64>)) -> Result<Tensor> {
    rows.take(&indices(name, rows, len, fill)?, 0).map_err(|error| error.within(name))
}

/// The rows in another order.
pub fn reorder(name: &'static str, rows: &Tensor, order: &[usize]) -> Result<Tensor> {
    if order.is_sorted() {
        return Ok(rows.clone());
    }
    pick(name, rows, order.len(), |list| list.extend(order.iter().map(|&at| at as i64)))
}

/// Where each run starts, if runs of these sizes follow each other.
pub fn starts(sizes: &[usize]) -> impl Iterator<Item = usize> {
    sizes.iter().scan(0, |end: &mut usize, &size| Some(std::mem::replace(end, end.saturating_add(size))))
}

/// The lengths of sequences, which must agree in their other axes.
pub fn lengths_of(name: &'static str, sequences: &[&Tensor]) -> Result<Vec<usize>> {
    ensure!(!sequences.is_empty(), Argument, name, "needs at least one sequence");
    let length = |(at, sequence): (usize, &&Tensor)| {
        let (first, shape) = (sequences[0].shape(), sequence.shape());
        ensure!(!shape.is_empty(), Shape, name, "sequence {at} has rank 0, and so no length");
        ensure!(
            shape[1..] == first[1..],
            Shape,
            name,
            "sequence {at} is {shape:?} and the first {first:?}, but only their lengths may differ"
        );
        Ok(shape[0])
    };
    sequences.iter().enumerate().map(length).collect()
}
