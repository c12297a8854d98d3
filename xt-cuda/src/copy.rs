//! Copies, and writes to slices.

use xt_core::layout::Layout;
use xt_core::op::{Assembly, Write};
use xt_core::shape::count;
use xt_core::{DType, Result};

use crate::arguments::{Arguments, Data, Input, Run, Type, index_for, is_large, word};
use crate::driver::{Address, Grid};
use crate::kernel::{MAX_PARAMETER_WORDS, Template};
use crate::task::Task;

/// The side of a `Transpose`'s tiles.
const SIDE: usize = 32;

/// The elements in a pack: as many as make 16 bytes if a layout has them side by side, and otherwise one.
pub fn width_for(first: Address, dtype: DType, layout: &Layout) -> usize {
    let widths = [16 / dtype.size(), 4 / dtype.size()];
    widths.into_iter().find(|&width| Run::of(first, dtype, &layout.merged(), width) == Run::Neighbours).unwrap_or(1)
}

/// Makes a contiguous copy.
pub fn contiguous(task: &mut Task, input: &Input, out: Address) -> Result<()> {
    let layout = input.layout.merged();
    let (Data::At(first), [batch @ .., rows, columns], [.., 1, column_stride]) =
        (input.data, &layout.shape[..], &layout.strides[..])
    else {
        return write_slice(task, Write::Set, &Layout::contiguous(layout.shape), input, out);
    };
    if *column_stride == 0 || *rows.min(columns) < SIDE / 2 {
        return write_slice(task, Write::Set, &Layout::contiguous(layout.shape), input, out);
    }
    let tiles = [rows.div_ceil(SIDE), columns.div_ceil(SIDE)];
    let mut arguments = Arguments::new(&[Type::Element(word(input.dtype))]);
    arguments.words(&[first]).steps(&layout.only(0..batch.len())).sizes(&[*rows, *columns, *column_stride as usize]);
    let grid = Grid::of_blocks(count(batch) * tiles[0] * tiles[1]);
    task.launch(&Template("moving", "Transpose"), arguments.divisors(&tiles).words(&[out]), grid)
}

/// How a write combines elements, and the value as that sees it. Signed sums wrap as unsigned ones do.
pub fn writing(write: Write, value: &Input) -> (Type, Input) {
    match write {
        Write::Set => (Type::Name("Assign"), value.as_words()),
        Write::Add if value.dtype == DType::Bool => (Type::Name("Unite"), value.as_words()),
        Write::Add => (Type::Name("Accumulate"), if value.dtype.is_float() { value.clone() } else { value.as_words() }),
    }
}

/// The arguments of a `Put`, and the threads that it needs.
fn put(write: Write, places: &Layout, value: &Input, out: Address) -> (Arguments, usize) {
    let ((write, value), count) = (writing(write, value), places.count());
    let first = out + (places.offset * value.dtype.size()) as Address;
    let width = if is_large(count) { width_for(first, value.dtype, places) } else { 1 };
    let mut arguments = Arguments::new(&[write, Type::Number(width), Type::Element(index_for(count))]);
    arguments.sizes(&[count]).reader(&value, width).steps(places).words(&[first]);
    (arguments, count / width)
}

pub fn write_slice(task: &mut Task, write: Write, places: &Layout, value: &Input, out: Address) -> Result<()> {
    if places.count() == 0 {
        return Ok(());
    }
    let (arguments, threads) = put(write, places, value, out);
    task.launch(&Template("moving", "Put"), &arguments, Grid::of_threads(threads))
}

/// Pieces of one kind and a like size share a launch.
pub fn assemble(task: &mut Task, assembly: &Assembly, inputs: &[Input], out: Address) -> Result<()> {
    let whole = Layout::contiguous(assembly.shape.clone());
    let pieces = inputs.iter().enumerate().filter(|(_, input)| input.layout.count() > 0);
    let mut kinds: Vec<Vec<(Arguments, usize)>> = Vec::new();
    for piece in pieces.map(|(at, input)| put(Write::Set, &whole.sliced(assembly.slice(at)), input, out)) {
        let class = |threads: usize| (threads / 1024).checked_ilog(4);
        match kinds.iter_mut().find(|kind| kind[0].0.types == piece.0.types && class(kind[0].1) == class(piece.1)) {
            Some(kind) => kind.push(piece),
            None => kinds.push(vec![piece]),
        }
    }
    for kind in kinds {
        let (types, words) = (&kind[0].0.types, kind[0].0.words.len());
        let most = (MAX_PARAMETER_WORDS / words).max(1);
        for batch in kind.chunks(most) {
            let grid = Grid::of_threads(batch.iter().fold(0, |most, piece| piece.1.max(most)));
            if let [(arguments, _)] = batch {
                task.launch(&Template("moving", "Put"), arguments, grid)?;
                continue;
            }
            let mut arguments = Arguments::new(&[&[Type::Number(most)], &types[..]].concat());
            arguments.words.extend(batch.iter().flat_map(|piece| piece.0.words.iter().copied()));
            arguments.words.resize(most * words, 0);
            task.launch(&Template("moving", "PutMany"), &arguments, Grid { layers: batch.len(), ..grid })?;
        }
    }
    Ok(())
}
