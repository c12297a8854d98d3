//! Reading any layout as tiles of neighbouring elements, so that kernels need to know only those.

use xt_core::layout::Layout;

use crate::copy::{self, Plane, last_sizes};
use crate::kernels::Input;
use crate::pool::Scratch;
use crate::threads::Shared;

/// The most elements in a tile. A fused kernel's tiles stay in the first-level cache together.
pub const TILE: usize = 512;

/// A transposed input is staged in bands of at least this many rows, so that whole cache lines are used.
const BAND_ROWS: usize = 32;
const MAX_BAND_BYTES: usize = 2 << 20;

/// How a layout is read.
pub struct Access {
    layout: Layout,
    width: usize,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Contiguous,
    /// The same few elements over and over. Any tile is part of one staged pattern.
    Periodic(usize),
    /// Columns are contiguous and rows are not. This many rows are staged at a time.
    Transposed(usize),
    Strided,
}

impl Access {
    #[inline]
    pub fn new(layout: &Layout, width: usize) -> Self {
        let layout = layout.merged();
        let (rows, columns) = last_sizes(&layout);
        let kind = match layout.strides[..] {
            [] | [1] => Kind::Contiguous,
            [0, ..] if layout.count() / layout.shape[0] <= TILE => Kind::Periodic(layout.count() / layout.shape[0]),
            [.., 1, step]
                if step != 0 && rows >= 16 && columns >= 16 && BAND_ROWS * columns * width <= MAX_BAND_BYTES =>
            {
                Kind::Transposed((8 * TILE / columns).next_multiple_of(BAND_ROWS).max(BAND_ROWS))
            }
            _ => Kind::Strided,
        };
        Self { layout, width, kind }
    }

    pub fn of(input: &Input<'_>) -> Self {
        Self::new(input.layout, input.dtype.size())
    }

    /// The bytes that a reader needs for staging.
    #[inline]
    pub fn staging(&self) -> usize {
        match self.kind {
            Kind::Contiguous => 0,
            Kind::Periodic(period) => ((TILE + period - 1) * self.width).next_multiple_of(64),
            Kind::Transposed(rows) => (TILE + rows * last_sizes(&self.layout).1).next_multiple_of(64) * self.width,
            Kind::Strided => TILE * self.width,
        }
    }

    /// The length of the rows within which a tile needs no copy of its own, if they are long enough to cut tiles at.
    pub fn row(&self) -> Option<usize> {
        let columns = last_sizes(&self.layout).1;
        let is_direct = matches!(self.kind, Kind::Transposed(_)) || matches!(self.layout.strides[..], [.., _, 0 | 1]);
        (is_direct && !matches!(self.kind, Kind::Periodic(_)) && columns >= TILE / 2).then_some(columns)
    }

    /// Whether every tile is the same.
    pub fn is_constant(&self) -> bool {
        self.kind == Kind::Periodic(1) || self.layout.shape.is_empty()
    }
}

/// One thread's way through an input.
pub struct Reader<'a> {
    access: &'a Access,
    first: Shared,
    staging: Shared,
    /// What the staging holds: for a pattern its length, for a band its range, and otherwise what decides the tile.
    staged: (isize, usize, usize),
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(access: &'a Access, base: Shared, staging: Shared) -> Self {
        Self { access, first: base.add(access.layout.offset * access.width), staging, staged: (0, 0, 0) }
    }

    /// A reader with staging of its own, which must outlive it.
    pub fn with_scratch(access: &'a Access, base: Shared) -> (Self, Scratch) {
        let scratch = Scratch::bounded(access.staging());
        (Self::new(access, base, scratch.start), scratch)
    }

    /// The elements of a row-major range of at most [`TILE`], valid until the next call.
    ///
    /// # Safety
    /// The range must be in the layout, the layout in its memory, and the staging as large as the access asks.
    #[inline(always)]
    pub unsafe fn tile(&mut self, start: usize, len: usize) -> Shared {
        if self.access.kind == Kind::Contiguous {
            return self.first.add(start * self.access.width);
        }
        // SAFETY: as required.
        unsafe { self.staged_tile(start, len) }
    }

    unsafe fn staged_tile(&mut self, start: usize, len: usize) -> Shared {
        let &Access { ref layout, width, kind } = self.access;
        let (first, staging) = (self.first, self.staging);
        // SAFETY: each range below is in the layout, and fits the staging.
        let stage = |start, len, to| unsafe { copy::gather_range(width, first, layout, start, len, to) };
        if let Kind::Periodic(period) = kind {
            let phase = if period == 1 { 0 } else { start % period };
            if self.staged.2 < phase + len {
                self.staged.2 = layout.count().min(if self.staged.2 == 0 { len } else { TILE } + period - 1);
                stage(0, self.staged.2, staging);
            }
            return staging.add(phase * width);
        }
        let (rows, columns) = last_sizes(layout);
        let (line, column) = (start / columns, start % columns);
        let row = if line < rows { line } else { line % rows };
        let is_in_plane = column + len <= (rows - row) * columns;
        if let (Kind::Transposed(band), true) = (kind, is_in_plane) {
            let band_start = staging.add(TILE * width);
            if start < self.staged.1 || start + len > self.staged.2 {
                self.staged = (0, start - column, start - column + band.min(rows - row) * columns);
                stage(self.staged.1, self.staged.2 - self.staged.1, band_start);
            }
            return band_start.add((start - self.staged.1) * width);
        }
        let distance = layout.distance(start);
        let from = Plane::last_of(first.offset(distance * width as isize), layout);
        let is_in_row = column + len <= columns;
        if is_in_row && from.column == 1 {
            return from.start;
        }
        // A broadcast gives the same tile many times over.
        let key = (distance, if is_in_row { usize::MAX } else { column }, len);
        if kind != Kind::Strided {
            stage(start, len, staging);
        } else if !is_in_plane || (key.0, key.1) != (self.staged.0, self.staged.1) || len > self.staged.2 {
            self.staged = if is_in_plane { key } else { (0, 0, 0) };
            if is_in_row {
                // SAFETY: as above.
                unsafe { copy::plane(width, from, Plane::dense(staging, len), 1, len) }
            } else {
                stage(start, len, staging);
            }
        }
        staging
    }
}

/// The tiles of a range: each one's start and length.
#[inline(always)]
pub fn tiles(range: std::ops::Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let end = range.end;
    range.step_by(TILE).map(move |start| (start, TILE.min(end - start)))
}
