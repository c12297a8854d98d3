//! Sorting rows. Elements become unsigned keys in the same order, and a key packed with its index makes a sort stable.

mod keys;
mod linear;
mod network;
mod quick;
mod search;
mod short;
mod steps;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xt_core::op::Sort;
use xt_core::{DType, Result, ensure};

use self::keys::{Bits, Order};
use self::quick::Sorter;
pub use self::search::search;
use crate::input::Input;
use crate::pool::Scratch;
use crate::reader::{Access, Reader, tiles};
use crate::simd::{vectorized, with_target};
use crate::threads::{self, Shared};

/// # Safety
/// The input must be valid, and `out` must have room for the wanted ranks of each row.
pub unsafe fn run(sort: &Sort, input: Input<'_>, out: Shared) -> Result<()> {
    // SAFETY: as required.
    unsafe { crate::lane::with_word!(input.dtype.size(), B => rows::<B>(sort, input, out)) }
}

unsafe fn rows<B: Bits>(sort: &Sort, input: Input<'_>, out: Shared) -> Result<()> {
    let (count, len) = (input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (access, order) = (Access::of(&input), Order::<B>::new(input.dtype, sort.descending));
    if short::suits(count / len, len, size_of::<B>()) {
        // SAFETY: as required.
        unsafe { short::rows(sort, order, &access, input, out) };
        return Ok(());
    }
    let result_bytes = sort.ranks.len() * if sort.indices { 8 } else { size_of::<B>() };
    // A few long rows are better divided one at a time.
    let by_rows = len < 1 << 17 || count / len >= 2 * threads::thread_count();
    threads::try_split(count / len, if by_rows { count.saturating_mul(16) } else { 0 }, |parts| {
        let scratch = Scratch::for_elements("sort", DType::UInt64, 2 * len + 16)?;
        let (mut reader, _staging) = Reader::with_scratch(&access, input.base);
        let copy = Scratch::for_elements("sort", input.dtype, if input.layout.is_contiguous() { 0 } else { len })?;
        for index in parts.flatten() {
            // SAFETY: the scratch holds two rows of keys, and each row has its own results.
            unsafe {
                let mut elements = input.first().add(index * len * size_of::<B>());
                if !input.layout.is_contiguous() {
                    elements = copy.start;
                    for (start, count) in tiles(0..len) {
                        elements
                            .cast::<B>()
                            .add(start)
                            .copy_from(reader.tile(index * len + start, count).cast(), count);
                    }
                }
                let row =
                    Row { elements: elements.slice(len), order, ranks: sort.ranks.clone(), scratch: scratch.start };
                let out = out.add(index * result_bytes);
                if sort.indices {
                    row.by_indices(|index| index as i64, out)?;
                } else if !row.by_values(out) {
                    row.by_indices(|index| row.elements[index], out)?;
                }
            }
        }
        Ok(())
    })
}

struct Row<'a, B> {
    elements: &'a [B],
    order: Order<B>,
    ranks: Range<usize>,
    scratch: Shared,
}

/// Fills `len` places from as many elements, on all threads if they are many. Returns whether any was flagged.
#[inline(always)]
unsafe fn convert<T: Copy + Sync, U>(
    from: &[T],
    to: Shared,
    each: impl Fn(usize, T) -> (U, bool) + Sync + Copy,
) -> bool {
    let flagged = AtomicBool::new(false);
    threads::split(from.len(), from.len(), |parts| {
        for part in parts {
            // SAFETY: the caller has room, and the parts are apart.
            let to = unsafe { to.add(part.start * size_of::<U>()).slice_mut::<U>(part.len()) };
            let is_flagged = with_target!(target => vectorized!(target, {
                let (each, first, mut any) = (each, part.start, false);
                for (at, (to, &from)) in to.iter_mut().zip(&from[part]).enumerate() {
                    let (value, flag) = each(first + at, from);
                    (*to, any) = (value, any | flag);
                }
                any
            }));
            if is_flagged {
                flagged.store(true, Relaxed);
            }
        }
    });
    flagged.into_inner()
}

impl<B: Bits> Row<'_, B> {
    /// Sorts the keys alone, unless they would not give the elements back. Returns whether it did.
    unsafe fn by_values(&self, out: Shared) -> bool {
        let (len, order, width) = (self.elements.len(), self.order, size_of::<B::Key>());
        let keys =
            if self.ranks.len() == len && width == size_of::<B>() { out } else { self.scratch.add(8 * len + 64) };
        // SAFETY: the scratch holds two rows of keys.
        unsafe {
            let to_key = move |_, bits| (B::Key::from(order.key(bits).0), order.key(bits).1);
            if convert(self.elements, self.scratch, to_key) {
                return false;
            }
            Sorter::<B::Key>::sort(self.scratch, keys, len, self.ranks.clone());
            let sorted = self.scratch.add(self.ranks.start * width).slice::<B::Key>(self.ranks.len());
            convert(sorted, out, move |_, key| (order.bits(B::of_key(key)), false));
        }
        true
    }

    /// Writes a function of the index at each wanted rank.
    unsafe fn by_indices<U>(&self, result: impl Fn(usize) -> U + Sync + Copy, out: Shared) -> Result<()> {
        let (len, index_bits) = (self.elements.len(), (self.elements.len() | 1).ilog2() + 1);
        ensure!(index_bits <= 32, Size, "sort", "a stable order of {len} elements is past the limit of 2^32");
        // SAFETY: the scratch holds two rows of keys.
        unsafe {
            // For a few ranks, selecting is quicker still.
            if self.ranks.len() < len / 8 || !linear::order(self.elements, self.order, self.scratch.slice_mut(len)) {
                self.sort_packed(index_bits);
            }
            let sorted = self.scratch.add(8 * self.ranks.start).slice::<u64>(self.ranks.len());
            convert(sorted, out, move |_, packed| (result((packed & ((1 << index_bits) - 1)) as usize), false));
        }
        Ok(())
    }

    /// Sorts keys packed with their indices, at the start of the scratch.
    unsafe fn sort_packed(&self, index_bits: u32) {
        let (len, order, keys) = (self.elements.len(), self.order, self.scratch);
        let spare = self.scratch.add(8 * len + 64);
        let (key, index) =
            (move |bits| order.key(bits).0.into(), move |packed: u64| (packed & ((1 << index_bits) - 1)) as usize);
        // Wide keys are sorted by the high bits of their distance from the least, and ties again by the low bits.
        let (mut least, mut dropped) = (0u64, 0);
        if size_of::<B>() == 8 {
            let (low, high) = with_target!(target => vectorized!(target, {
                self.elements.iter().fold((u64::MAX, 0), |(low, high): (u64, u64), &bits| (low.min(key(bits)), high.max(key(bits))))
            }));
            (least, dropped) = (low, index_bits.saturating_sub((high - low).leading_zeros()));
        }
        // SAFETY: the scratch holds two rows of keys.
        unsafe {
            let sort = |ranks: Range<usize>| {
                convert(self.elements, keys, move |at, bits| {
                    ((key(bits) - least) >> dropped << index_bits | at as u64, false)
                });
                Sorter::<u64>::sort(keys, spare, len, ranks);
            };
            sort(self.ranks.clone());
            let mut settled = self.ranks.clone();
            if dropped > 0 && settled.len() < len {
                // The ties at either end may reach past the wanted ranks.
                let [first, last] =
                    [settled.start, settled.end - 1].map(|rank| *keys.cast::<u64>().add(rank) >> index_bits);
                settled = with_target!(target => vectorized!(target, self.elements.iter().fold(0..0, |ranks, &bits| {
                    let high = (key(bits) - least) >> dropped;
                    ranks.start + usize::from(high < first)..ranks.end + usize::from(high <= last)
                })));
                if settled != self.ranks {
                    sort(settled.clone());
                }
            }
            let unsettled = keys.add(8 * settled.start).slice_mut::<u64>(if dropped == 0 { 0 } else { settled.len() });
            for ties in unsettled.chunk_by_mut(|a, b| a >> index_bits == b >> index_bits).filter(|ties| ties.len() > 1)
            {
                for packed in ties.iter_mut() {
                    let low = (key(self.elements[index(*packed)]) - least) & ((1 << dropped) - 1);
                    *packed = low << index_bits | index(*packed) as u64;
                }
                Sorter::<u64>::sort(Shared(ties.as_mut_ptr().cast()), spare, ties.len(), 0..ties.len());
            }
        }
    }
}
