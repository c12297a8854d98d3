//! Mapping a function over an axis, by hiding that axis from it.

use crate::batch::{Level, hide, reveal};
use crate::shape::check_axis;
use crate::{Result, Tensor, Tree, ensure, error};

/// The axes of [`vmap_axes`]. Each list has one axis for all the tensors of its tree, or one for each.
#[derive(Clone, Copy, Debug)]
pub struct MapAxes<'a> {
    /// The axis of the arguments to map over.
    #[doc(alias = "in_axes")]
    pub inputs: &'a [isize],
    /// Where that axis goes in the results.
    #[doc(alias = "out_axes")]
    pub outputs: &'a [isize],
}

impl Default for MapAxes<'_> {
    fn default() -> Self {
        Self { inputs: &[0], outputs: &[0] }
    }
}

/// Calls `f` once, as if on each slice along the first axis of the arguments, and stacks the results.
///
/// What is passed is mapped, and what `f` captures is shared by all examples. Unseeded random draws differ by example.
///
/// ```
/// let (rows, weights) = (xt::tensor![[1, 2], [3, 4]], xt::tensor![10, 1]);
/// assert_eq!(xt::vmap(&rows, |row| row.matmul(&weights))?, xt::tensor![12, 34]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If there is no tensor, one has rank 0, the sizes differ, or `f` fails. `f` cannot read values that are mapped.
pub fn vmap<A: Tree, R: Tree>(arguments: A, f: impl FnOnce(&A::Owned) -> Result<R>) -> Result<R::Owned> {
    vmap_axes(arguments, MapAxes::default(), f)
}

/// [`vmap`] over other axes than the first.
///
/// ```
/// let axes = xt::MapAxes { inputs: &[1], ..Default::default() };
/// assert_eq!(xt::vmap_axes(xt::tensor![[1, 2], [3, 4]], axes, |column| column.sum(..))?, xt::tensor![4, 6]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// As for `vmap`, or if an axis is out of range or a list has the wrong length.
pub fn vmap_axes<A: Tree, R: Tree>(
    arguments: A,
    axes: MapAxes<'_>,
    f: impl FnOnce(&A::Owned) -> Result<R>,
) -> Result<R::Owned> {
    let inputs = to_front(&arguments.tensors(), axes.inputs)?;
    let size = inputs[0].shape()[0];
    Level::during(size, |level| {
        let results = f(&arguments.with_tensors(inputs.iter().map(|input| hide(input, level)))?)?;
        let mut axes = each(axes.outputs, results.tensors().len())?;
        results.map_tensors(&mut |result| {
            let (stacked, axis) = (reveal(result, level, size)?, axes.next().expect("the cycle has no end"));
            stacked.moveaxis(0, check_axis("vmap", axis, stacked.shape())?)
        })
    })
}

fn each(axes: &[isize], tensors: usize) -> Result<impl Iterator<Item = isize>> {
    ensure!([1, tensors].contains(&axes.len()), Axis, "vmap", "got the axes {axes:?} for {tensors} tensors");
    Ok(axes.iter().copied().cycle())
}

/// The tensors with their mapped axes first, which have one size.
fn to_front(tensors: &[&Tensor], axes: &[isize]) -> Result<Vec<Tensor>> {
    let front = |(tensor, axis): (&&Tensor, isize)| tensor.moveaxis(check_axis("vmap", axis, tensor.shape())?, 0);
    let moved = tensors.iter().zip(each(axes, tensors.len())?).map(front).collect::<Result<Vec<_>>>()?;
    let sizes: Vec<usize> = moved.iter().map(|tensor| tensor.shape()[0]).collect();
    let first = sizes.first().ok_or_else(|| error!(Argument, "vmap", "there is no tensor to map over"))?;
    let agree = sizes.iter().all(|size| size == first);
    ensure!(agree, Shape, "vmap", "the mapped axes have the sizes {sizes:?}; capture what all examples share");
    Ok(moved)
}
