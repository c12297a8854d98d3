//! Reading any layout as tiles of neighbouring elements, so that kernels need to know only those.

use xt_core::layout::Layout;

use crate::copy::{self, Cells, Plane, last_sizes};
use crate::input::Input;
use crate::pool::Scratch;
use crate::threads::Shared;

/// The most elements in a tile.
pub const TILE: usize = 2048;

/// Rows at least this long are worth reading one at a time, in place.
const LONG_ROW: usize = 192;

/// A transposed input is staged in bands of at least this many rows, so that whole cache lines are used.
const BAND_ROWS: usize = 32;
const MAX_BAND_BYTES: usize = 2 << 20;

/// Short rows that come round again and again are staged once, if they take no more than this.
const MAX_PATTERN_BYTES: usize = 640 << 10;

/// What was read this many bytes ago is still in cache.
const NEAR_BYTES: usize = 128 << 10;

/// How a layout is read.
pub struct Access {
    layout: Layout,
    width: usize,
    kind: Kind,
    /// The sizes and the strides of the last two axes.
    sizes: (usize, usize),
    strides: (isize, isize),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Contiguous,
    /// The same elements over and over. Any tile is part of one staged pattern.
    Periodic(usize),
    /// Columns are contiguous and rows are not. This many rows are staged at a time.
    Transposed(usize),
    /// An earlier axis is contiguous. This many of its cells, of so many elements, are staged at a time.
    Interleaved {
        band: usize,
        cell: usize,
    },
    /// Small matrices, each of which is shown many times in a row, and so is staged whole.
    Repeating,
    Strided,
}

impl Access {
    #[inline]
    pub fn new(layout: &Layout, width: usize) -> Self {
        let layout = layout.merged();
        let (rows, columns) = last_sizes(&layout);
        let period = layout.shape.iter().skip(1).product();
        let kind = match layout.strides[..] {
            [] | [1] => Kind::Contiguous,
            [0, ..]
                if period < LONG_ROW
                    || columns < LONG_ROW && layout.shape[0] >= 8 && period * width <= MAX_PATTERN_BYTES =>
            {
                Kind::Periodic(period)
            }
            [.., 1, step]
                if step.abs() > 1 && rows >= 16 && columns >= 16 && BAND_ROWS * columns * width <= MAX_BAND_BYTES =>
            {
                Kind::Transposed((2 * TILE / columns).next_multiple_of(BAND_ROWS).max(BAND_ROWS))
            }
            [_, _, _, ..]
                if let Some(Cells { len: cell, .. }) = Cells::interleaved(&layout, width)
                    && BAND_ROWS * cell * width <= 2 * MAX_BAND_BYTES =>
            {
                Kind::Interleaved { band: (2 * TILE / cell + 1).next_multiple_of(BAND_ROWS), cell }
            }
            [.., 0, _, _] if columns < LONG_ROW && (2 * LONG_ROW..=4 * TILE).contains(&(rows * columns)) => {
                Kind::Repeating
            }
            _ => Kind::Strided,
        };
        let Plane { row, column, .. } = Plane::last_of(Shared(std::ptr::null_mut()), &layout);
        Self { layout, width, kind, sizes: (rows, columns), strides: (row, column) }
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
            Kind::Transposed(rows) => (TILE + rows * self.sizes.1).next_multiple_of(64) * self.width,
            Kind::Interleaved { band, cell } => (band * cell).next_multiple_of(64) * self.width,
            Kind::Repeating => (TILE + self.sizes.0 * self.sizes.1).next_multiple_of(64) * self.width,
            Kind::Strided => TILE * self.width,
        }
    }

    /// Where tiles are best cut: after each row if that saves a copy, or else after each matrix of short rows.
    pub fn cut(&self) -> Option<usize> {
        let (rows, columns) = self.sizes;
        match (self.kind, &self.layout.strides[..]) {
            (Kind::Transposed(_), _) | (Kind::Strided, [.., _, 0 | 1]) if columns >= LONG_ROW => Some(columns),
            (Kind::Strided | Kind::Repeating, [_, _, _, ..]) => {
                Some(rows * columns).filter(|&matrix| matrix >= 2 * LONG_ROW)
            }
            _ => None,
        }
    }

    /// The length of the rows, if they are staged many at a time.
    pub fn short_row(&self) -> Option<usize> {
        Some(self.sizes.1).filter(|&columns| self.kind == Kind::Strided && columns < LONG_ROW)
    }

    /// Whether the elements between one multiple of `len` and the next are all the same one.
    pub fn is_constant_over(&self, len: usize) -> bool {
        self.layout.strides.last() == Some(&0) && self.sizes.1.is_multiple_of(len)
    }

    /// Whether neighbouring elements are mostly the same one.
    pub fn repeats_elements(&self) -> bool {
        self.strides.1 == 0
    }

    /// Whether long runs are read in place, each once.
    pub fn is_stream(&self) -> bool {
        !self.is_constant() && self.strides.1 == 1 && self.sizes.1 >= LONG_ROW && !self.layout.strides.contains(&0)
    }

    /// Whether this reads the same way as another of its memory, and a little ahead of it.
    pub fn leads(&self, other: &Self) -> bool {
        let ahead = self.layout.offset.saturating_sub(other.layout.offset) * self.width;
        (1..=NEAR_BYTES).contains(&ahead) && self.layout.strides == other.layout.strides
    }

    /// The bytes before the first element, if all are neighbours.
    pub fn run_start(&self) -> Option<usize> {
        (self.kind == Kind::Contiguous).then_some(self.layout.offset * self.width)
    }

    pub fn width(&self) -> usize {
        self.width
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
    /// The row of the last tile. The next is mostly in the same row or the one after, which takes no division.
    cursor: Cursor,
    /// No later element is read, so a band may end here.
    end: usize,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The index of the row's first element, and its distance from the first of all.
    start: usize,
    distance: isize,
    /// The row's place in its matrix.
    row: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(access: &'a Access, base: Shared, staging: Shared, end: usize) -> Self {
        Self {
            access,
            first: base.add(access.layout.offset * access.width),
            staging,
            staged: (0, 0, 0),
            cursor: Cursor::default(),
            end,
        }
    }

    /// A reader with staging of its own, which must outlive it.
    pub fn with_scratch(access: &'a Access, base: Shared) -> (Self, Scratch) {
        let scratch = Scratch::bounded(access.staging());
        (Self::new(access, base, scratch.start, usize::MAX), scratch)
    }

    /// The elements of a row-major range of at most [`TILE`], or of any length if all are neighbours. They are valid
    /// until the next call.
    ///
    /// # Safety
    /// The range must be in the layout, the layout in its memory, and the staging as large as the access asks.
    #[inline(always)]
    pub unsafe fn tile(&mut self, start: usize, len: usize) -> Shared {
        if self.access.kind == Kind::Contiguous {
            return self.first.add(start * self.access.width);
        }
        if self.access.kind == Kind::Strided && self.access.strides.1 == 1 {
            let (column, distance) = self.seek(start);
            if column + len <= self.access.sizes.1 {
                return self.first.offset(distance * self.access.width as isize);
            }
        }
        // SAFETY: as required.
        unsafe { self.staged_tile(start, len) }
    }

    /// Moves the cursor to the row of an index, and returns that index's column and distance.
    #[inline(always)]
    fn seek(&mut self, index: usize) -> (usize, isize) {
        let (Access { layout, sizes: (rows, columns), strides, .. }, cursor) = (self.access, &mut self.cursor);
        let ahead = index.wrapping_sub(cursor.start);
        if ahead >= *columns {
            *cursor = if ahead < 2 * columns && cursor.row + 1 < *rows {
                Cursor { start: cursor.start + columns, distance: cursor.distance + strides.0, row: cursor.row + 1 }
            } else {
                let line = index / columns;
                Cursor { start: line * columns, distance: layout.distance(line * columns), row: line % rows }
            };
        }
        (index - cursor.start, cursor.distance + (index - cursor.start) as isize * strides.1)
    }

    /// The address of the element at a row-major index.
    #[inline]
    pub fn element(&mut self, index: usize) -> Shared {
        let (_, distance) = self.seek(index);
        self.first.offset(distance * self.access.width as isize)
    }

    /// The runs of `len` elements from `start` that lie in one plane, and that plane, if its rows are contiguous or
    /// repeat one element.
    #[inline(always)]
    fn in_place(&mut self, start: usize, len: usize) -> Option<(usize, Plane)> {
        let ((column, distance), &Access { width, sizes: (rows, columns), strides, .. }) =
            (self.seek(start), self.access);
        let plane = Plane { start: self.first.offset(distance * width as isize), row: strides.0, column: strides.1 };
        match (strides.1, columns - column) {
            (0 | 1, _) if (column, len) == (0, columns) => Some((rows - self.cursor.row, plane)),
            (0 | 1, left) if left >= len => Some((left / len, Plane { row: len as isize * plane.column, ..plane })),
            _ => None,
        }
    }

    /// The most runs of `len` elements from `start` that [`Self::plane`] can give.
    #[inline]
    pub fn rows_at(&mut self, start: usize, len: usize) -> usize {
        self.in_place(start, len).map_or_else(|| TILE / len, |(rows, _)| rows)
    }

    /// Runs of `len` elements as the rows of a plane, which are contiguous or repeat one element. It is valid until the
    /// next call.
    ///
    /// # Safety
    /// As for [`Self::tile`], but there may be as many rows as [`Self::rows_at`] allows.
    #[inline]
    pub unsafe fn plane(&mut self, start: usize, rows: usize, len: usize) -> Plane {
        // SAFETY: as required.
        self.in_place(start, len)
            .map_or_else(|| Plane::dense(unsafe { self.tile(start, rows * len) }, len), |(_, plane)| plane)
    }

    unsafe fn staged_tile(&mut self, start: usize, len: usize) -> Shared {
        let &Access { ref layout, width, kind, sizes: (rows, columns), strides } = self.access;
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
        if let Kind::Interleaved { band, cell } = kind {
            if start < self.staged.1 || start + len > self.staged.2 {
                let first = start / cell * cell;
                let end = self.end.min(layout.count()).next_multiple_of(cell);
                self.staged = (0, first, end.min(first + band * cell));
                stage(first, self.staged.2 - first, staging);
            }
            return staging.add((start - self.staged.1) * width);
        }
        let ((column, distance), row) = (self.seek(start), self.cursor.row);
        let is_in_plane = column + len <= (rows - row) * columns;
        if let (Kind::Transposed(band), true) = (kind, is_in_plane) {
            let band_start = staging.add(TILE * width);
            if start < self.staged.1 || start + len > self.staged.2 {
                self.staged = (0, start - column, start - column + band.min(rows - row) * columns);
                stage(self.staged.1, self.staged.2 - self.staged.1, band_start);
            }
            return band_start.add((start - self.staged.1) * width);
        }
        if let (Kind::Repeating, true) = (kind, is_in_plane) {
            let (within, matrix) = (row * columns + column, staging.add(TILE * width));
            let key = (self.cursor.distance - row as isize * strides.0, 0, rows * columns);
            if std::mem::replace(&mut self.staged, key) != key {
                stage(start - within, rows * columns, matrix);
            }
            return matrix.add(within * width);
        }
        let from = Plane { start: first.offset(distance * width as isize), row: strides.0, column: strides.1 };
        let is_in_row = column + len <= columns;
        // A broadcast gives the same tile many times over.
        let key = (distance, if is_in_row { usize::MAX } else { column }, len);
        if kind != Kind::Strided {
            stage(start, len, staging);
        } else if !is_in_plane || (key.0, key.1) != (self.staged.0, self.staged.1) || len > self.staged.2 {
            self.staged = if is_in_plane { key } else { (0, 0, 0) };
            let (height, length) = if is_in_row { (1, len) } else { (len / columns, columns) };
            if is_in_row || is_in_plane && column == 0 && height * length == len {
                // SAFETY: as above.
                unsafe { copy::plane(width, from, Plane::dense(staging, length), height, length) }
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
