//! Elementwise primitives and reductions. Alone or fused, they become the same kind of program.

mod builder;
mod program;
mod softmax;

use smallvec::SmallVec;
use xt_core::backend::{Fusion, Instruction, Place, Stage};
use xt_core::layout::Layout;
use xt_core::op::{Along, Elementwise, Reduction};
use xt_core::{DType, Result};

use self::builder::{Builder, Memories};
pub use self::softmax::softmax;
use crate::arguments::{Input, is_large};
use crate::copy;
use crate::driver::{Address, Grid};
use crate::task::Task;
use crate::tiling::{Tiling, WIDTH};

/// Finds the elements that a fusion loads from one of its inputs.
pub type Inputs<'a> = &'a dyn Fn(&mut Task, usize, DType, &Layout) -> Result<Input>;

/// Runs one elementwise primitive.
pub fn elementwise(task: &mut Task, op: Elementwise, inputs: &[Input], out: Address) -> Result<()> {
    if op == Elementwise::Cast(inputs[0].dtype) {
        return copy::contiguous(task, &inputs[0], out);
    }
    let mut stage = loading(inputs);
    stage.stores.push((inputs.len(), Place::Output(0)));
    let dtype = op.dtype(inputs[inputs.len() - 1].dtype);
    stage.instructions.push(Instruction::Apply(op, dtype, (0..inputs.len()).collect()));
    let find: Inputs<'_> = &|_, at, _, _| Ok(inputs[at].clone());
    run_stage(task, &stage, &mut Memories::new(find, &[out], &[]))
}

/// Runs one reduction.
pub fn reduce(task: &mut Task, reduction: Reduction, along: Along, input: Input, out: Address) -> Result<()> {
    let (tiling, dtype) = (Tiling::new(along), input.dtype);
    if tiling.segments == 1 {
        return segment_totals(task, reduction, &tiling, &input, dtype, out);
    }
    let totals = task.scratch(dtype, tiling.total_count())?;
    segment_totals(task, reduction, &tiling, &input, dtype, totals)?;
    reduce(task, reduction, tiling.of_totals(), Input::contiguous(totals, dtype, &[tiling.total_count()]), out)
}

/// Reduces each segment of a tiling, in a dtype.
pub fn segment_totals(
    task: &mut Task,
    reduction: Reduction,
    tiling: &Tiling,
    input: &Input,
    dtype: DType,
    out: Address,
) -> Result<()> {
    let mut stage = loading(std::slice::from_ref(input));
    if dtype != input.dtype {
        stage.instructions.push(Instruction::Apply(Elementwise::Cast(dtype), dtype, [0].into()));
    }
    stage.reductions.push((stage.instructions.len() - 1, reduction, Place::Output(0)));
    let find: Inputs<'_> = &|_, _, _, _| Ok(input.clone());
    let mut memories = Memories::new(find, &[out], &[]);
    let mut builder = Builder::tiled(tiling, None);
    builder.pass(task, &stage, &mut memories, &[])?;
    builder.launch(task, tiling.grid())
}

/// A stage that loads some inputs.
fn loading(inputs: &[Input]) -> Stage {
    let load = |(at, input): (usize, &Input)| Instruction::Load(Place::Input(at), input.dtype, input.layout.clone());
    let (len, instructions) = (inputs[0].layout.count(), inputs.iter().enumerate().map(load).collect());
    Stage { len, instructions, stores: SmallVec::new(), reductions: SmallVec::new(), along: None }
}

/// Runs a fusion: as one kernel if a group of threads can take a row through all its stages, and otherwise in turn.
pub fn run(task: &mut Task, fusion: &Fusion, inputs: Inputs<'_>) -> Result<()> {
    let mut memories = Memories::new(inputs, task.outputs(), &fusion.locals);
    let stages = &fusion.stages[..];
    let Some(tiling) = over_rows(stages) else {
        return stages.iter().try_for_each(|stage| run_stage(task, stage, &mut memories));
    };
    let unrolled = [4, 8].into_iter().find(|&steps| is_large(stages[0].len) && tiling.steps() <= steps);
    let mut builder = Builder::tiled(&tiling, unrolled);
    for (at, stage) in stages.iter().enumerate() {
        builder.pass(task, stage, &mut memories, &stages[at + 1..])?;
    }
    builder.launch(task, tiling.grid())
}

/// The tiling of several stages, if each has whole rows or one element for each, and reads from earlier stages only
/// its own elements or its row's.
fn over_rows(stages: &[Stage]) -> Option<Tiling> {
    let along = stages[0].along.filter(|along| stages.len() > 1 && along.inner == 1 && along.len > 1)?;
    let Along { outer, len, .. } = along;
    let size_of = |place: Place| {
        stages.iter().find_map(|stage| {
            let stored = stage.stores.iter().any(|store| store.1 == place).then_some(stage.len);
            stored.or(stage.reductions.iter().any(|reduction| reduction.2 == place).then_some(outer))
        })
    };
    let suits = |stage: &Stage| {
        let stays_in_row = |instruction: &Instruction| match instruction {
            Instruction::Load(place @ (Place::Output(_) | Place::Local(_)), _, layout) => {
                let (layout, size) = (layout.merged(), size_of(*place));
                let repeated = Layout::per_row(outer, len).merged();
                layout.offset == 0 && layout.is_contiguous() && size == Some(stage.len)
                    || layout == repeated && size == Some(outer)
            }
            _ => true,
        };
        (stage.len == outer * len || stage.len == outer)
            && stage.along.is_none_or(|own| own == along)
            && stage.instructions.iter().all(stays_in_row)
    };
    Some(Tiling::new(along)).filter(|tiling| tiling.segments == 1 && stages.iter().all(suits))
}

fn run_stage(task: &mut Task, stage: &Stage, memories: &mut Memories<'_>) -> Result<()> {
    let Some(along) = stage.along.filter(|_| !stage.reductions.is_empty()) else {
        let widest = stage.instructions.iter().map(|instruction| dtype_of(instruction).size()).max().unwrap_or(1);
        let width = if !is_large(stage.len) { 1 } else { WIDTH * if widest <= 2 { 2 } else { 1 } };
        let mut builder = Builder::flat(stage.len, width);
        builder.pass(task, stage, memories, &[])?;
        return builder.launch(task, Grid::of_threads(stage.len / width + stage.len % width));
    };
    let tiling = Tiling::new(along);
    // The totals of segments go to scratch memory, and further kernels reduce them.
    let mut unfinished = SmallVec::<_, 2>::new();
    for &(value, reduction, place) in stage.reductions.iter().filter(|_| tiling.segments > 1) {
        let dtype = dtype_of(&stage.instructions[value]);
        let totals = task.scratch(dtype, tiling.total_count())?;
        let totals_input = Input::contiguous(totals, dtype, &[tiling.total_count()]);
        unfinished.push((reduction, totals_input, place, memories.replace(task, place, totals)?));
    }
    let mut builder = Builder::tiled(&tiling, None);
    builder.pass(task, stage, memories, &[])?;
    builder.launch(task, tiling.grid())?;
    unfinished.into_iter().try_for_each(|(reduction, totals, place, out)| {
        memories.replace(task, place, out)?;
        reduce(task, reduction, tiling.of_totals(), totals, out)
    })
}

fn dtype_of(instruction: &Instruction) -> DType {
    let (Instruction::Load(_, dtype, _) | Instruction::Apply(_, dtype, _)) = instruction;
    *dtype
}
