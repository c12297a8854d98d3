//! Matrix products: choosing the orientation, and dividing the work among threads.

mod blocked;
mod dots;
mod micro;
mod narrow;
mod scalar;
mod streamed;
mod tiny;

use xt_core::Result;
use xt_core::layout::Layout;
use xt_core::op::{Along, Reduction};

use self::blocked::{BLOCK_ROW_BYTES, Method, Product};
use self::micro::{Micro, TILE_ROWS};
use crate::copy::{self, Plane};
use crate::fused;
use crate::input::Input;
use crate::pool::Scratch;
use crate::threads::{self, Shared};

/// Longer sums are cut into pieces, which threads can share, and which are added pairwise.
const MAX_TERMS: usize = 8192;

/// The same if the result is small, but takes tiles.
const PIECE_TERMS: usize = 768;

/// # Safety
/// The operands must be valid and suit the primitive, and `out` must have room for the result.
pub unsafe fn run(a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    // SAFETY: as required.
    unsafe {
        if let Some(batch) = scalar::Batch::of(a, b) {
            batch.run(out);
            return Ok(());
        }
        if a.dtype.size() < 4 { narrow::run(a, b, out) } else { batched(Micro::of(a.dtype), a, b, out) }
    }
}

unsafe fn batched(micro: &'static Micro, a: Input<'_>, b: Input<'_>, out: Shared) -> Result<()> {
    let (width, rank) = (micro.width, a.layout.shape.len());
    let (mut m, k, n) = (a.layout.shape[rank - 2], a.layout.shape[rank - 1], b.layout.shape[rank - 1]);
    let (mut left, right) = (Plane::last_of(a.first(), a.layout), Plane::last_of(b.first(), b.layout));
    if rank == 2 && right.column == 1 && tiny::suits(micro, [m, k, n]) {
        // SAFETY: the caller's matrices are valid.
        unsafe { tiny::one(micro, [left, right, Plane::dense(out, n)], [m, k, n]) };
        return Ok(());
    }
    let mut batches = None;
    if rank > 2 {
        let (rows, of_b) = (a.layout.only(0..rank - 1).merged(), b.layout.only(0..rank - 2));
        if rows.shape.len() <= 1 && of_b.axes().all(|(size, stride)| size == 1 || stride == 0) {
            // Evenly spaced rows times one matrix are one product.
            (m, left.row) = (rows.count(), rows.strides.first().copied().unwrap_or(0));
        } else {
            batches = Some([a.layout.only(0..rank - 2).merged(), of_b.merged()]);
        }
    }
    let end = |input: Input<'_>| input.base.add((input.layout.extent().0 + input.layout.extent().1) * width).0.addr();
    let direct =
        Product { micro, a: left, b: right, c: Plane::dense(out, n), m, k, n, b_end: end(b) }.with_unit_strides();
    let count = batches.as_ref().map_or(1, |batches| batches[0].count());
    if let Some(batches) = batches.as_ref().filter(|_| tiny::suits(micro, [m, k, n])) {
        // SAFETY: as above.
        unsafe { tiny::batch(&direct, batches) };
        return Ok(());
    }
    let is_flipped = direct.is_better_flipped(count);
    let mut product = direct;
    if is_flipped {
        product = Product {
            micro,
            a: direct.b.transposed(),
            b: direct.a.transposed(),
            c: Plane::dense(out, m),
            m: n,
            k,
            n: m,
            b_end: end(a),
        };
        batches.iter_mut().for_each(|batches| batches.reverse());
    }
    let pieces = match product.method() {
        Method::Tiles(_) if m * n > 1 << 16 => 1,
        // Threads that divided so small a result would each pack all of an operand.
        Method::Tiles(_) if count == 1 && m.min(n) > TILE_ROWS && k >= 2 * PIECE_TERMS => {
            k.div_ceil(2 * PIECE_TERMS) * 2
        }
        _ => k.div_ceil(MAX_TERMS),
    };
    // SAFETY: the caller's matrices are valid, and each scratch has room for what is written to it.
    unsafe {
        let flipped = if is_flipped && m.min(n) > 1 {
            Some(Scratch::for_elements("matmul", a.dtype, count * m * n)?)
        } else {
            None
        };
        let sums = flipped.as_ref().map_or(out, |flipped| flipped.start);
        let partials =
            if pieces > 1 { Some(Scratch::for_elements("matmul", a.dtype, pieces * count * m * n)?) } else { None };
        let _rows_of_a = if count == 1 { product.pack_a_once()? } else { None };
        product.c.start = partials.as_ref().map_or(sums, |partials| partials.start);
        in_parallel(&product, batches.as_ref(), pieces);
        if let Some(partials) = &partials {
            let layout = Layout::contiguous([pieces * count * m * n][..].into());
            let along = Along { outer: count, len: pieces, inner: m * n };
            fused::reduce(
                Reduction::Sum,
                along,
                Input { base: partials.start, dtype: a.dtype, layout: &layout },
                sums,
            )?;
        }
        if flipped.is_some() {
            let stored = Layout::contiguous([count, n, m][..].into()).permuted(&[0, 2, 1]);
            copy::all(width, sums, &stored, out, &Layout::contiguous(stored.shape.clone()));
        }
    }
    Ok(())
}

impl Product {
    /// An axis of size 1 is contiguous whatever its stride.
    fn with_unit_strides(mut self) -> Self {
        for (stride, size) in [
            (&mut self.a.row, self.m),
            (&mut self.a.column, self.k),
            (&mut self.b.row, self.k),
            (&mut self.b.column, self.n),
        ] {
            *stride = if size == 1 { 1 } else { *stride };
        }
        self
    }

    /// The product at an index of the batches, which give the distances from the first `a` and `b`, with a later result.
    #[inline(always)]
    fn in_batch(&self, batches: Option<&[Layout; 2]>, index: usize, result: usize) -> Self {
        let width = self.micro.width;
        let own = |first: Plane, side: usize| Plane {
            start: first.start.offset(batches.map_or(0, |batches| batches[side].distance(index)) * width as isize),
            ..first
        };
        Self { a: own(self.a, 0), b: own(self.b, 1), c: self.c.from(result * self.m, 0, width), ..*self }
    }

    /// Points `a` to a copy with contiguous rows, if many blocks of columns would each make their own, and the copy is
    /// no larger than the other two matrices. Returns its memory.
    unsafe fn pack_a_once(&mut self) -> Result<Option<Scratch>> {
        let Self { micro: &Micro { dtype, width, .. }, a, m, k, n, .. } = *self;
        if n * width < 3 * BLOCK_ROW_BYTES || !self.packs_a() || m * k > (m + k) * n {
            return Ok(None);
        }
        let (packed, rows) = (Scratch::for_elements("matmul", dtype, m * k)?, Layout::contiguous([m, k][..].into()));
        let source = Layout { strides: [a.row, a.column][..].into(), ..rows.clone() };
        // SAFETY: the caller's matrix is valid, and the scratch has room.
        unsafe { copy::all(width, a.start, &source, packed.start, &rows) };
        self.a = Plane::dense(packed.start, k);
        Ok(Some(packed))
    }

    /// Whether the transposed product is quicker. Vectors run along the rows of `b`, so those should be long and
    /// need no transposing.
    fn is_better_flipped(&self, count: usize) -> bool {
        let (Self { m, k, n, .. }, lanes) = (*self, self.micro.narrow_lanes());
        // Times are in multiplications of one element. Transposing takes longer with a short side.
        let transposing = |rows: usize, columns: usize| {
            rows * columns
                * match rows.min(columns) {
                    ..4 => 48,
                    4..16 => 24,
                    _ => 12,
                }
        };
        let time = |a: Plane, b: Plane, m: usize, n: usize| match (Self { a, b, m, n, ..*self }) {
            product if product.has_short_dots() => m * (k + 4),
            product if product.has_dots() => 2 * m * n * (k + 8 * lanes),
            _ => k * m * n.next_multiple_of(lanes) + if b.column == 1 { 0 } else { transposing(k, n) },
        };
        let untangling = if m.min(n) == 1 { 0 } else { transposing(m, n) + (16 << 10) / count };
        time(self.b.transposed(), self.a.transposed(), n, m) + untangling < time(self.a, self.b, m, n)
    }
}

/// Computes each piece of each product of the batch, in that order from `c`.
unsafe fn in_parallel(product: &Product, batches: Option<&[Layout; 2]>, pieces: usize) {
    let Product { micro, m, k, n, .. } = *product;
    let (width, strip) = (micro.width, micro.columns());
    let (count, terms) = (batches.map_or(1, |batches| batches[0].count()) * pieces, k.div_ceil(pieces));
    let method = Product { k: terms, ..*product }.method();
    let cost = (count * m.max(4) * n.max(4)).saturating_mul((terms + 4) * width) / 16;
    if count == 1 && cost < 2 * threads::TASK_COST {
        // SAFETY: the caller's matrices are valid.
        return unsafe { product.run(method) };
    }
    if let (Some(batches), Method::Tiles(_), 1) = (batches, method, pieces)
        && tiny::suits_batch(micro, count, [m, k, n])
    {
        // SAFETY: as above.
        return unsafe { tiny::batch(product, batches) };
    }
    // Dividing the columns costs more reads of `a`, and dividing the rows more packing of `b`.
    let threads = threads::thread_count();
    let wanted = if count >= 4 * threads || pieces > 1 && count.is_multiple_of(threads) {
        1
    } else {
        threads * (cost / threads / (4 << 20)).clamp(1, 4)
    };
    let strips = n.div_ceil(strip);
    let is_even =
        |parts: &usize| wanted.is_multiple_of(*parts) && (strips.div_ceil(*parts) * strip * parts) * 8 <= n * 9;
    let most = if terms <= 32 && m >= 4 * TILE_ROWS {
        // The time goes to writing, and threads that shared rows would take cache lines from each other.
        1
    } else if m >= 4 * n {
        (n * width).div_ceil(BLOCK_ROW_BYTES)
    } else {
        strips
    };
    let across =
        (1..=wanted.min(most)).rev().find(is_even).unwrap_or(if m < 4 * TILE_ROWS { wanted.min(strips) } else { 1 });
    let down = wanted.div_ceil(across).min(m.div_ceil(TILE_ROWS));
    let bound = |part: usize, parts: usize, len: usize, unit: usize| {
        len.min((len.div_ceil(unit) * part).div_ceil(parts) * unit)
    };
    threads::split(count * across * down, cost, |parts| {
        for task in parts.flatten() {
            if pieces * across * down == 1 {
                // SAFETY: each product has its own result.
                unsafe { product.in_batch(batches, task, task).run(method) };
                continue;
            }
            let (index, row, column) = (task / (across * down), task / across % down, task % across);
            let rows = bound(row, down, m, TILE_ROWS)..bound(row + 1, down, m, TILE_ROWS);
            let columns = bound(column, across, n, strip)..bound(column + 1, across, n, strip);
            // Pieces differ in length by one at most, so that the method suits all.
            let (first, last) = (index % pieces * k / pieces, (index % pieces + 1) * k / pieces);
            let Product { a, b, c, .. } = product.in_batch(batches, index / pieces, index);
            let part = Product {
                a: a.from(rows.start, first, width),
                b: b.from(first, columns.start, width),
                c: c.from(rows.start, columns.start, width),
                m: rows.len(),
                k: last - first,
                n: columns.len(),
                ..*product
            };
            // SAFETY: each task has its own part of the result.
            unsafe { part.run(method) };
        }
    });
}
