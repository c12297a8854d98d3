//! A stage as a list of loops over tiles, and running that list on one tile.

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::backend::{Instruction, Place};
use xt_core::op::Elementwise;

use crate::loops::{self, Loop, Tile};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE};
use crate::threads::Shared;

/// The elementwise part of a stage. A value is an index into the addresses of the current tiles.
pub struct Program {
    loads: SmallVec<[Load; 3]>,
    calls: SmallVec<[Call; 4]>,
    stores: SmallVec<[Store; 2]>,
    /// Where in the scratch each value's tile, or a load's staging, is.
    offsets: SmallVec<[usize; 8]>,
    scratch: usize,
    /// The time for one element, in additions.
    pub cost: usize,
    /// Tiles are best cut at multiples of this.
    pub row: Option<usize>,
}

struct Load {
    value: usize,
    place: Place,
    access: Access,
}

struct Call {
    run: Loop,
    out: usize,
    operands: [usize; 3],
}

struct Store {
    value: usize,
    place: Place,
    width: usize,
}

/// Builds a program, one instruction at a time.
#[derive(Default)]
pub struct Builder {
    loads: SmallVec<[Load; 3]>,
    calls: SmallVec<[Call; 4]>,
    values: SmallVec<[Value; 8]>,
    /// The value of each instruction.
    named: SmallVec<[usize; 8]>,
    cost: usize,
}

struct Value {
    dtype: DType,
    /// For a 16-bit float, its `f32` form, once there is one.
    widened: Option<usize>,
    /// The last call that reads it.
    needed_until: usize,
}

impl Builder {
    pub fn push(&mut self, instruction: &Instruction) {
        match instruction {
            Instruction::Load(place, dtype, layout) => self.load(*place, *dtype, Access::new(layout, dtype.size())),
            Instruction::Apply(op, _, arguments) => self.apply(*op, arguments),
        }
    }

    pub fn load(&mut self, place: Place, dtype: DType, access: Access) {
        let value = self.value(dtype);
        self.cost += usize::from(!access.is_constant());
        self.loads.push(Load { value, place, access });
        self.named.push(value);
    }

    /// Adds a primitive on earlier instructions. 16-bit floats are computed in `f32`, and rounded each time.
    pub fn apply(&mut self, op: Elementwise, arguments: &[usize]) {
        let mut operands: SmallVec<[usize; 3]> = arguments.iter().map(|&argument| self.named[argument]).collect();
        let from = self.values[operands[operands.len() - 1]].dtype;
        let to = op.dtype(from);
        self.cost += op.cost();
        let value = if !converts(op, from) {
            self.call(loops::find(op, from), to, &operands)
        } else if let (Elementwise::Cast(DType::Float32), true) = (op, from.is_half()) {
            self.call(loops::widening(from), to, &operands)
        } else {
            operands.iter_mut().for_each(|operand| *operand = self.widened(*operand));
            let wide = match op {
                Elementwise::Cast(_) if to.is_half() && from.widened() == DType::Float32 => operands[0],
                Elementwise::Cast(_) if to.is_half() => self.call(loops::to_odd(from), DType::Float32, &operands),
                _ => self.call(loops::find(op, from.widened()), to.widened(), &operands),
            };
            if to.is_half() { self.call(loops::narrowing(to), to, &[wide]) } else { wide }
        };
        self.named.push(value);
    }

    fn value(&mut self, dtype: DType) -> usize {
        self.values.push(Value { dtype, widened: None, needed_until: 0 });
        self.values.len() - 1
    }

    fn call(&mut self, run: Loop, dtype: DType, operands: &[usize]) -> usize {
        let out = self.value(dtype);
        operands.iter().for_each(|&operand| self.values[operand].needed_until = self.calls.len());
        self.calls.push(Call { run, out, operands: [0, 1, 2].map(|at| operands[at.min(operands.len() - 1)]) });
        out
    }

    fn widened(&mut self, value: usize) -> usize {
        let Value { dtype, widened, .. } = self.values[value];
        if !dtype.is_half() {
            return value;
        }
        let wide = widened.unwrap_or_else(|| self.call(loops::widening(dtype), DType::Float32, &[value]));
        *self.values[value].widened.insert(wide)
    }

    /// The value and dtype of an instruction, which stays valid until the next tile.
    pub fn keep(&mut self, instruction: usize) -> (usize, DType) {
        let value = self.named[instruction];
        self.values[value].needed_until = usize::MAX;
        (value, self.values[value].dtype)
    }

    /// Gives each value a place in the scratch, reusing those of values that are no longer needed.
    pub fn finish(mut self, stores: &[(usize, Place)]) -> Program {
        let store = |&(instruction, place): &(usize, Place)| {
            let (value, dtype) = self.keep(instruction);
            Store { value, place, width: dtype.size() }
        };
        let stores = stores.iter().map(store).collect();
        let Self { loads, calls, mut values, cost, .. } = self;
        let (mut offsets, mut scratch) = (SmallVec::from_elem(0, values.len()), 0);
        for load in &loads {
            offsets[load.value] = scratch;
            scratch += load.access.staging();
            values[load.value].needed_until = usize::MAX;
        }
        let mut free = SmallVec::<[usize; 8]>::new();
        for (at, call) in calls.iter().enumerate() {
            let width = values[call.out].dtype.size();
            offsets[call.out] = match free.iter().rposition(|&value| values[value].dtype.size() == width) {
                Some(position) => offsets[free.remove(position)],
                None => {
                    scratch += TILE * width;
                    scratch - TILE * width
                }
            };
            for operand in call.operands {
                if values[operand].needed_until == at {
                    values[operand].needed_until = usize::MAX;
                    free.push(operand);
                }
            }
        }
        let row = loads.iter().filter_map(|load| load.access.row()).min();
        Program { loads, calls, stores, offsets, scratch, cost: cost.saturating_sub(1).max(1), row }
    }
}

/// Whether a primitive on this dtype needs conversions to or from a 16-bit float.
#[inline]
pub fn converts(op: Elementwise, from: DType) -> bool {
    match op {
        Elementwise::Select | Elementwise::Iota | Elementwise::Random { .. } => false,
        Elementwise::Cast(to) => to != from && (to.is_half() || from.is_half()),
        _ => from.is_half(),
    }
}

/// The address of each place.
pub type Memory<'a> = dyn Fn(Place) -> Shared + Sync + 'a;

/// One thread's run of a program.
pub struct Worker<'a> {
    program: &'a Program,
    readers: SmallVec<[(usize, Reader<'a>); 4]>,
    /// For each store its memory, and whether that is also an input, so that it is written only after the last call.
    targets: SmallVec<[(Shared, bool); 2]>,
    tiles: SmallVec<[Shared; 32]>,
    _scratch: Option<Scratch>,
}

impl<'a> Worker<'a> {
    /// Prepares for tiles of up to `longest` elements.
    ///
    /// # Safety
    /// The memory of each place must hold what the program's layouts show.
    #[inline]
    pub unsafe fn new(program: &'a Program, memory: &Memory<'_>, longest: usize) -> Self {
        let scratch = (program.scratch > 0).then(|| Scratch::bounded(program.scratch));
        let start = scratch.as_ref().map_or(Shared(std::ptr::null_mut()), |scratch| scratch.start);
        let (readers, targets, tiles) = (SmallVec::new(), SmallVec::new(), SmallVec::new());
        let mut worker = Self { program, readers, targets, tiles, _scratch: scratch };
        program.offsets.iter().for_each(|&offset| worker.tiles.push(start.add(offset)));
        for Load { value, place, access } in &program.loads {
            let mut reader = Reader::new(access, memory(*place), worker.tiles[*value]);
            if access.is_constant() {
                // SAFETY: as required.
                worker.tiles[*value] = unsafe { reader.tile(0, longest.min(TILE)) };
            } else {
                worker.readers.push((*value, reader));
            }
        }
        for store in &program.stores {
            let target = memory(store.place);
            let is_read =
                program.loads.iter().any(|load| matches!(load.place, Place::Input(_)) && memory(load.place) == target);
            worker.targets.push((target, is_read));
        }
        worker
    }

    /// Computes and stores one tile.
    ///
    /// # Safety
    /// The range must be in the stage, and no other thread's.
    #[inline]
    pub unsafe fn run(&mut self, start: usize, len: usize) {
        let tiles = &mut self.tiles[..];
        for (value, reader) in &mut self.readers {
            // SAFETY: as required.
            tiles[*value] = unsafe { reader.tile(start, len) };
        }
        let stores = self.program.stores.iter().zip(&self.targets);
        for (store, (target, _)) in stores.clone().filter(|(_, target)| !target.1) {
            tiles[store.value] = target.add(start * store.width);
        }
        for Call { run, out, operands: [a, b, c] } in &self.program.calls {
            run(&Tile { out: tiles[*out], operands: [tiles[*a], tiles[*b], tiles[*c]], len, start });
        }
        for (store, (target, _)) in stores.filter(|(_, target)| target.1) {
            // SAFETY: as required.
            unsafe {
                target.add(start * store.width).0.copy_from_nonoverlapping(tiles[store.value].0, len * store.width)
            };
        }
    }

    /// The last tile of a kept value.
    #[inline]
    pub fn tile(&self, value: usize) -> Shared {
        self.tiles[value]
    }
}
