//! Derivatives of products along an axis. They never divide, and so hold where elements are zero.

use std::ops::Range;

use xt_core::{Error, Result, Tensor, ix, stack};

/// Adds places that hold a number before and after each row.
fn padded(rows: &Tensor, widths: [usize; 2], fill: i64) -> Result<Tensor> {
    let mut all = vec![[0; 2]; rows.ndim()];
    all[rows.ndim() - 1] = widths;
    rows.pad(&all, fill)
}

/// For each element, the product of those before it in its row.
fn before(rows: &Tensor) -> Result<Tensor> {
    padded(rows, [1, 0], 1)?.index(ix![..., ..-1])?.cumprod(-1)
}

/// For each element, the product of the others over some axes.
pub fn of_others(x: &Tensor, axes: &Range<usize>) -> Result<Tensor> {
    let rows = x.flatten_axes(axes.start, axes.end - 1)?.moveaxis(axes.start, -1)?;
    let others = before(&rows)? * before(&rows.flip(-1)?)?.flip(-1)?;
    others.moveaxis(-1, axes.start)?.reshape(x.shape())
}

/// The gradient of a running product: the product before each element, times `r[i] = g[i] + x[i + 1] r[i + 1]`.
pub fn of_cumprod(x: &Tensor, g: &Tensor, axis: usize) -> Result<Tensor> {
    let rows = x.moveaxis(axis, -1)?;
    (before(&rows)? * solved(&g.moveaxis(axis, -1)?, &rows.index(ix![..., 1..])?)?).moveaxis(-1, axis)
}

/// Solves `r[i] = terms[i] + links[i] r[i + 1]` along rows. The even places alone obey a recurrence of half the length,
/// so that the work is linear.
fn solved(terms: &Tensor, links: &Tensor) -> Result<Tensor> {
    let len = terms.shape()[terms.ndim() - 1];
    if len <= 1 {
        return Ok(terms.clone());
    }
    if len % 2 == 1 {
        return solved(&padded(terms, [0, 1], 0)?, &padded(links, [0, 1], 0)?)?.index(ix![..., ..len]);
    }
    let halves = |rows: &Tensor| Ok::<_, Error>((rows.index(ix![..., ..;2])?, rows.index(ix![..., 1..;2])?));
    let ((even_terms, odd_terms), (even_links, odd_links)) = (halves(terms)?, halves(links)?);
    let even = solved(&(&even_links * &odd_terms + even_terms), &(even_links.index(ix![..., ..-1])? * &odd_links))?;
    let odd = padded(&(odd_links * even.index(ix![..., 1..])?), [0, 1], 0)? + odd_terms;
    stack([even, odd], -1)?.flatten_axes(-2, -1)
}
