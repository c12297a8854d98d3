//! One thread's part of a product, in blocks that stay in cache.

use super::micro::{self, Foresight, Micro, STRIP_ROWS, Strip, TILE_ROWS};
use super::{dots, streamed};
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

/// How to go through one block.
struct Plan {
    /// The columns and the rows of each strip.
    strip: usize,
    height: usize,
    packs_b: bool,
    /// Whether tiles ask for the later rows of `a` and `c`.
    prefetches: bool,
}

/// The depth for a few rows, whose time goes to reading `b`: that is best done along a few of its rows at once.
const SHALLOW_DEPTH: usize = 48;

/// The bytes of one row of the block of `b` that the second-level cache holds.
pub const BLOCK_ROW_BYTES: usize = 1536;

/// Matrices of at most this many bytes are read in place, in any order, from the first-level cache.
pub const NEAR_BYTES: usize = 24 << 10;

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

    /// Whether there are so few columns that tiles would waste more time than summing each element's lanes takes.
    pub fn has_dots(&self) -> bool {
        let Self { micro, a, b, m, k, n, .. } = *self;
        let is_narrow = n <= micro.narrow_lanes() && 5 * n * (k + 8 * micro.lanes) <= 4 * k * micro.lanes;
        let is_small = b.row == 1 && m.max(n) <= 8 && k >= 4 * m * n * micro.narrow_lanes();
        // Dots need the columns of `b` to be contiguous, and few rows of `a` do not repay a copy.
        let has_columns = b.row == 1 || m >= 2 * n;
        a.column == 1 && k >= micro.lanes && (n == 1 || is_small || is_narrow && has_columns)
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
        let Self { micro: &Micro { dtype, width, .. }, a, mut b, c, m, k, n, .. } = *self;
        let staging = (b.row != 1).then(|| Scratch::bounded(n * self.micro.padded(k) * width));
        // SAFETY: the caller's matrices are valid, and the scratch has room.
        unsafe {
            if let Some(staging) = &staging {
                let columns = Plane::dense(staging.start, self.micro.padded(k));
                copy::plane(width, b.transposed(), columns, n, k);
                b = columns.transposed();
            }
            dots::run(dtype, [a, b, c], [m, k, n]);
        }
    }

    #[inline]
    fn is_near(&self, stride: isize) -> bool {
        self.k * stride.unsigned_abs() * self.micro.width <= NEAR_BYTES
    }

    /// Whether the rows of `a` are copied before tiles read them.
    #[inline]
    pub fn packs_a(&self) -> bool {
        let Self { micro: &Micro { width, .. }, a, m, k, n, .. } = *self;
        // Short rows of `b` do not repay a copy, least of all from the second-level cache.
        let least = if k * a.column.unsigned_abs() * width <= 1 << 20 { 1024 } else { 64 };
        a.column != 1 && n * width > least && m >= 16 && !self.is_near(a.column)
    }

    #[inline]
    fn plan(&self) -> Plan {
        let Self { micro, a, b, c, m, k, n, b_end } = *self;
        let Micro { width, lanes, has_masks, .. } = *micro;
        // Even strips, since a last one of a single vector would be slow.
        let vectors = micro.vectors_for(n);
        let strip = lanes * vectors.div_ceil(vectors.div_ceil(micro.vectors));
        let (Tuning { far_bytes, far_depth, .. }, is_wide) = (self.tuning(), n * width >= 1024);
        let is_far = m * (a.row.unsigned_abs() + c.row.unsigned_abs()) * width >= far_bytes;
        let is_readable = has_masks || b.row >= 0 && b.from(k - 1, micro.padded(n), width).start.0.addr() <= b_end;
        let is_quick_in_place = m <= 4 * TILE_ROWS || self.is_near(b.row) || b.row as usize <= strip;
        // One operand stays in the first-level cache: a panel of `b` if that fits, or else a tile's rows of `a`.
        // If all of `b` fits, long rows of `c` are best written in order.
        let keeps_panel = n <= strip || self.is_near(strip as isize) && !(is_wide && self.is_near(n as isize));
        Plan {
            strip,
            height: if keeps_panel { STRIP_ROWS } else { TILE_ROWS },
            packs_b: !(b.column == 1 && is_readable && is_quick_in_place),
            // With one strip, the processor foresees the rows by itself.
            prefetches: n > strip && (k >= far_depth || is_wide) && is_far,
        }
    }

    /// Where the strip of `b` from a column on lies, once it is packed.
    #[inline]
    fn panel(&self, packed: &Scratch, strip: usize, column: usize) -> Plane {
        let Self { micro, k, n, .. } = *self;
        Plane::dense(packed.start.add(column * k * micro.width), micro.padded(strip.min(n - column)))
    }

    /// Copies `b` to a panel for each strip.
    unsafe fn packed_b(&self, strip: usize) -> Scratch {
        let Self { micro: &Micro { width, lanes, has_masks, .. }, b, k, n, .. } = *self;
        let packed = Scratch::bounded(k * n.next_multiple_of(strip) * width);
        // SAFETY: the caller's matrix is valid, and the scratch has room.
        unsafe {
            if !has_masks && n % lanes != 0 {
                let last = self.panel(&packed, strip, (n - 1) / strip * strip);
                (0..k).for_each(|term| {
                    last.from(term, last.row as usize - lanes, width).start.0.write_bytes(0, lanes * width)
                });
            }
            // Row by row if rows are contiguous, so that memory is read in order.
            let band = if b.column == 1 { 16 } else { k };
            for term in (0..k).step_by(band) {
                for column in (0..n).step_by(strip) {
                    // The rows are too short for the processor to foresee the next band.
                    for row in (term + band..k).take(band) {
                        prefetch_run(b.from(row, column, width).start.0, strip * width);
                    }
                    let to = self.panel(&packed, strip, column).from(term, 0, width);
                    copy::plane(width, b.from(term, column, width), to, band.min(k - term), strip.min(n - column));
                }
            }
        }
        packed
    }

    /// Computes a product whose `b` fits the second-level cache.
    #[inline]
    unsafe fn block(&self, accumulates: bool) {
        let Self { micro: &Micro { dtype, width, lanes, .. }, a, b, c, m, k, n, .. } = *self;
        let Plan { strip, height, packs_b, prefetches } = self.plan();
        // Each strip asks for its share of the next rows of `a`.
        let share = |column: usize| if a.column == 1 { (k + lanes) * column / n } else { 0 };
        // SAFETY: the caller's matrices are valid, and the scratch has room for the packed rows. The lanes past
        // `n` hold zeros or other elements, and their sums are dropped.
        unsafe {
            let packed_a = self.packs_a().then(|| Scratch::bounded(STRIP_ROWS * k * width));
            let packed_b = packs_b.then(|| self.packed_b(strip));
            for first in (0..m).step_by(STRIP_ROWS) {
                let (mut a, rows) = (a.from(first, 0, width), STRIP_ROWS.min(m - first));
                if let Some(packed) = &packed_a {
                    copy::plane(width, a, Plane::dense(packed.start, k), rows, k);
                    a = Plane::dense(packed.start, k);
                }
                for row in (0..rows).step_by(height) {
                    for column in (0..n).step_by(strip) {
                        let (a, c) = (a.from(row, 0, width), c.from(first + row, column, width));
                        let b =
                            packed_b.as_ref().map_or(b.from(0, column, width), |own| self.panel(own, strip, column));
                        let columns = strip.min(n - column);
                        let foresight = prefetches.then(|| Foresight {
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
