//! Running one stage over a range of its elements, on all threads.
//!
//! A reduction is a tree whose form depends only on the shape: a pass leaves partial results, and further passes
//! reduce those. So the bits depend neither on the threads nor on what is fused in front.

use std::ops::Range;

use smallvec::SmallVec;
use xt_core::backend::{Place, Stage};
use xt_core::layout::Layout;
use xt_core::op::{Along, Reduction};
use xt_core::{DType, Result};

use super::builder::Builder;
use super::pair::Pair;
use super::program::{Memory, Program, Worker};
use super::schedule::schedule;
use crate::copy::Plane;
use crate::fold::{Folder, folder};
use crate::input::Input;
use crate::pool::Scratch;
use crate::reader::{TILE, tiles};
use crate::simd::Bound;
use crate::threads::{self, Shared};

/// The most terms that are added one after another down a column.
const CHAIN: usize = 32;

/// The most columns whose totals are worked on at once.
const STRIP: usize = 2 * TILE;

pub struct Pass {
    program: Program,
    pub len: usize,
    /// The reductions. The last are those of the pairs, which need nothing of the program.
    sinks: SmallVec<Sink, 1>,
    pairs: Vec<Pair>,
    along: Option<Along>,
}

struct Sink {
    value: usize,
    reduction: Reduction,
    dtype: DType,
    folder: &'static dyn Folder,
    place: Place,
}

impl Sink {
    fn new(value: usize, reduction: Reduction, dtype: DType, place: Place) -> Self {
        Self { value, reduction, dtype, folder: folder(reduction, dtype), place }
    }
}

impl Pass {
    pub fn of(stage: &Stage, bound: Bound) -> Self {
        let (mut computed, mut paired, mut pairs) = (SmallVec::<_, 2>::new(), Vec::new(), Vec::new());
        for &(instruction, reduction, place) in &stage.reductions {
            if let Some(pair) = Pair::of(stage, instruction, reduction) {
                paired.push(Sink::new(0, reduction, pair.dtype, place));
                pairs.push(pair);
            } else {
                computed.push((instruction, reduction, place));
            }
        }
        let wanted = stage.stores.iter().map(|store| store.0).chain(computed.iter().map(|sink| sink.0));
        let builder = Builder::of(&stage.instructions, wanted, bound);
        let mut pass = Self::new(builder, stage.len, &stage.stores, &computed, stage.along);
        pass.sinks.extend(paired);
        Self { pairs, ..pass }
    }

    #[inline]
    pub fn new(
        mut builder: Builder,
        len: usize,
        stores: &[(usize, Place)],
        reductions: &[(usize, Reduction, Place)],
        along: Option<Along>,
    ) -> Self {
        let is_alone = !builder.has_calls();
        let sink = |&(instruction, reduction, place): &(usize, Reduction, Place)| {
            let (value, dtype) = builder.keep(instruction, is_alone);
            Sink::new(value, reduction, dtype, place)
        };
        let sinks = reductions.iter().map(sink).collect();
        Self { program: schedule(builder, stores, len), len, sinks, pairs: Vec::new(), along }
    }

    pub fn cost(&self, elements: usize) -> usize {
        elements.saturating_mul(self.program.cost + self.pairs.len())
    }

    /// Runs the stage on a range, which must not divide a reduction.
    ///
    /// # Safety
    /// The memory of each place must hold what the stage reads and writes for that range.
    pub unsafe fn run(&self, memory: &Memory<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: as required.
        unsafe {
            let Some(along) = self.along else {
                self.map(memory, range);
                return Ok(());
            };
            self.reduce(memory, range, along)
        }
    }

    unsafe fn map(&self, memory: &Memory<'_>, range: Range<usize>) {
        let unit = if self.program.tile == TILE { 64 } else { self.program.tile };
        // SAFETY: the threads' ranges are apart, and within the caller's.
        threads::split(range.len().div_ceil(unit), self.cost(range.len()), |parts| unsafe {
            Worker::with(&self.program, memory, &range, |worker| {
                parts.for_each(|part| {
                    worker.range(range.start + part.start * unit..range.end.min(range.start + part.end * unit))
                });
            });
        });
    }

    unsafe fn reduce(&self, memory: &Memory<'_>, range: Range<usize>, along: Along) -> Result<()> {
        let slab = along.len * along.inner;
        let computed = self.sinks.len() - self.pairs.len();
        let run = self.program.lone_run(memory);
        // Rows that are read in place, and once, need not fit a tile together.
        let span = if self.sinks.len() == 1 && (computed == 0 || run.is_some()) { range.len() } else { TILE };
        let tree = Tree::new(Along { outer: range.len() / slab, ..along });
        let partials = Along { outer: tree.along.outer, len: tree.partials, inner: along.inner };
        let count = partials.outer * partials.len * partials.inner;
        let result = |sink: &Sink| memory(sink.place).add(range.start / slab * along.inner * sink.dtype.size());
        let mut scratch = SmallVec::<Scratch, 1>::new();
        for sink in self.sinks.iter().filter(|_| partials.len > 1) {
            scratch.push(Scratch::for_elements(sink.reduction.name(), sink.dtype, count)?);
        }
        let target = |(at, sink): (usize, &Sink)| scratch.get(at).map_or_else(|| result(sink), |scratch| scratch.start);
        let targets: SmallVec<Shared, 2> = self.sinks.iter().enumerate().map(target).collect();
        // SAFETY: each unit has its own elements and its own partial results.
        threads::split(tree.units, self.cost(range.len()), |parts| unsafe {
            Worker::with(&self.program, memory, &range, |worker| {
                let mut pairs: SmallVec<_, 1> = self.pairs.iter().map(|pair| pair.reader(memory)).collect();
                for units in parts {
                    tree.walk(units, span, |start, len, position, step| {
                        let totals = |at: usize| targets[at].add(position * self.sinks[at].dtype.size());
                        if computed > 0 && run.is_none() {
                            worker.tile(range.start + start, len);
                        }
                        for (at, sink) in self.sinks[..computed].iter().enumerate() {
                            let in_place = run.map(|first| first.add((range.start + start) * sink.dtype.size()));
                            step.apply(sink, in_place.unwrap_or_else(|| worker.kept(sink.value)), len, totals(at));
                        }
                        for (at, pair) in pairs.iter_mut().enumerate() {
                            let Step::Whole(rows) = step else { unreachable!("a pair is summed along rows") };
                            pair.sum(range.start + start, rows.outer, rows.len, totals(computed + at));
                        }
                    });
                }
            });
        });
        for (sink, scratch) in self.sinks.iter().zip(&scratch) {
            let layout = Layout::contiguous([count][..].into());
            let input = Input { base: scratch.start, dtype: sink.dtype, layout: &layout };
            // SAFETY: the scratch holds the partial results.
            unsafe { super::reduce(sink.reduction, partials, input, result(sink))? };
        }
        Ok(())
    }
}

/// The first level of a reduction's tree, in units that threads can share.
struct Tree {
    along: Along,
    units: usize,
    /// What is left of the reduced axis afterwards.
    partials: usize,
    /// The rows that lie side by side in a tile. If tiles are added up, they keep separate totals.
    abreast: usize,
}

/// What to do with one tile.
#[derive(Clone, Copy)]
enum Step {
    /// Reduce the middle axis of this shape.
    Whole(Along),
    /// Start this many totals.
    Begin(usize),
    /// Fold in this many rows, which start so many elements apart.
    Accumulate { rows: usize, apart: usize },
}

impl Step {
    #[inline(always)]
    unsafe fn apply(self, sink: &Sink, tile: Shared, len: usize, totals: Shared) {
        let bytes = len * sink.dtype.size();
        // SAFETY: the tree gives a position with room for the step.
        unsafe {
            match self {
                Self::Whole(Along { outer, len, inner }) => sink.folder.whole(tile, totals, outer, len, inner),
                Self::Begin(count) => {
                    totals.0.copy_from_nonoverlapping(tile.0, bytes);
                    sink.folder.reset(totals.add(bytes), count - len);
                }
                Self::Accumulate { rows, apart } => {
                    sink.folder.accumulate(totals, Plane::dense(tile, apart), rows, len)
                }
            }
        }
    }
}

impl Tree {
    /// Whether each tile is reduced alone. Otherwise tiles are added up first, which needs many to be worth it.
    fn is_by_tiles(Along { len, inner, .. }: Along) -> bool {
        inner == 1 || inner <= 32 && len * inner <= 16 * TILE
    }

    fn new(along: Along) -> Self {
        let (Along { outer, len, inner }, abreast) = (along, (TILE / along.inner).max(1));
        let (per_slab, partials) = if len * inner <= TILE {
            (1, 1)
        } else if Self::is_by_tiles(along) {
            (len.div_ceil(abreast), len.div_ceil(abreast))
        } else {
            let blocks = len.div_ceil(CHAIN * abreast);
            (blocks * inner.div_ceil(STRIP), blocks * abreast)
        };
        Self { along, units: outer * per_slab, partials, abreast }
    }

    /// Visits the tiles of some units: each one's start and length, the position of its totals, and its step.
    /// Whole slabs, and the tiles that go to the same totals, go together if they lie within `span` elements.
    #[inline(always)]
    fn walk(&self, units: Range<usize>, span: usize, mut visit: impl FnMut(usize, usize, usize, Step)) {
        let Along { len, inner, .. } = self.along;
        let slab = len * inner;
        if slab <= TILE {
            for first in units.clone().step_by(span / slab) {
                let outer = (span / slab).min(units.end - first);
                visit(first * slab, outer * slab, first * inner, Step::Whole(Along { outer, len, inner }));
            }
        } else if Self::is_by_tiles(self.along) {
            let (mut row, mut piece) = (units.start / self.partials, units.start % self.partials);
            for unit in units {
                let (first, len) = (row * len + piece * self.abreast, self.abreast.min(len - piece * self.abreast));
                visit(first * inner, len * inner, unit * inner, Step::Whole(Along { outer: 1, len, inner }));
                (row, piece) = if piece + 1 == self.partials { (row + 1, 0) } else { (row, piece + 1) };
            }
        } else {
            let (strips, blocks, width) = (inner.div_ceil(STRIP), self.partials / self.abreast, self.abreast * inner);
            for unit in units {
                let (block, strip) = (unit / strips, unit % strips * STRIP);
                let (base, first) = (block / blocks * slab, block % blocks * CHAIN * width);
                let (mut row, end) = (first, slab.min(first + CHAIN * width));
                while row < end {
                    let rows = if row == first { 1 } else { ((end - row).min(span) / width).max(1) };
                    for (column, totals) in tiles(strip..width.min(strip + STRIP)) {
                        let step =
                            if row == first { Step::Begin(totals) } else { Step::Accumulate { rows, apart: width } };
                        visit(base + row + column, totals.min(slab - row - column), block * width + column, step);
                    }
                    row += rows * width;
                }
            }
        }
    }
}
