//! Copying between layouts, one matrix at a time.

mod plane;

use xt_core::layout::Layout;

pub use self::plane::{Plane, plane};
use crate::threads::{self, Shared};

/// The sizes of a layout's last two axes.
#[inline]
pub fn last_sizes(layout: &Layout) -> (usize, usize) {
    let mut sizes = layout.shape.iter().rev().copied();
    let columns = sizes.next().unwrap_or(1);
    (sizes.next().unwrap_or(1), columns)
}

/// Some of a shape's elements, as a matrix or as whole matrices that are evenly spaced.
#[derive(Clone, Copy)]
struct Block {
    /// The row-major index of its first element.
    index: usize,
    rows: usize,
    columns: usize,
    layers: usize,
    /// If its rows are not neighbours but one from each of many cells, those.
    across: Option<Cells>,
}

/// The parts of a shape that lie one after another along an axis, and are best copied many side by side.
#[derive(Clone, Copy)]
pub struct Cells {
    axis: usize,
    /// The elements in each.
    pub len: usize,
    /// The fewest and the most that go together.
    fewest: usize,
    most: usize,
}

impl Cells {
    const TINY: usize = 128;

    #[inline(always)]
    fn of(layout: &Layout, width: usize) -> Option<Self> {
        Self::tiny(&layout.shape).or_else(|| Self::interleaved(layout, width))
    }

    /// The tiny cells of which a block has most, if that is far more than a matrix has rows.
    #[inline(always)]
    fn tiny(shape: &[usize]) -> Option<Self> {
        let [outer @ .., rows, columns] = shape else { return None };
        let (mut best, mut most, mut len) = (None, 2 * rows, rows * columns);
        for (axis, &size) in outer.iter().enumerate().rev() {
            if len > Self::TINY {
                break;
            }
            if size > most {
                (best, most) = (Some(Self { axis, len, fewest: rows + 1, most: 4096 / len }), size);
            }
            len *= size;
        }
        best
    }

    /// The cells along a long, contiguous axis before the last two. One alone has a single element of each cache line.
    #[inline(always)]
    pub fn interleaved(layout: &Layout, width: usize) -> Option<Self> {
        let [outer @ .., row, column] = &layout.strides[..] else { return None };
        let axis = outer.iter().position(|&stride| stride == 1).filter(|&axis| layout.shape[axis] >= 16)?;
        let len = layout.shape[axis + 1..].iter().product();
        let columns = last_sizes(layout).1;
        let has_squares = columns * width >= 16 && columns * layout.shape[axis] >= 128;
        (*row != 1 && column.abs() > 1 && len > Self::TINY && has_squares).then_some(Self {
            axis,
            len,
            fewest: 2,
            most: 64,
        })
    }
}

impl Block {
    /// Where each of its layers lies in a layout whose first element is at `first`.
    #[inline(always)]
    fn within(self, first: Shared, layout: &Layout, width: usize) -> impl Fn(usize) -> Plane {
        let mut plane = Plane::last_of(first.offset(layout.distance(self.index) * width as isize), layout);
        plane.row = self.across.map_or(plane.row, |cells| layout.strides[cells.axis]);
        let step = layout.strides.iter().nth_back(2).map_or(0, |stride| stride * width as isize);
        move |layer| Plane { start: plane.start.offset(layer as isize * step), ..plane }
    }
}

/// Visits a row-major range of a shape as blocks: whole matrices, whole rows, or part of one.
#[inline(always)]
fn blocks(layout: &Layout, width: usize, start: usize, len: usize, mut visit: impl FnMut(Block)) {
    let ((rows, columns), end) = (last_sizes(layout), start + len);
    let across = Cells::of(layout, width);
    let (mut index, mut column, mut row) = (start, start % columns, start / columns % rows);
    while index < end {
        if let Some(Cells { axis, len, fewest, most }) = across
            && (column, row) == (0, 0)
            && index.is_multiple_of(len)
            && end - index >= fewest * len
        {
            let depth = layout.shape[axis];
            let count = ((end - index) / len).min(depth - index / len % depth).min(most);
            (index..index + len)
                .step_by(columns)
                .for_each(|index| visit(Block { index, rows: count, columns, layers: 1, across }));
            index += count * len;
            continue;
        }
        let whole = if column == 0 { ((end - index) / columns).min(rows - row) } else { 0 };
        let (height, length) = if whole > 0 { (whole, columns) } else { (1, (columns - column).min(end - index)) };
        let layers = match layout.shape[..] {
            [.., depth, _, _] if whole == rows => {
                ((end - index) / (rows * columns)).min(depth - index / (rows * columns) % depth)
            }
            _ => 1,
        };
        visit(Block { index, rows: height, columns: length, layers, across: None });
        (index, column, row) =
            (index + layers * height * length, 0, if row + height == rows { 0 } else { row + height });
    }
}

/// Copies a row-major range of the elements that a layout shows from `first`, to neighbouring places.
///
/// # Safety
/// Both must be valid, and apart.
pub unsafe fn gather_range(width: usize, first: Shared, layout: &Layout, start: usize, len: usize, to: Shared) {
    blocks(layout, width, start, len, |block| {
        let row = block.across.map_or(block.columns, |cells| cells.len);
        let (from, to) = (block.within(first, layout, width), Plane::dense(to.add((block.index - start) * width), row));
        for layer in 0..block.layers {
            // SAFETY: as required.
            unsafe { plane(width, from(layer), to.from(layer * block.rows, 0, width), block.rows, block.columns) }
        }
    });
}

/// Two layouts of one shape on the fewest axes that suit both.
pub fn merged_together(a: &Layout, b: &Layout) -> [Layout; 2] {
    let mut both = [a, b].map(|layout| Layout { offset: layout.offset, ..Layout::repeated(&[]) });
    for (axis, &size) in a.shape.iter().enumerate().filter(|axis| *axis.1 != 1) {
        let strides = [a.strides[axis], b.strides[axis]];
        let continues = (0..2).all(|at| both[at].strides.last() == Some(&strides[at].wrapping_mul(size as isize)));
        for (layout, stride) in both.iter_mut().zip(strides) {
            let outer = if continues { layout.strides.pop().and(layout.shape.pop()) } else { None };
            layout.shape.push(size * outer.unwrap_or(1));
            layout.strides.push(stride);
        }
    }
    both
}

/// Calls `kernel` on matching blocks of two layouts of one shape, over a row-major range.
#[inline]
pub fn paired_blocks(
    width: usize,
    bases: [Shared; 2],
    layouts: &[Layout; 2],
    range: std::ops::Range<usize>,
    kernel: &impl Fn(Plane, Plane, usize, usize),
) {
    blocks(&layouts[0], width, range.start, range.len(), |block| {
        let side = |at: usize| block.within(bases[at].add(layouts[at].offset * width), &layouts[at], width);
        let (from, to) = (side(0), side(1));
        (0..block.layers).for_each(|layer| kernel(from(layer), to(layer), block.rows, block.columns));
    });
}

/// The same over all the elements, on all threads.
pub fn in_parallel(
    width: usize,
    bases: [Shared; 2],
    layouts: [&Layout; 2],
    kernel: impl Fn(Plane, Plane, usize, usize) + Sync,
) {
    let layouts = merged_together(layouts[0], layouts[1]);
    let (len, (rows, columns)) = (layouts[0].count(), last_sizes(&layouts[0]));
    // Whole bands of rows keep a transposition in squares.
    let unit = Cells::interleaved(&layouts[0], width)
        .map_or(if rows >= 128 { 16 * columns } else { 64 }, |cells| 16 * cells.len);
    threads::split(if len == 0 { 0 } else { len.div_ceil(unit) }, len, |parts| {
        parts.for_each(|part| {
            paired_blocks(width, bases, &layouts, part.start * unit..len.min(part.end * unit), &kernel)
        });
    });
}

/// Copies between two layouts of one shape, on all threads.
///
/// # Safety
/// Both must be valid, and apart.
pub unsafe fn all(width: usize, from: Shared, source: &Layout, to: Shared, places: &Layout) {
    // SAFETY: as required.
    in_parallel(width, [from, to], [source, places], |from, to, rows, columns| unsafe {
        plane(width, from, to, rows, columns)
    });
}

/// Copies all the elements that a layout shows from `first` to neighbouring places, on this thread.
///
/// # Safety
/// Both must be valid, and apart.
#[inline]
pub unsafe fn gather_all(width: usize, first: Shared, layout: &Layout, to: Shared) {
    let len = layout.count();
    // SAFETY: as required.
    unsafe {
        if layout.is_contiguous() {
            to.0.copy_from_nonoverlapping(first.0, len * width);
        } else if layout.is_repeated() {
            plane(width, Plane { start: first, row: 0, column: 0 }, Plane::dense(to, len), 1, len);
        } else if let [rows, columns] = layout.shape[..] {
            plane(width, Plane::last_of(first, layout), Plane::dense(to, columns), rows, columns);
        } else {
            gather_range(width, first, &layout.merged(), 0, len, to);
        }
    }
}
