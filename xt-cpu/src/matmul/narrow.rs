//! Products of 8- and 16-bit dtypes, which are computed in 32 bits.

use xt_core::layout::{Layout, Span};
use xt_core::op::Elementwise;
use xt_core::shape::{Dims, inverse};
use xt_core::{DType, Result};

use super::blocked::Product;
use super::micro::{Micro, STRIP_ROWS};
use super::streamed;
use crate::copy::{self, Plane, last_sizes};
use crate::fused;
use crate::input::Input;
use crate::pool::Scratch;
use crate::threads::{self, Shared};

/// With no more rows than this on one side, the time goes to reading the other side, which is then not stored widened.
const FEW_ROWS: usize = 6;

/// A larger matrix is widened in parts, which stay in cache and take little memory.
const PART: usize = 64 << 10;
const PART_COLUMNS: usize = 64;

/// A tensor in 32 bits.
struct Widened {
    memory: Scratch,
    dtype: DType,
    layout: Layout,
}

impl Widened {
    fn empty(narrow: DType, shape: Dims) -> Result<Self> {
        let (dtype, layout) =
            (if narrow.is_float() { DType::Float32 } else { DType::Int32 }, Layout::contiguous(shape));
        Ok(Self { memory: Scratch::for_elements("matmul", dtype, layout.count())?, dtype, layout })
    }

    /// Converts each element once, in the order of memory.
    unsafe fn of(input: Input<'_>) -> Result<Self> {
        let order = input.layout.axes_by_stride();
        let mut distinct = input.layout.permuted(&order);
        distinct.shape = distinct.axes().map(|(size, stride)| if stride == 0 { 1 } else { size }).collect();
        let wide = Self::empty(input.dtype, distinct.shape.clone())?;
        // SAFETY: the caller's input is valid, and the scratch has room.
        unsafe {
            fused::elementwise(
                Elementwise::Cast(wide.dtype),
                &[Input { layout: &distinct, ..input }],
                wide.memory.start,
            )
        };
        let strides = wide
            .layout
            .permuted(&inverse(&order))
            .axes()
            .map(|(size, stride)| if size == 1 { 0 } else { stride })
            .collect();
        Ok(Self { layout: Layout { shape: input.layout.shape.clone(), strides, offset: 0 }, ..wide })
    }

    fn input(&self) -> Input<'_> {
        Input { base: self.memory.start, dtype: self.dtype, layout: &self.layout }
    }
}

/// # Safety
/// As for [`super::run`].
pub unsafe fn run(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    let rank = a.layout.shape.len();
    let (m, k, n) = (a.layout.count() / a.layout.shape[rank - 1], a.layout.shape[rank - 1], b.layout.shape[rank - 1]);
    let streams = |few: usize, large: Input<'_>, [along, across]: [usize; 2]| {
        let suits = || {
            large.layout.strides[across] == 1 || large.layout.strides[along] == 1 && k * a.dtype.widened().size() >= 64
        };
        rank == 2
            && a.dtype != DType::Bool
            && few <= FEW_ROWS
            && k * 64 <= large.layout.count()
            && large.layout.count() > PART / 4
            && suits()
    };
    // SAFETY: the caller's operands are valid, and each scratch holds its layout.
    unsafe {
        if streams(m, b, [0, 1]) {
            few_rows(a, b, out)
        } else if n == 1 && streams(n, a, [1, 0]) {
            let [left, right] = [b, a].map(|input| input.layout.permuted(&[1, 0]));
            few_rows(Input { layout: &left, ..b }, Input { layout: &right, ..a }, out)
        } else if rank == 2 && k * n <= PART && m * k.max(n) > PART {
            by_rows(a, b, out)
        } else if rank == 2 && k * n > PART && n >= 2 * PART_COLUMNS {
            by_columns(a, b, out)
        } else if rank > 2 && a.layout.strides[0] != 0 && b.layout.strides[0] != 0 {
            by_batches(a, b, out)
        } else {
            whole(a, b, out)
        }
    }
}

unsafe fn whole(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    // SAFETY: the caller's operands are valid, and each scratch holds its layout.
    unsafe {
        narrowed(a.dtype, results(a, b), out, |sums| super::run(Widened::of(a)?.input(), Widened::of(b)?.input(), sums))
    }
}

/// The number of elements in a product.
fn results(a: Input<'_>, b: Input<'_>) -> usize {
    a.layout.count() / last_sizes(a.layout).1 * last_sizes(b.layout).1
}

/// Multiplies a batch, widening a few of its matrices at a time.
unsafe fn by_batches(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    let (count, elements) = (a.layout.shape[0], a.layout.count() + b.layout.count() + results(a, b));
    in_parts(count, count.div_ceil(elements.div_ceil(PART)), |batches| {
        let [left, right] = [a, b].map(|input| input.layout.sliced(&[batches]));
        let out = out.add(results(a, b) / count * batches.start * a.dtype.size());
        // SAFETY: the caller's operands are valid, and each part has its own results.
        unsafe { whole(Input { layout: &left, ..a }, Input { layout: &right, ..b }, out) }
    })
}

/// Has `len` sums written in 32 bits, and rounds them to `out`.
unsafe fn narrowed(dtype: DType, len: usize, out: Shared, write: impl FnOnce(Shared) -> Result<()>) -> Result<()> {
    let sums = Widened::empty(dtype, [len][..].into())?;
    write(sums.memory.start)?;
    // SAFETY: the caller's result has room.
    unsafe { fused::elementwise(Elementwise::Cast(dtype), &[sums.input()], out) };
    Ok(())
}

unsafe fn few_rows(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    let (m, k, n) = (a.layout.shape[0], a.layout.shape[1], b.layout.shape[1]);
    let (wide, large) = (a.dtype.widened(), Plane::last_of(b.first(), b.layout));
    let few = Scratch::for_elements("matmul", wide, m * k)?;
    // SAFETY: the caller's operands are valid, and each scratch holds its layout.
    unsafe {
        fused::elementwise(Elementwise::Cast(wide), &[a], few.start);
        let multiply = |sums| {
            let (few, c) = (Plane::dense(few.start, k), Plane::dense(sums, n));
            streamed::narrow(
                Product { micro: Micro::of(DType::Float32), a: few, b: large, c, m, k, n, b_end: 0 },
                a.dtype,
            );
            Ok(())
        };
        if wide == a.dtype { multiply(out) } else { narrowed(a.dtype, m * n, out, multiply) }
    }
}

/// Visits parts of an axis: on a thread each if there are enough, and otherwise one by one, each on all threads.
fn in_parts(len: usize, part: usize, visit: impl Fn(Span) -> Result<()> + Sync) -> Result<()> {
    let count = len.div_ceil(part);
    threads::try_split(count, if count < 2 * threads::thread_count() { 0 } else { usize::MAX }, |parts| {
        parts.flatten().try_for_each(|at| visit(Span::new(at * part, part.min(len - at * part))))
    })
}

/// Multiplies a tall matrix by a small one, widening a few rows at a time.
unsafe fn by_rows(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    let (m, k, n) = (a.layout.shape[0], a.layout.shape[1], b.layout.shape[1]);
    // SAFETY: the caller's operands are valid, and each part has its own rows.
    unsafe {
        let right = Widened::of(b)?;
        in_parts(m, (PART / k.max(n)).max(STRIP_ROWS), |rows| {
            let left = Widened::of(Input { layout: &a.layout.sliced(&[rows]), ..a })?;
            let out = out.add(rows.start * n * a.dtype.size());
            narrowed(a.dtype, rows.len * n, out, |sums| super::run(left.input(), right.input(), sums))
        })
    }
}

/// Multiplies by a large matrix, widening a few of its columns at a time.
unsafe fn by_columns(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    let (m, k, n) = (a.layout.shape[0], a.layout.shape[1], b.layout.shape[1]);
    // SAFETY: the caller's operands are valid, and each part has its own columns.
    unsafe {
        let (left, all) = (Widened::of(a)?, Layout::contiguous([m, n][..].into()));
        in_parts(n, PART_COLUMNS, |columns| {
            let right = Widened::of(Input { layout: &b.layout.sliced(&[Span::new(0, k), columns]), ..b })?;
            let (part, places) =
                (Scratch::for_elements("matmul", a.dtype, m * columns.len)?, all.sliced(&[Span::new(0, m), columns]));
            narrowed(a.dtype, m * columns.len, part.start, |sums| super::run(left.input(), right.input(), sums))?;
            copy::all(a.dtype.size(), part.start, &Layout::contiguous(places.shape.clone()), out, &places);
            Ok(())
        })
    }
}
