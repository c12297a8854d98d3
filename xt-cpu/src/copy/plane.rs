//! Copying one matrix, whatever its strides.

use fearless_simd::{Simd, SimdBase, u8x16, u16x16, u32x8, u32x16, u64x4, u64x8};
use xt_core::layout::Layout;

use crate::lane::{Shuffle, load, store, transposed, with_word};
use crate::runs;
use crate::simd::{has_shuffles, prefetch, prefetch_run, registers, vectorized, with_simd};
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
    /// The side of the square that `transpose` takes.
    const SIDE: usize;

    /// Copies a square whose columns are contiguous to one whose rows are.
    unsafe fn transpose<S: Simd>(simd: S, from: Plane, to: Plane);
}

macro_rules! words {
    ($($type:ident $vector:ident $side:literal $(or $half:ident)?;)*) => {$(
        impl Word for $type {
            const SIDE: usize = $side;

            #[inline(always)]
            unsafe fn transpose<S: Simd>(simd: S, from: Plane, to: Plane) {
                // SAFETY: the caller's squares are valid.
                unsafe {
                    // A whole square would take twice the registers that there are.
                    $(if const { registers::<S>() == 16 } {
                        for (row, column) in [(0, 0), (0, $side / 2), ($side / 2, 0), ($side / 2, $side / 2)] {
                            let [from, to] = [from, to].map(|plane| plane.from(row, column, size_of::<Self>()));
                            square::<S, $half<S>, { $side / 2 }>(simd, from, to);
                        }
                        return;
                    })?
                    square::<S, $vector<S>, $side>(simd, from, to)
                }
            }
        }
    )*};
}
words!(u8 u8x16 16; u16 u16x16 16; u32 u32x16 16 or u32x8; u64 u64x8 8 or u64x4;);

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

/// Asks for a square that will be transposed, on each side whose lines are too far apart for the processor to foresee.
/// Unless it is the first of a band, the square above has asked for where its columns start.
#[inline(always)]
fn foresee_square<T: Word>(from: Plane, to: Plane, is_first: bool) {
    let (last, is_far) = (T::SIDE - 1, |stride: isize| stride.unsigned_abs() * size_of::<T>() >= 2048);
    if is_far(from.column) {
        (0..T::SIDE).for_each(|column| prefetch(from.at::<T>(last, column)));
        (0..T::SIDE).filter(|_| is_first).for_each(|column| prefetch(from.at::<T>(0, column)));
    }
    if is_far(to.row) {
        (0..T::SIDE).for_each(|row| prefetch(to.at::<T>(row, last)));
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
        } else if to.column == 1 && from.row == 1 && rows.min(columns) >= T::SIDE {
            // The last square of each axis overlaps the one before.
            let starts = |len: usize| (0..len).step_by(T::SIDE).map(move |start| start.min(len - T::SIDE));
            for band in (0..rows).step_by(4 * T::SIDE) {
                for column in starts(columns) {
                    for row in starts(rows).skip(band / T::SIDE).take(4) {
                        foresee_square::<T>(
                            from.from(row, column + T::SIDE, size_of::<T>()),
                            to.from(row, column + T::SIDE, size_of::<T>()),
                            row == band,
                        );
                        T::transpose(
                            simd,
                            from.from(row, column, size_of::<T>()),
                            to.from(row, column, size_of::<T>()),
                        );
                    }
                }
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
