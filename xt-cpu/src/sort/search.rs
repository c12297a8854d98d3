//! Binary searches. Several step together, so that their reads overlap and none branches.

use std::hint::select_unpredictable;

use xt_core::Result;

use super::keys::{Bits, Order};
use crate::input::Input;
use crate::lane::with_word;
use crate::pool::Scratch;
use crate::reader::{Access, Reader};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

const ABREAST: usize = 8;
const PIECE: usize = 256;

/// # Safety
/// The operands must be valid and suit the primitive, and `out` must have room for an `i64` for each value.
pub unsafe fn search(right: bool, sorted: Input<'_>, values: Input<'_>, out: Shared) -> Result<()> {
    // SAFETY: as required.
    unsafe { with_word!(sorted.dtype.size(), B => rows::<B>(right, sorted, values, out)) }
}

unsafe fn rows<B: Bits>(right: bool, sorted: Input<'_>, values: Input<'_>, out: Shared) -> Result<()> {
    let last = sorted.layout.shape.len() - 1;
    let (len, stride, each) = (sorted.layout.shape[last], sorted.layout.strides[last], values.layout.shape[last]);
    let (access, order, count) = (Access::of(&values), Order::<B>::new(sorted.dtype, false), values.layout.count());
    let probes = len.ilog2() as usize + 1;
    // SAFETY: every probe is in its row, and each value has its own result.
    threads::try_split(count, count.saturating_mul(2 * probes), |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, values.base);
        // A row that is probed often enough is turned into keys first.
        let is_keyed = len <= each.saturating_mul(probes / 2) / threads::thread_count();
        let (table, mut keyed) =
            (Scratch::for_elements("searchsorted", sorted.dtype, if is_keyed { len } else { 0 })?, None);
        let mut keys = [B::ZERO; PIECE];
        for mut part in parts {
            while !part.is_empty() {
                let count = part.len().min(PIECE).min(each - part.start % each);
                let row = sorted.first().cast::<B>().offset(sorted.layout.distance(part.start / each * len));
                let key = |at: usize| order.key(*row.offset(at as isize * stride)).0;
                let (values, places) =
                    (reader.tile(part.start, count).slice::<B>(count), out.add(8 * part.start).slice_mut(count));
                with_simd!(simd => vectorized!(simd, keys.iter_mut().zip(values).for_each(|(key, &value)| *key = order.key(value).0)));
                if is_keyed {
                    if keyed.replace(row) != Some(row) {
                        table.start.slice_mut(len).iter_mut().enumerate().for_each(|(at, own)| *own = key(at));
                    }
                    locate(right, &keys, places, len, |at| *table.start.cast::<B>().add(at));
                } else {
                    locate(right, &keys, places, len, key);
                }
                part.start += count;
            }
        }
        Ok(())
    })
}

/// Finds the places of the first keys in a row of `len`.
#[inline(always)]
fn locate<B: Bits>(right: bool, keys: &[B; PIECE], places: &mut [i64], len: usize, row: impl Fn(usize) -> B) {
    for (keys, places) in keys.as_chunks::<ABREAST>().0.iter().zip(places.chunks_mut(ABREAST)) {
        // Whatever is no greater than a key is less than the next one. Everything is no greater than the last.
        let bounds = keys.map(|key| key.plus(B::truncated(right.into())));
        let (mut passed, mut left) = ([0; ABREAST], len);
        // Each answer is from `passed` to `passed + left`.
        while left > 0 {
            let step = left - left / 2;
            for (passed, &bound) in passed.iter_mut().zip(&bounds) {
                *passed = select_unpredictable(row(*passed + step - 1) < bound, *passed + step, *passed);
            }
            left /= 2;
        }
        for ((place, passed), &key) in places.iter_mut().zip(passed).zip(keys) {
            *place = if right && key == B::HIGHEST { len } else { passed } as i64;
        }
    }
}
