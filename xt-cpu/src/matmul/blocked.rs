//! One thread's part of a product, in blocks that stay in cache.

use super::micro::{self, Foresight, Micro, STRIP_ROWS, Strip, TILE_ROWS};
use super::streamed;
use crate::copy::{self, Plane};
use crate::fold::{self, Pairing, SHORT_VECTORS};
use crate::pool::Scratch;
use crate::simd::prefetch_run;

/// The sizes that suit a processor's caches.
struct Tuning {
    /// The terms that are summed in registers before the result is touched.
    depth: usize,
    /// The rows of `a` and `c` are prefetched if they have this many bytes, and are long or have this many terms.
    far_bytes: usize,
    far_depth: usize,
}

/// The depth for a few rows, whose time goes to reading `b`: that is best done along a few of its rows at once.
const SHALLOW_DEPTH: usize = 48;

/// The bytes of one row of the block of `b` that the second-level cache holds.
pub const BLOCK_ROW_BYTES: usize = 1536;

/// Matrices of at most this many bytes are read in place, in any order, from the first-level cache.
const NEAR_BYTES: usize = 24 << 10;

/// `c = a b`, where `a` is `m` by `k` and `b` is `k` by `n`. The rows of `c` are contiguous.
#[derive(Clone, Copy)]
pub struct Product {
    pub micro: &'static Micro,
    pub a: Plane,
    pub b: Plane,
    pub c: Plane,
    pub m: usize,
    pub k: usize,
    pub n: usize,
    /// The address past which `b`'s memory may not be read.
    pub b_end: usize,
}

/// How the sums are ordered. It depends on the whole product alone, so that no division of the work changes a bit.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// A dot product for each element.
    Dots,
    /// The same for many short rows and one vector, which are summed side by side.
    ShortDots,
    /// Multiples of the rows of `b`, added to one row.
    Streamed,
    /// Tiles, this many terms at a time.
    Tiles(usize),
}

impl Product {
    /// AVX-512 comes with a second-level cache of at least 1 MiB, and its tiles soon outrun the third.
    fn tuning(&self) -> Tuning {
        if self.micro.lanes * self.micro.width == 64 {
            Tuning { depth: 384, far_bytes: 512 << 10, far_depth: 96 }
        } else {
            Tuning { depth: 256, far_bytes: 16 << 20, far_depth: 128 }
        }
    }

    pub fn has_short_dots(&self) -> bool {
        let Self { micro, a, m, k, n, .. } = *self;
        let (dtype, lanes) = (micro.dtype, micro.narrow_lanes());
        let is_short = if k < lanes { a.row == k as isize } else { k <= SHORT_VECTORS * lanes };
        n == 1 && m >= 32 && a.column == 1 && is_short && dtype.is_float()
    }

    /// Whether there are one or two columns, or a few long ones that tiles would have to transpose.
    pub fn has_dots(&self) -> bool {
        let (Self { a, b, m, k, n, .. }, lanes) = (*self, self.micro.narrow_lanes());
        a.column == 1 && k >= lanes && (n <= 2 || b.row == 1 && m.max(n) <= 8 && k >= 4 * m * n * lanes)
    }

    pub fn method(&self) -> Method {
        let Micro { dtype, width, .. } = *self.micro;
        let is_wide = self.n * width > 1024 && self.k * self.n * width > 8 * NEAR_BYTES;
        if self.has_short_dots() {
            Method::ShortDots
        } else if self.has_dots() {
            Method::Dots
        } else if self.m == 1 && self.b.column == 1 && is_wide && dtype.is_float() {
            Method::Streamed
        } else if self.m <= TILE_ROWS && self.b.column == 1 && is_wide {
            Method::Tiles(SHALLOW_DEPTH)
        } else {
            Method::Tiles(self.k.div_ceil(self.k.div_ceil(self.tuning().depth)))
        }
    }

    /// Computes the product on this thread.
    ///
    /// # Safety
    /// The matrices must be valid, and `k` bounded if the method is dots.
    pub unsafe fn run(&self, method: Method) {
        let width = self.micro.width;
        // SAFETY: as required.
        unsafe {
            let depth = match method {
                Method::Tiles(depth) => depth,
                Method::Dots => return self.by_dots(),
                Method::Streamed => return streamed::wide(*self),
                Method::ShortDots => return self.by_short_dots(),
            };
            // With few terms the cache holds more columns, and the result is written in longer runs.
            let block = if depth == SHALLOW_DEPTH && self.m <= TILE_ROWS {
                4096
            } else {
                BLOCK_ROW_BYTES / width * (128 / depth).clamp(1, 16)
            };
            for column in (0..self.n).step_by(block) {
                for term in (0..self.k).step_by(depth) {
                    let (a, b, c) =
                        (self.a.from(0, term, width), self.b.from(term, column, width), self.c.from(0, column, width));
                    let part = Self { a, b, c, k: depth.min(self.k - term), n: block.min(self.n - column), ..*self };
                    part.block(term > 0);
                }
            }
        }
    }

    unsafe fn by_short_dots(&self) {
        let Micro { dtype, width, .. } = *self.micro;
        // The vector is repeated, so that it goes on into the next row as `a` does.
        let (repeats, vector) = (64usize.div_ceil(self.k * width), Scratch::bounded(128 + self.k * width));
        let staged = Plane::dense(vector.start, self.k);
        // SAFETY: the caller's matrices are valid, and the scratch has room.
        unsafe {
            copy::plane(width, Plane { row: 0, ..self.b.transposed() }, staged, repeats, self.k);
            fold::pairs(Pairing::Product, dtype, [self.a, Plane { row: 0, ..staged }], [self.m, self.k], self.c.start);
        }
    }

    unsafe fn by_dots(&self) {
        let width = self.micro.width;
        let staging = (self.b.row != 1).then(|| Scratch::bounded(self.k * width));
        for column in 0..self.n {
            let mut vector = self.b.from(0, column, width);
            // SAFETY: the caller's matrices are valid.
            unsafe {
                if let Some(staging) = &staging {
                    copy::plane(width, vector, Plane::dense(staging.start, 1), self.k, 1);
                    vector.start = staging.start;
                }
                micro::dots(self.micro.dtype, self.a, vector.start, self.c.from(0, column, width), self.m, self.k);
            }
        }
    }

    /// Computes a product whose `b` fits the second-level cache.
    #[inline]
    unsafe fn block(&self, accumulates: bool) {
        let Self { micro, a, b, c, m, k, n, b_end } = *self;
        let Micro { dtype, width, lanes, has_masks, .. } = *micro;
        // Even strips, since a last one of a single vector would be slow.
        let vectors = micro.vectors_for(n);
        let strip = lanes * vectors.div_ceil(vectors.div_ceil(micro.vectors));
        let (Tuning { far_bytes, far_depth, .. }, is_wide) = (self.tuning(), n * width >= 1024);
        // With one strip, the processor foresees the rows by itself.
        let is_large = n > strip
            && (k >= far_depth || is_wide)
            && m * (a.row.unsigned_abs() + c.row.unsigned_abs()) * width >= far_bytes;
        let is_near = |stride: isize| k * stride.unsigned_abs() * width <= NEAR_BYTES;
        let is_readable = has_masks || b.row >= 0 && b.from(k - 1, micro.padded(n), width).start.0.addr() <= b_end;
        let in_place =
            b.column == 1 && is_readable && (m <= 4 * TILE_ROWS || is_near(b.row) || b.row as usize <= strip);
        let packed_b = (!in_place).then(|| Scratch::bounded(k * n.next_multiple_of(strip) * width));
        let packed_a =
            (a.column != 1 && !is_near(a.column) && m >= 16).then(|| Scratch::bounded(STRIP_ROWS * k * width));
        // One operand stays in the first-level cache: a panel of `b` if that fits, or else a tile's rows of `a`.
        // If all of `b` fits, long rows of `c` are best written in order.
        let keeps_panel = n <= strip || is_near(strip as isize) && !(is_wide && is_near(n as isize));
        let height = if keeps_panel { STRIP_ROWS } else { TILE_ROWS };
        let panel = |column: usize| match &packed_b {
            Some(packed) => Plane::dense(packed.start.add(column * k * width), micro.padded(strip.min(n - column))),
            None => b.from(0, column, width),
        };
        // SAFETY: the caller's matrices are valid, and the scratch has room for the packed ones. The lanes past
        // `n` hold zeros or other elements, and their sums are dropped.
        unsafe {
            if !in_place && !has_masks && n % lanes != 0 {
                let last = panel((n - 1) / strip * strip);
                (0..k).for_each(|term| {
                    last.from(term, last.row as usize - lanes, width).start.0.write_bytes(0, lanes * width)
                });
            }
            // Row by row if rows are contiguous, so that memory is read in order.
            let band = if b.column == 1 { 16 } else { k };
            for term in (0..k).step_by(band).filter(|_| !in_place) {
                for column in (0..n).step_by(strip) {
                    // The rows are too short for the processor to foresee the next band.
                    for row in (term + band..k).take(band) {
                        prefetch_run(b.from(row, column, width).start.0, strip * width);
                    }
                    let (from, to) = (b.from(term, column, width), panel(column).from(term, 0, width));
                    copy::plane(width, from, to, band.min(k - term), strip.min(n - column));
                }
            }
            for first in (0..m).step_by(STRIP_ROWS) {
                let (mut a, rows) = (a.from(first, 0, width), STRIP_ROWS.min(m - first));
                if let Some(packed) = &packed_a {
                    copy::plane(width, a, Plane::dense(packed.start, k), rows, k);
                    a = Plane::dense(packed.start, k);
                }
                for row in (0..rows).step_by(height) {
                    for column in (0..n).step_by(strip) {
                        let (a, b, columns) = (a.from(row, 0, width), panel(column), strip.min(n - column));
                        let c = c.from(first + row, column, width);
                        // Each strip asks for its share of the next rows of `a`.
                        let share = |column: usize| if self.a.column == 1 { (k + lanes) * column / n } else { 0 };
                        let foresight = is_large.then(|| Foresight {
                            rows: height,
                            first: share(column),
                            end: share(column + columns),
                        });
                        let strip = Strip { a, b, c, depth: k, columns, accumulates, foresight };
                        micro::strip(dtype, &strip, height.min(rows - row));
                    }
                }
            }
        }
    }
}
