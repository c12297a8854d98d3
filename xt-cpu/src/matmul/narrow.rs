//! Products of 8- and 16-bit dtypes, which are computed in 32 bits.

use fearless_simd::Simd;
use xt_core::layout::{Layout, Span};
use xt_core::op::Elementwise;
use xt_core::shape::{Dims, inverse};
use xt_core::{DType, Result};

use super::blocked::{Method, Product};
use crate::copy::{self, Plane};
use crate::fused;
use crate::kernels::Input;
use crate::loops::{self, Loop, Tile};
use crate::pool::Scratch;
use crate::simd::{prefetch, with_simd};
use crate::threads::{self, Shared};

/// With no more rows than this on one side, the time goes to reading the other side, which is then not stored widened.
const FEW_ROWS: usize = 6;

/// The elements that are widened at once, which the first-level cache holds.
const BLOCK: usize = 6 << 10;

/// A larger matrix is widened in parts, which stay in cache and take little memory.
const PART: usize = 64 << 10;
const PART_COLUMNS: usize = 128;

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
        let mut order: Dims = (0..input.layout.shape.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(input.layout.strides[axis].unsigned_abs()));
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
    let plane = |input: Input<'_>| Plane::last_of(input.first(), input.layout);
    let streams = |few: usize, large: Plane, columns: usize| {
        let suits = large.column == 1 || large.row == 1 && (16..=BLOCK).contains(&k);
        rank == 2 && a.dtype.is_half() && few <= FEW_ROWS && k * columns > 4 * BLOCK && suits
    };
    // SAFETY: the caller's operands are valid, and each scratch holds its layout.
    unsafe {
        if streams(m, plane(b), n) {
            let few = Widened::of(a)?;
            narrowed(a.dtype, m * n, out, |sums| {
                let c = Plane::dense(sums, n);
                streamed(Product { a: plane(few.input()), b: plane(b), c, m, k, n, b_end: 0 }, a.dtype);
                Ok(())
            })
        } else if n == 1 && streams(n, plane(a).transposed(), m) {
            let (few, large) = (Widened::of(b)?, plane(a).transposed());
            narrowed(a.dtype, m, out, |sums| {
                let c = Plane::dense(sums, m);
                streamed(Product { a: plane(few.input()).transposed(), b: large, c, m: n, k, n: m, b_end: 0 }, a.dtype);
                Ok(())
            })
        } else if rank == 2 && k * n <= PART && m * k.max(n) > PART {
            by_rows(a, b, out)
        } else if rank == 2 && k * n > PART && n >= 2 * PART_COLUMNS {
            by_columns(a, b, out)
        } else {
            narrowed(a.dtype, m * n, out, |sums| super::run(Widened::of(a)?.input(), Widened::of(b)?.input(), sums))
        }
    }
}

/// Has `len` sums written in 32 bits, and rounds them to `out`.
unsafe fn narrowed(dtype: DType, len: usize, out: Shared, write: impl FnOnce(Shared) -> Result<()>) -> Result<()> {
    let sums = Widened::empty(dtype, [len][..].into())?;
    write(sums.memory.start)?;
    // SAFETY: the caller's result has room.
    unsafe { fused::elementwise(Elementwise::Cast(dtype), &[sums.input()], out) };
    Ok(())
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
        in_parts(m, (PART / k.max(n)).max(48), |rows| {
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
        let (left, whole) = (Widened::of(a)?, Layout::contiguous([m, n][..].into()));
        in_parts(n, PART_COLUMNS, |columns| {
            let right = Widened::of(Input { layout: &b.layout.sliced(&[Span::new(0, k), columns]), ..b })?;
            let (part, places) =
                (Scratch::for_elements("matmul", a.dtype, m * columns.len)?, whole.sliced(&[Span::new(0, m), columns]));
            narrowed(a.dtype, m * columns.len, part.start, |sums| super::run(left.input(), right.input(), sums))?;
            copy::all(a.dtype.size(), part.start, &Layout::contiguous(places.shape.clone()), out, &places);
            Ok(())
        })
    }
}

/// Computes a product whose `b` is still of a 16-bit float, widening one block of that at a time.
unsafe fn streamed(product: Product, dtype: DType) {
    const UNIT: usize = 64;
    let (widen, units) = (loops::widening(dtype), product.n.div_ceil(UNIT));
    let shares = if product.b.column == 1 { threads::thread_count() } else { 8 * threads::thread_count() }.min(units);
    threads::split(shares, product.k * product.n, |parts| {
        let staging = Scratch::bounded(4 * BLOCK);
        for part in parts {
            let [first, end] = [part.start, part.end].map(|share| product.n.min(share * units / shares * UNIT));
            let own =
                Product { b: product.b.from(0, first, 2), c: product.c.from(0, first, 4), n: end - first, ..product };
            // SAFETY: each part has its own columns.
            with_simd!(simd => unsafe { in_blocks(simd, &own, widen, staging.start) });
        }
    });
}

unsafe fn in_blocks<S: Simd>(simd: S, product: &Product, widen: Loop, staging: Shared) {
    let Product { a, b, c, m, k, n, .. } = *product;
    let stage = |from: Plane, rows: usize, len: usize| {
        for row in 0..rows {
            // One row at a time is too few reads under way to keep memory busy.
            let later = from.from(row + rows, 0, 2).start;
            (0..2 * len).step_by(64).for_each(|line| prefetch(later.add(line).0));
            widen(&Tile { out: staging.add(4 * row * len), operands: [from.from(row, 0, 2).start; 3], len, start: 0 });
        }
        Plane::dense(staging, len)
    };
    // SAFETY: each block is in the caller's matrices, and fits the staging.
    unsafe {
        if b.column != 1 {
            for column in (0..n).step_by(BLOCK / k) {
                let count = (BLOCK / k).min(n - column);
                let staged = stage(b.from(0, column, 2).transposed(), count, k);
                let dots = Product {
                    a: staged,
                    b: a.transposed(),
                    c: c.from(0, column, 4).transposed(),
                    m: count,
                    k,
                    n: m,
                    b_end: 0,
                };
                dots.run::<S, f32>(simd, Method::Dots);
            }
            return;
        }
        const DEPTH: usize = 8;
        for term in (0..k).step_by(DEPTH) {
            for column in (0..n).step_by(BLOCK / DEPTH) {
                let (k, n) = (DEPTH.min(k - term), (BLOCK / DEPTH).min(n - column));
                let b_end = staging.add(4 * k * n).0.addr();
                let block = Product {
                    a: a.from(0, term, 4),
                    b: stage(b.from(term, column, 2), k, n),
                    c: c.from(0, column, 4),
                    m,
                    k,
                    n,
                    b_end,
                };
                block.block::<S, f32>(simd, term > 0);
            }
        }
    }
}
