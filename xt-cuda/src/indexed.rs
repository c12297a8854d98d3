//! Gathers and scatters.

use xt_core::layout::Layout;
use xt_core::op::Write;
use xt_core::shape::count;
use xt_core::{DType, Result};

use crate::arguments::{Arguments, Input, Type, index_for, is_large, word};
use crate::copy::{width_for, writing};
use crate::driver::{Address, Grid};
use crate::faults::Check;
use crate::kernel::Template;
use crate::sort;
use crate::task::Task;

/// The indices along one axis of a gather or scatter.
struct Picks<'a> {
    indices: &'a Input,
    size: usize,
    stride: isize,
}

impl Arguments {
    fn picks(&mut self, picks: &Picks<'_>, earlier: Address, fault: Address) -> &mut Self {
        self.reader(picks.indices, 1).words(&[earlier, picks.size as u64, picks.stride as u64, fault])
    }
}

fn picks<'a>(indices: &'a [Input], indexed: &Layout) -> Vec<Picks<'a>> {
    indices.iter().zip(indexed.axes()).map(|(indices, (size, stride))| Picks { indices, size, stride }).collect()
}

/// Checks indices, and sums them into distances. With none, it returns null.
fn locate(task: &mut Task, axes: &[Picks<'_>], fault: Address) -> Result<Address> {
    let Some(count) = axes.first().map(|picks| picks.indices.layout.count()) else { return Ok(0) };
    let distances = task.scratch(DType::Int64, count)?;
    for (at, picks) in axes.iter().enumerate() {
        let mut arguments = Arguments::new(&[Type::Element(index_for(count))]);
        arguments.sizes(&[count]).picks(picks, if at == 0 { 0 } else { distances }, fault).words(&[distances]);
        task.launch(&Template("moving", "Locate"), &arguments, Grid::of_threads(count))?;
    }
    Ok(distances)
}

pub fn gather(task: &mut Task, axis: usize, input: &Input, indices: &[Input], out: Address) -> Result<()> {
    let (layout, end) = (&input.layout, axis + indices.len());
    let (batch, rest) = (layout.only(0..axis), layout.only(end..layout.shape.len()));
    let (axes, fault) = (picks(indices, &layout.only(axis..end)), task.check(Check::Index(task.name))?);
    if layout.count() == 0 {
        // No index suits an empty axis, and there is no element to read in its stead.
        return locate(task, &axes, fault).map(drop);
    }
    let (last, earlier) = axes.split_last().expect("there are indices");
    let (earlier, first) = (locate(task, earlier, fault)?, task.address(input)?);
    let count = last.indices.layout.count() * rest.count();
    let keeps_packs =
        |width: &usize| layout.only(0..end).axes().all(|(size, step)| size == 1 || step % *width as isize == 0);
    let width = Some(width_for(first, input.dtype, &rest)).filter(|width| is_large(count) && keeps_packs(width));
    let width = width.unwrap_or(1);
    let types = [Type::Element(word(input.dtype)), Type::Number(width), Type::Element(index_for(count))];
    let mut arguments = Arguments::new(&types);
    arguments.sizes(&[count]).picks(last, earlier, fault).words(&[first]).steps(&batch).steps(&rest);
    arguments.divisors(&[last.indices.row_len(), rest.count()]).words(&[out]);
    task.launch(&Template("moving", "Gather"), &arguments, Grid::of_threads(count / width))
}

pub fn scatter(
    task: &mut Task,
    write: Write,
    axis: usize,
    indices: &[Input],
    value: &Input,
    shape: &[usize],
    out: Address,
) -> Result<()> {
    let (end, total) = (axis + indices.len(), value.layout.count());
    if total == 0 {
        return Ok(());
    }
    let indexed = Layout::contiguous(shape[axis..end].into());
    let fault = task.check(Check::Index(write.name()))?;
    let targets = locate(task, &picks(indices, &indexed), fault)?;
    if write == Write::Set {
        // A failed `assign` must leave its tensor as it was, which a fault found later would not.
        task.settle()?;
    }
    let is_atomic = write == Write::Add && value.dtype.is_integer() && value.dtype.size() >= 4;
    let (each, layout) = (indices[0].row_len(), &indices[0].layout);
    let mut order = 0;
    if each > 1 && !is_atomic {
        let bits = indexed.count().next_power_of_two().ilog2();
        (order, _) = sort::positions(task, &Input::contiguous(targets, DType::UInt64, &layout.shape), 0, bits, each)?;
    }
    let (write, value) = writing(write, value);
    let types = [write, Type::Number(is_atomic.into()), Type::Element(index_for(total))];
    let mut arguments = Arguments::new(&[&types[..], &[Type::Element(index_for(layout.count()))]].concat());
    arguments.sizes(&[total]).reader(&value, 1).words(&[targets, order]).divisors(&[each, count(&shape[end..])]);
    arguments.sizes(&[indexed.count()]).words(&[fault, out]);
    task.launch(&Template("moving", "Scatter"), &arguments, Grid::of_threads(total))
}
