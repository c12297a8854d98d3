//! Copying one matrix, whatever its strides.

use fearless_simd::{Simd, SimdBase, u8x16, u16x8, u16x16, u32x4, u32x8, u32x16, u64x2, u64x4, u64x8};
use xt_core::layout::Layout;

use crate::lane::{Shuffle, load, store, transposed, with_word};
use crate::runs;
use crate::simd::{AHEAD, has_shuffles, prefetch, prefetch_run, vector_bytes, vectorized, with_simd};
use crate::threads::Shared;

/// A matrix in memory: its first element, and the elements from one row to the next and one column to the next.
#[derive(Clone, Copy)]
pub struct Plane {
    pub start: Shared,
    pub row: isize,
    pub column: isize,
}

impl Plane {
    /// A row-major matrix.
    #[inline(always)]
    pub fn dense(start: Shared, columns: usize) -> Self {
        Self { start, row: columns as isize, column: 1 }
    }

    /// The last two axes of a layout.
    #[inline]
    pub fn last_of(start: Shared, layout: &Layout) -> Self {
        let mut strides = layout.strides.iter().rev().copied();
        Self { start, column: strides.next().unwrap_or(1), row: strides.next().unwrap_or(0) }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }

    #[inline(always)]
    pub fn at<T>(self, row: usize, column: usize) -> *mut T {
        self.start.cast::<T>().wrapping_offset(row as isize * self.row + column as isize * self.column)
    }

    /// The part from an element on.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize, width: usize) -> Self {
        Self {
            start: self.start.offset((row as isize * self.row + column as isize * self.column) * width as isize),
            ..self
        }
    }
}

/// An unsigned integer that stands for every dtype of its width.
trait Word: crate::lane::Lane {
    /// The side of its smallest square.
    const LEAST_SIDE: usize;

    /// Copies a matrix whose columns are contiguous to one whose rows are, in the largest squares that fit it.
    unsafe fn transpose<S: Simd>(simd: S, from: Plane, to: Plane, rows: usize, columns: usize);
}

macro_rules! words {
    ($($type:ident: $($side:literal $vector:ident,)* least $least:literal $last:ident;)*) => {$(
        impl Word for $type {
            const LEAST_SIDE: usize = $least;

            #[inline(always)]
            unsafe fn transpose<S: Simd>(simd: S, from: Plane, to: Plane, rows: usize, columns: usize) {
                // SAFETY: the caller's matrices are valid.
                unsafe {
                    $(if const { $side * size_of::<Self>() <= vector_bytes::<S>() } && rows.min(columns) >= $side {
                        return squares::<S, $vector<S>, $side>(simd, from, to, rows, columns);
                    })*
                    squares::<S, $last<S>, $least>(simd, from, to, rows, columns)
                }
            }
        }
    )*};
}
words! {
    u8: least 16 u8x16;
    u16: 16 u16x16, least 8 u16x8;
    u32: 16 u32x16, 8 u32x8, least 4 u32x4;
    u64: 8 u64x8, 4 u64x4, least 2 u64x2;
}

/// Transposes a matrix in squares of `N` vectors. The last square of each axis overlaps the one before.
#[inline(always)]
unsafe fn squares<S: Simd, V: SimdBase<S>, const N: usize>(
    simd: S,
    from: Plane,
    to: Plane,
    rows: usize,
    columns: usize,
) {
    let (width, line) = (size_of::<V::Element>(), (64 / size_of::<V::Element>()).min(16));
    // The processor does not foresee lines that lie so far apart.
    let is_far = |stride: isize| stride.unsigned_abs() * width >= 2048 && columns > line;
    let (is_from_far, is_to_far) = (is_far(from.column), is_far(to.row));
    for band in (0..rows).step_by(4 * line) {
        for column in (0..columns).step_by(N) {
            let (asks_for_rows, column) = (is_to_far && column % line == 0, column.min(columns - N));
            for row in (band..rows.min(band + 4 * line)).step_by(N) {
                let (asks_for_columns, row) = (is_from_far && row % line == 0, row.min(rows - N));
                let (from, to) = (from.from(row, column, width), to.from(row, column, width));
                if asks_for_columns {
                    (line..line + N).for_each(|column| prefetch(from.at::<V::Element>(line - 1, column)));
                    // For the others of a band, the square above has asked for where their columns start.
                    (line..line + N)
                        .filter(|_| row <= band)
                        .for_each(|column| prefetch(from.at::<V::Element>(0, column)));
                }
                if asks_for_rows {
                    (0..N).for_each(|row| prefetch(to.at::<V::Element>(row, 2 * line - 1)));
                }
                // SAFETY: the square is in the caller's matrices.
                unsafe { square::<S, V, N>(simd, from, to) };
            }
        }
    }
}

/// Transposes a square of `N` vectors.
#[inline(always)]
unsafe fn square<S: Simd, V: SimdBase<S>, const N: usize>(simd: S, from: Plane, to: Plane) {
    let mut lines = [V::splat(simd, V::Element::default()); N];
    // SAFETY: the caller's squares are valid.
    unsafe {
        for (column, line) in lines.iter_mut().enumerate() {
            *line = load(simd, from.at(0, column));
        }
        let lines = transposed(
            lines,
            #[inline(always)]
            |a, b| a.interleave(b),
        );
        for (row, &line) in lines.iter().enumerate() {
            store(line, to.at(row, 0));
        }
    }
}

/// Copies a matrix of elements of `width` bytes.
///
/// # Safety
/// Both must be valid, and apart.
pub unsafe fn plane(width: usize, from: Plane, to: Plane, rows: usize, columns: usize) {
    // SAFETY: as required.
    unsafe {
        with_simd!(simd => with_word!(width, T => vectorized!(simd, plane_of::<_, T>(simd, from, to, rows, columns))))
    }
}

#[inline(always)]
unsafe fn plane_of<S: Simd, T: Word>(simd: S, mut from: Plane, mut to: Plane, mut rows: usize, mut columns: usize) {
    if columns == 1 || to.row == 1 && to.column != 1 && rows > 1 {
        (from, to, rows, columns) = (from.transposed(), to.transposed(), columns, rows);
    }
    // SAFETY: every position is in the caller's matrices.
    unsafe {
        if let Some(group) =
            Group::<S, T>::of(simd, from, columns, rows).filter(|_| (to.row, to.column) == (columns as isize, 1))
        {
            let done = group.copy(from, to.start.cast(), rows);
            (from, to, rows) = (from.from(done, 0, size_of::<T>()), to.from(done, 0, size_of::<T>()), rows - done);
        }
        // The processor does not foresee short rows that lie pages apart.
        let bytes = columns * size_of::<T>();
        let foreseen = if to.row.unsigned_abs() * size_of::<T>() >= 4096 && bytes <= 1024 { bytes + 63 } else { 0 };
        let foresee = |row: usize| prefetch_run(to.at::<T>(row + 4, 0), foreseen);
        let suits_squares = rows.min(columns) >= T::LEAST_SIDE && (rows >= 4 || columns < 32);
        if from.row == 0 && (to.row, to.column) == (columns as isize, 1) && rows > 32 && columns < 128 {
            // Once some rows are there, the others are longer copies of those.
            plane(size_of::<T>(), from, to, 16, columns);
            for row in (16..rows).step_by(16) {
                runs::copy(to.at::<T>(row, 0), to.at::<T>(0, 0).cast_const(), (rows - row).min(16) * columns);
            }
        } else if to.column == 1 && from.column == 1 && columns > 3 {
            for row in 0..rows {
                foresee(row);
                runs::copy(to.at::<T>(row, 0), from.at::<T>(row, 0).cast_const(), columns);
            }
        } else if to.column == 1 && from.column == 0 {
            for row in 0..rows {
                foresee(row);
                runs::fill(to.at::<T>(row, 0), *from.at::<T>(row, 0), columns);
            }
        } else if to.column == 1 && from.row == 1 && from.column != -1 && suits_squares {
            T::transpose(simd, from, to, rows, columns);
        } else if to.column == 1 && from.column == 2 && columns > T::Vector::<S>::LEN {
            for row in 0..rows {
                every_other::<S, T>(simd, from.at(row, 0), to.at(row, 0), columns);
            }
        } else if to.column == 1 && from.column == -1 {
            for row in 0..rows {
                let (to, from) = (to.at::<T>(row, 0), from.at::<T>(row, 0));
                for column in 0..columns {
                    *to.add(column) = *from.sub(column);
                }
            }
        } else if columns < 8 && rows > columns {
            for band in (0..rows).step_by(64) {
                for column in 0..columns {
                    for row in band..rows.min(band + 64) {
                        *to.at::<T>(row, column) = *from.at::<T>(row, column);
                    }
                }
            }
        } else {
            // To a shuffle, a stepped row is a matrix of one column.
            let steps = Group::<S, T>::of(simd, from.transposed(), 1, columns).filter(|_| to.column == 1);
            for row in 0..rows {
                let line = from.from(row, 0, size_of::<T>()).transposed();
                for column in steps.as_ref().map_or(
                    0,
                    #[inline(always)]
                    |steps| steps.copy(line, to.at(row, 0), columns),
                )..columns
                {
                    *to.at::<T>(row, column) = *from.at::<T>(row, column);
                }
            }
        }
    }
}

/// Copies every other element to neighbouring places, which are more than fill a vector.
#[inline(always)]
unsafe fn every_other<S: Simd, T: Word>(simd: S, from: *const T, to: *mut T, len: usize) {
    let lanes = T::Vector::<S>::LEN;
    // SAFETY: two vectors reach one place past the last element that they give, so the very last is copied alone.
    unsafe {
        for at in (0..len - 1).step_by(lanes) {
            let at = at.min(len - 1 - lanes);
            let pair = from.add(2 * at);
            prefetch(pair.wrapping_byte_add(AHEAD));
            let (first, second): (T::Vector<S>, T::Vector<S>) = (load(simd, pair), load(simd, pair.add(lanes)));
            store(first.deinterleave(second).0, to.add(at));
        }
        *to.add(len - 1) = *from.add(2 * (len - 1));
    }
}

/// Short rows that one vector spans, and the shuffle that puts their elements side by side.
struct Group<S: Simd, T: Word> {
    simd: S,
    shuffle: Shuffle<S, T>,
    rows: usize,
    columns: usize,
    /// The last rows of a matrix, from which a vector could reach past its end.
    margin: usize,
}

impl<S: Simd, T: Word> Group<S, T> {
    /// The group for a matrix, if it has several rows and the matrix many groups.
    #[inline(always)]
    fn of(simd: S, from: Plane, columns: usize, all_rows: usize) -> Option<Self> {
        let lanes = T::Vector::<S>::LEN;
        if 2 * columns > lanes || all_rows < 32 || all_rows < lanes || !has_shuffles::<S>() {
            return None;
        }
        let (row, column) = (usize::try_from(from.row).ok()?, usize::try_from(from.column).ok()?);
        let spare = (lanes - 1).checked_sub((columns - 1).saturating_mul(column))?;
        let rows = (1 + spare.checked_div(row)?).min(lanes / columns);
        let margin = lanes.div_ceil(row.min(columns));
        if rows < 2 {
            None
        } else {
            Some(Self { simd, shuffle: Shuffle::of_rows(simd, columns, [row, column]), rows, columns, margin })
        }
    }

    /// Copies all but the last few rows of a matrix to neighbouring places, and returns how many that is.
    #[inline(always)]
    unsafe fn copy(&self, from: Plane, to: *mut T, rows: usize) -> usize {
        let mut done = 0;
        while done + self.margin < rows {
            // SAFETY: the margin keeps both vectors within the caller's matrices.
            unsafe { store(self.shuffle.apply(load(self.simd, from.at(done, 0))), to.add(done * self.columns)) };
            done += self.rows;
        }
        done
    }
}
