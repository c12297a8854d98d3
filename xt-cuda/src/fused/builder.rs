//! Splitting stages into a program and its arguments.

use smallvec::SmallVec;
use xt_core::backend::{Instruction, Place, Stage};
use xt_core::{DType, Result};

use super::program::{Pass, Program, Schedule, Target, Value};
use super::{Inputs, dtype_of};
use crate::arguments::{Arguments, Data, Input, Type, index_for};
use crate::driver::{Address, Grid};
use crate::task::Task;
use crate::tiling::Tiling;

/// The memory of a fusion's places. A local gets some only if it is asked for.
pub struct Memories<'a> {
    inputs: Inputs<'a>,
    outputs: SmallVec<Address, 2>,
    locals: Vec<(DType, usize, Option<Address>)>,
}

impl<'a> Memories<'a> {
    pub fn new(inputs: Inputs<'a>, outputs: &[Address], locals: &[(DType, usize)]) -> Self {
        Self {
            inputs,
            outputs: outputs.into(),
            locals: locals.iter().map(|&(dtype, len)| (dtype, len, None)).collect(),
        }
    }

    fn address(&mut self, task: &mut Task, place: Place) -> Result<&mut Address> {
        match place {
            Place::Input(_) => unreachable!("an input is never written"),
            Place::Output(at) => Ok(&mut self.outputs[at]),
            Place::Local(at) => match &mut self.locals[at] {
                (_, _, Some(address)) => Ok(address),
                (dtype, len, address) => Ok(address.insert(task.scratch(*dtype, *len)?)),
            },
        }
    }

    /// Moves a place, and returns where it was.
    pub fn replace(&mut self, task: &mut Task, place: Place, address: Address) -> Result<Address> {
        Ok(std::mem::replace(self.address(task, place)?, address))
    }
}

/// One kernel, on its way.
pub struct Builder {
    program: Program,
    arguments: Arguments,
    /// The number of elements in the passes that are not per row.
    len: usize,
    /// The place that each register stands for, and whether it has one value for the row.
    registers: Vec<(Place, bool)>,
}

impl Builder {
    /// For elementwise work.
    pub fn flat(len: usize, width: usize) -> Self {
        let mut builder = Self::new(Schedule::Flat, width, len);
        builder.arguments.sizes(&[len / width, len]);
        builder
    }

    /// For reductions.
    pub fn tiled(tiling: &Tiling, unrolled: Option<usize>) -> Self {
        let along = tiling.along;
        let schedule = if along.inner == 1 { Schedule::Rows { unrolled } } else { Schedule::Columns };
        let mut builder = Self::new(schedule, tiling.width, along.outer * along.len * along.inner);
        builder.arguments.tiling(tiling);
        builder
    }

    fn new(schedule: Schedule, width: usize, len: usize) -> Self {
        let program = Program { schedule, width, index: index_for(len), passes: SmallVec::new() };
        Self { program, arguments: Arguments::default(), len, registers: Vec::new() }
    }

    /// Adds a stage. `later` are those that will follow it in this kernel.
    pub fn pass(&mut self, task: &mut Task, stage: &Stage, memories: &mut Memories<'_>, later: &[Stage]) -> Result<()> {
        let is_per_row = stage.len < self.len;
        let mut pass = Pass { is_per_row, ..Pass::default() };
        for instruction in &stage.instructions {
            let value = match instruction {
                Instruction::Apply(op, _, operands) => Value::Apply(*op, operands.clone()),
                Instruction::Load(place, dtype, layout) => {
                    match self.registers.iter().position(|register| register.0 == *place) {
                        Some(register) if self.registers[register].1 => Value::OfRow(register),
                        Some(register) => Value::OfStep(register),
                        None => {
                            let input = if let Place::Input(at) = *place {
                                (memories.inputs)(task, at, *dtype, layout)?
                            } else {
                                let first =
                                    *memories.address(task, *place)? + (layout.offset * dtype.size()) as Address;
                                Input { data: Data::At(first), dtype: *dtype, layout: layout.clone() }
                            };
                            self.arguments.reader(&input, if is_per_row { 1 } else { self.program.width });
                            Value::Read(self.arguments.types.len() - 1)
                        }
                    }
                }
            };
            pass.values.push((dtype_of(instruction), value));
        }
        let mut target = |value: usize, place: Place, is_of_row: bool| -> Result<Target> {
            let reads =
                |instruction: &Instruction| matches!(instruction, Instruction::Load(from, ..) if *from == place);
            let fits = is_of_row || matches!(self.program.schedule, Schedule::Rows { unrolled: Some(_) });
            let register = (fits && later.iter().any(|stage| stage.instructions.iter().any(reads))).then(|| {
                self.registers.push((place, is_of_row));
                self.registers.len() - 1
            });
            if register.is_some() && matches!(place, Place::Local(_)) {
                return Ok(Target { field: None, register });
            }
            self.arguments.words(&[*memories.address(task, place)?]);
            self.arguments.types.push(Type::Pointer(dtype_of(&stage.instructions[value])));
            Ok(Target { field: Some(self.arguments.types.len() - 1), register })
        };
        for &(value, place) in &stage.stores {
            pass.stores.push((value, target(value, place, is_per_row)?));
        }
        for &(value, reduction, place) in &stage.reductions {
            pass.reductions.push((value, reduction, target(value, place, true)?));
        }
        self.program.passes.push(pass);
        Ok(())
    }

    pub fn launch(&self, task: &mut Task, grid: Grid) -> Result<()> {
        task.launch(&self.program, &self.arguments, grid)
    }
}
