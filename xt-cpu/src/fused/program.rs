//! A stage's elementwise part as a list of steps, and running that on a range of elements.

use std::ops::Range;

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::backend::Place;

use super::chain::{self, Aliasing, Link};
use crate::loops::{Loop, Tile};
use crate::pool::Scratch;
use crate::reader::{Access, Reader, TILE};
use crate::simd::{AHEAD, Bound, prefetch_run};
use crate::threads::Shared;

/// A value is an index into a worker's addresses.
pub struct Program {
    pub loads: Vec<Load>,
    pub steps: SmallVec<Step, 2>,
    pub links: Vec<Link>,
    pub stores: SmallVec<Store, 2>,
    /// Where in the scratch each value, or a load's staging, is.
    pub offsets: SmallVec<usize, 8>,
    pub scratch: usize,
    /// The time for one element, in additions.
    pub cost: usize,
    pub bound: Bound,
    /// The inputs are best read in pieces that end at multiples of this.
    pub cut: Option<usize>,
    /// The length of a tile that holds whole rows of the inputs, if those are short.
    pub tile: usize,
    /// The most elements that the steps take at a time.
    pub stretch: usize,
}

impl Program {
    /// The first element of the one value, if that is a contiguous load and there is nothing to compute.
    pub fn lone_run(&self, memory: &Memory<'_>) -> Option<Shared> {
        let ([load], []) = (&self.loads[..], &self.steps[..]) else { return None };
        load.access.run_start().map(|bytes| memory(load.place).add(bytes))
    }

    /// The value that a chain stores after everything has been loaded, if any.
    fn stored_last(&self) -> Option<usize> {
        let Step::Chain(_, links) = self.steps.last()? else { return None };
        Some(self.links[links.end - 1].store?.value.into())
    }
}

pub struct Load {
    pub value: usize,
    pub place: Place,
    pub access: Access,
    /// Whether the steps read only its first element.
    pub is_scalar: bool,
}

pub enum Step {
    Loop {
        run: Loop,
        out: usize,
        operands: [usize; 3],
    },
    Chain(DType, Range<usize>),
    /// Asks for the part of a value that a later piece needs, where no chain does.
    Prefetch {
        value: usize,
        width: usize,
    },
}

/// A value that outlasts the steps. With no place, only a reduction reads it.
pub struct Store {
    pub value: usize,
    pub place: Option<Place>,
    pub width: usize,
}

/// The address of each place.
pub type Memory<'a> = dyn Fn(Place) -> Shared + Sync + 'a;

/// Where a store goes.
#[derive(Clone, Copy)]
struct Target {
    way: Way,
    place: Shared,
    /// Room for a tile.
    scratch: Shared,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// It stays in the scratch.
    Nowhere,
    /// The steps write it to its place.
    Direct,
    /// It is copied there after the steps, since they read that memory.
    Copied,
}

impl Target {
    /// Where the element at an index is computed, if the scratch starts with that at `origin`.
    #[inline(always)]
    fn home(self, store: &Store, index: usize, origin: usize) -> Shared {
        if self.way == Way::Direct {
            self.place.add(index * store.width)
        } else {
            self.scratch.add((index - origin) * store.width)
        }
    }

    /// Takes some bytes that have been computed at their home, for a position in the place that has room for them.
    #[inline(always)]
    unsafe fn receive(self, from: Shared, position: usize, bytes: usize) {
        if self.way == Way::Copied {
            // SAFETY: as required.
            unsafe { self.place.add(position).0.copy_from_nonoverlapping(from.0, bytes) }
        }
    }
}

/// One thread's run of a program.
pub struct Worker<'a> {
    program: &'a Program,
    readers: SmallVec<(&'a Load, Reader<'a>), 4>,
    targets: SmallVec<Target, 4>,
    values: SmallVec<Shared, 32>,
    /// The multiple of the cut that the last piece came before.
    boundary: usize,
    aliasing: Aliasing,
    scratch: Scratch,
}

impl<'a> Worker<'a> {
    /// Calls `work` with a worker for parts of a range.
    ///
    /// # Safety
    /// The memory of each place must hold what the program's layouts show.
    #[inline(always)]
    pub unsafe fn with(program: &'a Program, memory: &Memory<'_>, range: &Range<usize>, work: impl FnOnce(&mut Self)) {
        let (readers, targets, values) = (SmallVec::new(), SmallVec::new(), SmallVec::new());
        let mut worker = Self {
            program,
            readers,
            targets,
            values,
            boundary: 0,
            aliasing: Aliasing::Apart,
            scratch: Scratch::bounded(program.scratch),
        };
        // SAFETY: as required.
        unsafe { worker.prepare(memory, range) };
        work(&mut worker);
    }

    unsafe fn prepare(&mut self, memory: &Memory<'_>, range: &Range<usize>) {
        self.values.extend(self.program.offsets.iter().map(|&offset| self.scratch.start.add(offset)));
        for store in &self.program.stores {
            let scratch = self.values[store.value];
            let way = if store.place.is_some() { Way::Direct } else { Way::Nowhere };
            self.targets.push(Target { way, place: store.place.map_or(scratch, memory), scratch });
        }
        for load in &self.program.loads {
            let base = memory(load.place);
            let mut reader = Reader::new(&load.access, base, self.values[load.value], range.end);
            if !load.access.is_constant() {
                self.readers.push((load, reader));
            } else if load.is_scalar {
                self.values[load.value] = reader.element(0);
            } else {
                // SAFETY: the caller's memory is valid.
                self.values[load.value] = unsafe { reader.tile(0, range.len().min(self.program.stretch)) };
            }
            for (store, target) in self.program.stores.iter().zip(&mut self.targets) {
                if matches!(load.place, Place::Input(_)) && target.place == base && target.way != Way::Nowhere {
                    target.way = Way::Copied;
                    if self.program.stored_last() == Some(store.value) {
                        (target.way, self.aliasing) = (Way::Direct, Aliasing::InPlace);
                    }
                }
            }
        }
    }

    /// Computes and stores a range, and leaves no values to look at.
    ///
    /// # Safety
    /// As for [`Self::tile`].
    pub unsafe fn range(&mut self, range: Range<usize>) {
        // SAFETY: as required.
        unsafe { self.in_pieces(range, None) }
    }

    /// Computes and stores one tile.
    ///
    /// # Safety
    /// The range must be in the stage, and no other thread's.
    pub unsafe fn tile(&mut self, start: usize, len: usize) {
        // SAFETY: as required.
        unsafe { self.in_pieces(start..start + len, Some(start)) };
        for (store, &target) in self.program.stores.iter().zip(&self.targets) {
            self.values[store.value] = target.home(store, start, start);
        }
    }

    /// Runs the steps on each piece of a range. If that is a tile from `origin`, the scratch keeps all of its values.
    #[inline(never)]
    unsafe fn in_pieces(&mut self, Range { mut start, end }: Range<usize>, origin: Option<usize>) {
        let Program { steps, links, stores, cut, stretch, .. } = self.program;
        let (steps, stores, most) = (&steps[..], &stores[..], if origin.is_some() { TILE } else { self.program.tile });
        let (values, readers, targets) = (&mut self.values[..], &mut self.readers[..], &self.targets[..]);
        while start < end {
            if let Some(cut) = *cut
                && self.boundary.wrapping_sub(start + 1) >= cut
            {
                self.boundary = if start == self.boundary { start + cut } else { (start / cut + 1) * cut };
            }
            let stop = end.min(start + most).min(if cut.is_some() { self.boundary } else { end });
            for (load, reader) in readers.iter_mut() {
                // SAFETY: the piece is in the caller's range.
                let first =
                    unsafe { if load.is_scalar { reader.element(start) } else { reader.tile(start, stop - start) } };
                values[load.value] = first;
            }
            loop {
                let is_long = stop - start > *stretch;
                let len = if is_long { 1 << stretch.ilog2() } else { stop - start };
                for (store, target) in stores.iter().zip(targets) {
                    values[store.value] = target.home(store, start, origin.unwrap_or(start));
                }
                for step in steps {
                    match *step {
                        // SAFETY: the schedule has given each value its room.
                        Step::Chain(dtype, ref own) => unsafe {
                            chain::run(dtype, &links[own.clone()], values, len, self.aliasing, self.program.bound)
                        },
                        Step::Prefetch { value, width } => prefetch_run(values[value].add(AHEAD).0, len * width),
                        Step::Loop { run, out, operands: [a, b, c] } => {
                            run(&Tile { out: values[out], operands: [values[a], values[b], values[c]], len, start });
                        }
                    }
                }
                for (store, target) in stores.iter().zip(targets) {
                    // SAFETY: the piece is this thread's, and the steps have read it.
                    unsafe { target.receive(values[store.value], start * store.width, len * store.width) };
                }
                start += len;
                if !is_long {
                    break;
                }
                for (load, _) in readers.iter().filter(|(load, _)| !load.is_scalar) {
                    values[load.value] = values[load.value].add(len * load.access.width());
                }
            }
        }
    }

    /// The last tile of a kept value.
    #[inline]
    pub fn kept(&self, value: usize) -> Shared {
        self.values[value]
    }
}
