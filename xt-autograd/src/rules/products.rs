//! Derivatives of products along an axis. They never divide, and so hold where elements are zero.

use std::ops::Range;

use xt_core::{Result, Tensor, concatenate, ix};

/// Moves the elements of each row by some places toward its end, or if negative its start, and fills the gap.
fn shifted(rows: &Tensor, places: isize, fill: i64) -> Result<Tensor> {
    let len = rows.shape()[rows.ndim() - 1] as isize;
    let gap = xt_core::primitive::constant(rows, fill, rows.dtype(), rows.shape())?.index(ix![..., ..places.abs()])?;
    if places > 0 {
        concatenate([gap, rows.index(ix![..., ..(len - places).max(0)])?], -1)
    } else {
        concatenate([rows.index(ix![..., -places..])?, gap], -1)
    }
}

/// For each element, the product of those before it in its row.
fn before(rows: &Tensor) -> Result<Tensor> {
    shifted(rows, 1, 1)?.cumprod(-1)
}

/// For each element, the product of the others over some axes.
pub fn of_others(x: &Tensor, axes: &Range<usize>) -> Result<Tensor> {
    let rows = x.flatten_axes(axes.start, axes.end - 1)?.moveaxis(axes.start, -1)?;
    let others = before(&rows)? * before(&rows.flip(-1)?)?.flip(-1)?;
    others.moveaxis(-1, axes.start)?.reshape(x.shape())
}

/// The gradient of a running product: the product before each element, times `r[i] = g[i] + x[i + 1] r[i + 1]`.
/// That recurrence is solved by doubling its reach.
pub fn of_cumprod(x: &Tensor, g: &Tensor, axis: usize) -> Result<Tensor> {
    let rows = x.moveaxis(axis, -1)?;
    let (mut sums, mut factors) = (g.moveaxis(axis, -1)?, shifted(&rows, -1, 0)?);
    let mut reach = 1;
    while reach < x.shape()[axis] as isize {
        sums = &factors * shifted(&sums, -reach, 0)? + &sums;
        factors = shifted(&factors, -reach, 0)? * &factors;
        reach *= 2;
    }
    (before(&rows)? * sums).moveaxis(-1, axis)
}
